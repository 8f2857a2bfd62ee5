//! Outputs that need no server.

mod nop;
mod op_log;
mod path;
mod selection;
#[cfg(feature = "sqlite")]
mod sqlite;
mod stats;
mod web_socket;

use processor::Registry;

pub fn register(registry: &mut Registry) {
    registry.output::<nop::Nop>();
    registry.output::<op_log::OpLog>();
    #[cfg(feature = "sqlite")]
    {
        registry.output::<sqlite::Sqlite>();
        registry.output::<sqlite::SqliteRaw>();
    }
    registry.output::<stats::Stats>();
    registry.output::<web_socket::WebSocket>();
}
