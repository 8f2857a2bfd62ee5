//! What one aggregate function has gathered for one group. Merging is commutative and associative.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::common::Bits;
use super::intrinsics::{prefetch, prefetch_whole};
use super::key_set::KeySet;
use super::sketch::{Histogram, SmallestHashes};
use super::sum::{FloatSum, Sum};
use crate::components::expression::decimal::Decimal;

#[derive(Clone, Default, Serialize, Deserialize)]
pub enum State {
    #[default]
    Empty,
    Count(u64),
    Sum(Sum),
    FloatSum(FloatSum),
    Least(Decimal),
    Greatest(Decimal),
    /// The first of some ordered keys.
    First(Vec<u8>),
    Set(Box<KeySet>),
    /// Ordered keys, as a list. Equal ones all count.
    List(Vec<u8>),
    Hashes(Box<SmallestHashes>),
    Histogram(Histogram),
    /// The first and last event time of a session.
    Span(i64, i64),
    /// A `Set` in another form, which only this process can read.
    #[serde(skip)]
    Bits(Bits),
}

/// Replaces `best` if `other` lies to that side. Of `1.5` and `1.50` the longer wins, whichever came first.
#[inline]
pub fn keep_extreme(best: &mut Decimal, other: Decimal, side: Ordering) {
    let ordering = other.compare(*best);
    if ordering == side || (other.scale() > best.scale() && ordering == Ordering::Equal) {
        *best = other;
    }
}

impl State {
    pub fn merge(&mut self, other: &State) {
        match (self, other) {
            (_, State::Empty) => {}
            (_, State::Set(other)) if other.len() == 0 => {}
            (own @ State::Empty, _) => *own = other.clone(),
            (State::Count(own), State::Count(other)) => *own += other,
            (State::Sum(own), State::Sum(other)) => own.merge(other),
            (State::FloatSum(own), State::FloatSum(other)) => own.merge(other),
            (State::Least(own), State::Least(other)) => keep_extreme(own, *other, Ordering::Less),
            (State::Greatest(own), State::Greatest(other)) => keep_extreme(own, *other, Ordering::Greater),
            (State::First(own), State::First(other)) if other < own => own.clone_from(other),
            (State::First(_), State::First(_)) => {}
            (State::Set(own), State::Set(other)) => own.extend(other),
            (State::Bits(own), State::Bits(other)) => own.extend(other),
            (State::Set(own), State::Bits(other)) => own.insert_all(other.keys().map(Into::into), |_| {}),
            (own @ State::Bits(_), State::Set(_)) => {
                let bits = std::mem::replace(own, other.clone());
                own.merge(&bits);
            }
            (State::List(own), State::List(other)) => own.extend_from_slice(other),
            (State::Hashes(own), State::Hashes(other)) => own.merge(other),
            (State::Histogram(own), State::Histogram(other)) => own.merge(other),
            (State::Span(first, last), State::Span(from, to)) => (*first, *last) = (*from.min(first), *to.max(last)),
            _ => unreachable!("both states come from the same function"),
        }
    }

    /// Makes it ready for the next group's stored states. A set keeps its memory, and with no keys is as `Empty`.
    #[inline(always)]
    pub fn reset(&mut self) {
        match self {
            State::Set(set) => set.clear(true),
            _ => *self = State::Empty,
        }
    }

    /// Asks ahead for the start of what it holds outside itself.
    #[inline]
    pub fn ask_for(&self) {
        match self {
            State::First(bytes) | State::List(bytes) => prefetch(bytes, 0),
            State::Set(set) => prefetch_whole(&**set),
            _ => {}
        }
    }

    /// The same for the first keys of a set, which can be found once that has come.
    #[inline]
    pub fn ask_for_keys(&self) {
        if let State::Set(set) = self {
            set.ask_for_few();
        }
    }

    /// The memory that it holds outside itself.
    #[inline]
    pub fn size(&self) -> usize {
        const ALLOCATION: usize = 24;
        match self {
            State::FloatSum(sum) => ALLOCATION + sum.size(),
            State::First(bytes) | State::List(bytes) => ALLOCATION + bytes.capacity(),
            State::Set(set) => 3 * ALLOCATION + size_of::<KeySet>() + set.size(),
            State::Hashes(hashes) => ALLOCATION + hashes.size(),
            State::Histogram(histogram) => ALLOCATION + histogram.size(),
            _ => 0,
        }
    }
}
