//! Membership of a consumer group: which offsets may be committed, and how a partition is given up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use processor::metrics::Gauge;
use processor::{Receipt, Run};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{ClientContext, Offset, Statistics, TopicPartitionList};
use tracing::{debug, info, warn};

use crate::components::kafka::Errors;

/// One spell of owning a partition. Receipts that outlive it move nothing.
pub struct Claim {
    topic: String,
    number: i32,
    /// The offsets after the last message handed over, delivered, and given to librdkafka.
    sent: AtomicI64,
    delivered: AtomicI64,
    stored: AtomicI64,
    revoked: AtomicBool,
}

impl Claim {
    #[inline]
    pub fn is(&self, topic: &str, number: i32) -> bool {
        self.number == number && self.topic == topic
    }

    pub fn is_revoked(&self) -> bool {
        self.revoked.load(Relaxed)
    }

    /// The receipt for all messages before the offset `next`.
    pub fn receipt(self: &Arc<Self>, next: i64) -> Receipt {
        self.sent.store(next, Relaxed);
        let claim = self.clone();
        Receipt::default().on_delivery(move || claim.delivered.store(next, Relaxed))
    }

    fn is_settled(&self) -> bool {
        self.delivered.load(Relaxed) == self.sent.load(Relaxed)
    }
}

/// This process in its group. librdkafka calls it from within `poll`.
pub struct Member {
    pub errors: Errors,
    run: Run,
    hand_over: Duration,
    lag: Gauge,
    claims: Mutex<Vec<Arc<Claim>>>,
}

impl Member {
    pub fn new(run: Run, hand_over: Duration, lag: Gauge) -> Member {
        Member { errors: Errors::default(), run, hand_over, lag, claims: Mutex::default() }
    }

    /// Starts to track a partition at its first message. That offset is committed at once, so that a
    /// group that began at `latest` does not skip ahead again after a crash.
    pub fn claim(&self, topic: &str, number: i32, first: i64) -> Arc<Claim> {
        let [sent, delivered, stored] = [first, first, -1].map(AtomicI64::new);
        let claim = Arc::new(Claim { topic: topic.into(), number, sent, delivered, stored, revoked: false.into() });
        self.claims.lock().push(claim.clone());
        claim
    }

    /// Lets librdkafka commit what has been delivered.
    pub fn store_delivered(&self, consumer: &BaseConsumer<Member>) {
        for claim in self.claims.lock().iter() {
            let next = claim.delivered.load(Relaxed);
            if claim.stored.swap(next, Relaxed) != next {
                let mut offsets = TopicPartitionList::new();
                let added = offsets.add_partition_offset(&claim.topic, claim.number, Offset::Offset(next));
                if let Err(error) = added.and_then(|()| consumer.store_offsets(&offsets)) {
                    debug!("partition {} of {} has left: {error}", claim.number, claim.topic);
                }
            }
        }
    }

    fn give_up(&self, consumer: &BaseConsumer<Member>, leaving: &TopicPartitionList) {
        let leaves = |claim: &Claim| leaving.find_partition(&claim.topic, claim.number).is_some();
        let settled = || self.claims.lock().iter().all(|claim| claim.is_settled() || !leaves(claim));
        if !consumer.assignment_lost() && !settled() {
            self.run.request_checkpoint();
            let started = Instant::now();
            while !settled() && started.elapsed() < self.hand_over && self.run.sleep(Duration::from_millis(10)) {}
        }
        if !settled() {
            warn!("partitions leave before all their records are delivered; their next owner will repeat those");
        }
        self.store_delivered(consumer);
        for claim in self.claims.lock().extract_if(.., |claim| leaves(claim)) {
            claim.revoked.store(true, Relaxed);
        }
    }
}

impl ClientContext for Member {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        Errors::log(facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.errors.note(&error, reason);
    }

    fn stats(&self, statistics: Statistics) {
        let partitions = statistics.topics.values().flat_map(|topic| topic.partitions.values());
        let lags = partitions.filter(|partition| partition.desired).map(|partition| partition.consumer_lag.max(0));
        self.lag.set(lags.sum::<i64>() as f64);
    }
}

impl ConsumerContext for Member {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance) {
        match rebalance {
            Rebalance::Assign(arriving) => info!("was assigned {} partitions", arriving.count()),
            Rebalance::Revoke(leaving) => {
                self.give_up(consumer, leaving);
                info!("gave up {} partitions", leaving.count());
            }
            Rebalance::Error(error) => warn!("the group failed to rebalance: {error}"),
        }
    }

    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        match result {
            Ok(()) | Err(KafkaError::ConsumerCommit(RDKafkaErrorCode::NoOffset)) => {}
            Err(error) => warn!("cannot commit offsets, so records may be repeated: {error}"),
        }
    }
}
