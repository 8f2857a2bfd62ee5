//! Tests: stores.
