//! Memory that a thread keeps from one page for the next. Mapping it anew costs a third as much as Snappy.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::thread::LocalKey;

/// The most bytes that a thread keeps in one pool.
const KEPT: usize = 16 << 20;

type Pool<T> = LocalKey<RefCell<Vec<Vec<T>>>>;

pub(super) trait Item: Copy + Default + 'static {
    const POOL: &Pool<Self>;
}

thread_local! {
    static BYTES: RefCell<Vec<Vec<u8>>> = RefCell::default();
    static NUMBERS: RefCell<Vec<Vec<u32>>> = RefCell::default();
}

impl Item for u8 {
    const POOL: &Pool<u8> = &BYTES;
}

impl Item for u32 {
    const POOL: &Pool<u32> = &NUMBERS;
}

pub(super) struct Buffer<T: Item> {
    items: Vec<T>,
    length: usize,
}

impl<T: Item> Buffer<T> {
    /// Its items are whatever the last user left.
    pub fn new(length: usize) -> Buffer<T> {
        // Rounded up, so that a column's next page fits although it is a little longer.
        let size = length.next_multiple_of(length.next_power_of_two().div_ceil(8));
        let kept = T::POOL.with_borrow_mut(|pool| {
            let fitting = (0..pool.len()).rev().filter(|&at| (length..=size * 8).contains(&pool[at].len()));
            fitting.min_by_key(|&at| pool[at].len()).map(|at| pool.remove(at))
        });
        Buffer { items: kept.unwrap_or_else(|| vec![T::default(); size]), length }
    }

    #[inline]
    pub fn of(items: impl ExactSizeIterator<Item = T>) -> Buffer<T> {
        let mut buffer = Buffer::new(items.len());
        buffer.iter_mut().zip(items).for_each(|(own, item)| *own = item);
        buffer
    }

    pub fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }
}

impl<T: Item> Drop for Buffer<T> {
    fn drop(&mut self) {
        T::POOL.with_borrow_mut(|pool| {
            pool.extend(Some(std::mem::take(&mut self.items)).filter(|items| !items.is_empty()));
            while pool.len() > 64 || pool.iter().map(|items| size_of_val(&items[..])).sum::<usize>() > KEPT {
                pool.remove(0);
            }
        });
    }
}

impl<T: Item> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.items[..self.length]
    }
}

impl<T: Item> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items[..self.length]
    }
}
