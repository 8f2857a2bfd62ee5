//! Keeps received messages invisible until they are acknowledged, and then deletes them.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::{
    BatchResultErrorEntry, ChangeMessageVisibilityBatchRequestEntry, DeleteMessageBatchRequestEntry,
};
use crossbeam_channel::{RecvTimeoutError, Sender};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use processor::Receipt;
use tracing::warn;

use super::{BATCH, Queue};
use crate::components::aws::calls::{self, Failure};
use crate::components::aws::runtime;

const TICK: Duration = Duration::from_millis(100);
/// Requests under way at once.
const REQUESTS: usize = 16;
/// How often the last deletions are tried.
const LAST_ATTEMPTS: u32 = 5;

/// What is to be done with a message next.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Extend,
    Delete,
    /// Make it visible now, for another process.
    Release,
}

struct Entry {
    queue: Arc<Queue>,
    step: Step,
    due: Instant,
    failures: u32,
}

/// The messages in custody, by receipt handle.
type Entries = Mutex<HashMap<Arc<str>, Entry>>;

/// One message in custody. If it is dropped, the message stays there until the run ends.
pub struct Ticket {
    entries: Arc<Entries>,
    handle: Arc<str>,
}

impl Ticket {
    /// The receipt whose delivery deletes the message.
    pub fn receipt(self) -> Receipt {
        Receipt::default().on_delivery(move || {
            if let Some(entry) = self.entries.lock().get_mut(&self.handle) {
                (entry.step, entry.due) = (Step::Delete, Instant::now());
            }
        })
    }

    /// Lets the message come again once its visibility has run out.
    pub fn retry_later(self) {
        self.entries.lock().remove(&self.handle);
    }
}

pub struct Custody {
    keeper: Keeper,
    thread: JoinHandle<()>,
    stop: Sender<()>,
}

impl Custody {
    pub fn start(client: Client, visibility: Duration) -> Custody {
        let keeper = Keeper { client, visibility, entries: Arc::default() };
        let (stop, stopped) = crossbeam_channel::bounded(0);
        let own = keeper.clone();
        let thread = thread::spawn(move || {
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                own.work();
            }
        });
        Custody { keeper, thread, stop }
    }

    /// Takes charge of a message that has just been received.
    pub fn admit(&self, queue: &Arc<Queue>, handle: &str) -> Ticket {
        let (entries, handle) = (self.keeper.entries.clone(), Arc::<str>::from(handle));
        let entry = Entry { queue: queue.clone(), step: Step::Extend, due: self.keeper.next_extension(), failures: 0 };
        entries.lock().insert(handle.clone(), entry);
        Ticket { entries, handle }
    }

    /// Deletes what has been acknowledged, and gives the rest back.
    pub fn close(self) {
        let Custody { keeper, thread, stop } = self;
        drop(stop);
        let _ = thread.join();
        for attempt in 0..LAST_ATTEMPTS {
            for entry in keeper.entries.lock().values_mut() {
                entry.step = if entry.step == Step::Delete { Step::Delete } else { Step::Release };
                entry.due = Instant::now();
            }
            keeper.work();
            if keeper.entries.lock().values().all(|entry| entry.step != Step::Delete) {
                return;
            }
            thread::sleep(calls::backoff(attempt));
        }
        warn!("some messages were delivered but could not be deleted; their records will be repeated");
    }
}

#[derive(Clone)]
struct Keeper {
    client: Client,
    visibility: Duration,
    entries: Arc<Entries>,
}

impl Keeper {
    fn next_extension(&self) -> Instant {
        Instant::now() + self.visibility / 3
    }

    /// Takes the steps that are due.
    fn work(&self) {
        let mut due: HashMap<(String, Step), Vec<Arc<str>>> = HashMap::new();
        let now = Instant::now();
        for (handle, entry) in self.entries.lock().iter().filter(|(_, entry)| entry.due <= now) {
            due.entry((entry.queue.url.clone(), entry.step)).or_default().push(handle.clone());
        }
        let batches =
            due.iter().flat_map(|((url, step), all)| all.chunks(BATCH).map(move |handles| (url, *step, handles)));
        runtime().block_on(stream::iter(batches).for_each_concurrent(REQUESTS, async |(url, step, handles)| {
            let sent = self.send(url, step, handles).await;
            self.settle(url, step, handles, sent);
        }));
    }

    /// Returns the entries that failed. An entry's id is its index.
    async fn send(&self, url: &str, step: Step, handles: &[Arc<str>]) -> Result<Vec<BatchResultErrorEntry>, Failure> {
        let entries = handles.iter().enumerate().map(|(index, handle)| (index.to_string(), &**handle));
        if step == Step::Delete {
            let entries = entries.flat_map(|(id, handle)| {
                DeleteMessageBatchRequestEntry::builder().id(id).receipt_handle(handle).build()
            });
            let request = self.client.delete_message_batch().queue_url(url).set_entries(Some(entries.collect()));
            return Ok(request.send().await?.failed);
        }
        let seconds = if step == Step::Extend { self.visibility.as_secs() as i32 } else { 0 };
        let entry = ChangeMessageVisibilityBatchRequestEntry::builder().visibility_timeout(seconds);
        let entries = entries.flat_map(|(id, handle)| entry.clone().id(id).receipt_handle(handle).build());
        let request = self.client.change_message_visibility_batch().queue_url(url);
        Ok(request.set_entries(Some(entries.collect())).send().await?.failed)
    }

    fn settle(&self, url: &str, step: Step, handles: &[Arc<str>], sent: Result<Vec<BatchResultErrorEntry>, Failure>) {
        let verb = if step == Step::Delete { "delete" } else { "change the visibility of" };
        match sent.as_deref() {
            Ok([]) => {}
            Ok([first, ..]) => warn!("cannot {verb} messages in {url}: {}", first.code),
            Err(failure) => warn!("cannot {verb} messages in {url}: {failure}"),
        }
        let mut entries = self.entries.lock();
        for (index, handle) in handles.iter().enumerate() {
            // A message may have been acknowledged while its visibility was being extended.
            let Some(entry) = entries.get_mut(handle).filter(|entry| entry.step == step) else { continue };
            let worth_retrying = match &sent {
                Ok(failed) => failed.iter().any(|failed| failed.id.parse() == Ok(index) && !failed.sender_fault),
                Err(failure) => failure.is_passing(),
            };
            if worth_retrying {
                entry.due = Instant::now() + calls::backoff(entry.failures);
                entry.failures += 1;
            } else if step == Step::Extend {
                (entry.due, entry.failures) = (self.next_extension(), 0);
            } else {
                entries.remove(handle);
            }
        }
    }
}
