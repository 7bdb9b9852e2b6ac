//! The chunks of an earlier snapshot that a writer may point to instead of writing them again.

use std::collections::{BTreeMap, HashMap};

use crate::{Chunk, Hash, Table};

#[derive(Debug, Default)]
pub struct Index {
    chunks: HashMap<Hash, Chunk>,
}

impl Index {
    /// `repack` gives, for some packs, how many of their bytes in use to leave out. Those are
    /// written again if they are still wanted, which empties a damaged or mostly dead pack.
    pub fn new(table: &Table, mut repack: BTreeMap<u32, u64>) -> Self {
        let mut chunks = HashMap::with_capacity(table.chunks().len());
        for chunk in table.distinct() {
            match repack.get_mut(&chunk.pack) {
                Some(left) if *left > 0 => *left = left.saturating_sub(chunk.stored_len.into()),
                // Of two copies every process picks the same, so that the other one dies.
                _ => drop(chunks.entry(chunk.hash).or_insert(chunk)),
            }
        }
        Self { chunks }
    }

    pub(crate) fn get(&self, hash: Hash) -> Option<&Chunk> {
        self.chunks.get(&hash)
    }
}
