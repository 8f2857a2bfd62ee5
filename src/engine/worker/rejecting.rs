//! How a worker gathers a batch's rejects, and sends them on.

use std::sync::Arc;

use super::Worker;
use crate::engine::Turn;
use crate::engine::pipeline::Node;
use crate::engine::rejects::RejectFile;
use crate::record::{Batch, View};
use crate::{Reason, RecordRef, Result, Source};

impl Worker {
    pub(super) fn reject(
        &mut self,
        index: usize,
        node: &Node,
        batch: &Batch,
        view: &View,
        rejected: &mut Vec<(u32, Reason)>,
    ) {
        node.tally.rejected.add(rejected.len() as u64);
        if node.stage.deliberate && self.pipeline.reject_roots.is_empty() {
            return;
        }
        let mut encoder = RejectFile::encoder();
        for (row, reason) in rejected.drain(..) {
            self.rejected.push(batch.line(row), Some(index), reason, |text| {
                text.extend_from_slice(batch.raw(row));
                // One that a filter made was never read, so it is shown as CSV.
                if batch.raw(row).is_empty() && encoder.encode(RecordRef { batch, view, row }, text).is_ok() {
                    text.pop();
                }
            });
        }
    }

    /// Sends a batch's rejects to the outputs that take them. What those refuse in turn goes to the file.
    pub(super) fn send_rejects(&mut self, source: &Arc<Source>, of_rejects: bool, turn: &mut Turn) -> Result<()> {
        if self.rejected.list.is_empty() {
            return Ok(());
        }
        let (pipeline, mut digits) = (self.pipeline.clone(), itoa::Buffer::new());
        let stage = |stage: Option<usize>| stage.map_or("input", |stage| &pipeline.nodes[stage].stage.label);
        for alike in self.rejected.list.chunk_by(|one, other| one.reason == other.reason) {
            self.shared.counts.count_rejects(&alike[0].reason, alike.len() as u64);
        }
        self.rejected.list.sort_by_key(|reject| reject.line);
        if !pipeline.reject_roots.is_empty() && !of_rejects {
            let mut batch = std::mem::take(&mut self.reject_batch);
            batch.clear();
            (batch.source, batch.first_line) = (source.clone(), self.rejected.list[0].line);
            for alike in
                self.rejected.list.chunk_by(|one, other| (one.stage, &one.reason) == (other.stage, &other.reason))
            {
                let values = self.rejected.values(&alike[0], source, stage(alike[0].stage), &mut digits);
                let [name, _, stage, reason, _] = values.map(|value| batch.store(value));
                for reject in alike {
                    let row = batch.push_blank((reject.line - batch.first_line) as u32);
                    let line = batch.store(digits.format(reject.line).as_bytes());
                    let spans = [name, line, stage, reason, batch.store(&self.rejected.text[reject.record.clone()])];
                    pipeline.reject_fields.iter().zip(spans).for_each(|(&field, span)| batch.edit(row, field, span));
                }
            }
            self.rejected.clear();
            let rows: Vec<u32> = (0..batch.rows.len() as u32).collect();
            self.follow(&pipeline.reject_roots, &mut batch, &rows, &[], turn)?;
            self.reject_batch = batch;
        }
        if let Some(first) = self.rejected.list.first() {
            let (encoder, mut rows) = (RejectFile::encoder(), Vec::new());
            for reject in &self.rejected.list {
                encoder
                    .encode_values(self.rejected.values(reject, source, stage(reject.stage), &mut digits), &mut rows)
                    .map_err(anyhow::Error::msg)?;
            }
            turn.step = u32::MAX - 2;
            turn.wait();
            self.shared.rejects.lock().append(&rows, self.rejected.list.len() as u64, source, first)?;
        }
        self.rejected.clear();
        Ok(())
    }
}
