//! One worker of a fleet: takes, renews, checkpoints and hands over leases.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use processor::metrics::Meter;
use processor::{Feed, Receipt, Result};
use tracing::{info, warn};

use super::balance::{self, Offer};
use super::table::{Lease, Next, Table};
use crate::components::aws::calls::Failure;
use crate::components::input::kinesis::reader::{self, Position, Reader, Shard};

/// Writes to the table at once.
const WRITES: usize = 16;

/// One spell of holding a shard, as its reader sees it. Receipts that outlive it move nothing.
pub struct Tenure {
    shard: String,
    start: Position,
    delivered: Mutex<Position>,
    wanted: AtomicBool,
    /// Whether the reader has stopped, and all that it read is delivered.
    settled: AtomicBool,
}

impl Tenure {
    /// Reads the shard for as long as the tenure lasts.
    pub fn read(self: &Arc<Self>, reader: &Reader, feed: &Feed) -> Result<()> {
        let receipt = |position: &Position| {
            let (tenure, position) = (self.clone(), position.clone());
            Receipt::default().on_delivery(move || *tenure.delivered.lock() = position)
        };
        reader.read(feed, &self.shard, self.start.clone(), || self.wanted.load(Relaxed), receipt)?;
        let tenure = self.clone();
        feed.mark(Receipt::default().on_delivery(move || tenure.settled.store(true, Relaxed)))?;
        feed.run().request_checkpoint();
        Ok(())
    }
}

/// A lease that this worker holds. Dropping it stops the shard's reader.
struct Held {
    tenure: Arc<Tenure>,
    written: Position,
    renewed: Instant,
    /// Who has asked for it, and when that was noticed.
    claim: Option<(String, Instant)>,
}

impl Held {
    fn notice(&mut self, lease: &Lease) {
        if let (None, Some(claimant)) = (&self.claim, &lease.claimant) {
            self.claim = Some((claimant.clone(), Instant::now()));
            self.tenure.wanted.store(false, Relaxed);
        }
    }

    /// What to write now, if anything.
    fn due(&self, delivered: &Position, duration: Duration) -> Option<Next> {
        match &self.claim {
            _ if *delivered == Position::End => Some(Next::Release),
            // Delivery may wait for a rotation or a failing upload, and the claimant must not.
            Some((claimant, since)) if self.tenure.settled.load(Relaxed) || since.elapsed() > duration => {
                Some(Next::HandTo(claimant.clone()))
            }
            _ => (*delivered != self.written || self.renewed.elapsed() > duration / 3).then_some(Next::Keep),
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.tenure.wanted.store(false, Relaxed);
    }
}

pub struct Worker {
    table: Table,
    max_shards: usize,
    meter: Meter,
    held: HashMap<String, Held>,
    /// The shards that had no owner at the last look.
    lying: HashSet<String>,
}

impl Worker {
    pub fn new(table: Table, max_shards: usize, meter: Meter) -> Worker {
        Worker { table, max_shards, meter, held: HashMap::new(), lying: HashSet::new() }
    }

    /// Looks at the table and the stream, takes this worker's share, and has `start` read it.
    pub async fn sync(&mut self, reader: &Reader, start: impl Fn(Arc<Tenure>)) -> Result<(), Failure> {
        let leases = self.table.scan().await?;
        let shards = reader.list().await?;
        for (id, held) in &mut self.held {
            leases.get(id).into_iter().for_each(|lease| held.notice(lease));
        }
        let absent = Lease::default();
        let ready = reader::ready(&shards, |id| leases.get(id).is_some_and(Lease::has_ended));
        let mut ready: Vec<_> = ready.map(|shard| (shard, leases.get(&shard.id).unwrap_or(&absent))).collect();
        // Workers that look at the same moment then want different shards.
        fastrand::shuffle(&mut ready);
        let offer = |&(shard, lease)| offer(shard, lease, &self.lying);
        let offers: Vec<Offer> = ready.iter().map(offer).collect();
        let plan = balance::plan(&offers, &self.table.me, self.max_shards);
        let lying = offers.iter().zip(&ready).filter(|(offer, _)| offer.owner.is_none());
        self.lying = lying.map(|(_, (shard, _))| shard.id.clone()).collect();

        let table = &self.table;
        let handed = |&at: &usize| offers[at].owner == Some(&table.me) && !self.held.contains_key(&ready[at].0.id);
        let wanted: Vec<usize> = (0..ready.len()).filter(handed).chain(plan.take).collect();
        let takes = stream::iter(wanted).map(async |at| {
            let (shard, seen) = ready[at];
            (shard, Instant::now(), table.take(shard, seen).await)
        });
        let mut takes = takes.buffer_unordered(WRITES);
        while let Some((shard, renewed, taken)) = takes.next().await {
            let Some(lease) = taken? else { continue };
            info!("took the lease of {}", shard.id);
            let from = lease.position.unwrap_or(Position::OLDEST);
            let (delivered, wanted, settled) = (from.clone().into(), true.into(), false.into());
            let tenure = Arc::new(Tenure { shard: shard.id.clone(), start: from.clone(), delivered, wanted, settled });
            self.held.insert(shard.id.clone(), Held { tenure: tenure.clone(), written: from, renewed, claim: None });
            start(tenure);
        }
        for at in plan.claim {
            table.claim(&ready[at].0.id, offers[at].owner.unwrap_or_default()).await?;
        }
        for (id, lease) in &leases {
            if lease.has_ended() && shards.iter().all(|shard| shard.id != *id) {
                table.remove(id).await?;
            }
        }
        Ok(())
    }

    /// Stops reading the shards whose leases have run out unrenewed: others may have them by now.
    pub fn drop_expired(&mut self) {
        for (id, _) in self.held.extract_if(|_, held| held.renewed.elapsed() > self.table.duration) {
            warn!("lost the lease of {id}, which could not be renewed in time");
        }
        self.meter.gauge("kcl.shards", &[]).set(self.held.len() as f64);
    }

    /// Writes checkpoints, and renews or gives up leases; all of them if `leaving`. Returns whether a
    /// shard has ended.
    pub async fn write(&mut self, leaving: bool) -> Result<bool, Failure> {
        let due = self.held.iter().filter_map(|(id, held)| {
            let delivered = held.tenure.delivered.lock().clone();
            let next = if leaving { Next::Release } else { held.due(&delivered, self.table.duration)? };
            Some((held.renewed, id.clone(), delivered, next))
        });
        let mut due: Vec<_> = due.collect();
        due.sort_by_key(|&(renewed, ..)| renewed);
        let table = &self.table;
        let writes = stream::iter(due).map(async |(_, id, delivered, next)| {
            let (renewed, written) = (Instant::now(), table.write(&id, &delivered, &next).await);
            (id, delivered, next, renewed, written)
        });
        let (mut writes, mut ended, mut failed) = (writes.buffer_unordered(WRITES), false, None);
        while let Some((id, delivered, next, renewed, written)) = writes.next().await {
            match (written, next, self.held.get_mut(&id)) {
                (Err(failure), ..) => {
                    failed = Some(failure);
                    continue;
                }
                (Ok(Some(lease)), Next::Keep, Some(held)) => {
                    (held.written, held.renewed) = (delivered, renewed);
                    held.notice(&lease);
                    self.meter.counter("leases_renewals", &[("shard", &id)]).add(1);
                    continue;
                }
                (Ok(None), ..) => warn!("lost the lease of {id}; its new owner repeats what was not checkpointed"),
                (Ok(_), Next::HandTo(claimant), _) => info!("handed the lease of {id} to {claimant}"),
                (Ok(_), ..) => info!("released the lease of {id}"),
            }
            ended |= delivered == Position::End;
            self.held.remove(&id);
        }
        failed.map_or(Ok(ended), Err)
    }
}

fn offer<'a>(shard: &Shard, lease: &'a Lease, lying: &HashSet<String>) -> Offer<'a> {
    Offer { owner: lease.holder(), claimant: lease.claimant.as_deref(), overdue: lying.contains(&shard.id) }
}
