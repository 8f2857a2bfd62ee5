//! Buckets and their objects.
//!
//! Every function here blocks, so call it outside [`runtime`]. An object that is not there, or that
//! vanishes while it is read, is an error of kind [`ErrorKind::NotFound`].

mod download;
mod put;

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_sdk_s3::Client;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::{Region, RequestChecksumCalculation, ResponseChecksumValidation};
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::primitives::DateTime;
use parking_lot::Mutex;
use processor::{Feed, Run, Source};

pub use self::download::{Download, ReadAhead};
use super::{explain, is_transient, runtime, unless_stopped};

/// The kind of the errors that are worth another try.
const TRANSIENT: ErrorKind = ErrorKind::ResourceBusy;
/// The kind of the error for an `If-Match` or `If-None-Match` that does not hold.
const CONFLICT: ErrorKind = ErrorKind::AlreadyExists;
/// The kind of the error for a range that starts after an object's last byte.
const PAST_THE_END: ErrorKind = ErrorKind::NotSeekable;
/// How long a read may hold up a stop.
const GRACE: Duration = Duration::from_secs(3);
/// Failures in a row after which a request is given up, 13 to 26 seconds after the first.
const ATTEMPTS: u32 = 8;

/// One bucket. Clones share their connections.
#[derive(Clone)]
pub struct Bucket {
    name: Arc<str>,
    /// Replaced when S3 says that the bucket is in another region.
    client: Arc<Mutex<Client>>,
    /// Whether the store is Amazon's own, not a compatible one.
    amazon: bool,
    /// The run whose stop ends the wait for a read.
    run: Option<Run>,
}

/// One version of an object.
#[derive(Clone)]
pub struct Object {
    bucket: Bucket,
    /// Its key.
    pub key: String,
    size: u64,
    etag: Option<String>,
    modified: Option<SystemTime>,
}

impl Bucket {
    /// The bucket of this name. It makes no request, and is cheap to call again.
    pub fn new(name: &str, region: Option<&str>, endpoint: Option<&str>) -> Bucket {
        static KNOWN: Mutex<BTreeMap<[Option<String>; 3], Bucket>> = Mutex::new(BTreeMap::new());
        let connect = || {
            let shared = super::config(region, endpoint);
            let amazon = shared.endpoint_url().is_none() && std::env::var_os("AWS_ENDPOINT_URL_S3").is_none();
            // The SDK never retries a broken body, so `persist` does all the retrying.
            let mut config = aws_sdk_s3::config::Builder::from(&shared).retry_config(RetryConfig::disabled());
            if !amazon {
                config = config
                    .force_path_style(true)
                    .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
                    .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
            }
            let client = Arc::new(Mutex::new(Client::from_conf(config.build())));
            Bucket { name: name.into(), client, amazon, run: None }
        };
        let identity = [Some(name), region, endpoint].map(|part| part.map(String::from));
        KNOWN.lock().entry(identity).or_insert_with(connect).clone()
    }

    /// The same bucket, whose reads end in [`Feed::stopped`] rather than hold up a run's stop.
    pub fn within(self, run: Option<&Run>) -> Bucket {
        Bucket { run: run.cloned(), ..self }
    }

    /// Whether a bucket could be called this. Old and compatible stores allow more than S3 does now.
    pub fn is_name(name: &str) -> bool {
        (1..=255).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
    }

    /// The `s3://` location of a key.
    pub fn url(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    /// The object that a key holds now.
    pub fn object(&self, key: &str) -> io::Result<Object> {
        let head = || self.call(|client| client.head_object().bucket(&*self.name).key(key).send());
        let head = self.wait(self.persist(key, head))?;
        Ok(self.describe(key.into(), head.content_length, head.e_tag, head.last_modified))
    }

    /// The objects whose keys start with `prefix`, in key order, fetched a page at a time. Unless
    /// `deep`, only those with no `/` after the prefix.
    pub fn list(&self, prefix: &str, deep: bool) -> impl Iterator<Item = io::Result<Object>> {
        let mut objects = Vec::<aws_sdk_s3::types::Object>::new().into_iter();
        // `Some(None)` stands for the first page.
        let mut next_page = Some(None);
        std::iter::from_fn(move || {
            loop {
                if let Some(found) = objects.next() {
                    let Some(key) = found.key.filter(|key| !key.ends_with('/')) else { continue };
                    return Some(Ok(self.describe(key, found.size, found.e_tag, found.last_modified)));
                }
                let token: Option<String> = next_page.take()?;
                let request = |client: Client| {
                    let list = client.list_objects_v2().bucket(&*self.name).prefix(prefix);
                    list.set_delimiter((!deep).then(|| "/".into())).set_continuation_token(token.clone()).send()
                };
                match self.wait(self.persist(prefix, || self.call(request))) {
                    Ok(page) => {
                        next_page = page.next_continuation_token.filter(|token| !token.is_empty()).map(Some);
                        objects = page.contents.unwrap_or_default().into_iter();
                    }
                    Err(error) => return Some(Err(error)),
                }
            }
        })
    }

    /// Removes an object, if it is there.
    pub fn delete(&self, key: &str) -> io::Result<()> {
        let delete = || self.call(|client| client.delete_object().bucket(&*self.name).key(key).send());
        self.wait(self.persist(key, delete)).map(drop)
    }

    fn describe(&self, key: String, size: Option<i64>, etag: Option<String>, modified: Option<DateTime>) -> Object {
        // Listings of some stores give fractions of a second, which their other replies lack.
        let modified = modified.and_then(|time| DateTime::from_secs(time.secs()).try_into().ok());
        Object { bucket: self.clone(), key, size: size.unwrap_or(0).unsigned_abs(), etag, modified }
    }

    fn wait<T>(&self, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        let Some(run) = &self.run else { return runtime().block_on(work) };
        runtime().block_on(async {
            let mut work = std::pin::pin!(work);
            match unless_stopped(run, &mut work).await {
                Some(done) => done,
                None => tokio::time::timeout(GRACE, work).await.unwrap_or_else(|_| Err(Feed::stopped())),
            }
        })
    }

    /// Makes a request once, or twice if the reply says that the bucket is in another region.
    async fn call<T, E, F>(&self, request: impl Fn(Client) -> F) -> io::Result<T>
    where
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
        E: ProvideErrorMetadata + Error + 'static,
    {
        let client = self.client.lock().clone();
        let region = match request(client.clone()).await {
            Ok(reply) => return Ok(reply),
            Err(error) => {
                let named = error.raw_response().and_then(|reply| reply.headers().get("x-amz-bucket-region"));
                let region = named.map(|name| Region::new(name.to_owned()));
                region.filter(|region| Some(region) != client.config().region()).ok_or_else(|| failure(&error))?
            }
        };
        tracing::debug!("bucket {} is in {region}", self.name);
        let moved = Client::from_conf(client.config().to_builder().region(region).build());
        *self.client.lock() = moved.clone();
        request(moved).await.map_err(|error| failure(&error))
    }

    /// Repeats an attempt while it fails for a reason that may pass.
    async fn persist<T, F: Future<Output = io::Result<T>>>(&self, key: &str, attempt: impl Fn() -> F) -> io::Result<T> {
        let mut failures = 0;
        loop {
            match attempt().await {
                Ok(done) => return Ok(done),
                Err(error) => self.back_off(key, error, &mut failures).await?,
            }
        }
    }

    /// Waits before the next attempt, or gives the error back if there should be none.
    async fn back_off(&self, key: &str, error: io::Error, failures: &mut u32) -> io::Result<()> {
        *failures += 1;
        if error.kind() != TRANSIENT || *failures == ATTEMPTS {
            return Err(error);
        }
        tracing::warn!("{}: {error}; trying again", self.url(key));
        tokio::time::sleep(Duration::from_millis(fastrand::u64(50..=100) << *failures)).await;
        Ok(())
    }
}

impl Object {
    /// What the engine should know of it.
    pub fn source(&self) -> Source {
        let mut source = Source::new(self.bucket.url(&self.key));
        source.relative = self.key.rsplit('/').next().map(String::from);
        source.url = Some(source.name.clone());
        source.modified = self.modified;
        source.size = Some(self.size);
        source.version = self.etag.as_ref().map(|etag| etag.trim_matches('"').into());
        source
    }
}

fn failure<E: ProvideErrorMetadata + Error + 'static>(error: &SdkError<E, HttpResponse>) -> io::Error {
    let kind = match error.raw_response().map(|reply| reply.status().as_u16()) {
        _ if is_transient(error) => TRANSIENT,
        Some(403) => ErrorKind::PermissionDenied,
        Some(404) => ErrorKind::NotFound,
        Some(412) => CONFLICT,
        Some(416) => PAST_THE_END,
        Some(501) => ErrorKind::Unsupported,
        _ => ErrorKind::Other,
    };
    io::Error::new(kind, explain(error))
}
