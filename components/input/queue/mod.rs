//! Queues and streams. Each acknowledges a message only once its records are delivered.

#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "aws")]
mod kinesis;
#[cfg(any(feature = "aws", feature = "kafka"))]
mod messages;
#[cfg(feature = "aws")]
mod sqs;

use processor::Registry;

#[cfg_attr(not(any(feature = "aws", feature = "kafka")), expect(unused_variables))]
pub fn register(registry: &mut Registry) {
    #[cfg(feature = "aws")]
    {
        registry.input::<sqs::Sqs>();
        registry.input::<kinesis::Kinesis>();
        registry.input::<kinesis::kcl::Kcl>();
    }
    #[cfg(feature = "kafka")]
    registry.input::<kafka::Kafka>();
}
