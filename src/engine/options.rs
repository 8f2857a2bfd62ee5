//! How a run is started and steered, and what it reports.

use std::path::PathBuf;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use serde::{Deserialize, Serialize};

use crate::Topology;
use crate::metrics::Stats;

/// A function that is told something during a run.
pub type Observer<T> = Option<Arc<dyn Fn(&T) + Send + Sync>>;

/// How to run a topology.
#[derive(Clone)]
#[non_exhaustive]
pub struct RunOptions {
    /// Where checkpoints and rejects are kept: `.processor` by default.
    pub state_dir: PathBuf,
    /// Steers the run from other threads.
    pub control: Control,
    /// Called when every component has started, and again after a reload.
    pub on_ready: Observer<()>,
    /// Gets the totals every second.
    pub on_stats: Observer<Stats>,
    /// Gets the summary before a batch is marked finished. Killed before that mark, the batch would
    /// only finish when run again; after it, it would run anew. So slow last words belong here.
    pub on_end: Observer<Summary>,
    pub(crate) gate: Arc<dyn super::Gate>,
}

impl Default for RunOptions {
    fn default() -> Self {
        RunOptions::in_folder(".processor")
    }
}

impl RunOptions {
    /// The default options, with another state folder.
    pub fn in_folder(state_dir: impl Into<PathBuf>) -> RunOptions {
        RunOptions {
            state_dir: state_dir.into(),
            control: Control::default(),
            on_ready: None,
            on_stats: None,
            on_end: None,
            gate: Arc::new(super::gate::Open),
        }
    }
}

pub(super) enum Order {
    Stop(i32),
    Reload(Box<Topology>),
}

/// Steers a run. Clones steer the same run.
#[derive(Clone)]
pub struct Control {
    sender: Sender<Order>,
    pub(super) orders: Receiver<Order>,
}

impl Default for Control {
    fn default() -> Self {
        let (sender, orders) = crossbeam_channel::unbounded();
        Control { sender, orders }
    }
}

impl Control {
    /// Stops the input and drains, as SIGTERM does.
    pub fn stop(&self) {
        self.stop_for(signal_hook::consts::SIGTERM);
    }

    pub(crate) fn stop_for(&self, signal: i32) {
        let _ = self.sender.send(Order::Stop(signal));
    }

    /// Makes a daemon checkpoint and go on with another topology, as SIGHUP does.
    pub fn reload(&self, topology: Topology) {
        let _ = self.sender.send(Order::Reload(Box::new(topology)));
    }
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Everything is done, or a daemon has drained.
    Done,
    /// Done, with rejects that no output took.
    Rejects,
    /// It failed, and published nothing incomplete.
    Failed,
    /// A batch was stopped by this signal. The same run resumes it.
    Interrupted(i32),
}

impl Status {
    /// The exit status of the command line.
    pub fn code(self) -> u8 {
        match self {
            Status::Done => 0,
            Status::Failed => 1,
            Status::Rejects => 3,
            Status::Interrupted(signal) => 128 + signal as u8,
        }
    }
}

/// What a run did.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use = "the run may have failed"]
pub struct Summary {
    /// How it ended.
    pub status: Status,
    /// Why, unless it is [`Status::Done`].
    pub message: Option<String>,
    /// This process's totals. Those of a run that it resumed are not in them.
    pub stats: Stats,
    /// How many rejects no output took.
    pub rejects: u64,
    /// The file that holds them.
    pub rejects_file: Option<PathBuf>,
}

impl Summary {
    pub(crate) fn failed(error: impl std::fmt::Display) -> Summary {
        Summary {
            status: Status::Failed,
            message: Some(format!("{error:#}")),
            stats: Stats::default(),
            rejects: 0,
            rejects_file: None,
        }
    }
}
