//! Stores a file as an object, in parts if it is large.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use aws_sdk_s3::Client;
use aws_sdk_s3::primitives::{ByteStream, Length};
use aws_sdk_s3::types::{ChecksumAlgorithm, CompletedMultipartUpload, CompletedPart};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Bucket, CONFLICT};
use crate::components::aws::{runtime, timeouts};

const MIN_PART_SIZE: u64 = 16 << 20;
const MAX_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 4;
/// The wait for a reply includes the time that it takes to send the body.
const SEND_TIMEOUT: Duration = Duration::from_secs(600);
/// The metadata key of an object's fingerprint.
const FINGERPRINT: &str = "processor-fingerprint";

impl Bucket {
    /// Makes one attempt to store a file, replacing what the key holds.
    pub fn put(&self, key: &str, path: &Path) -> io::Result<()> {
        runtime().block_on(Put { bucket: self, key, path, fingerprint: None, exclusive: false }.send())
    }

    /// Makes one attempt to store a file without replacing anything. Returns whether the key holds the
    /// file now. An object with the same fingerprint is this file, from an attempt whose reply was lost.
    pub fn put_new(&self, key: &str, path: &Path, fingerprint: &str) -> io::Result<bool> {
        runtime().block_on(async {
            // Asking first saves sending a body in vain, which a store may cut off without a reply.
            if let Some(same) = self.holds(key, fingerprint).await? {
                return Ok(same);
            }
            let put = |exclusive| Put { bucket: self, key, path, fingerprint: Some(fingerprint), exclusive };
            match put(true).send().await {
                // With a store that has no conditional writes, having asked is all that can be done.
                Err(error) if error.kind() == ErrorKind::Unsupported => put(false).send().await.map(|()| true),
                Err(error) if error.kind() == CONFLICT => Ok(self.holds(key, fingerprint).await? == Some(true)),
                sent => sent.map(|()| true),
            }
        })
    }

    /// Whether a key's object has this fingerprint. `None` if there is none, or we may only write.
    async fn holds(&self, key: &str, fingerprint: &str) -> io::Result<Option<bool>> {
        match self.call(|client| client.head_object().bucket(&*self.name).key(key).send()).await {
            Ok(head) => {
                Ok(Some(head.metadata().and_then(|all| all.get(FINGERPRINT)).is_some_and(|f| f == fingerprint)))
            }
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

struct Put<'a> {
    bucket: &'a Bucket,
    key: &'a str,
    path: &'a Path,
    fingerprint: Option<&'a str>,
    /// Whether the store is to refuse it if the key is taken.
    exclusive: bool,
}

impl Put<'_> {
    async fn send(&self) -> io::Result<()> {
        let size = self.path.metadata()?.len();
        if size <= MIN_PART_SIZE { self.whole(size).await } else { self.in_parts(size).await }
    }

    async fn whole(&self, size: u64) -> io::Result<()> {
        let body = self.body(0..size).await?;
        let request = |client: Client| {
            let put = client.put_object().bucket(&*self.bucket.name).key(self.key).body(body());
            let put = put.set_metadata(self.metadata()).set_if_none_match(self.condition());
            put.customize().config_override(patient()).send()
        };
        self.bucket.call(request).await.map(drop)
    }

    async fn in_parts(&self, size: u64) -> io::Result<()> {
        let create = |client: Client| {
            let create = client.create_multipart_upload().bucket(&*self.bucket.name).key(self.key);
            create.set_metadata(self.metadata()).set_checksum_algorithm(self.checksum()).send()
        };
        let id = self.bucket.call(create).await?.upload_id.unwrap_or_default();
        let sent = self.complete(&id, size).await;
        if sent.is_err() {
            let abort = |client: Client| {
                client.abort_multipart_upload().bucket(&*self.bucket.name).key(self.key).upload_id(&id).send()
            };
            if let Some(error) = self.bucket.call(abort).await.err().filter(|e| e.kind() != ErrorKind::NotFound) {
                tracing::warn!("cannot remove the parts of {}: {error}", self.bucket.url(self.key));
            }
        }
        sent
    }

    async fn complete(&self, id: &str, size: u64) -> io::Result<()> {
        let sends = stream::iter(parts(size).zip(1..)).map(|(range, number)| self.part(id, number, range));
        let mut sent: Vec<_> = sends.buffer_unordered(PARTS_AT_ONCE).try_collect().await?;
        sent.sort_by_key(CompletedPart::part_number);
        let sent = CompletedMultipartUpload::builder().set_parts(Some(sent)).build();
        let request = |client: Client| {
            let complete = client.complete_multipart_upload().bucket(&*self.bucket.name).key(self.key).upload_id(id);
            let complete = complete.multipart_upload(sent.clone()).set_if_none_match(self.condition());
            complete.customize().config_override(patient()).send()
        };
        self.bucket.call(request).await.map(drop)
    }

    /// A part is retried here, because a retry by the engine would send all the others again.
    async fn part(&self, id: &str, number: i32, range: Range<u64>) -> io::Result<CompletedPart> {
        let body = self.body(range).await?;
        let request = |client: Client| {
            let part = client.upload_part().bucket(&*self.bucket.name).key(self.key).upload_id(id).part_number(number);
            part.body(body()).set_checksum_algorithm(self.checksum()).customize().config_override(patient()).send()
        };
        let reply = self.bucket.persist(self.key, || self.bucket.call(request)).await?;
        let checksum = self.checksum().and(reply.checksum_crc32);
        Ok(CompletedPart::builder().part_number(number).set_e_tag(reply.e_tag).set_checksum_crc32(checksum).build())
    }

    /// Gives each request a stream of its own over a range of the file.
    async fn body(&self, range: Range<u64>) -> io::Result<impl Fn() -> ByteStream> {
        let file = ByteStream::read_from().path(self.path).buffer_size(256 << 10);
        let body = file.offset(range.start).length(Length::Exact(range.end - range.start)).build().await?.into_inner();
        Ok(move || ByteStream::new(body.try_clone().expect("a body made from a path can be read again")))
    }

    fn metadata(&self) -> Option<HashMap<String, String>> {
        self.fingerprint.map(|fingerprint| HashMap::from([(FINGERPRINT.into(), fingerprint.into())]))
    }

    fn condition(&self) -> Option<String> {
        self.exclusive.then(|| "*".into())
    }

    fn checksum(&self) -> Option<ChecksumAlgorithm> {
        self.bucket.amazon.then_some(ChecksumAlgorithm::Crc32)
    }
}

fn patient() -> aws_sdk_s3::config::Builder {
    aws_sdk_s3::Config::builder().timeout_config(timeouts(SEND_TIMEOUT))
}

/// Cuts a file into parts of one size, which some stores require, and a last one.
fn parts(size: u64) -> impl Iterator<Item = Range<u64>> {
    let part = size.div_ceil(MAX_PARTS).next_multiple_of(MIN_PART_SIZE);
    (0..size.div_ceil(part)).map(move |index| index * part..size.min((index + 1) * part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_cover_a_file_within_the_limits_of_s3() {
        for size in [MIN_PART_SIZE + 1, MIN_PART_SIZE * MAX_PARTS, MIN_PART_SIZE * MAX_PARTS + 1, 5 << 40] {
            let parts: Vec<_> = parts(size).collect();
            assert!(parts.len() as u64 <= MAX_PARTS && (5 << 20..=5 << 30).contains(&parts[0].end), "{size}");
            assert!(parts.windows(2).all(|pair| pair[0].end == pair[1].start && !pair[1].is_empty()), "{size}");
            assert_eq!((parts[0].start, parts[parts.len() - 1].end), (0, size));
        }
    }
}
