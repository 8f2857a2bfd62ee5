//! The Kinesis Producer Library's aggregates: a mark, a protobuf message, and the message's MD5.

use bytes::Bytes;
use md5::{Digest, Md5};
use prost::Message;

const MARK: [u8; 4] = [0xf3, 0x89, 0x9a, 0xc2];

#[derive(Message)]
struct Aggregate {
    #[prost(message, repeated, tag = "3")]
    parts: Vec<Part>,
}

#[derive(Message)]
struct Part {
    #[prost(bytes = "bytes", tag = "3")]
    data: Bytes,
}

/// Whether a Kinesis record claims to be an aggregate. Text never starts this way.
pub fn is_aggregate(data: &[u8]) -> bool {
    data.starts_with(&MARK)
}

/// The messages in an aggregate, or `None` if it is damaged.
pub fn split(data: &[u8]) -> Option<impl Iterator<Item = Bytes> + use<>> {
    let (body, digest) = data.strip_prefix(&MARK)?.split_last_chunk::<16>()?;
    if Md5::digest(body)[..] != *digest {
        return None;
    }
    Some(Aggregate::decode(Bytes::copy_from_slice(body)).ok()?.parts.into_iter().map(|part| part.data))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A table of one partition key, then two records that refer to it.
    const BODY: &[u8] = b"\x0a\x01k\x1a\x07\x08\x00\x1a\x031,a\x1a\x07\x08\x00\x1a\x032,b";

    fn wrap(body: &[u8]) -> Vec<u8> {
        [&MARK, body, &Md5::digest(body)[..]].concat()
    }

    #[test]
    fn yields_the_parts_in_order() {
        assert_eq!(split(&wrap(BODY)).unwrap().collect::<Vec<_>>(), ["1,a", "2,b"]);
    }

    #[test]
    fn notices_any_cut_or_changed_byte() {
        let whole = wrap(BODY);
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 0x10;
            assert!(split(&whole[..at]).is_none() && split(&changed).is_none(), "{at}");
        }
        assert!(split(&wrap(b"\x1a\xff\xff\xff\xff\x0f")).is_none());
    }
}
