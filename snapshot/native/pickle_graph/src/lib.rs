//! A pickle stream as a graph of terms: what each opcode would make, with nothing made.
//!
//! Python's unpickler is unfit for a stream that is not trusted, even if every global is harmless:
//! a few bytes make it allocate gigabytes, hash for ever or overflow the stack. Here each opcode
//! adds at most one term, and nothing hashes or recurses, so time and memory are linear.

#![forbid(unsafe_code)]

mod error;
mod graph;
mod holders;
mod literal;
mod opcode;
mod parse;
mod slice;

pub use error::{Error, Result};
pub use graph::{Graph, Id, Kind};
pub use literal::Literal;
pub use slice::Substitutes;
