//! What a path or URL points to.

use std::fmt;
use std::path::Path;

use anyhow::{bail, ensure};
use processor::Result;

/// A file, folder or glob. It is displayed without the credentials that a URL may hold.
#[derive(Clone, Copy)]
pub enum Location<'a> {
    Local(&'a str),
    Http(&'a str),
    #[cfg(feature = "aws")]
    S3 {
        bucket: &'a str,
        key: &'a str,
    },
}

impl<'a> Location<'a> {
    /// Paths and keys are taken as they are: `%` and `#` mean nothing special in them.
    pub fn parse(text: &'a str) -> Result<Location<'a>> {
        let is_scheme = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
        let (scheme, rest) = text.split_once("://").filter(|(word, _)| is_scheme(word)).unwrap_or(("file", text));
        ensure!(!rest.is_empty(), "the location is empty; write a path or a URL");
        Ok(match &*scheme.to_ascii_lowercase() {
            "file" => Location::Local(rest),
            "http" | "https" => {
                // The reason could quote the URL, credentials and all.
                ensure!(url::Url::parse(text).is_ok(), "an {scheme}:// URL is malformed; check its host and port");
                Location::Http(text)
            }
            #[cfg(feature = "aws")]
            "s3" | "s3a" | "s3n" => {
                let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                ensure!(
                    crate::components::aws::s3::Bucket::is_name(bucket),
                    "an {scheme}:// location must start with a bucket's name; credentials go in the environment"
                );
                Location::S3 { bucket, key }
            }
            #[cfg(not(feature = "aws"))]
            "s3" | "s3a" | "s3n" => bail!("this program was built without S3; build it with the `aws` feature"),
            _ => bail!("{scheme}:// is not supported; use a path, file://, s3://, http:// or https://"),
        })
    }

    /// Whether it is a directory, or an S3 prefix with its final slash.
    pub fn is_folder(self) -> bool {
        match self {
            Location::Local(path) => Path::new(path).is_dir(),
            Location::Http(_) => false,
            #[cfg(feature = "aws")]
            Location::S3 { key, .. } => key.is_empty() || key.ends_with('/'),
        }
    }
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Location::Local(path) => f.write_str(path),
            Location::Http(url) => {
                let url = url::Url::parse(url).map_err(|_| fmt::Error)?;
                write!(f, "{}{}", url.origin().ascii_serialization(), url.path())
            }
            #[cfg(feature = "aws")]
            Location::S3 { bucket, key } => write!(f, "s3://{bucket}/{key}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> String {
        Location::parse(text).map_or_else(|error| error.to_string(), |location| location.to_string())
    }

    #[test]
    fn paths_are_literal() {
        assert_eq!(shown("file:///a/50%25#1?.csv"), "/a/50%25#1?.csv");
        assert_eq!(shown("mirror/http://host/a.csv"), "mirror/http://host/a.csv");
    }

    #[test]
    fn credentials_are_never_shown() {
        assert_eq!(shown("https://me:secret@host:8443/a.csv?token=secret#secret"), "https://host:8443/a.csv");
        for wrong in ["ftp://me:secret@host/a", "http://me:secret/x@host/a", "s3://me:secret@bucket/a"] {
            assert!(Location::parse(wrong).is_err() && !shown(wrong).contains("secret"), "{wrong}");
        }
    }
}
