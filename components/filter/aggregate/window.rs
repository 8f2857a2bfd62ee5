//! Windows in event time, and where they stand in a group's key.
//!
//! A fixed window's key is its start, then the `By` values. Records are first gathered in *panes*,
//! the spans between any two window edges, so one that lies in many windows is still added once.
//!
//! A session's key is the `By` values, then the start of a pane one gap wide. Records of one pane
//! are always of one session, and sorted keys put the panes of a session side by side.

use processor::config::Period;
use processor::{Result, Setup};

use super::spill::{Visit, check_size};
use super::state::State;
use super::store::Store;
use super::table::{self, Table};
use super::{Config, key};
use crate::components::expression::list;

/// The most windows that one record may lie in.
const MAX_OVERLAP: i64 = 10_000;

/// Lengths are in microseconds.
#[derive(Clone, Copy, PartialEq)]
pub enum Windows {
    /// One window that ends with the input.
    Global,
    Fixed {
        size: i64,
        slide: i64,
    },
    Sessions {
        gap: i64,
    },
}

impl Windows {
    pub fn new(config: &Config, setup: &mut Setup) -> Windows {
        let mut micros = |key, period: Option<Period>| {
            let length = period?.0;
            if !length.as_nanos().is_multiple_of(1000) {
                setup.mistake(key, "times are counted in whole microseconds");
            }
            Some(length.as_micros().max(1) as i64)
        };
        let (size, slide, gap) =
            (micros("Window", config.window), micros("Slide", config.slide), micros("Gap", config.gap));
        let windows = match (size, gap) {
            (Some(size), _) => Windows::Fixed { size, slide: slide.unwrap_or(size) },
            (None, Some(gap)) => Windows::Sessions { gap },
            (None, None) => Windows::Global,
        };
        let (key, mistake) = match windows {
            Windows::Fixed { .. } if gap.is_some() => {
                ("Gap", "set Window for fixed windows or Gap for sessions, not both")
            }
            Windows::Fixed { size, slide } if slide > size => {
                ("Slide", "it is longer than Window, which would skip records")
            }
            Windows::Fixed { size, slide } if size / slide > MAX_OVERLAP => {
                ("Slide", "a record would lie in more than 10000 windows; slide further")
            }
            _ if slide.is_some() && size.is_none() => ("Slide", "it needs a Window to slide"),
            Windows::Global if config.time.is_some() => ("Time", "it needs a Window or a Gap"),
            Windows::Global if setup.is_endless() => {
                ("Window", "the input never ends, so nothing would be emitted; set Window or Gap, and Time")
            }
            Windows::Fixed { .. } | Windows::Sessions { .. } if config.time.is_none() => {
                ("Time", "windows need each record's time; name its field, or write \"now()\" for its arrival")
            }
            _ => return windows,
        };
        setup.mistake(key, mistake);
        windows
    }

    /// Whether panes must be spread over several windows each.
    pub fn overlap(self) -> bool {
        matches!(self, Windows::Fixed { size, slide } if size != slide)
    }

    /// The pane that a time lies in.
    pub fn pane(self, time: i64) -> std::ops::Range<i64> {
        let width = match self {
            Windows::Global => return i64::MIN..i64::MAX,
            Windows::Fixed { size, slide } => greatest_common_divisor(size, slide),
            Windows::Sessions { gap } => gap,
        };
        let start = time - time.rem_euclid(width);
        start..start + width
    }

    /// The earliest end of any window that a time lies in.
    pub fn first_end(self, time: i64) -> i64 {
        match self {
            Windows::Global => i64::MAX,
            Windows::Fixed { size, slide } => time - (time - size).rem_euclid(slide) + slide,
            Windows::Sessions { gap } => time + gap,
        }
    }

    /// Merges each pane into all the windows that it lies in.
    pub fn spread(self, panes: &mut Table, store: &mut Store) -> Result<()> {
        let Windows::Fixed { size, slide } = self else { return Ok(()) };
        let mut key = Vec::new();
        for (pane_key, states) in panes.groups() {
            let pane = key::read_time(pane_key);
            pane_key.clone_into(&mut key);
            for start in (self.first_end(pane) - size..=pane).step_by(slide as usize) {
                key[..8].copy_from_slice(&key::time(start));
                store.merge(&key, states)?;
            }
        }
        panes.take();
        Ok(())
    }

    /// Appends a key to a list. `write_by` appends its `By` values.
    #[inline(always)]
    pub fn push_key<T>(self, pane: i64, keys: &mut Vec<u8>, write_by: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        list::push_with(
            keys,
            #[inline(always)]
            |out| {
                if let Windows::Fixed { .. } = self {
                    out.extend_from_slice(&key::time(pane));
                }
                let written = write_by(out);
                if let Windows::Sessions { .. } = self {
                    out.extend_from_slice(&key::time(pane));
                }
                written
            },
        )
    }

    /// A group's window, and the part of its key that holds the `By` values.
    pub fn split<'a>(self, key: &'a [u8], states: &[State]) -> (std::ops::Range<i64>, &'a [u8]) {
        match (self, states) {
            (Windows::Fixed { size, .. }, _) => (key::read_time(key)..key::read_time(key) + size, &key[8..]),
            (Windows::Sessions { gap }, [.., State::Span(first, last)]) => (*first..last + gap, &key[..key.len() - 8]),
            _ => (0..i64::MAX, key),
        }
    }

    /// Visits every session once, in order, with its panes joined.
    pub fn join_sessions(self, store: Store, visit: Visit) -> Result<()> {
        let (mut key, mut states, limit) = (Vec::new(), Vec::new(), store.group_limit());
        store.drain(&mut |next_key, next_states| {
            if !key.is_empty() {
                let ((session, by), (pane, next_by)) = (self.split(&key, &states), self.split(next_key, next_states));
                if by == next_by && pane.start < session.end {
                    table::merge(&mut states, next_states);
                    return check_size(&states, limit);
                }
                visit(&key, &states)?;
            }
            next_key.clone_into(&mut key);
            next_states.clone_into(&mut states);
            Ok(())
        })?;
        if key.is_empty() { Ok(()) } else { visit(&key, &states) }
    }
}

fn greatest_common_divisor(one: i64, other: i64) -> i64 {
    if other == 0 { one } else { greatest_common_divisor(other, one % other) }
}
