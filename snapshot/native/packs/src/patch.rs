//! A patch: the blocks in which a chunk differs from a stored one, its base.
//!
//! The bytes are `bitmap | blocks | checksum`. A base is never a patch itself, so there is no chain.

use crate::{CHUNK_BYTES, Chunk, Hash, hash};

pub const BLOCK_BYTES: usize = 1024;
const BITMAP_BYTES: usize = CHUNK_BYTES / BLOCK_BYTES / 8;
const CHECKSUM_BYTES: usize = size_of::<Hash>();

/// The most that a patch of so many blocks takes.
pub(crate) fn size(blocks: usize) -> usize {
    BITMAP_BYTES + blocks * BLOCK_BYTES + CHECKSUM_BYTES
}

/// Makes `patch` hold those blocks of `bytes`, whose numbers rise.
pub(crate) fn encode(bytes: &[u8], blocks: impl Iterator<Item = usize>, patch: &mut Vec<u8>) {
    patch.clear();
    patch.resize(BITMAP_BYTES, 0);
    for number in blocks {
        patch[number / 8] |= 1 << (number % 8);
        let rest = &bytes[number * BLOCK_BYTES..];
        patch.extend(&rest[..rest.len().min(BLOCK_BYTES)]);
    }
    patch.extend(hash(patch).to_be_bytes());
}

/// The bitmap and the blocks, unless `stored` fails a checksum.
pub(crate) fn checked<'a>(entry: &Chunk, stored: &'a [u8]) -> Option<&'a [u8]> {
    let (body, checksum) = stored.split_last_chunk::<CHECKSUM_BYTES>()?;
    let is_whole = hash(body).to_be_bytes() == *checksum && check(stored) == entry.check;
    (is_whole && body.len() >= BITMAP_BYTES).then_some(body)
}

/// For the patch's entry in a table.
pub(crate) fn check(stored: &[u8]) -> u32 {
    stored.last_chunk().copied().map_or(0, u32::from_be_bytes)
}

/// Each block of a checked patch, with its place in the chunk.
fn blocks(body: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let (bitmap, blocks) = body.split_at(BITMAP_BYTES);
    let numbers = (0..8 * BITMAP_BYTES).filter(|n| bitmap[n / 8] >> (n % 8) & 1 == 1);
    numbers
        .map(|number| number * BLOCK_BYTES)
        .zip(blocks.chunks(BLOCK_BYTES))
}

/// Overwrites `target`, which holds the base from `skip` on.
pub(crate) fn apply(body: &[u8], skip: usize, target: &mut [u8]) {
    for (at, block) in blocks(body) {
        let (start, end) = (at.max(skip), (at + block.len()).min(skip + target.len()));
        if start < end {
            target[start - skip..end - skip].copy_from_slice(&block[start - at..end - at]);
        }
    }
}

/// For healing: the patch that turns `base` into `patched`.
pub fn patch_between(base: &[u8], patched: &[u8]) -> Vec<u8> {
    let pairs = base.chunks(BLOCK_BYTES).zip(patched.chunks(BLOCK_BYTES));
    let pairs = pairs.take(8 * BITMAP_BYTES).enumerate();
    let mut patch = Vec::new();
    encode(
        patched,
        pairs.filter(|(_, (a, b))| a != b).map(|(number, _)| number),
        &mut patch,
    );
    patch
}

/// For healing: a damaged base, with the blocks that `patch` leaves alone taken from `patched`.
pub fn base_behind(patched: &[u8], patch: &[u8], damaged: &[u8]) -> Option<Vec<u8>> {
    let body = patch.get(..patch.len().checked_sub(CHECKSUM_BYTES)?)?;
    body.get(..BITMAP_BYTES)?;
    let mut base = patched.to_vec();
    for (at, block) in blocks(body) {
        let place = at..at + block.len();
        base.get_mut(place.clone())?
            .copy_from_slice(damaged.get(place)?);
    }
    Some(base)
}
