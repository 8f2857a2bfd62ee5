//! Outputs that need no server.

pub mod nop;
pub mod op_log;
mod path;
mod selection;
#[cfg(feature = "sqlite")]
pub mod sqlite;
pub mod stats;
pub mod web_socket;
