//! A state in a spill or a journal, which is its form in `postcard`.
//!
//! The commonest kinds are read and written as their content after their number. As a whole [`State`], which is
//! moved in odd pieces, they take three times as long.

use postcard::ser_flavors::Flavor;
use postcard::{Result, take_from_bytes};
use serde::{Deserialize, Serialize};

use super::key_set::{Bytes, Keys};
use super::state::State;

/// The places of some variants in [`State`].
const COUNT: u8 = 1;
const SUM: u8 = 2;
const FIRST: u8 = 6;
const SET: u8 = 7;

/// Appends a state.
#[inline(always)]
pub fn write(state: &State, out: &mut Vec<u8>) -> Result<()> {
    match state {
        State::Count(count) => append(&(COUNT, count), out),
        State::First(rank) => append(&(FIRST, Bytes(rank)), out),
        State::Bits(bits) => append(&(SET, Keys(bits.keys())), out),
        _ => append(state, out),
    }
}

/// Takes a state off the front of `bytes`, and merges it into `own`.
#[inline(always)]
pub fn merge(bytes: &mut &[u8], own: &mut State) -> Result<()> {
    *bytes = match *bytes {
        [COUNT, rest @ ..] => merge_as(rest, State::Count, own),
        [SUM, rest @ ..] => merge_as(rest, State::Sum, own),
        [FIRST, rest @ ..] => merge_as(rest, |rank: &[u8]| State::First(rank.into()), own),
        [SET, rest @ ..] if let State::Set(set) = own => {
            let (keys, rest) = take_from_bytes(rest)?;
            set.add_stored(&keys).map(|()| rest).ok_or(postcard::Error::SerdeDeCustom)
        }
        all => merge_any(all, own),
    }?;
    Ok(())
}

#[inline(never)]
fn merge_any<'a>(bytes: &'a [u8], own: &mut State) -> Result<&'a [u8]> {
    merge_as(bytes, |state| state, own)
}

#[inline(always)]
fn merge_as<'a, T: Deserialize<'a>>(bytes: &'a [u8], wrap: impl Fn(T) -> State, own: &mut State) -> Result<&'a [u8]> {
    let (content, rest) = take_from_bytes(bytes)?;
    match own {
        State::Empty => *own = wrap(content),
        _ => own.merge(&wrap(content)),
    }
    Ok(rest)
}

#[inline]
fn append(value: &impl Serialize, out: &mut Vec<u8>) -> Result<()> {
    postcard::serialize_with_flavor(value, Append(out))
}

/// Most numbers take one byte, which this adds with no call.
struct Append<'a>(&'a mut Vec<u8>);

impl Flavor for Append<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> Result<()> {
        match *bytes {
            [byte] => self.0.push(byte),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::common::Common;
    use super::super::key_set::KeySet;
    use super::super::sum::Sum;
    use super::*;

    #[test]
    fn every_way_gives_the_form_of_state_format_1() {
        let (mut common, mut set) = (Common::default(), <KeySet>::default());
        let mut bits = common.none();
        for key in [&b"ab"[..], b"", b"c", b"ab"] {
            bits.insert(common.number(key.into()).unwrap());
            set.insert(key.into());
        }
        let same = [
            State::Empty,
            State::First(vec![200; 300]),
            State::Count(3),
            State::Count(1 << 40),
            State::Sum(Sum::new((-300).into())),
        ];
        let pairs = same.map(|state| (state.clone(), state)).into_iter();
        for (state, twin) in pairs.chain([(State::Bits(bits), State::Set(set.into()))]) {
            let (mut written, mut read) = (Vec::new(), State::Empty);
            write(&state, &mut written).unwrap();
            assert_eq!(written, postcard::to_stdvec(&twin).unwrap());
            assert!(merge(&mut &written[..written.len() - 1], &mut read).is_err());
            let rest = &mut &written[..];
            merge(rest, &mut read).unwrap();
            assert!(rest.is_empty());
            assert_eq!(postcard::to_stdvec(&read).unwrap(), written);
        }
    }
}
