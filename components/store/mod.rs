//! Files by location: local, S3 or HTTP.

mod glob;
mod http;
mod local;
mod location;
#[cfg(feature = "aws")]
mod s3;

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use anyhow::Context;
use processor::config::Pattern;
use processor::{Body, Result, Run, Source};

pub use http::request;
pub use location::Location;

/// The bytes of one file, as stored: a path, or a `file://`, `s3://` or `http(s)://` location.
pub fn open(location: &str, region: Option<&str>) -> Result<Box<dyn Read + Send>> {
    Store { region: region.map(String::from), ..Store::default() }.open(Location::parse(location)?)
}

/// What tells one content of a file from another, if the store says so without sending it.
pub fn version(location: &str) -> Result<Option<String>> {
    let entry = Store::default().file(Location::parse(location)?)?;
    Ok(entry.and_then(|entry| entry.source.version))
}

/// How to reach S3. What is `None` comes from the environment.
#[derive(Default)]
#[cfg_attr(not(feature = "aws"), expect(dead_code))]
pub struct Store {
    pub region: Option<String>,
    pub endpoint: Option<String>,
    /// The run whose stop a silent store must not hold up.
    pub run: Option<Run>,
}

/// A file that has been found but not opened.
pub struct Entry {
    pub source: Source,
    pub content: Content,
}

/// Where the bytes of an [`Entry`] are.
pub enum Content {
    /// A regular file.
    File(PathBuf),
    /// A named pipe or a device: it can be read only once, and may fall silent.
    Pipe(PathBuf),
    Stdin,
    Url(String),
    #[cfg(feature = "aws")]
    Object(Box<super::aws::s3::Download>),
}

/// Opens a file whose fetching may have begun already.
pub type Opener = Box<dyn FnOnce() -> Result<Body> + Send>;

impl Store {
    /// The bytes of one file, as stored.
    pub fn open(&self, location: Location) -> Result<Box<dyn Read + Send>> {
        let open = || -> Result<Box<dyn Read + Send>> {
            Ok(match location {
                Location::Local(path) => Box::new(File::open(path)?),
                Location::Http(url) => http::get(url)?.body,
                #[cfg(feature = "aws")]
                Location::S3 { bucket, key } => Box::new(self.bucket(bucket).open(key)?),
            })
        };
        open().with_context(|| format!("cannot read {location}"))
    }

    /// The one file that a location names. `None` if it is a folder or a glob, or names nothing.
    pub fn file(&self, location: Location) -> Result<Option<Entry>> {
        let found = match location {
            Location::Local(path) => local::file(path),
            Location::Http(url) => Ok(Some(http::entry(url))),
            #[cfg(feature = "aws")]
            Location::S3 { bucket, key } => s3::file(&self.bucket(bucket), key),
        };
        found.with_context(|| format!("cannot read {location}"))
    }

    /// The files below a folder or matching a glob, in name order and without the hidden ones. With
    /// `keep`, only those in whose path or key it is found. `each` returns whether to go on.
    pub fn list(&self, location: Location, keep: Option<&Pattern>, each: &mut dyn FnMut(Entry) -> bool) -> Result<()> {
        let keep = |path: &[u8]| keep.is_none_or(|pattern| pattern.is_match(path));
        match location {
            Location::Local(path) => local::list(path, &keep, each),
            Location::Http(_) => Ok(()),
            #[cfg(feature = "aws")]
            Location::S3 { bucket, key } => {
                s3::list(&self.bucket(bucket), key, &keep, each).with_context(|| format!("cannot list {location}"))
            }
        }
    }

    #[cfg(feature = "aws")]
    fn bucket(&self, name: &str) -> super::aws::s3::Bucket {
        super::aws::s3::Bucket::new(name, self.region.as_deref(), self.endpoint.as_deref()).within(self.run.as_ref())
    }
}
