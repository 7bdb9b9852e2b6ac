//! A chunk's entry in a table: what it holds, how it is encoded and where it lies.

use crate::{Error, Result};

/// The most bytes that a chunk holds.
pub const CHUNK_BYTES: usize = 256 * 1024;
/// The size of an encoded [`Chunk`].
pub const ENTRY_BYTES: usize = 41;

pub type Hash = u128;

/// XXH3-128 with seed 0.
pub fn hash(bytes: &[u8]) -> Hash {
    twox_hash::XxHash3_128::oneshot(bytes)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    Raw = 0,
    Zstd = 1,
    /// Changes the chunk of the entry before it. Its hash is that of the result.
    Patch = 2,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Chunk {
    /// Of the decoded bytes, so that a chunk is found again however it was encoded.
    pub hash: Hash,
    pub offset: u64,
    pub pack: u32,
    pub len: u32,
    pub stored_len: u32,
    /// The low bits of the stored bytes' hash. Some bits of a zstd frame do not affect what it
    /// decodes to, and this puts them under a checksum too.
    pub check: u32,
    pub codec: Codec,
}

impl Chunk {
    /// A chunk that is stored as it is.
    pub(crate) fn raw(hash: Hash, len: usize, offset: usize) -> Self {
        let len = len as u32;
        let (offset, check) = (offset as u64, hash as u32);
        Self {
            hash,
            offset,
            pack: 0,
            len,
            stored_len: len,
            check,
            codec: Codec::Raw,
        }
    }

    /// How many decoded bytes it adds to its table.
    pub(crate) fn width(&self) -> u64 {
        match self.codec {
            Codec::Patch => 0,
            _ => self.len.into(),
        }
    }

    pub(crate) fn end(&self) -> u64 {
        self.offset + u64::from(self.stored_len)
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.hash.to_be_bytes());
        out.extend(self.offset.to_le_bytes());
        for field in [self.pack, self.len, self.stored_len, self.check] {
            out.extend(field.to_le_bytes());
        }
        out.push(self.codec as u8);
    }

    pub(crate) fn decode(entry: &[u8; ENTRY_BYTES]) -> Result<Self> {
        let chunk = Self {
            hash: Hash::from_be_bytes(field(entry, 0)),
            offset: u64::from_le_bytes(field(entry, 16)),
            pack: u32::from_le_bytes(field(entry, 24)),
            len: u32::from_le_bytes(field(entry, 28)),
            stored_len: u32::from_le_bytes(field(entry, 32)),
            check: u32::from_le_bytes(field(entry, 36)),
            codec: match entry[40] {
                0 => Codec::Raw,
                1 => Codec::Zstd,
                2 => Codec::Patch,
                _ => return Err(Error::Malformed("names an unknown codec")),
            },
        };
        let fits = match chunk.codec {
            Codec::Raw => chunk.stored_len == chunk.len,
            Codec::Zstd | Codec::Patch => chunk.stored_len < chunk.len,
        };
        if !fits || chunk.stored_len == 0 || chunk.len as usize > CHUNK_BYTES {
            return Err(Error::Malformed("gives a chunk an impossible size"));
        }
        if chunk.offset > 1 << 62 {
            return Err(Error::Malformed("gives a chunk an impossible offset"));
        }
        Ok(chunk)
    }
}

fn field<const N: usize>(entry: &[u8], start: usize) -> [u8; N] {
    std::array::from_fn(|i| entry[start + i])
}
