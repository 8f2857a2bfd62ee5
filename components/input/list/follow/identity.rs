//! Tells whether a file is the one that was read before.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// How many bytes at each end go into a [`Print`].
const SAMPLE: u64 = 2048;

/// A file whatever its name: its inode, and the time of its birth, because inodes are reused. The
/// device, which may change at a reboot, stands in where the file system keeps no such time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Id(u64, u64);

impl Id {
    pub fn of(metadata: &Metadata) -> Id {
        let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Id(metadata.ino(), born.map_or(metadata.dev(), |born| born.as_nanos() as u64))
    }
}

/// Recognises the first `length` bytes of a file. Their end counts as well as their start, because
/// files share headers, and a file that is truncated may grow back before anybody looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Print {
    pub length: u64,
    /// Whether they end with a newline.
    pub whole: bool,
    start: u64,
    end: u64,
}

impl Print {
    pub fn empty() -> Print {
        Print { length: 0, whole: true, start: xxh3_64(&[]), end: xxh3_64(&[]) }
    }

    /// `None` if the file is shorter than `length`.
    pub fn of(file: &File, length: u64) -> io::Result<Option<Print>> {
        let size = length.min(SAMPLE);
        let [mut start, mut end] = [[0; SAMPLE as usize]; 2];
        let (start, end) = (&mut start[..size as usize], &mut end[..size as usize]);
        match file.read_exact_at(start, 0).and_then(|()| file.read_exact_at(end, length - size)) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
            other => other?,
        }
        let whole = end.last().is_none_or(|&byte| byte == b'\n');
        Ok(Some(Print { length, whole, start: xxh3_64(start), end: xxh3_64(end) }))
    }

    /// Whether a file begins with these bytes.
    pub fn is_in(&self, file: &File) -> io::Result<bool> {
        Ok(Print::of(file, self.length)? == Some(*self))
    }

    /// Whether a file is a copy of only the first part of these bytes.
    pub fn extends(&self, file: &File) -> io::Result<bool> {
        let start = Print::of(file, self.length.min(SAMPLE))?;
        Ok(file.metadata()?.len() < self.length && start.is_some_and(|print| print.start == self.start))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_shared_header_does_not_make_files_alike() {
        let file = |rows: &str| {
            let file = tempfile::tempfile().unwrap();
            file.write_all_at(format!("{}\n{rows}", "h".repeat(9000)).as_bytes(), 0).unwrap();
            file
        };
        let print = Print::of(&file("1\n"), 9003).unwrap().unwrap();
        assert_eq!(["1\n2\n", "2\n1\n", ""].map(|rows| print.is_in(&file(rows)).unwrap()), [true, false, false]);
        assert_eq!(["1\n2\n", ""].map(|rows| print.extends(&file(rows)).unwrap()), [false, true]);
    }
}
