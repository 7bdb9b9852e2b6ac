//! Where new chunks go: a store's pack files, or the one file that several processes fill.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use crate::direct_io::Output;
use crate::parallel::lock;
use crate::{Error, Result, Tick};

#[derive(Debug, Clone, Copy)]
pub struct Place {
    /// Counts the sink's own packs, from 0.
    pub pack: u32,
    pub offset: u64,
}

pub trait Sink: Send + Sync {
    /// Stores the bytes in one piece. Called from several threads at once, each with its number.
    fn put(&self, thread: usize, bytes: &[u8]) -> Result<Place>;

    /// A guess at where that thread's next bytes will go. It never waits for a write.
    fn likely_offset(&self, _thread: usize) -> u64 {
        0
    }

    /// Makes all that was put durable, and returns the size of each pack.
    fn finish(&self, tick: Tick) -> Result<Vec<u64>>;
}

/// New files named `STEM-0.pack`, `STEM-1.pack` and so on. The caller syncs their folder.
pub struct PackFiles {
    stem: PathBuf,
    pack_bytes: u64,
    lanes: Vec<Lane>,
    count: AtomicU32,
}

/// A series of packs. The kernel lets one thread at a time lengthen a file, so threads that are
/// to write in parallel need a lane each.
#[derive(Default)]
struct Lane {
    packs: Mutex<Vec<Pack>>,
    next: AtomicU64,
}

struct Pack {
    number: u32,
    output: Output,
    size: u64,
}

impl PackFiles {
    /// A pack takes no more once it holds `pack_bytes`, or an eighth of its lane if that is more,
    /// so that a write of unknown size keeps few files open. Up to `lanes` are written at once.
    pub fn new(stem: PathBuf, pack_bytes: u64, lanes: usize) -> Self {
        Self {
            stem,
            pack_bytes,
            lanes: (0..lanes.max(1)).map(|_| Lane::default()).collect(),
            count: AtomicU32::default(),
        }
    }

    fn lane(&self, thread: usize) -> &Lane {
        &self.lanes[thread % self.lanes.len()]
    }

    fn create(&self) -> Result<Pack> {
        let number = self.count.fetch_add(1, Ordering::Relaxed);
        let mut path = self.stem.clone();
        path.as_mut_os_string().push(format!("-{number}.pack"));
        let file = File::create_new(&path).map_err(Error::at(&path))?;
        let output = Output::new(file, path)?;
        Ok(Pack {
            number,
            output,
            size: 0,
        })
    }
}

impl Sink for PackFiles {
    fn put(&self, thread: usize, bytes: &[u8]) -> Result<Place> {
        let lane = self.lane(thread);
        let mut packs = lock(&lane.packs);
        let in_lane: u64 = packs.iter().map(|pack| pack.size).sum();
        let limit = |in_lane: u64| self.pack_bytes.max(in_lane / 8);
        if packs.last().is_none_or(|pack| pack.size >= limit(in_lane)) {
            packs.push(self.create()?);
        }
        let Pack {
            number,
            output,
            size,
        } = packs.last_mut().expect("one has just been made");
        let offset = *size;
        *size += bytes.len() as u64;
        let is_full = *size >= limit(in_lane + bytes.len() as u64);
        let next = if is_full { 0 } else { *size };
        lane.next.store(next, Ordering::Relaxed);
        output.write(bytes, offset)?;
        Ok(Place {
            pack: *number,
            offset,
        })
    }

    fn likely_offset(&self, thread: usize) -> u64 {
        self.lane(thread).next.load(Ordering::Relaxed)
    }

    fn finish(&self, tick: Tick) -> Result<Vec<u64>> {
        let taken = |lane: &Lane| std::mem::take(&mut *lock(&lane.packs));
        let mut packs: Vec<_> = self.lanes.iter().flat_map(taken).collect();
        packs.sort_by_key(|pack| pack.number);
        // All of them first, so that one sync does most of the work of the others.
        packs
            .iter_mut()
            .try_for_each(|pack| pack.output.release())?;
        let sync = |mut pack: Pack| pack.output.sync().and_then(|()| tick()).map(|()| pack.size);
        packs.into_iter().map(sync).collect()
    }
}

/// The end of a file that other processes of this machine are appending to as well.
///
/// A writer takes its stretch by lengthening the file under `flock`, which the kernel lets go of
/// when a process dies. Whoever commits renames the file under the same lock, and that shuts out
/// stragglers.
pub struct SharedFile {
    output: Mutex<Output>,
    lockable: bool,
    /// The file's length when this writer last saw it.
    end: AtomicU64,
}

/// Keeps this process's writers apart, also where there is no `flock`.
static RESERVING: Mutex<()> = Mutex::new(());

impl SharedFile {
    /// Where the file system has no `flock`, only one process may write the file.
    pub fn open(path: PathBuf, lockable: bool) -> Result<Self> {
        let file = File::options()
            .write(true)
            .open(&path)
            .map_err(Error::at(&path))?;
        let end = file.metadata().map_err(Error::at(&path))?.len();
        Ok(Self {
            output: Mutex::new(Output::new(file, path)?),
            lockable,
            end: end.into(),
        })
    }

    fn reserve(&self, Output { file, path, .. }: &Output, len: u64) -> io::Result<u64> {
        let lengthen = || {
            let offset = path.metadata()?.len();
            self.end.store(offset + len, Ordering::Relaxed);
            file.set_len(offset + len).map(|()| offset)
        };
        let _turn = lock(&RESERVING);
        if !self.lockable {
            return lengthen();
        }
        while let Err(error) = file.lock() {
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        let offset = lengthen();
        file.unlock().and(offset)
    }
}

impl Sink for SharedFile {
    fn put(&self, _thread: usize, bytes: &[u8]) -> Result<Place> {
        let mut output = lock(&self.output);
        let offset = self
            .reserve(&output, bytes.len() as u64)
            .map_err(Error::at(&output.path))?;
        output.write(bytes, offset)?;
        Ok(Place { pack: 0, offset })
    }

    fn likely_offset(&self, _thread: usize) -> u64 {
        self.end.load(Ordering::Relaxed)
    }

    /// The file is the only pack, and its size is not this writer's to know.
    fn finish(&self, _tick: Tick) -> Result<Vec<u64>> {
        lock(&self.output).sync().map(|()| Vec::new())
    }
}
