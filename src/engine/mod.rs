//! Threads, queues and checkpoints. `docs/architecture.md` follows a batch through them.

mod checkpoint;
mod clock;
mod coordinator;
mod crew;
mod feed;
mod gate;
mod keyed;
mod lane;
mod memory;
mod options;
mod order;
mod parts;
mod pipeline;
mod plan;
mod queue;
mod rejects;
mod reload;
mod run;
mod session;
mod shared;
mod stage;
mod uploader;
mod worker;

pub(crate) use coordinator::run;
pub(crate) use crew::Crew;
pub use feed::{Feed, Receipt, Stream};
pub(crate) use gate::{Gate, Opener};
pub(crate) use keyed::Keyed;
pub use options::{Control, RunOptions, Status, Summary};
pub(crate) use order::{Order, Turn};
pub(crate) use plan::{Digests, Edge, Graph, Part, Plan, Settings, Stage, Work};
pub use run::Run;
pub(crate) use stage::{AnyFilter, Merging, Nature, Stateless, guard};
