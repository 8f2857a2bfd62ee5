//! The built-in inputs.

#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "aws")]
mod kinesis;
mod list;
#[cfg(any(feature = "aws", feature = "kafka"))]
mod messages;
#[cfg(feature = "aws")]
mod sqs;
mod tcp;

use processor::Registry;

pub fn register(registry: &mut Registry) {
    #[cfg(feature = "kafka")]
    registry.input::<kafka::Kafka>();
    #[cfg(feature = "aws")]
    registry.input::<kinesis::kcl::Kcl>();
    #[cfg(feature = "aws")]
    registry.input::<kinesis::Kinesis>();
    registry.input::<list::List>();
    #[cfg(feature = "aws")]
    registry.input::<sqs::Sqs>();
    registry.input::<tcp::Tcp>();
}
