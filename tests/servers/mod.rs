//! Tests: servers.
