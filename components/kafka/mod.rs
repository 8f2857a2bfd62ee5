//! What the Kafka input and output share.
