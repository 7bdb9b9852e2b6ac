//! Picks the shortest form in which to store a new chunk: a patch, a zstd frame, or as it is.

use std::sync::Arc;

use crate::codec::Compressor;
use crate::signatures::LEAST_BASE_BYTES;
use crate::{Chunk, Codec, Hash, Index, Signatures, hash, patch};

/// One thread's.
pub(crate) struct Shrinker {
    compressor: Option<Compressor>,
    index: Arc<Index>,
    signatures: Option<Arc<Signatures>>,
    patch: Vec<u8>,
    /// For each patch that it has made, the hash of the result and the base.
    pub bases: Vec<(Hash, Chunk)>,
}

impl Shrinker {
    pub fn new(compress: bool, index: Arc<Index>, signatures: Option<Arc<Signatures>>) -> Self {
        Self {
            compressor: compress.then(Compressor::default),
            index,
            signatures,
            patch: Vec::new(),
            bases: Vec::new(),
        }
    }

    /// What to store in place of the raw `chunk`'s `bytes`. The entry is changed to match.
    pub fn shrink(&mut self, chunk: &mut Chunk, bytes: &[u8]) -> Option<&[u8]> {
        let known = self.signatures.as_deref();
        let signed = known.and_then(|known| Some((known, known.sign(bytes)?)));
        if let Some((known, new)) = &signed
            && let Some(base) = known.patch(bytes, new, &self.index, &mut self.patch)
        {
            self.bases.push((chunk.hash, base));
            (chunk.codec, chunk.check) = (Codec::Patch, patch::check(&self.patch));
            chunk.stored_len = self.patch.len() as u32;
            return Some(&self.patch);
        }
        let frame = self.compressor.as_mut().and_then(|c| c.compress(bytes));
        if let Some(frame) = frame {
            (chunk.codec, chunk.check) = (Codec::Zstd, hash(frame) as u32);
            chunk.stored_len = frame.len() as u32;
        }
        if let Some((known, new)) = signed
            && chunk.stored_len as usize >= LEAST_BASE_BYTES
        {
            known.add(chunk.hash, new);
        }
        frame
    }
}
