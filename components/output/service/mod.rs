//! Outputs to servers.

#[cfg(feature = "aws")]
mod dynamodb;
#[cfg(feature = "kafka")]
mod kafka;

use processor::Registry;

#[cfg_attr(not(any(feature = "aws", feature = "kafka")), expect(unused_variables))]
pub fn register(registry: &mut Registry) {
    #[cfg(feature = "aws")]
    registry.output::<dynamodb::DynamoDb>();
    #[cfg(feature = "kafka")]
    registry.output::<kafka::Kafka>();
}
