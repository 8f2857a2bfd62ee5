//! The AWS clients that components share.
