//! One worker: it frames a chunk and takes the batch through every stage while it is in cache.

mod rejecting;

use std::sync::Arc;

use anyhow::{Context, anyhow};
use parking_lot::Mutex;

use super::lane::{Lane, Pulled, Reading};
use super::pipeline::{Live, Node, Pipeline};
use super::queue::Task;
use super::rejects::Rejected;
use super::shared::{Shared, Stopped};
use super::stage::{AnyFilter, Pass, guard};
use super::{Crew, Edge, Turn};
use crate::component::{AnyOutput, Sorter};
use crate::format::{Cut, Framer, Slice, Unreadable};
use crate::record::{Batch, Layout, View};
use crate::{Columnar, Emitter, Records, Result, Source};

/// What a worker has of a stage for itself.
#[derive(Default)]
pub(super) enum Own {
    #[default]
    Nothing,
    Filter(Box<dyn AnyFilter>),
    Output(Box<dyn AnyOutput>),
}

#[derive(Default)]
struct Seat {
    own: Own,
    sorter: Sorter,
    view: Option<(Arc<Layout>, Arc<View>)>,
}

pub(super) struct Worker {
    shared: Arc<Shared>,
    pipeline: Arc<Pipeline>,
    /// One for each stage.
    seats: Vec<Seat>,
    framer: Framer,
    batch: Batch,
    /// `0, 1, 2…`: the rows of a whole batch.
    all: Vec<u32>,
    rejected: Rejected,
    reject_batch: Batch,
    shards: Vec<Vec<u32>>,
}

/// A worker's thread. The lock is free between tasks, which is when a checkpoint takes it.
pub(super) fn work(shared: &Shared, worker: &Mutex<Worker>) {
    let mut own = None;
    while let Some(task) = shared.queue.take(own.as_ref()) {
        match guard(|| worker.lock().perform(task, &mut own)) {
            // A reader has given up its wait, and its source keeps its position.
            Err(error) if Stopped::caused(&error) && shared.halt.is_set() => {}
            Err(error) => shared.fail(error),
            Ok(()) => {}
        }
        if shared.queue.finish() && !shared.settings.endless {
            shared.wake();
        }
    }
}

impl Worker {
    pub fn new(shared: Arc<Shared>, pipeline: Arc<Pipeline>, own: Vec<Own>) -> Worker {
        let stride = shared.binder().fields.named.len();
        Worker {
            seats: own.into_iter().map(|own| Seat { own, ..Seat::default() }).collect(),
            framer: Framer::new(shared.settings.max_record),
            batch: Batch::new(stride),
            reject_batch: Batch::new(stride),
            all: Vec::new(),
            rejected: Rejected::default(),
            shards: Vec::new(),
            shared,
            pipeline,
        }
    }

    fn perform(&mut self, task: Task, own: &mut Option<Arc<Lane>>) -> Result<()> {
        let shared = self.shared.clone();
        match task {
            Task::Open { pulled: Pulled { source, resume, open }, early } => {
                let name = source.name.clone();
                let reading = guard(|| Reading::open(&shared, source, resume, open()?, false));
                let mut reading = reading.with_context(|| format!("cannot read {name}"))?;
                // A reload could change a daemon's filter after its sieves had dropped rows.
                let first = self.pipeline.only_root().filter(|_| !shared.settings.endless);
                reading.expect(first.map_or(&[], |first| &first.stage.wishes.sieves));
                // One that is opened early waits until the worker's own has ended.
                if !early {
                    *own = Some(reading.lane.clone());
                }
                shared.queue.put_back(Some(reading));
                Ok(())
            }
            Task::Read(mut reading, turn) => {
                let lane = own.insert(reading.lane.clone());
                let failed = || format!("cannot read {}", lane.source.name);
                if reading.slicer().is_some_and(|slicer| slicer.is_near_end()) && !shared.settings.ordered {
                    shared.queue.open_early();
                }
                let chore = reading.slicer().map_or(Ok(None), |slicer| slicer.chore(shared.settings.workers));
                if let Some(chore) = chore.with_context(failed)? {
                    drop(turn);
                    shared.queue.put_back(Some(reading));
                    return guard(chore).with_context(failed);
                }
                let cut = reading.next(&mut self.batch.chunk).with_context(failed)?;
                let last = cut.last;
                shared.queue.put_back((!last).then_some(reading));
                self.process(lane, cut, last, turn)
            }
            Task::Chunk(chunk, turn) => {
                shared.recycle(std::mem::replace(&mut self.batch.chunk, chunk.data));
                self.process(&chunk.lane, chunk.cut, chunk.closed, turn)
            }
        }
    }

    fn process(&mut self, lane: &Lane, cut: Cut, closed: bool, mut turn: Turn) -> Result<()> {
        let (mut batch, mut all, pipeline) =
            (std::mem::take(&mut self.batch), std::mem::take(&mut self.all), self.pipeline.clone());
        let (counts, last) = (&self.shared.counts, cut.last);
        counts
            .bytes_read
            .add(cut.slice.as_ref().map_or(cut.length, |slice| slice.len().saturating_mul(slice.row_size)) as u64);
        if let Some((slice, first)) = cut.slice.as_ref().zip(pipeline.only_root()) {
            for count in [&counts.read, &first.tally.received, &first.tally.dropped] {
                count.add(slice.sifted() as u64);
            }
        }
        lane.settle(&self.shared.binder(), &batch.chunk[..cut.length]);
        lane.frame(&mut batch, &mut self.framer, cut, closed, &mut turn);
        let count = batch.slice.as_ref().map_or(batch.rows.len(), Slice::count);
        counts.read.add((count + self.framer.faults.len()) as u64);
        counts.unparsable.add(self.framer.faults.len() as u64);
        for (row, reason) in self.framer.faults.drain(..) {
            let raw = &batch.chunk[row.start as usize..row.end as usize];
            self.rejected
                .push(batch.first_line + u64::from(row.line), None, reason, |text| text.extend_from_slice(raw));
        }

        all.extend(all.len() as u32..count as u32);
        guard(|| self.follow(&pipeline.roots, &mut batch, &all[..count], &[], &mut turn)).map_err(|error| {
            error.downcast().map_or_else(
                |other| other,
                // The source's position is past this batch, so even a wait that a stop has ended is a failure.
                |Unreadable(cause)| anyhow!("cannot read {}: {cause:#}", lane.source.name),
            )
        })?;
        self.send_rejects(&lane.source, false, &mut turn)?;
        if last {
            self.shared.end_source(&lane.source);
            for node in &pipeline.nodes {
                if let Live::Filter { clock, .. } = &node.stage.work {
                    // The source's earlier batches may still be on their way to this clock.
                    turn.step = u32::MAX - 1;
                    turn.wait();
                    clock.lock().end(lane.source.number);
                }
            }
        }
        // Its pages make room for the next.
        batch.slice = None;
        (self.batch, self.all) = (batch, all);
        Ok(())
    }

    /// Sends rows along edges. Where there are several, each starts from the same values.
    fn follow(
        &mut self,
        edges: &[Edge],
        batch: &mut Batch,
        kept: &[u32],
        tagged: &[Vec<u32>],
        turn: &mut Turn,
    ) -> Result<()> {
        let pipeline = self.pipeline.clone();
        let rows_of = |edge: &Edge| edge.tag.map_or(kept, |tag| &tagged[tag]);
        if edges.len() > 1 && batch.slice.is_some() {
            Slice::fill(batch, &[kept, &tagged.concat()].concat(), usize::MAX)?;
        }
        for (index, edge) in edges.iter().enumerate() {
            let rows = rows_of(edge);
            if rows.is_empty() {
                continue;
            }
            let node = &pipeline.nodes[edge.to];
            let edits = index + 1 < edges.len() && matches!(node.stage.work, Live::Filter { .. });
            let before = edits.then(|| (batch.rows.clone(), batch.cells.clone()));
            node.tally.received.add(rows.len() as u64);
            turn.step = node.step;
            match &node.stage.work {
                Live::Filter { .. } => self.filter(edge.to, node, batch, rows, turn)?,
                Live::Output { .. } => self.write(edge.to, node, batch, rows, turn)?,
            }
            if let Some(before) = before {
                (batch.rows, batch.cells) = before;
            }
        }
        Ok(())
    }

    fn view(&mut self, index: usize, layout: &Arc<Layout>) -> Arc<View> {
        let cached = &mut self.seats[index].view;
        if let Some((_, view)) = cached.as_ref().filter(|(known, _)| Arc::ptr_eq(known, layout)) {
            return view.clone();
        }
        let view = Arc::new(View::new(layout, &self.pipeline.nodes[index].stage.shape, &self.shared.binder().fields));
        cached.insert((layout.clone(), view)).1.clone()
    }

    fn filter(&mut self, index: usize, node: &Node, batch: &mut Batch, rows: &[u32], turn: &mut Turn) -> Result<()> {
        let Live::Filter { whole, clock, .. } = &node.stage.work else { unreachable!("the caller has matched it") };
        let (view, mut sorter) = (self.view(index, &batch.layout), std::mem::take(&mut self.seats[index].sorter));
        sorter.reset(node.stage.wishes.tags.len(), clock.lock().watermark);
        let finite = !self.shared.settings.endless;
        let process = |filter: &mut dyn AnyFilter, batch: &mut Batch, sorter: &mut Sorter, turn: &mut Turn| {
            if batch.slice.as_mut().is_some_and(|slice| std::mem::take(&mut slice.is_settled)) {
                sorter.kept.extend_from_slice(rows);
                return filter.begin_batch(None).map(drop);
            }
            if let Some(verdicts) = filter.begin_batch(Columnar::new(batch, rows).filter(|_| finite))? {
                sorter.judge_all(rows, verdicts);
                return Ok(());
            }
            Slice::fill(batch, rows, node.stage.fields)?;
            filter.process(Pass { batch, view: &view, rows, sorter, turn })
        };
        guard(|| match &mut self.seats[index].own {
            Own::Filter(part) => {
                process(&mut **part, batch, &mut sorter, turn)?;
                part.end_batch(&mut Emitter {
                    batch,
                    view: &view,
                    sorter: &mut sorter,
                    spill: None,
                    crew: Crew::default(),
                })
            }
            _ => {
                turn.wait();
                let mut whole = whole.lock();
                process(&mut **whole, batch, &mut sorter, turn)?;
                // What it emits may stem from any earlier batch, so it takes neither this one's source
                // nor its rejects along.
                let rejected = std::mem::take(&mut self.rejected);
                self.emit(index, Crew::default(), |out| whole.end_batch(out))?;
                self.rejected = rejected;
                turn.pass();
                Ok(())
            }
        })
        .with_context(|| node.stage.label.clone())?;
        self.pass_on(index, node, batch, &view, &mut sorter, turn)?;
        self.seats[index].sorter = sorter;
        Ok(())
    }

    /// Counts a filter's verdicts, and acts on them.
    fn pass_on(
        &mut self,
        index: usize,
        node: &Node,
        batch: &mut Batch,
        view: &View,
        sorter: &mut Sorter,
        turn: &mut Turn,
    ) -> Result<()> {
        let (stage, tally) = (&node.stage, &node.tally);
        if let (Live::Filter { clock, .. }, true) =
            (&stage.work, sorter.latest > i64::MIN && self.shared.settings.endless)
        {
            clock.lock().observe(batch.source.number, sorter.latest);
        }
        tally.made.add(sorter.made);
        tally.absorbed.add(sorter.absorbed);
        tally.dropped.add(sorter.dropped);
        tally.passed.add(sorter.kept.len() as u64);
        for (tag, rows) in sorter.tagged.iter().enumerate() {
            let taken = stage.next.iter().any(|edge| edge.tag == Some(tag));
            (if taken { &tally.passed } else { &tally.dropped }).add(rows.len() as u64);
        }
        let is_emitted = |(row, _): &mut (u32, _)| sorter.first_emitted.is_some_and(|first| *row >= first);
        let mut emitted: Vec<_> = sorter.rejected.extract_if(.., is_emitted).collect();
        self.reject(index, node, batch, view, &mut sorter.rejected);
        if !emitted.is_empty() {
            // These have the fields that the filter writes, and not those that it reads.
            let after = View::new(&batch.layout, &stage.after, &self.shared.binder().fields);
            self.reject(index, node, batch, &after, &mut emitted);
        }
        self.follow(&stage.next, batch, &sorter.kept, &sorter.tagged, turn)
    }

    fn write(&mut self, index: usize, node: &Node, batch: &mut Batch, rows: &[u32], turn: &mut Turn) -> Result<()> {
        Slice::fill(batch, rows, node.stage.fields)?;
        let Live::Output { instances, sharding } = &node.stage.work else { unreachable!("the caller has matched it") };
        let (view, procs, mut rejected) = (self.view(index, &batch.layout), node.stage.wishes.procs, Vec::new());
        let shares: smallvec::SmallVec<[(usize, &[u32]); 1]> = match sharding.filter(|_| procs > 1) {
            None => smallvec::smallvec![((batch.source.number % procs as u64) as usize, rows)],
            Some(field) => {
                self.shards.resize_with(procs, Vec::new);
                self.shards.iter_mut().for_each(Vec::clear);
                for &row in rows {
                    self.shards[(xxhash_rust::xxh3::xxh3_64(batch.get(row, field)) % procs as u64) as usize].push(row);
                }
                self.shards.iter().map(Vec::as_slice).enumerate().filter(|(_, rows)| !rows.is_empty()).collect()
            }
        };
        for (at, &(shard, rows)) in shares.iter().enumerate() {
            let mut records =
                Records { batch, view: &view, rows, shard, turn, more: at + 1 < shares.len(), rejected: &mut rejected };
            guard(|| match &mut self.seats[index].own {
                Own::Output(fork) => fork.write(&mut records),
                _ => {
                    records.turn.wait();
                    records.more = true;
                    instances[shard].lock().write(&mut records)
                }
            })
            .with_context(|| node.stage.label.clone())?;
        }
        drop(shares);
        node.tally.passed.add((rows.len() - rejected.len()) as u64);
        self.reject(index, node, batch, &view, &mut rejected);
        Ok(())
    }

    /// Lends this worker's copy of a filter, if it has one.
    pub fn with_part(
        &mut self,
        index: usize,
        call: impl FnOnce(&mut Worker, &mut dyn AnyFilter) -> Result<()>,
    ) -> Result<()> {
        let mut own = std::mem::take(&mut self.seats[index].own);
        let result = if let Own::Filter(part) = &mut own { call(self, &mut **part) } else { Ok(()) };
        self.seats[index].own = own;
        result
    }

    /// Takes what a filter emits through the stages after it, as a source of its own.
    pub fn emit(&mut self, index: usize, crew: Crew, produce: impl FnOnce(&mut Emitter) -> Result<()>) -> Result<()> {
        let (pipeline, shared) = (self.pipeline.clone(), self.shared.clone());
        let node = &pipeline.nodes[index];
        let Live::Filter { clock, .. } = &node.stage.work else { return Ok(()) };
        let source =
            Source { number: u64::MAX - (pipeline.nodes.len() - index) as u64, ..Source::new(&node.stage.label) };
        let (mut batch, mut sorter, watermark) =
            (Batch::new(shared.binder().fields.named.len()), Sorter::default(), clock.lock().watermark);
        (batch.source, batch.layout) = (Arc::new(source), shared.binder().blank());
        batch.first_line = node.tally.made.get() + 1;
        let view = self.view(index, &batch.layout);
        sorter.reset(node.stage.wishes.tags.len(), watermark);
        let mut spill = |batch: &mut Batch, sorter: &mut Sorter, turn: &mut Turn| {
            // Its lines follow those of the batches before it, which other workers may have made.
            turn.step = node.step;
            turn.wait();
            batch.first_line = node.tally.made.get() + 1;
            node.tally.made.add(std::mem::take(&mut sorter.made));
            turn.pass();
            if let Err(error) = self
                .pass_on(index, node, batch, &view, sorter, turn)
                .and_then(|()| self.send_rejects(&batch.source, node.stage.of_rejects, turn))
            {
                // The failure is a later stage's, and must not take this filter's name.
                shared.fail(error);
                return Err(Stopped.into());
            }
            batch.first_line += batch.rows.len() as u64;
            batch.clear();
            sorter.reset(node.stage.wishes.tags.len(), watermark);
            Ok(())
        };
        produce(&mut Emitter { batch: &mut batch, view: &view, sorter: &mut sorter, spill: Some(&mut spill), crew })?;
        spill(&mut batch, &mut sorter, &mut Turn::default())
    }
}
