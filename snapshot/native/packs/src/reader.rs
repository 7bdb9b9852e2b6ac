//! Fills buffers from stored chunks, and checks every byte on the way.

use std::sync::LazyLock;

use crate::codec::Decoder;
use crate::{CHUNK_BYTES, Chunk, Codec, Error, Fault, Hash, Result, Source, Table, Tick, hash};
use crate::{parallel, patch, window};

/// Decoded bytes in a task. Two threads rarely fault in the same huge page at this size.
const TASK_BYTES: usize = 8 << 20;
/// A large local read has longer tasks, because the kernel's read-ahead starts anew with each.
const LONGEST_TASK_BYTES: usize = 64 << 20;
/// But no longer than leaves each thread so many, or one would be left to finish alone.
const TASKS_A_THREAD: usize = 8;
/// From this size on, a system call of its own costs a chunk less than a copy does.
const DIRECT_BYTES: usize = 32 << 10;
/// The longest local read through scratch memory: short enough to stay in the core's cache.
const LOCAL_RUN_BYTES: u64 = 512 << 10;

static ZEROS: LazyLock<Hash> = LazyLock::new(|| hash(&vec![0; CHUNK_BYTES]));

/// Asks for the table's decoded bytes from `start` on.
pub struct Request<'a> {
    pub start: u64,
    pub target: &'a mut [u8],
    /// The target holds zeros. A chunk of zeros is then only checked, so it takes no memory.
    pub is_zeroed: bool,
}

/// The share of one chunk in one request.
struct Piece<'a> {
    chunk: &'a Chunk,
    patch: Option<&'a Chunk>,
    skip: usize,
    target: &'a mut [u8],
}

/// Fills every request. After an error the targets hold nothing of use.
pub fn read<S: Source>(
    table: &Table,
    source: &S,
    requests: Vec<Request>,
    threads: usize,
    tick: Tick,
) -> Result<()> {
    let mut pieces = Vec::new();
    for Request {
        start,
        mut target,
        is_zeroed,
    } in requests
    {
        let end = start
            .checked_add(target.len() as u64)
            .filter(|&end| end <= table.total());
        let range = start..end.ok_or(Error::OutOfRange)?;
        if is_zeroed && is_sparse(table.covering(range.clone()).map(|(entries, _)| entries)) {
            window::advise(target, false);
        }
        for (entries, first) in table.covering(range) {
            let (chunk, patch) = match entries {
                [chunk] => (chunk, None),
                [base, patch] if base.len == patch.len => (base, Some(patch)),
                _ => return Err(Error::Malformed("has a patch that fits no chunk")),
            };
            let skip = start.saturating_sub(first) as usize;
            let len = target.len().min(chunk.len as usize - skip);
            let (head, rest) = target.split_at_mut(len);
            let is_there = is_zeroed && is_zeros(entries);
            pieces.push(Piece {
                chunk,
                patch,
                skip,
                target: if is_there { &mut [] } else { head },
            });
            target = rest;
        }
    }
    fill(source, &mut pieces, threads, tick)?;
    pieces.retain_mut(|piece| piece.patch.map(|patch| piece.chunk = patch).is_some());
    fill(source, &mut pieces, threads, tick)
}

fn is_zeros(entries: &[Chunk]) -> bool {
    matches!(entries, [chunk] if chunk.hash == *ZEROS)
}

/// Whether huge pages would waste much memory: each run of zeros may lose one at its ends.
fn is_sparse<'a>(chunks: impl Iterator<Item = &'a [Chunk]>) -> bool {
    let (mut filled, mut gaps, mut in_gap) = (0, 0, false);
    for is_zeros in chunks.map(is_zeros) {
        filled += usize::from(!is_zeros);
        gaps += usize::from(is_zeros && !in_gap);
        in_gap = is_zeros;
    }
    gaps > 1 && 4 * gaps * window::HUGE_PAGE > filled * CHUNK_BYTES
}

/// Reads and checks each stored chunk once.
pub fn verify<S: Source>(table: &Table, source: &S, threads: usize, tick: Tick) -> Result<()> {
    let chunks = table.distinct();
    let pieces = chunks.iter().map(|chunk| Piece {
        chunk,
        patch: None,
        skip: 0,
        target: &mut [],
    });
    fill(source, &mut pieces.collect::<Vec<_>>(), threads, tick)
}

fn fill<S: Source>(source: &S, pieces: &mut [Piece], threads: usize, tick: Tick) -> Result<()> {
    let mut workers: Vec<Worker<S>> = (0..threads.max(1)).map(|_| Worker::new(source)).collect();
    // Neighbours in a pack come in one request, or by read-ahead, wherever their bytes go.
    pieces.sort_by_key(|piece| (piece.chunk.pack, piece.chunk.offset));
    let weigh = |piece: &Piece| piece.target.len().max(piece.chunk.stored_len as usize);
    let task_bytes = if S::REMOTE {
        TASK_BYTES
    } else {
        let share = pieces.iter().map(weigh).sum::<usize>() / (workers.len() * TASKS_A_THREAD);
        share.clamp(TASK_BYTES, LONGEST_TASK_BYTES)
    };
    let mut tasks = parallel::batches(pieces, task_bytes, weigh);
    if S::REMOTE {
        let same_pack = |a: &Piece, b: &Piece| a.chunk.pack == b.chunk.pack;
        tasks = tasks
            .into_iter()
            .flat_map(|task| task.chunk_by_mut(same_pack))
            .collect();
    }
    parallel::run(&mut workers, tasks, tick, Worker::fill)
}

struct Worker<'a, S: Source> {
    source: &'a S,
    cursor: S::Cursor,
    scratch: Vec<u8>,
    decoder: Decoder,
}

impl<'a, S: Source> Worker<'a, S> {
    fn new(source: &'a S) -> Self {
        let (cursor, scratch, decoder) = Default::default();
        Self {
            source,
            cursor,
            scratch,
            decoder,
        }
    }

    fn fill(&mut self, mut pieces: &mut [Piece]) -> Result<()> {
        while let Some(first) = pieces.first_mut() {
            let done = if Self::is_direct(first) {
                self.read_direct(first).map(|()| 1)
            } else {
                self.read_run(pieces)
            };
            pieces = &mut pieces[done?..];
        }
        Ok(())
    }

    fn is_direct(piece: &Piece) -> bool {
        let whole = piece.target.len() == piece.chunk.len as usize;
        !S::REMOTE && whole && piece.chunk.codec == Codec::Raw && piece.target.len() >= DIRECT_BYTES
    }

    fn read_direct(&mut self, Piece { chunk, target, .. }: &mut Piece) -> Result<()> {
        self.source
            .read(&mut self.cursor, chunk.pack, chunk.offset, target)?;
        if hash(target) == chunk.hash {
            Ok(())
        } else {
            Err(altered(chunk))
        }
    }

    /// Fills as many leading pieces as one read can serve, and returns their number.
    fn read_run(&mut self, pieces: &mut [Piece]) -> Result<usize> {
        let (longest, gap) = if S::REMOTE {
            (2 * TASK_BYTES as u64, 256 << 10)
        } else {
            (LOCAL_RUN_BYTES, 4 << 10)
        };
        let (pack, start) = (pieces[0].chunk.pack, pieces[0].chunk.offset);
        let (mut count, mut end) = (0, start);
        for piece in pieces.iter() {
            let near =
                piece.chunk.pack == pack && (start..=end + gap).contains(&piece.chunk.offset);
            if !near || piece.chunk.end() - start > longest || Self::is_direct(piece) {
                break;
            }
            count += 1;
            end = end.max(piece.chunk.end());
        }
        let len = (end - start) as usize;
        self.scratch.resize(len.max(self.scratch.len()), 0);
        self.source
            .read(&mut self.cursor, pack, start, &mut self.scratch[..len])?;
        for sharers in pieces[..count].chunk_by_mut(|a, b| a.chunk == b.chunk) {
            let chunk = sharers[0].chunk;
            let stored = (chunk.offset - start) as usize..(chunk.end() - start) as usize;
            let bytes = self.decoder.decode(chunk, &self.scratch[stored]);
            let bytes = bytes.ok_or_else(|| altered(chunk))?;
            for Piece { skip, target, .. } in sharers {
                if chunk.codec != Codec::Patch {
                    target.copy_from_slice(&bytes[*skip..][..target.len()]);
                    continue;
                }
                patch::apply(bytes, *skip, target);
                if target.len() == chunk.len as usize && hash(target) != chunk.hash {
                    return Err(altered(chunk));
                }
            }
        }
        Ok(count)
    }
}

fn altered(chunk: &Chunk) -> Error {
    Error::Damaged {
        pack: chunk.pack,
        fault: Fault::Altered {
            offset: chunk.offset,
        },
    }
}
