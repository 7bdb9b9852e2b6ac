//! The private memory in which new chunks gather before they are written.
//!
//! A chunk is hashed and written from here, never from the caller's buffer, so that the two agree
//! even if another thread or process is changing that buffer.

use std::sync::Mutex;
use std::time::Instant;

use memmap2::MmapMut;

use crate::parallel::lock;
use crate::parity::Encoder;
use crate::shrinker::Shrinker;
use crate::{CHUNK_BYTES, Chunk, Error, Hash, Result, hash, nontemporal};

pub(crate) const WINDOW_BYTES: usize = 4 << 20;
pub(crate) const SECTOR_BYTES: usize = 512;
const PAGE_BYTES: usize = 4096;
pub(crate) const HUGE_PAGE: usize = 2 << 20;
/// Room for a lead and for parity. Linux aligns a mapping to huge pages only if its length is a
/// multiple of them, and of the last one only a few small pages are ever touched.
const MAPPED_BYTES: usize = WINDOW_BYTES + (2 << 20);

/// Fresh pages cost several times what a copy does, so windows are kept for the next save.
static SPARE: Mutex<Vec<(MmapMut, Instant)>> = Mutex::new(Vec::new());

/// Gives back to the system the windows that have been spare since before `moment`.
pub(crate) fn release_spares(moment: Instant) {
    lock(&SPARE).retain(|&(_, spare_since)| spare_since >= moment);
}

/// Asks for huge pages behind fresh memory, which halves the time to fill it. Only a hint.
pub fn advise_huge_pages<T>(memory: &[T]) {
    advise(memory, true);
}

pub(crate) fn advise<T>(memory: &[T], huge: bool) {
    #[cfg(target_os = "linux")]
    {
        let range = memory.as_ptr_range();
        let start = (range.start as usize).next_multiple_of(HUGE_PAGE);
        let end = range.end as usize / HUGE_PAGE * HUGE_PAGE;
        if start < end {
            let advice = if huge {
                libc::MADV_HUGEPAGE
            } else {
                libc::MADV_NOHUGEPAGE
            };
            // SAFETY: the pages lie within `memory`, and this advice leaves their contents alone.
            unsafe { libc::madvise(start as *mut _, end - start, advice) };
        }
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (memory, huge);
}

pub(crate) struct Window {
    /// `None` only while dropping.
    memory: Option<MmapMut>,
    /// How many bytes at the start of `memory` are left unused: less than a page.
    lead: usize,
    /// End to end from there, with offsets that count from there.
    chunks: Vec<Chunk>,
    /// How many of them have been offered to the shrinker.
    shrunk: usize,
    /// Those with no hash yet: their numbers in `chunks`, and their rows in the writer's table.
    unhashed: Vec<(usize, usize)>,
}

impl Window {
    pub fn new() -> Result<Self> {
        let spare = lock(&SPARE).pop().map(|(memory, _)| memory);
        let memory = spare.map_or_else(|| MmapMut::map_anon(MAPPED_BYTES), Ok);
        let memory = memory.map_err(Error::Memory)?;
        advise(&memory[..WINDOW_BYTES], true);
        advise(&memory[WINDOW_BYTES..], false);
        Ok(Self {
            memory: Some(memory),
            lead: 0,
            chunks: Vec::new(),
            shrunk: 0,
            unhashed: Vec::new(),
        })
    }

    fn memory(&mut self) -> &mut [u8] {
        &mut self.memory.as_deref_mut().unwrap_or_default()[self.lead..]
    }

    /// Starts the window as far into a sector as `offset` is, so that the disk can take its bytes
    /// from where they lie. That costs nothing while the window is empty.
    pub fn aim_at(&mut self, offset: u64) {
        let (lead, used) = (offset as usize % PAGE_BYTES, self.used());
        if used == 0 || lead % SECTOR_BYTES != self.lead % SECTOR_BYTES {
            let memory = self.memory.as_deref_mut().unwrap_or_default();
            memory.copy_within(self.lead..self.lead + used, lead);
            self.lead = lead;
        }
    }

    pub fn used(&self) -> usize {
        self.chunks.last().map_or(0, |chunk| chunk.end() as usize)
    }

    pub fn is_full(&self) -> bool {
        self.used() + CHUNK_BYTES > WINDOW_BYTES
    }

    /// Room for the next chunk, which stays only if it is then kept.
    pub fn room(&mut self, len: usize) -> &mut [u8] {
        let used = self.used();
        &mut self.memory()[used..used + len]
    }

    pub fn keep(&mut self, hash: Hash, len: usize) {
        self.chunks.push(Chunk::raw(hash, len, self.used()));
    }

    /// Keeps a copy whose hash [`Self::settle`] is to find, before the window is shrunk or taken.
    pub fn keep_unhashed(&mut self, bytes: &[u8], row: usize) {
        nontemporal::copy(bytes, self.room(bytes.len()));
        self.unhashed.push((self.chunks.len(), row));
        self.keep(0, bytes.len());
    }

    /// Finds the missing hashes, and drops each such chunk that `is_new(row, hash)` turns away.
    pub fn settle(&mut self, mut is_new: impl FnMut(usize, Hash) -> bool) {
        if self.unhashed.is_empty() {
            return;
        }
        let mut unhashed = std::mem::take(&mut self.unhashed).into_iter().peekable();
        for (number, mut chunk) in std::mem::take(&mut self.chunks).into_iter().enumerate() {
            let bytes = chunk.offset as usize..chunk.end() as usize;
            if let Some((_, row)) = unhashed.next_if(|&(next, _)| next == number) {
                chunk.hash = hash(&self.memory()[bytes.clone()]);
                if !is_new(row, chunk.hash) {
                    continue;
                }
            }
            let (end, len) = (self.used(), bytes.len());
            if bytes.start != end {
                self.memory().copy_within(bytes, end);
            }
            self.keep(chunk.hash, len);
        }
    }

    /// Replaces each new chunk by the shorter form that `shrinker` finds, and closes the gaps.
    pub fn shrink(&mut self, shrinker: &mut Shrinker) {
        let mut end = self.chunks[..self.shrunk]
            .last()
            .map_or(0, |chunk| chunk.end() as usize);
        let memory = &mut self.memory.as_deref_mut().unwrap_or_default()[self.lead..];
        for chunk in &mut self.chunks[self.shrunk..] {
            let raw = chunk.offset as usize..chunk.end() as usize;
            if let Some(stored) = shrinker.shrink(chunk, &memory[raw.clone()]) {
                memory[end..end + stored.len()].copy_from_slice(stored);
            } else if raw.start != end {
                memory.copy_within(raw, end);
            }
            chunk.offset = end as u64;
            end = chunk.end() as usize;
        }
        self.shrunk = self.chunks.len();
    }

    /// Empties the window. Returns its bytes, and its chunks with their offsets into those.
    pub fn take(&mut self, parity: Option<&mut Encoder>) -> (&[u8], Vec<Chunk>) {
        let mut used = self.used();
        if let Some(encoder) = parity.filter(|_| used > 0) {
            let (piece, room) = self.memory().split_at_mut(used);
            used += encoder.write_trailer(piece, room);
        }
        self.shrunk = 0;
        let chunks = std::mem::take(&mut self.chunks);
        (&self.memory()[..used], chunks)
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        lock(&SPARE).extend(self.memory.take().map(|memory| (memory, Instant::now())));
    }
}
