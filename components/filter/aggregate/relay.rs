//! Makes the rows of a result on one thread, while another takes them through the later stages.

use anyhow::Context;
use crossbeam_channel::{Sender, bounded};
use processor::{Emitter, Field, Reason, Result, Verdict};

use crate::components::expression::list;

/// Rows are handed over once they are so long, or so many.
const BYTES: usize = 64 << 10;
const ROWS: usize = 2048;

#[derive(Default)]
struct Block {
    /// A list of rows, each a list of values.
    rows: Vec<u8>,
    /// For each row, why it is a reject.
    faults: Vec<Option<Reason>>,
}

/// Takes the rows.
pub struct Relay {
    block: Block,
    sender: Sender<Block>,
}

impl Relay {
    pub fn emit(&mut self, row: &[u8], fault: Option<Reason>) -> Result<()> {
        list::push(&mut self.block.rows, row);
        self.block.faults.push(fault);
        if self.block.rows.len() >= BYTES || self.block.faults.len() >= ROWS { self.send() } else { Ok(()) }
    }

    fn send(&mut self) -> Result<()> {
        self.sender.send(std::mem::take(&mut self.block)).ok().context("a later stage has failed")
    }
}

/// Emits the rows that `produce` gives, as records with these fields.
pub fn run(out: &mut Emitter, fields: &[Field], produce: impl FnOnce(&mut Relay) -> Result<()> + Send) -> Result<()> {
    let (sender, blocks) = bounded(4);
    std::thread::scope(|scope| {
        let producer = std::thread::Builder::new().name("aggregate".into()).spawn_scoped(scope, move || {
            let mut relay = Relay { block: Block::default(), sender };
            produce(&mut relay).and_then(|()| relay.send())
        })?;
        let emitted = blocks.into_iter().try_for_each(|Block { rows, faults }| {
            list::items(&rows).zip(faults).try_for_each(|(row, fault)| {
                out.emit(|record| {
                    fields.iter().zip(list::items(row)).for_each(|(&field, value)| record.set(field, value));
                    fault.map_or(Verdict::Keep, Verdict::Reject)
                })
            })
        });
        emitted.and(producer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
