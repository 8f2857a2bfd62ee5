//! Adds records to `count(DISTINCT)` and to its estimate.

use super::common::Common;
use super::key;
use super::key_set::{KeySet, Probe};
use super::measure::Samples;
use super::state::State;
use super::table::Column;
use crate::components::expression::{list, tag};

/// The groups of the records whose input is not NULL, and a list of their values as keys.
fn identify<'a>(input: usize, samples: &'a mut Samples) -> (Vec<u32>, &'a [u8]) {
    let (input, mut groups) = (&samples.inputs[input], Vec::with_capacity(samples.groups.len()));
    samples.scratch.clear();
    for (at, &group) in samples.groups.iter().enumerate().filter(|&(at, _)| input.items.scales[at] != tag::NULL) {
        list::push_with(samples.scratch, |out| {
            if !input.padded(at).is_some_and(|(padded, length)| key::write_short(padded, length, out)) {
                key::write(&input.get(at), out);
            }
        });
        groups.push(group);
    }
    (groups, samples.scratch)
}

/// Returns by how much the states' memory grew.
#[inline(never)]
pub fn add_exactly(common: &mut Common, input: usize, states: &mut Column, samples: &mut Samples) -> usize {
    fn set(state: &mut State) -> &mut KeySet {
        let State::Set(set) = state else { unreachable!("it was made below") };
        set
    }
    let (groups, keys) = identify(input, samples);
    let (large, mut others, mut grown) = (states.is_large(), Vec::with_capacity(groups.len()), 0);
    for (&group, (onwards, length)) in groups.iter().zip(list::starts(keys)) {
        let state = states.get(group);
        if !matches!(state, State::Set(_)) {
            if let Some(number) = common.number(Probe::new(onwards, length)) {
                if let State::Empty = state {
                    *state = State::Bits(common.none());
                }
                if let State::Bits(bits) = state {
                    bits.insert(number);
                }
                continue;
            }
            let before = std::mem::replace(state, State::Set(Box::default()));
            state.merge(&before);
            grown += state.size();
        } else if large {
            state.ask_for();
        }
        others.push((group, length as u32, keys.len() - onwards.len()));
    }
    let values = others.iter().map(|&(_, length, start)| Probe::new(&keys[start..], length as usize));
    grown + KeySet::insert_each(states, |states, at| set(states.get(others[at].0)), values, |_| {})
}

/// The same for the estimate.
#[inline(never)]
pub fn add_roughly(input: usize, states: &mut Column, samples: &mut Samples) -> usize {
    let ((groups, keys), mut grown) = (identify(input, samples), 0);
    for (&group, value) in groups.iter().zip(list::items(keys)) {
        let state = states.get(group);
        if let State::Empty = state {
            *state = State::Hashes(Box::default());
            grown += state.size();
        }
        if let State::Hashes(hashes) = state {
            grown += hashes.add(value);
        }
    }
    grown
}
