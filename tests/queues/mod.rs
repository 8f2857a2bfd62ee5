//! Tests: queues.
