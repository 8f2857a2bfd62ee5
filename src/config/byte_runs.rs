//! Finds the matches of a pattern such as `[a-z]+` or `\S+`, which is how text is cut into words.
//!
//! A general search starts afresh for each match, and then runs backwards to find its start.

use std::ops::Range;

use regex_syntax::hir::{Class, Hir, HirKind};

/// The bytes of which any run is a match.
#[derive(Clone, Debug)]
pub(super) struct ByteRuns([bool; 256]);

impl ByteRuns {
    /// `None` unless the pattern is one class repeated, with all or none of what is not ASCII.
    pub fn of(hir: &Hir) -> Option<ByteRuns> {
        let HirKind::Repetition(repetition) = hir.kind() else { return None };
        let HirKind::Class(Class::Unicode(class)) = repetition.sub.kind() else { return None };
        let last = class.ranges().last()?;
        let has_rest = last.start() <= '\u{80}' && last.end() == char::MAX;
        let has =
            |byte: usize| class.iter().any(|range| (range.start()..=range.end()).contains(&char::from(byte as u8)));
        (repetition.min == 1 && repetition.max.is_none() && repetition.greedy && (has_rest || class.is_ascii()))
            .then(|| ByteRuns(std::array::from_fn(has)))
    }

    #[inline]
    pub fn each(&self, text: &[u8], mut visit: impl FnMut(Range<usize>)) {
        let mut start = None;
        for (block, base) in text.chunks(64).zip((0..).step_by(64)) {
            let inside = block.iter().rfold(0u64, |bits, &byte| bits * 2 + u64::from(self.0[usize::from(byte)]));
            let mut edges = inside ^ (inside << 1 | u64::from(start.is_some()));
            while edges != 0 {
                let at = base + edges.trailing_zeros() as usize;
                edges &= edges - 1;
                match start.take() {
                    Some(start) => visit(start..at),
                    None => start = Some(at),
                }
            }
        }
        start.into_iter().for_each(|start| visit(start..text.len()));
    }
}

#[cfg(test)]
mod tests {
    use crate::config::Pattern;

    #[test]
    fn the_matches_are_those_of_a_general_search() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces: [&[u8]; 8] = [
            b"a",
            b"K",
            b"abcdefghijklmnopqrstuvwxyzabcdef",
            b" ",
            b"\n",
            b"\xff",
            "é".as_bytes(),
            "\u{212a}".as_bytes(),
        ];
        for text in ["[a-z]+", r"\S+", r"\w+", ".+", r"\s+", "(?i)[a-z]+", "[^é ]+", "[a-z]+?", "[a-z]{2,}"] {
            let pattern = Pattern::new(text).unwrap();
            for _ in 0..300 {
                let value: Vec<u8> = (0..random.u32(..30)).flat_map(|_| pieces[random.usize(..8)]).copied().collect();
                let (haystack, mut found) = (pattern.haystack(&value), Vec::new());
                pattern.each_match(&haystack, |range| found.push(range));
                assert_eq!(found, pattern.find_iter(&haystack).map(|one| one.range()).collect::<Vec<_>>(), "{text}");
            }
        }
    }
}
