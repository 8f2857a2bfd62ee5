//! The upload to S3.

mod staging;

use std::collections::HashSet;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};

use anyhow::Context;
use processor::config::Period;
use processor::{Delivery, Result, Run, Schedule, Setup, Upload};
use schemars::JsonSchema;
use serde::Deserialize;

use self::staging::Staging;
use super::base::{fingerprint, relative};
use crate::components::aws::s3::Bucket;

/// Sends finished files to Amazon S3 or a compatible store, and then deletes them.
///
/// A file's key is `Prefix` followed by its path below `SourceBasePath`. It is sent as soon as it is
/// finished, in parts if it is over 16 MiB. What cannot be sent stays on disk for the next run.
///
/// ```toml
/// Bucket = "my-bucket"
/// Prefix = "ramen/"
/// SourceBasePath = "out/"
/// StagingPath = "staging/"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The name of the bucket.
    bucket: String,
    /// The AWS region to ask first; a bucket in another one is found. Default: that of the environment.
    region: Option<String>,
    /// The URL of an S3-compatible store. Default: `AWS_ENDPOINT_URL`, or else Amazon S3.
    endpoint: Option<String>,
    /// The folder of the bucket that receives the files.
    #[serde(default = "defaults::prefix")]
    prefix: String,
    /// Files keep their path below this folder. One that is elsewhere keeps its path below the
    /// working directory, or else its whole path.
    #[serde(default = "defaults::source_base_path")]
    source_base_path: PathBuf,
    /// Where finished files wait until they are sent. Topologies may share it. Use it for nothing
    /// else: a file that is put there is sent and deleted.
    #[serde(default = "defaults::staging_path")]
    staging_path: PathBuf,
    /// Attempts in a row before a file counts as failed.
    #[serde(default = "defaults::retries")]
    retries: NonZeroU32,
    /// Files sent at once.
    #[serde(default = "defaults::concurrency")]
    concurrency: NonZeroUsize,
    /// The longest wait before a failed file is tried again.
    #[serde(default = "defaults::interval")]
    interval: Period,
    /// Whether a failed file ends the run at once. One that is still unsent at the end always fails it.
    #[serde(default)]
    exit_on_error: bool,
}

mod defaults {
    use super::*;

    pub fn prefix() -> String {
        "/".into()
    }

    pub fn source_base_path() -> PathBuf {
        "/tmp/baker/ologs/".into()
    }

    pub fn staging_path() -> PathBuf {
        source_base_path().join("staging/")
    }

    pub fn retries() -> NonZeroU32 {
        NonZeroU32::new(Schedule::default().attempts).unwrap_or(NonZeroU32::MIN)
    }

    pub fn concurrency() -> NonZeroUsize {
        const { NonZeroUsize::new(32).unwrap() }
    }

    pub fn interval() -> Period {
        Period(Schedule::default().interval)
    }
}

pub struct S3 {
    config: Config,
    /// Empty, or with a final slash.
    prefix: String,
    staging: Staging,
}

impl Upload for S3 {
    const NAME: &str = "S3";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        if !Bucket::is_name(&config.bucket) {
            setup.mistake("Bucket", "write just the bucket's name, without s3://, and put any folder in Prefix");
        }
        let prefix = clean(&config.prefix);
        let destination = format!("{}/{}/{prefix}", config.endpoint.as_deref().unwrap_or_default(), config.bucket);
        Ok(S3 { staging: Staging::new(&config.staging_path, &destination)?, prefix, config })
    }

    fn open(&mut self, _: &Run) -> Result<Vec<PathBuf>> {
        let Config { staging_path, source_base_path, .. } = &self.config;
        self.staging
            .open(source_base_path)
            .with_context(|| format!("cannot use StagingPath {}", staging_path.display()))
    }

    fn schedule(&self) -> Schedule {
        let Config { interval, concurrency, retries, exit_on_error, .. } = self.config;
        Schedule { interval: interval.0, concurrency: concurrency.get(), attempts: retries.get(), exit_on_error }
    }

    fn staged(&self, path: &Path) -> Result<PathBuf> {
        let name = relative(path, &self.config.source_base_path)?;
        self.key(&name)?;
        Ok(self.staging.folder().join(name))
    }

    fn send(&self, delivery: &Delivery) -> Result<()> {
        let (bucket, path) = (self.bucket(), &delivery.path);
        let name = self.name(path)?;
        let place = |key: &str| format!("cannot write {}", bucket.url(key));
        if delivery.replace {
            let key = self.key(&name)?;
            return bucket.put(&key, path).with_context(|| place(&key));
        }
        let fingerprint = fingerprint(path)?;
        for name in super::names(&name) {
            let key = self.key(&name)?;
            if bucket.put_new(&key, path, &fingerprint).with_context(|| place(&key))? {
                break;
            }
        }
        Ok(())
    }

    fn destination(&self, path: &Path) -> Result<Option<String>> {
        Ok(Some(format!("s3://{}/{}", self.config.bucket, self.key(&self.name(path)?)?)))
    }

    /// One listing, of the deepest folder that holds them all.
    fn stored(&self, paths: &[PathBuf]) -> Result<Vec<bool>> {
        let keys: Vec<String> = paths.iter().map(|path| self.key(&self.name(path)?)).collect::<Result<_>>()?;
        let Some((first, last)) = keys.iter().min().zip(keys.iter().max()) else { return Ok(Vec::new()) };
        let ends = first.rmatch_indices('/').map(|(slash, _)| slash + 1).chain([0]);
        let folder = ends.map(|end| &first[..end]).find(|folder| last.starts_with(folder)).unwrap_or_default();
        let (bucket, deep) = (self.bucket(), keys.iter().any(|key| key[folder.len()..].contains('/')));
        let listed = bucket.list(folder, deep).map(|object| object.map(|object| object.key));
        let listed =
            listed.collect::<Result<HashSet<_>, _>>().with_context(|| format!("cannot list {}", bucket.url(folder)))?;
        Ok(keys.iter().map(|key| listed.contains(key)).collect())
    }

    fn retract(&self, path: &Path) -> Result<()> {
        let (bucket, key) = (self.bucket(), self.key(&self.name(path)?)?);
        bucket.delete(&key).with_context(|| format!("cannot remove {}", bucket.url(&key)))
    }
}

impl S3 {
    fn bucket(&self) -> Bucket {
        Bucket::new(&self.config.bucket, self.config.region.as_deref(), self.config.endpoint.as_deref())
    }

    /// A file's path below the prefix.
    fn name(&self, path: &Path) -> Result<PathBuf> {
        Ok(staging::name(path).map_or_else(|| relative(path, &self.config.source_base_path), Ok)?)
    }

    fn key(&self, name: &Path) -> Result<String> {
        let key = name.to_str().map(|name| format!("{}{name}", self.prefix)).filter(|key| key.len() <= 1024);
        key.with_context(|| format!("{} cannot be an S3 key, which is UTF-8 of at most 1,024 bytes", name.display()))
    }
}

/// A prefix as a folder: no empty, `.` or `..` level, and a slash after each.
fn clean(prefix: &str) -> String {
    let mut levels = Vec::new();
    for level in prefix.split('/') {
        match level {
            "" | "." => {}
            ".." => _ = levels.pop(),
            _ => levels.push([level, "/"].concat()),
        }
    }
    levels.concat()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_prefix_is_a_clean_folder() {
        for (written, clean) in [("/", ""), ("a", "a/"), ("/a//b/", "a/b/"), ("../a/./x/../b", "a/b/")] {
            assert_eq!(super::clean(written), clean);
        }
    }
}
