//! zstd, for the chunks that a sample says will shrink.

use zstd::zstd_safe::{CCtx, DCtx};

use crate::{CHUNK_BYTES, Chunk, Codec, hash, patch};

const LEVEL: i32 = 1;
/// Below this a frame's own overhead eats the gain.
const SMALLEST: usize = 512;
const SAMPLE_SPOTS: usize = 4;
const SAMPLE_SPOT_BYTES: usize = 1024;

#[derive(Default)]
pub(crate) struct Compressor {
    context: Option<CCtx<'static>>,
    output: Vec<u8>,
}

impl Compressor {
    /// The compressed form of `bytes`, if it is worth the time.
    ///
    /// Trained weights shrink by a few percent, slower than a disk takes them whole. So a sample
    /// has to halve before the chunk is tried.
    pub fn compress(&mut self, bytes: &[u8]) -> Option<&[u8]> {
        if bytes.len() < SMALLEST || looks_random(bytes) {
            return None;
        }
        if bytes.len() > 2 * SAMPLE_SPOTS * SAMPLE_SPOT_BYTES {
            let sample = spots(bytes, SAMPLE_SPOTS, SAMPLE_SPOT_BYTES)
                .collect::<Vec<_>>()
                .concat();
            self.shrink(&sample, sample.len() / 2)?;
        }
        self.shrink(bytes, bytes.len() - bytes.len() / 8)
    }

    fn shrink(&mut self, bytes: &[u8], limit: usize) -> Option<&[u8]> {
        self.output.clear();
        self.output.reserve(CHUNK_BYTES);
        let context = self.context.get_or_insert_with(CCtx::create);
        let len = context.compress(&mut self.output, bytes, LEVEL).ok()?;
        (len <= limit).then_some(&self.output)
    }
}

/// `count` evenly spread slices of `len` bytes.
fn spots(bytes: &[u8], count: usize, len: usize) -> impl Iterator<Item = &[u8]> {
    bytes
        .chunks_exact(bytes.len() / count)
        .take(count)
        .map(move |stretch| &stretch[..len])
}

/// A test that costs far less than a zstd call, and turns away most floating-point data: 512
/// random bytes take about 220 different values, and 512 bytes of weights about 195.
fn looks_random(bytes: &[u8]) -> bool {
    let mut seen = [false; 256];
    for &byte in spots(bytes, 8, SMALLEST / 8).flatten() {
        seen[usize::from(byte)] = true;
    }
    seen.iter().filter(|&&seen| seen).count() > 160
}

#[derive(Default)]
pub(crate) struct Decoder {
    context: Option<DCtx<'static>>,
    output: Vec<u8>,
}

impl Decoder {
    /// The chunk's bytes, or a patch's bitmap and blocks, unless `stored` fails a checksum.
    pub fn decode<'a>(&'a mut self, chunk: &Chunk, stored: &'a [u8]) -> Option<&'a [u8]> {
        if chunk.codec == Codec::Patch {
            return patch::checked(chunk, stored);
        }
        let stored_hash = hash(stored);
        if stored_hash as u32 != chunk.check {
            return None;
        }
        if chunk.codec == Codec::Raw {
            return (stored_hash == chunk.hash).then_some(stored);
        }
        // A frame cannot make this allocate: it fails when the output is full.
        self.output.resize(CHUNK_BYTES, 0);
        let output = &mut self.output[..chunk.len as usize];
        let context = self.context.get_or_insert_with(DCtx::create);
        let len = context.decompress(output, stored).ok()?;
        (len == output.len() && hash(output) == chunk.hash).then_some(output)
    }
}
