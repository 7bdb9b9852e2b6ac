//! The chunks of an earlier snapshot that a writer may point to instead of writing them again.

use std::collections::BTreeMap;

use crate::{Chunk, Codec, Hash, Table};

#[derive(Debug, Default)]
pub struct Index {
    entries: Vec<Chunk>,
    /// The high bits of each distinct hash, in order, and the number of its entry.
    rows: Vec<(u64, u32)>,
}

impl Index {
    /// Leaves out, of some packs, the chunks that start below an offset. Those are written again
    /// if they are still wanted, which empties a damaged or mostly dead pack.
    pub fn new(table: Table, below: &BTreeMap<u32, u64>) -> Self {
        let mut index = Self {
            entries: table.into_chunks(),
            rows: Vec::new(),
        };
        let stays = |chunk: &Chunk| below.get(&chunk.pack).is_none_or(|&at| chunk.offset >= at);
        let mut rows: Vec<_> = (0..index.entries.len() as u32)
            .filter(|&row| index.at(row).is_some_and(|all| all.iter().all(stays)))
            .map(|row| (high_bits(index.entries[row as usize].hash), row))
            .collect();
        // Of two copies every process picks the same, so that the other one dies.
        let rank = |row: u32| {
            let chunk = &index.entries[row as usize];
            let is_patch = chunk.codec == Codec::Patch;
            (chunk.hash, is_patch, chunk.pack, chunk.offset)
        };
        rows.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| rank(a.1).cmp(&rank(b.1))));
        rows.dedup_by(|a, b| a.0 == b.0 && rank(a.1).0 == rank(b.1).0);
        index.rows = rows;
        index
    }

    /// The entries that decode to this hash: one chunk, or a base and its patch.
    pub(crate) fn get(&self, hash: Hash) -> Option<&[Chunk]> {
        let first = self.rows.partition_point(|row| row.0 < high_bits(hash));
        let mut alike = self.rows[first..]
            .iter()
            .take_while(|row| row.0 == high_bits(hash));
        self.at(alike
            .find(|row| self.entries[row.1 as usize].hash == hash)?
            .1)
    }

    fn at(&self, row: u32) -> Option<&[Chunk]> {
        let row = row as usize;
        let first = row.checked_sub(usize::from(self.entries[row].codec == Codec::Patch))?;
        (self.entries[first].codec != Codec::Patch).then(|| &self.entries[first..=row])
    }
}

fn high_bits(hash: Hash) -> u64 {
    (hash >> 64) as u64
}
