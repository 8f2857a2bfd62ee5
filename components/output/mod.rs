//! The built-in outputs.

#[cfg(feature = "aws")]
mod dynamodb;
mod file_writer;
#[cfg(feature = "kafka")]
mod kafka;
mod local;

use processor::Registry;

pub fn register(registry: &mut Registry) {
    #[cfg(feature = "aws")]
    registry.output::<dynamodb::DynamoDb>();
    registry.output::<file_writer::FileWriter>();
    #[cfg(feature = "kafka")]
    registry.output::<kafka::Kafka>();
    registry.output::<local::nop::Nop>();
    registry.output::<local::op_log::OpLog>();
    #[cfg(feature = "sqlite")]
    registry.output::<local::sqlite::Sqlite>();
    #[cfg(feature = "sqlite")]
    registry.output::<local::sqlite::SqliteRaw>();
    registry.output::<local::stats::Stats>();
    registry.output::<local::web_socket::WebSocket>();
}
