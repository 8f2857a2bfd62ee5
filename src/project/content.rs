//! Hashes of content, by which a source or a file counts as changed.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, LazyLock, OnceLock};

use xxhash_rust::xxh3::Xxh3Default;

pub(super) type Hash = u128;

/// It leaves the file's position alone.
pub(super) fn of_file(file: &File) -> io::Result<Hash> {
    let (mut hasher, mut offset) = (Xxh3Default::new(), 0);
    let mut buffer = vec![0; file.metadata()?.len().clamp(4 << 10, 256 << 10) as usize];
    while let length @ 1.. = file.read_at(&mut buffer, offset)? {
        hasher.update(&buffer[..length]);
        offset += length as u64;
    }
    Ok(hasher.digest128())
}

pub(super) fn of_path(path: &str) -> io::Result<Hash> {
    of_file(&File::open(path)?)
}

/// Tells this program from another build of it.
pub(super) fn of_program() -> String {
    struct Checksum(crc32fast::Hasher);

    impl Write for Checksum {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.update(bytes);
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    static PROGRAM: LazyLock<String> = LazyLock::new(|| {
        let mut checksum = Checksum(crc32fast::Hasher::new());
        let file = std::env::current_exe().and_then(File::open);
        let size = file.and_then(|file| io::copy(&mut io::BufReader::with_capacity(256 << 10, file), &mut checksum));
        format!("{}-{}-{:08x}", env!("CARGO_PKG_VERSION"), size.unwrap_or(0), checksum.0.finalize())
    });
    PROGRAM.clone()
}

/// Hashes what is read through it, and gives the hash if the end is reached.
pub(super) struct Hashing<R> {
    inner: R,
    hasher: Xxh3Default,
    result: Arc<OnceLock<Hash>>,
}

impl<R> Hashing<R> {
    pub fn new(inner: R, result: Arc<OnceLock<Hash>>) -> Hashing<R> {
        Hashing { inner, hasher: Xxh3Default::new(), result }
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.hasher.update(&buffer[..length]);
        if length == 0 && !buffer.is_empty() {
            let _ = self.result.set(self.hasher.digest128());
        }
        Ok(length)
    }
}
