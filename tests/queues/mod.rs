//! Queues, streams and tables, on moto, kinesalite, dynalite and librdkafka's mock cluster.
#![cfg(all(feature = "aws", feature = "kafka"))]

mod dynamodb;
mod kafka;
mod kcl;
mod kinesis;
mod scenarios;
mod services;
mod sqs;
mod topologies;
