//! Turns blobs into a table, and writes the chunks that are new.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::chunker::{Content, Cut, Cuts};
use crate::parallel::{self, lock};
use crate::parity::Encoder;
use crate::shrinker::Shrinker;
use crate::window::{self, WINDOW_BYTES, Window};
use crate::{Blob, Chunk, Hash, Index, Result, Signatures, Sink, Table, Tick, hash};

/// Staging is a pause for its caller. So within a run of new chunks it hashes only one in so many,
/// and copies the others on the guess that they are new too. A wrong guess costs only that copy.
const MOST_GUESSES: usize = 31;

#[derive(Debug, Clone, Copy)]
pub struct Options {
    pub threads: usize,
    pub compress: bool,
    /// Follow each piece that goes to the sink with its parity.
    pub parity: bool,
    /// Keep copies of the new chunks in memory, and leave all writing to [`Writer::finish`].
    pub staged: bool,
    /// The number that the sink's first pack has in the table; lower ones are the index's.
    pub first_pack: u32,
}

pub struct Writer {
    shared: Shared,
    workers: Vec<Worker>,
    /// The table so far. Places, and the hashes of guessed chunks, are filled in at the end.
    hashes: Vec<Option<Hash>>,
    /// For each run, how many of them are its.
    runs: Vec<usize>,
    begun: Instant,
}

/// What a writer has stored.
pub struct Written {
    pub table: Table,
    /// For each run that was added, how many of the table's entries are its.
    pub runs: Vec<usize>,
    /// The sizes of the sink's packs.
    pub packs: Vec<u64>,
}

struct Shared {
    options: Options,
    index: Arc<Index>,
    signatures: Option<Arc<Signatures>>,
    sink: Box<dyn Sink>,
    encoders: Mutex<Vec<Encoder>>,
    /// The new chunks that some worker has taken on, so that equal ones are written once.
    claimed: Mutex<HashSet<Hash>>,
    written: Mutex<HashMap<Hash, Chunk>>,
    staged: Mutex<Vec<Window>>,
}

struct Worker {
    number: usize,
    window: Option<Window>,
    shrinker: Shrinker,
    /// Of the chunks last hashed. Changes come in runs, so after a new one the next is likely new.
    new_in_a_row: usize,
    /// How many more chunks may be staged before one is hashed again.
    guesses: usize,
}

impl Writer {
    /// With `signatures`, a chunk that is almost one of the index's is written as a patch.
    pub fn new(
        sink: Box<dyn Sink>,
        index: Arc<Index>,
        signatures: Option<Arc<Signatures>>,
        options: Options,
    ) -> Self {
        let (claimed, written, staged) = Default::default();
        let worker = |number| Worker {
            number,
            window: None,
            shrinker: Shrinker::new(options.compress, index.clone(), signatures.clone()),
            new_in_a_row: 0,
            guesses: 0,
        };
        Self {
            workers: (0..options.threads.max(1)).map(worker).collect(),
            shared: Shared {
                options,
                index,
                signatures,
                sink,
                encoders: Mutex::default(),
                claimed,
                written,
                staged,
            },
            hashes: Vec::new(),
            runs: Vec::new(),
            begun: Instant::now(),
        }
    }

    /// Appends runs of blobs to the table. No chunk spans two runs. The blobs are not needed once
    /// this returns.
    pub fn add(&mut self, runs: &[Vec<Blob>], tick: Tick) -> Result<()> {
        let mut cuts = Cuts::default();
        self.runs.extend(runs.iter().map(|run| cuts.extend(run)));
        let mut rows: Vec<_> = (self.hashes.len()..).zip(&mut cuts.cuts).collect();
        let tasks = parallel::batches(&mut rows, WINDOW_BYTES, |(_, cut)| cut.len);
        parallel::run(&mut self.workers, tasks, tick, |worker, task| {
            task.iter_mut().try_for_each(|(row, cut)| {
                cut.hash = self.shared.take_in(worker, cut, *row)?;
                Ok(())
            })
        })?;
        cuts.remember();
        self.hashes.extend(cuts.cuts.iter().map(|cut| cut.hash));
        Ok(())
    }

    /// Stores the chunks of blobs that [`Self::add`] is likely to be given, as the batches come.
    /// They enter no table, so a blob that changes meanwhile costs only the space.
    pub fn write_ahead<B: AsRef<[u8]> + Send + Sync>(
        &mut self,
        batches: impl Iterator<Item = Arc<[B]>> + Send,
    ) -> Result<()> {
        assert!(!self.shared.options.staged, "staged chunks need their rows");
        parallel::run(
            &mut self.workers,
            batches,
            &mut || Ok(()),
            |worker, batch| {
                let blobs: Vec<Blob> = batch.iter().map(|each| each.as_ref().into()).collect();
                let mut cuts = Cuts::default();
                cuts.extend(&blobs);
                let take_in = |cut| self.shared.take_in(worker, cut, 0).map(drop);
                // Tiny blobs share chunks, which depend on their neighbours.
                let is_alone = |cut: &&Cut| matches!(cut.content, Content::Slice(_));
                cuts.cuts.iter().filter(is_alone).try_for_each(take_in)
            },
        )
    }

    /// Writes what is left and makes it all durable.
    pub fn finish(mut self, tick: Tick) -> Result<Written> {
        let shared = self.shared;
        let mut windows = std::mem::take(&mut *lock(&shared.staged));
        windows.extend(
            self.workers
                .iter_mut()
                .filter_map(|worker| worker.window.take()),
        );
        if shared.options.staged {
            // What this save did not need of the last one's memory, the next will not either.
            window::release_spares(self.begun);
        }
        let hashes = Mutex::new(&mut self.hashes);
        parallel::run(&mut self.workers, windows, tick, |worker, mut window| {
            window.settle(|row, hash| {
                lock(&hashes)[row] = Some(hash);
                shared.claim(hash)
            });
            window.shrink(&mut worker.shrinker);
            shared.write(worker.number, &mut window)
        })?;
        let packs = shared.sink.finish(tick)?;
        let written = lock(&shared.written);
        let bases = self.workers.into_iter().flat_map(|w| w.shrinker.bases);
        let bases: HashMap<Hash, Chunk> = bases.collect();
        let (mut hashes, mut entries) = (self.hashes.into_iter(), Vec::new());
        for run in &mut self.runs {
            let before = entries.len();
            for hash in hashes.by_ref().take(*run) {
                let hash = hash.expect("every window has been settled");
                match shared.index.get(hash) {
                    Some(old) => entries.extend(old),
                    None => entries.extend(bases.get(&hash).into_iter().chain([&written[&hash]])),
                }
            }
            *run = entries.len() - before;
        }
        if let Some(signatures) = &shared.signatures {
            signatures.mark_in_use(&entries);
        }
        let (table, runs) = (Table::new(entries), self.runs);
        Ok(Written { table, runs, packs })
    }
}

impl Shared {
    /// Makes sure that the cut's bytes are or will be stored. Returns their hash, unless that is
    /// left to [`Writer::finish`].
    fn take_in(&self, worker: &mut Worker, cut: &Cut, row: usize) -> Result<Option<Hash>> {
        let in_place = || match cut.content {
            Content::Slice(bytes) if worker.new_in_a_row == 0 => Some(hash(bytes)),
            _ => None,
        };
        if let Some(hash) = cut.hash.or_else(in_place).filter(|&hash| self.has(hash)) {
            return Ok(Some(hash));
        }
        let mut window = worker.window.take().map_or_else(Window::new, Ok)?;
        if window.used() == 0 {
            window.aim_at(self.sink.likely_offset(worker.number));
        }
        let hash = match cut.content {
            Content::Slice(bytes) if self.options.staged && worker.guesses > 0 && !cut.tracked => {
                worker.guesses -= 1;
                window.keep_unhashed(bytes, row);
                None
            }
            _ => Some(self.keep_if_new(worker, &mut window, cut)),
        };
        if !self.options.staged {
            // At once, while the chunk is in the processor's cache.
            window.shrink(&mut worker.shrinker);
        }
        if window.is_full() {
            if self.options.staged {
                lock(&self.staged).push(window);
                return Ok(hash);
            }
            self.write(worker.number, &mut window)?;
        }
        worker.window = Some(window);
        Ok(hash)
    }

    fn keep_if_new(&self, worker: &mut Worker, window: &mut Window, cut: &Cut) -> Hash {
        let copy = window.room(cut.len);
        cut.copy_to(copy);
        let hash = hash(copy);
        if self.claim(hash) {
            window.keep(hash, cut.len);
            worker.guesses = worker.new_in_a_row.min(MOST_GUESSES);
            worker.new_in_a_row += 1;
        } else {
            (worker.new_in_a_row, worker.guesses) = (0, 0);
        }
        hash
    }

    /// Whether the chunk is new, and the caller the one to store it.
    fn claim(&self, hash: Hash) -> bool {
        self.index.get(hash).is_none() && lock(&self.claimed).insert(hash)
    }

    fn has(&self, hash: Hash) -> bool {
        self.index.get(hash).is_some() || lock(&self.claimed).contains(&hash)
    }

    fn write(&self, thread: usize, window: &mut Window) -> Result<()> {
        window.aim_at(self.sink.likely_offset(thread));
        let spare = || lock(&self.encoders).pop().unwrap_or_default();
        let mut encoder = self.options.parity.then(spare);
        let (bytes, chunks) = window.take(encoder.as_mut());
        lock(&self.encoders).extend(encoder);
        if chunks.is_empty() {
            return Ok(());
        }
        let place = self.sink.put(thread, bytes)?;
        let pack = self.options.first_pack + place.pack;
        let placed = |c: Chunk| {
            (
                c.hash,
                Chunk {
                    pack,
                    offset: place.offset + c.offset,
                    ..c
                },
            )
        };
        lock(&self.written).extend(chunks.into_iter().map(placed));
        Ok(())
    }
}
