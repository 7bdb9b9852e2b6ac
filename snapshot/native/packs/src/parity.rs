//! Reed-Solomon parity, with which a chunk is rebuilt after any one bad sector of its pack.
//!
//! Each piece that a writer puts is followed by `header | parity shards | header`. The shards are
//! longer than a sector, so one header always survives. No checksums of shards are stored: a
//! rebuild tries each place where the sector may lie, and the chunk's own checksum picks the right.

use reed_solomon_simd::{ReedSolomonDecoder, ReedSolomonEncoder};

use crate::codec::Decoder;
use crate::window::WINDOW_BYTES;
use crate::{Chunk, hash};

const SECTOR_BYTES: usize = 4096;
const MAGIC: &[u8; 8] = b"\x89PARITY\n";
const HEADER_BYTES: usize = 24;
const MOST_SHARDS: usize = 256;
const LEAST_SHARD_BYTES: usize = 512;
/// All that a rebuild needs lies within this distance of the chunk's start.
pub const PARITY_REACH: usize = WINDOW_BYTES + (64 << 10);

/// How a piece of some length is cut into shards.
#[derive(Clone, Copy)]
struct Shape {
    len: usize,
    shard: usize,
    data: usize,
    parity: usize,
}

impl Shape {
    fn of(len: usize) -> Self {
        let shard = len.div_ceil(MOST_SHARDS).next_multiple_of(64);
        let shard = shard.max(LEAST_SHARD_BYTES);
        Self {
            len,
            shard,
            data: len.div_ceil(shard),
            // A sector need not start with a shard, and the last data shard may be short.
            parity: SECTOR_BYTES.div_ceil(shard) + 2,
        }
    }

    fn trailer_bytes(&self) -> usize {
        2 * HEADER_BYTES + self.parity * self.shard
    }

    /// The data shards of `piece`, with the last one padded.
    fn for_each_shard(&self, piece: &[u8], mut take: impl FnMut(usize, &[u8])) {
        for (number, shard) in piece.chunks(self.shard).enumerate() {
            if shard.len() == self.shard {
                take(number, shard);
            } else {
                let mut padded = shard.to_vec();
                padded.resize(self.shard, 0);
                take(number, &padded);
            }
        }
    }
}

/// `distance` is from the start of the piece to this header.
fn header(len: usize, distance: usize) -> [u8; HEADER_BYTES] {
    let mut bytes = [0; HEADER_BYTES];
    bytes[..8].copy_from_slice(MAGIC);
    bytes[8..12].copy_from_slice(&(len as u32).to_le_bytes());
    bytes[12..16].copy_from_slice(&(distance as u32).to_le_bytes());
    let check = hash(&bytes[..16]) as u64;
    bytes[16..].copy_from_slice(&check.to_le_bytes());
    bytes
}

/// Keeps its working memory from one piece to the next.
#[derive(Default)]
pub(crate) struct Encoder(Option<ReedSolomonEncoder>);

impl Encoder {
    /// Writes the trailer of a piece that is not empty to the start of `room`. Returns its length.
    pub fn write_trailer(&mut self, piece: &[u8], room: &mut [u8]) -> usize {
        const FITS: &str = "every shape is one that the code supports";
        let shape = Shape::of(piece.len());
        let (data, parity, shard) = (shape.data, shape.parity, shape.shard);
        let new = || ReedSolomonEncoder::new(data, parity, shard).expect(FITS);
        let encoder = self.0.get_or_insert_with(new);
        encoder.reset(data, parity, shard).expect(FITS);
        shape.for_each_shard(piece, |_, shard| {
            encoder.add_original_shard(shard).expect(FITS);
        });
        let result = encoder.encode().expect(FITS);
        let last = shape.trailer_bytes() - HEADER_BYTES;
        for (place, shard) in room[HEADER_BYTES..last]
            .chunks_mut(shard)
            .zip(result.recovery_iter())
        {
            place.copy_from_slice(shard);
        }
        for at in [0, last] {
            room[at..][..HEADER_BYTES].copy_from_slice(&header(shape.len, shape.len + at));
        }
        shape.trailer_bytes()
    }
}

/// The stored bytes of a chunk that starts at `at` in `region`: as they are there, or else rebuilt.
pub fn rebuild(chunk: &Chunk, region: &[u8], at: usize) -> Option<Vec<u8>> {
    let (mut decoder, end) = (Decoder::default(), at + chunk.stored_len as usize);
    let mut is_whole = |stored: &[u8]| decoder.decode(chunk, stored).is_some();
    if is_whole(region.get(at..end)?) {
        return Some(region[at..end].to_vec());
    }
    let mut tried = None;
    for (start, shape) in (end..region.len()).filter_map(|place| piece_before(region, place)) {
        if start > at || start + shape.len < end || tried.replace(start) == Some(start) {
            continue;
        }
        // The end of a pack may be cut off. What is missing counts as one more bad stretch.
        let mut piece = region[start..].to_vec();
        piece.resize(shape.len + shape.trailer_bytes(), 0);
        let (first, last) = ((at - start) / shape.shard, (end - 1 - start) / shape.shard);
        // The sector may begin in the chunk before.
        for erased in first.saturating_sub(shape.parity - 1)..=last {
            let mended = without(shape, &piece, erased..erased + shape.parity)?;
            if is_whole(&mended[at - start..end - start]) {
                return Some(mended[at - start..end - start].to_vec());
            }
        }
    }
    None
}

/// If a header lies at `place`, where its piece starts.
fn piece_before(region: &[u8], place: usize) -> Option<(usize, Shape)> {
    let bytes = region.get(place..place + HEADER_BYTES)?;
    if !bytes.starts_with(MAGIC) {
        return None;
    }
    let number = |at: usize| u32::from_le_bytes(std::array::from_fn(|i| bytes[at + i])) as usize;
    let (len, distance) = (number(8), number(12));
    let is_valid = bytes == header(len, distance) && (1..=WINDOW_BYTES).contains(&len);
    Some((place.checked_sub(distance)?, Shape::of(len))).filter(|_| is_valid)
}

/// The piece's data, with the `erased` shards made from the others. Parity shards count on.
fn without(shape: Shape, piece: &[u8], erased: std::ops::Range<usize>) -> Option<Vec<u8>> {
    let mut decoder = ReedSolomonDecoder::new(shape.data, shape.parity, shape.shard).ok()?;
    let mut data = piece[..shape.len].to_vec();
    shape.for_each_shard(&data, |number, shard| {
        if !erased.contains(&number) {
            // A shard that is refused is missing at the decode, which then fails.
            let _ = decoder.add_original_shard(number, shard);
        }
    });
    let parity = piece[shape.len + HEADER_BYTES..].chunks_exact(shape.shard);
    for (number, shard) in parity.take(shape.parity).enumerate() {
        if !erased.contains(&(shape.data + number)) {
            decoder.add_recovery_shard(number, shard).ok()?;
        }
    }
    for (number, shard) in decoder.decode().ok()?.restored_original_iter() {
        let place = data.chunks_mut(shape.shard).nth(number)?;
        place.copy_from_slice(&shard[..place.len()]);
    }
    Some(data)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 24,
            rng_seed: proptest::test_runner::RngSeed::Fixed(0),
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_chunk_is_rebuilt_wherever_a_sector_fails(
            before in 0..9000usize,
            len in 1..9000usize,
            after in prop_oneof![Just(0usize), 0..200_000usize],
            shift in 0..13_000usize,
        ) {
            let total = before + len + after;
            let mut pack: Vec<u8> = (0..total).map(|i| hash(&i.to_le_bytes()) as u8).collect();
            let stored = pack[before..before + len].to_vec();
            let chunk = Chunk::raw(hash(&stored), len, before);
            let mut room = vec![0; 64 << 10];
            let trailer = Encoder::default().write_trailer(&pack, &mut room);
            pack.extend(&room[..trailer]);
            let start = (before + shift).saturating_sub(SECTOR_BYTES);
            pack.iter_mut().skip(start).take(SECTOR_BYTES).for_each(|byte| *byte ^= 0x55);
            prop_assert_eq!(rebuild(&chunk, &pack, before), Some(stored));
        }
    }
}
