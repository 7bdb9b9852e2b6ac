//! Finds, for a changed chunk, a stored one that is almost the same, without reading the store.
//!
//! A process remembers a hash of each block of the chunks that it has written whole. It finds
//! them again by content, so an array may move in the graph between saves.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use crate::parallel::lock;
use crate::patch::{self, BLOCK_BYTES};
use crate::{Chunk, Hash, Index};

/// A chunk that takes fewer bytes than this is always written whole.
pub(crate) const LEAST_BASE_BYTES: usize = 8 * BLOCK_BYTES;
const FEATURES: usize = 8;
/// After a save that wrote so many chunks whole and found none with few changes, the changes are taken to
/// be dense. Only one chunk in `SAMPLE` then gets a signature, until one of those has few.
const DENSE_CHUNKS: usize = 256;
const SAMPLE: u64 = 16;

pub(crate) struct Signature {
    blocks: Vec<u64>,
    /// The patches against this chunk so far, and their bytes.
    patches: AtomicUsize,
    patch_bytes: AtomicUsize,
    is_in_use: AtomicBool,
}

impl Signature {
    fn of(bytes: &[u8]) -> Self {
        let blocks = bytes
            .chunks(BLOCK_BYTES)
            .map(twox_hash::XxHash3_64::oneshot);
        Self {
            blocks: blocks.collect(),
            patches: 0.into(),
            patch_bytes: 0.into(),
            is_in_use: true.into(),
        }
    }

    /// The least hash of each stretch, which few changes alter. Runs of equal blocks, such as
    /// zeros, are common to many chunks and do not count.
    fn features(&self) -> impl Iterator<Item = u64> {
        let stretch = self.blocks.len().div_ceil(FEATURES);
        self.blocks.chunks(stretch).filter_map(|blocks| {
            let runs = blocks.chunk_by(|a, b| a == b);
            runs.filter(|run| run.len() == 1).map(|run| run[0]).min()
        })
    }

    fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = usize> {
        let pairs = self.blocks.iter().zip(&other.blocks).enumerate();
        pairs.filter(|(_, (a, b))| a != b).map(|(number, _)| number)
    }

    /// Patches grow from save to save. Once one costs more than the saves since the base have
    /// on average, the base included, a new base is cheaper.
    fn admits(&self, size: usize, base: &Chunk) -> bool {
        let (whole, saves) = (base.stored_len as usize, self.patches.load(Relaxed) + 1);
        2 * size <= whole && size * saves <= whole + self.patch_bytes.load(Relaxed)
    }
}

/// Those of one store.
#[derive(Default)]
pub struct Signatures {
    known: Mutex<Known>,
    is_dense: AtomicBool,
    /// Since the last `age`.
    new_chunks: AtomicUsize,
    has_similar: AtomicBool,
}

#[derive(Default)]
struct Known {
    by_hash: FxHashMap<Hash, Arc<Signature>>,
    by_feature: FxHashMap<u64, Hash>,
    has_aged: bool,
}

impl Signatures {
    /// Forgets the chunks that no write has used since the last call.
    pub fn age(&self) {
        let known = &mut *lock(&self.known);
        let could_patch = std::mem::replace(&mut known.has_aged, true);
        let (new, has_similar) = (
            self.new_chunks.swap(0, Relaxed),
            self.has_similar.swap(false, Relaxed),
        );
        let is_dense = could_patch && new >= DENSE_CHUNKS && !has_similar;
        self.is_dense.store(is_dense, Relaxed);
        let by_hash = &mut known.by_hash;
        by_hash.retain(|_, signature| signature.is_in_use.swap(false, Relaxed));
        known.by_feature.clear();
        for (&hash, signature) in by_hash.iter() {
            let features = signature.features().map(|feature| (feature, hash));
            known.by_feature.extend(features);
        }
    }

    /// That of a new chunk, if it is worth the time. A sample goes by content, so that a chunk
    /// which hardly changes stays in it.
    pub(crate) fn sign(&self, bytes: &[u8]) -> Option<Signature> {
        let first = bytes
            .get(..LEAST_BASE_BYTES)
            .map(|_| &bytes[..BLOCK_BYTES])?;
        self.new_chunks.fetch_add(1, Relaxed);
        let is_sampled = || twox_hash::XxHash3_64::oneshot(first).is_multiple_of(SAMPLE);
        (!self.is_dense.load(Relaxed) || is_sampled()).then(|| Signature::of(bytes))
    }

    pub(crate) fn add(&self, hash: Hash, signature: Signature) {
        let features: Vec<_> = signature.features().map(|each| (each, hash)).collect();
        let mut known = lock(&self.known);
        known.by_feature.extend(features);
        known.by_hash.insert(hash, Arc::new(signature));
    }

    pub(crate) fn mark_in_use(&self, chunks: &[Chunk]) {
        let known = lock(&self.known);
        for signature in chunks.iter().filter_map(|c| known.by_hash.get(&c.hash)) {
            signature.is_in_use.store(true, Relaxed);
        }
    }

    /// If a patch is cheaper than `bytes`, whose signature is `new`: fills it and returns its base.
    pub(crate) fn patch(
        &self,
        bytes: &[u8],
        new: &Signature,
        index: &Index,
        patch: &mut Vec<u8>,
    ) -> Option<Chunk> {
        let mut similar: Vec<_> = {
            let known = lock(&self.known);
            let hashes = new.features().filter_map(|f| known.by_feature.get(&f));
            let entry = |&hash| Some((hash, known.by_hash.get(&hash)?.clone()));
            hashes.filter_map(entry).collect()
        };
        similar.dedup_by_key(|(hash, _)| *hash);
        let bases = similar
            .iter()
            .filter_map(|(hash, old)| match index.get(*hash)? {
                [base] if base.len as usize == bytes.len() => Some((*base, old)),
                _ => None,
            });
        let (size, base, old) = bases
            .map(|(base, old)| (patch::size(new.differences(old).count()), base, old))
            .min_by_key(|&(size, ..)| size)?;
        if 2 * size <= base.stored_len as usize {
            self.has_similar.store(true, Relaxed);
        }
        // With no difference, two blocks have the same hash by chance.
        if size == patch::size(0) || !old.admits(size, &base) {
            return None;
        }
        old.patches.fetch_add(1, Relaxed);
        old.patch_bytes.fetch_add(size, Relaxed);
        patch::encode(bytes, new.differences(old), patch);
        Some(base)
    }
}
