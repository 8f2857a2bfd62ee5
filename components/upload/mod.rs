//! The built-in upload components.

mod base;
mod local;
#[cfg(feature = "aws")]
mod s3;

use std::path::{Path, PathBuf};

use processor::{Delivery, Registry};

pub fn register(registry: &mut Registry) {
    registry.upload::<local::Local>();
    #[cfg(feature = "aws")]
    registry.upload::<s3::S3>();
}

/// The names under which a file that must replace nothing may be stored, best first.
fn names(path: &Path) -> impl Iterator<Item = PathBuf> {
    std::iter::once(path.to_owned()).chain((1..).map(|nth| Delivery::alternative(path, nth)))
}
