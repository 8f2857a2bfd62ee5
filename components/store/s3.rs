//! Finds objects in S3.

use std::io::ErrorKind;
use std::path::Path;

use processor::Result;

use super::glob::Glob;
use super::{Content, Entry};
use crate::components::aws::s3::{Bucket, Object};

pub fn file(bucket: &Bucket, key: &str) -> Result<Option<Entry>> {
    if key.is_empty() || key.ends_with('/') {
        return Ok(None);
    }
    // A key is hardly ever spelt like a glob, and asking so keeps an unchanged bucket to listing requests.
    if Glob::parse(key).is_some()
        && let Ok(first) = bucket.list(key, false).next().transpose()
    {
        return Ok(first.filter(|object| object.key == key).map(entry));
    }
    match bucket.object(key) {
        Ok(object) => Ok(Some(entry(object))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        // A role that may list only some prefixes is refused, not told that no key is spelt like the glob.
        Err(error) if error.kind() == ErrorKind::PermissionDenied && Glob::parse(key).is_some() => Ok(None),
        Err(error) => Err(error.into()),
    }
}

pub fn list(
    bucket: &Bucket,
    key: &str,
    keep: &dyn Fn(&[u8]) -> bool,
    each: &mut dyn FnMut(Entry) -> bool,
) -> Result<()> {
    let (prefix, glob) = match Glob::parse(key) {
        Some(glob) => (Glob::literal_start(key).to_owned(), glob),
        None => (Glob::below(key).folder, Glob::below(key)),
    };
    for object in bucket.list(&prefix, glob.is_deep()) {
        let object = object?;
        let Some(relative) = object.key.strip_prefix(&glob.folder) else { continue };
        let hidden = relative.split('/').any(|name| glob.hides(Path::new(name)));
        if !hidden && glob.matches(Path::new(relative)) && keep(object.key.as_bytes()) {
            let relative = relative.to_owned();
            let mut entry = entry(object);
            entry.source.relative = Some(relative);
            if !each(entry) {
                break;
            }
        }
    }
    Ok(())
}

fn entry(object: Object) -> Entry {
    Entry { source: object.source(), content: Content::Object(Box::new(object.download())) }
}
