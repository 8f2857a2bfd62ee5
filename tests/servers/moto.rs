//! The AWS emulator, and its S3 as a test sees it.

use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::Regex;

use super::{Server, python};
use crate::program::unpack;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// The emulator that all tests share. Each must use names of its own.
pub fn moto() -> &'static Server {
    static MOTO: LazyLock<Server> = LazyLock::new(|| {
        // The `server` extra would add the packages of every other service.
        let python = python(&["moto[s3,sqs,dynamodb]==5.2.7", "flask==3.1.3", "flask-cors==6.1.0"]);
        Server::start(|port| {
            let mut command = Command::new(python);
            command.args(["-m", "moto.server", "-H", "127.0.0.1", "-p", &port.to_string()]);
            command
        })
    });
    &MOTO
}

/// A bucket in [`moto`].
pub struct Bucket {
    pub name: String,
}

impl Bucket {
    /// Creates a bucket with a name that no other test has.
    pub fn new() -> Bucket {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        Bucket::named(&format!("bucket-{}", COUNT.fetch_add(1, Ordering::Relaxed)))
    }

    /// Creates a bucket.
    pub fn named(name: &str) -> Bucket {
        let bucket = Bucket { name: name.into() };
        bucket.put("", "");
        bucket
    }

    /// As in `s3://bucket-1/key`.
    pub fn url(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    pub fn put(&self, key: &str, content: impl AsRef<[u8]>) -> &Bucket {
        self.request("PUT", key, "", content.as_ref());
        self
    }

    pub fn get(&self, key: &str) -> Vec<u8> {
        self.request("GET", key, "", b"")
    }

    pub fn delete(&self, key: &str) {
        self.request("DELETE", key, "", b"");
    }

    /// An object's content, decompressed.
    pub fn text(&self, key: &str) -> String {
        unpack(&self.get(key))
    }

    /// All the keys, sorted.
    pub fn keys(&self) -> Vec<String> {
        self.listed("?list-type=2&max-keys=1000000&encoding-type=url")
    }

    /// The lines of all the objects.
    pub fn lines(&self) -> Vec<String> {
        self.keys().iter().flat_map(|key| self.text(key).lines().map(String::from).collect::<Vec<_>>()).collect()
    }

    /// The keys of the multipart uploads that were neither completed nor aborted.
    pub fn unfinished(&self) -> Vec<String> {
        self.listed("?uploads")
    }

    fn listed(&self, query: &str) -> Vec<String> {
        let listing = String::from_utf8(self.request("GET", "", query, b"")).unwrap();
        let keys = Regex::new("<Key>([^<]*)</Key>").unwrap();
        keys.captures_iter(&listing).map(|key| percent_decode_str(&key[1]).decode_utf8_lossy().into()).collect()
    }

    fn request(&self, method: &str, key: &str, query: &str, body: &[u8]) -> Vec<u8> {
        let url = format!("{}/{}/{}{query}", moto().url(), self.name, utf8_percent_encode(key, ESCAPED));
        // moto checks no signature, but takes the service and the region from this header.
        let signature = "AWS4-HMAC-SHA256 Credential=testtest/20270101/us-east-1/s3/aws4_request, Signature=0";
        let request = ureq::http::Request::builder().method(method).uri(&url).header("authorization", signature);
        let request = request.header("content-type", "application/octet-stream").body(body).unwrap();
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let mut reply = agent.run(request).unwrap_or_else(|error| panic!("{method} {url}: {error}"));
        reply.body_mut().with_config().read_to_vec().unwrap()
    }
}
