//! Where new chunks go: a store's pack files, or the one file that several processes fill.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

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
    /// Stores the bytes in one piece. Called from several threads at once.
    fn put(&self, bytes: &[u8]) -> Result<Place>;

    /// A guess at where the next bytes will go. It never waits for a write.
    fn likely_offset(&self) -> u64 {
        0
    }

    /// Makes all that was put durable, and returns the size of each pack.
    fn finish(&self, tick: Tick) -> Result<Vec<u64>>;
}

/// New files named `STEM-0.pack`, `STEM-1.pack` and so on. The caller syncs their folder.
pub struct PackFiles {
    stem: PathBuf,
    pack_bytes: u64,
    packs: Mutex<Vec<(Output, u64)>>,
    next: AtomicU64,
}

impl PackFiles {
    /// A pack takes no more once it holds `pack_bytes`.
    pub fn new(stem: PathBuf, pack_bytes: u64) -> Self {
        Self {
            stem,
            pack_bytes,
            packs: Mutex::default(),
            next: AtomicU64::default(),
        }
    }
}

impl Sink for PackFiles {
    fn put(&self, bytes: &[u8]) -> Result<Place> {
        let mut packs = lock(&self.packs);
        if packs.last().is_none_or(|pack| pack.1 >= self.pack_bytes) {
            let mut path = self.stem.clone();
            path.as_mut_os_string()
                .push(format!("-{}.pack", packs.len()));
            let file = File::create_new(&path).map_err(Error::at(&path))?;
            packs.push((Output::new(file, path)?, 0));
        }
        let pack = packs.len() - 1;
        let (output, size) = &mut packs[pack];
        let offset = *size;
        *size += bytes.len() as u64;
        let next = if *size < self.pack_bytes { *size } else { 0 };
        self.next.store(next, Ordering::Relaxed);
        output.write(bytes, offset)?;
        let pack = pack as u32;
        Ok(Place { pack, offset })
    }

    fn likely_offset(&self) -> u64 {
        self.next.load(Ordering::Relaxed)
    }

    fn finish(&self, tick: Tick) -> Result<Vec<u64>> {
        let mut packs = std::mem::take(&mut *lock(&self.packs));
        // All of them first, so that one sync does most of the work of the others.
        packs.iter_mut().try_for_each(|pack| pack.0.release())?;
        let sync =
            |(mut output, size): (Output, u64)| output.sync().and_then(|()| tick()).map(|()| size);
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
    fn put(&self, bytes: &[u8]) -> Result<Place> {
        let mut output = lock(&self.output);
        let offset = self
            .reserve(&output, bytes.len() as u64)
            .map_err(Error::at(&output.path))?;
        output.write(bytes, offset)?;
        Ok(Place { pack: 0, offset })
    }

    fn likely_offset(&self) -> u64 {
        self.end.load(Ordering::Relaxed)
    }

    /// The file is the only pack, and its size is not this writer's to know.
    fn finish(&self, _tick: Tick) -> Result<Vec<u64>> {
        lock(&self.output).sync().map(|()| Vec::new())
    }
}
