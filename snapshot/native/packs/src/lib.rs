//! Writes buffers as hashed chunks and reads them back. Knows nothing of Python.
//!
//! A [`Writer`] cuts blobs into chunks, skips those that an [`Index`] already has, and hands the
//! rest to a [`Sink`]. The result is a [`Table`], from which [`read`] fills buffers out of a
//! [`Source`], checking every byte. docs/format.md describes the bytes.

mod chunk;
mod chunker;
mod codec;
mod direct_io;
mod error;
mod index;
mod nontemporal;
mod parallel;
mod parity;
mod patch;
mod reader;
mod shrinker;
mod signatures;
mod sink;
mod source;
mod table;
mod tracked;
mod window;
mod writer;

pub use chunk::{CHUNK_BYTES, Chunk, Codec, ENTRY_BYTES, Hash, hash};
pub use chunker::Blob;
pub use error::{Error, Fault, Result};
pub use index::Index;
pub use parallel::Tick;
pub use parity::{PARITY_REACH, rebuild};
pub use patch::{BLOCK_BYTES as PATCH_BLOCK_BYTES, base_behind, patch_between};
pub use reader::{Request, read, verify};
pub use signatures::Signatures;
pub use sink::{PackFiles, Place, SharedFile, Sink};
pub use source::{Files, Source};
pub use table::Table;
pub use tracked::Stamps;
pub use window::advise_huge_pages;
pub use writer::{Options, Writer, Written};
