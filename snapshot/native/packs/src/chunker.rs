//! Decides where chunks begin and end.
//!
//! Every blob starts a chunk, so that it is found again wherever it moves in the graph. Only tiny
//! neighbours share one, because a table entry each would cost a good part of their size.

use crate::{CHUNK_BYTES, Hash, Stamps, hash};

/// Blobs smaller than this share chunks.
const TINY: usize = 1024;
/// A shared chunk ends after a blob whose hash this divides. Ends that depend on content stay
/// where they are when a blob comes or goes further up.
const MEAN_SHARERS: Hash = 16;

#[derive(Debug, Clone)]
pub struct Blob<'a> {
    pub bytes: &'a [u8],
    pub stamps: Option<Stamps>,
}

impl<'a> From<&'a [u8]> for Blob<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            stamps: None,
        }
    }
}

pub(crate) enum Content<'a> {
    Slice(&'a [u8]),
    Shared(&'a [Blob<'a>]),
}

/// A chunk to be.
pub(crate) struct Cut<'a> {
    pub content: Content<'a>,
    pub len: usize,
    /// At first the hash that stamps promise, if any; once written, the real one.
    pub hash: Option<Hash>,
    /// Whether its hash is to be remembered, and so cannot wait.
    pub tracked: bool,
}

impl Cut<'_> {
    pub fn copy_to(&self, mut target: &mut [u8]) {
        match self.content {
            Content::Slice(bytes) => target.copy_from_slice(bytes),
            Content::Shared(blobs) => {
                for blob in blobs {
                    let (head, rest) = target.split_at_mut(blob.bytes.len());
                    head.copy_from_slice(blob.bytes);
                    target = rest;
                }
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Cuts<'a> {
    pub cuts: Vec<Cut<'a>>,
    /// Each blob with stamps, and the number of its first cut.
    tracked: Vec<(&'a Stamps, usize)>,
}

impl<'a> Cuts<'a> {
    /// Cuts `blobs`, and returns how many chunks they make.
    pub fn extend(&mut self, mut blobs: &'a [Blob<'a>]) -> usize {
        let before = self.cuts.len();
        while let Some(blob) = blobs.first() {
            let taken = if blob.bytes.len() < TINY {
                self.share(blobs)
            } else {
                self.split(blob)
            };
            blobs = &blobs[taken..];
        }
        self.cuts.len() - before
    }

    fn split(&mut self, blob: &'a Blob<'a>) -> usize {
        let mut promised = Vec::new().into_iter();
        if let Some(stamps) = &blob.stamps {
            promised = stamps.recall().into_iter();
            self.tracked.push((stamps, self.cuts.len()));
        }
        self.cuts
            .extend(blob.bytes.chunks(CHUNK_BYTES).map(|bytes| Cut {
                content: Content::Slice(bytes),
                len: bytes.len(),
                hash: promised.next().flatten(),
                tracked: blob.stamps.is_some(),
            }));
        1
    }

    fn share(&mut self, blobs: &'a [Blob<'a>]) -> usize {
        let (mut taken, mut len) = (0, 0);
        for blob in blobs.iter().take_while(|blob| blob.bytes.len() < TINY) {
            taken += 1;
            len += blob.bytes.len();
            if len + TINY > CHUNK_BYTES
                || (len >= TINY && hash(blob.bytes).is_multiple_of(MEAN_SHARERS))
            {
                break;
            }
        }
        if len > 0 {
            self.cuts.push(Cut {
                content: Content::Shared(&blobs[..taken]),
                len,
                hash: None,
                tracked: false,
            });
        }
        taken
    }

    /// Once the cuts of tracked blobs have their hashes: keeps them for the next save.
    pub fn remember(&self) {
        for &(stamps, first) in &self.tracked {
            stamps.remember(self.cuts[first..].iter().map_while(|cut| cut.hash));
        }
    }
}
