//! A list of chunks whose decoded bytes, end to end, are those of one or more parts.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{Chunk, Codec, ENTRY_BYTES, Error, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Table {
    chunks: Vec<Chunk>,
    /// Where each chunk's decoded bytes start, and last of all where they end.
    starts: Vec<u64>,
}

impl Table {
    pub fn new(chunks: Vec<Chunk>) -> Self {
        let ends = chunks.iter().scan(0, |end, chunk| {
            *end += chunk.width();
            Some(*end)
        });
        let starts = std::iter::once(0).chain(ends).collect();
        Self { chunks, starts }
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let (entries, []) = bytes.as_chunks::<ENTRY_BYTES>() else {
            return Err(Error::Malformed("ends in the middle of an entry"));
        };
        Ok(Self::new(
            entries.iter().map(Chunk::decode).collect::<Result<_>>()?,
        ))
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.chunks.len() * ENTRY_BYTES);
        self.chunks
            .iter()
            .for_each(|chunk| chunk.encode(&mut bytes));
        bytes
    }

    pub fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    pub(crate) fn into_chunks(self) -> Vec<Chunk> {
        self.chunks
    }

    /// The number of decoded bytes.
    pub fn total(&self) -> u64 {
        self.starts[self.chunks.len()]
    }

    /// The chunks that hold any of these decoded bytes, each with the patches that follow it and
    /// the position of its first byte.
    pub(crate) fn covering(&self, bytes: Range<u64>) -> impl Iterator<Item = (&[Chunk], u64)> {
        let first = self.starts.partition_point(|&start| start <= bytes.start) - 1;
        let groups = self.chunks[first..].chunk_by(|_, next| next.codec == Codec::Patch);
        let placed = groups.scan(self.starts[first], |start, group| {
            Some((group, std::mem::replace(start, *start + group[0].width())))
        });
        placed.take_while(move |&(_, start)| !bytes.is_empty() && start < bytes.end)
    }

    /// Each stored chunk once, in the order in which they lie in their packs.
    pub fn distinct(&self) -> Vec<Chunk> {
        let key = |c: &Chunk| (c.pack, c.offset, c.stored_len, c.len, c.hash, c.check);
        let mut chunks = self.chunks.clone();
        chunks.sort_unstable_by_key(key);
        chunks.dedup();
        chunks
    }

    /// For each pack, how many of its bytes are in use, and where the last of them ends.
    pub fn usage(&self) -> BTreeMap<u32, (u64, u64)> {
        let mut usage = BTreeMap::new();
        for chunk in self.distinct() {
            let (used, end) = usage.entry(chunk.pack).or_insert((0, 0));
            *used += u64::from(chunk.stored_len);
            *end = chunk.end().max(*end);
        }
        usage
    }

    /// For each pack, where the last of its chunks ends. Quicker than [`Self::usage`].
    pub fn ends(&self) -> BTreeMap<u32, u64> {
        let mut ends = BTreeMap::new();
        for run in self.chunks.chunk_by(|a, b| a.pack == b.pack) {
            let end = ends.entry(run[0].pack).or_insert(0);
            *end = run.iter().map(Chunk::end).fold(*end, u64::max);
        }
        ends
    }

    /// For some packs, the offset below which so many of their bytes in use lie.
    pub fn offsets_after(&self, mut bytes: BTreeMap<u32, u64>) -> BTreeMap<u32, u64> {
        let mut offsets = BTreeMap::new();
        for chunk in self.distinct() {
            if let Some(left) = bytes.get_mut(&chunk.pack).filter(|left| **left > 0) {
                *left = left.saturating_sub(chunk.stored_len.into());
                offsets.insert(chunk.pack, chunk.end());
            }
        }
        offsets
    }

    /// The same chunks, for another list of packs.
    pub fn renumbered(&self, numbers: &BTreeMap<u32, u32>) -> Result<Self> {
        let chunks = self
            .chunks
            .iter()
            .map(|chunk| match numbers.get(&chunk.pack) {
                Some(&pack) => Ok(Chunk { pack, ..*chunk }),
                None => Err(Error::Malformed("names a pack that is not listed")),
            });
        Ok(Self::new(chunks.collect::<Result<_>>()?))
    }

    /// The `turn`th of `turns` shares of the stored chunks. All turns together cover them all.
    pub fn share(&self, turn: u64, turns: u64) -> Self {
        let mut chunks = self.distinct();
        let stored: u64 = chunks.iter().map(|chunk| u64::from(chunk.stored_len)).sum();
        let turns = turns.max(1);
        let share = stored.div_ceil(turns);
        let mut before = 0;
        chunks.retain(|chunk| {
            let due = before / share == turn % turns;
            before += u64::from(chunk.stored_len);
            due
        });
        Self::new(chunks)
    }
}
