//! Tests: projects.
