//! A file that is being written, with the disk kept busy all the while.

use std::fs::File;
use std::io::{self, IoSlice, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use memmap2::MmapMut;

use crate::window::{SECTOR_BYTES, Window};
use crate::{Error, Result};

/// Direct writes are of whole units: a multiple of any page or block size, so that no page is
/// written both ways.
const UNIT: usize = 64 << 10;

/// Takes one write at a time. So does the kernel, while a file grows; but its waiters would spin,
/// and their writes would come out of order.
pub(crate) struct Output {
    pub file: File,
    pub path: PathBuf,
    /// The same file, opened to go past the page cache.
    direct: Option<File>,
    /// The start of a unit, at which the last write ended. The next one usually completes it.
    held: MmapMut,
    held_len: usize,
    held_at: u64,
}

impl Output {
    /// Filling the page cache is most of what a write costs the processor, and it evicts the
    /// run's own data. So large writes go past it, where the file system is known to do that
    /// well. The price is that the next read is cold.
    pub fn new(file: File, path: PathBuf) -> Result<Self> {
        Ok(Self {
            direct: system::reopen_direct(&file, &path),
            file,
            path,
            held: MmapMut::map_anon(UNIT).map_err(Error::Memory)?,
            held_len: 0,
            held_at: 0,
        })
    }

    /// `bytes` are no longer than a window. The last of them may be held back until the sync.
    pub fn write(&mut self, mut bytes: &[u8], offset: u64) -> Result<()> {
        if self.direct.is_none() {
            return self.write_cached(bytes, offset);
        }
        if self.held_len == 0 || self.held_at + self.held_len as u64 != offset {
            self.release()?;
            self.held_at = offset.next_multiple_of(UNIT as u64);
            let head;
            (head, bytes) = bytes.split_at(bytes.len().min((self.held_at - offset) as usize));
            self.write_cached(head, offset)?;
        }
        let rest = self.hold(bytes);
        if self.held_len == UNIT {
            let (units, tail) = rest.split_at(rest.len() / UNIT * UNIT);
            self.write_after_held(units)?;
            self.held_at += (UNIT + units.len()) as u64;
            self.held_len = 0;
            self.hold(tail);
        }
        Ok(())
    }

    /// Writes what is held back.
    pub fn release(&mut self) -> Result<()> {
        let len = std::mem::take(&mut self.held_len);
        self.write_cached(&self.held[..len], self.held_at)
    }

    pub fn sync(&mut self) -> Result<()> {
        self.release()?;
        self.file.sync_data().map_err(Error::at(&self.path))
    }

    /// Returns those of the bytes for which the unit has no room.
    fn hold<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let (taken, rest) = bytes.split_at(bytes.len().min(UNIT - self.held_len));
        self.held[self.held_len..][..taken.len()].copy_from_slice(taken);
        self.held_len += taken.len();
        rest
    }

    fn write_cached(&self, bytes: &[u8], offset: u64) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let flush = |()| system::start_flush(&self.file, offset, bytes.len() as u64);
        let written = self.file.write_all_at(bytes, offset);
        written.and_then(flush).map_err(Error::at(&self.path))
    }

    /// What the kernel asks of a direct write's memory depends on its version and on the disk. So
    /// this tries the bytes where they lie, then a copy at the start of a page, then the cache.
    fn write_after_held(&self, units: &[u8]) -> Result<()> {
        if units.as_ptr().addr().is_multiple_of(SECTOR_BYTES) && self.try_direct(units)? {
            return Ok(());
        }
        let mut window = Window::new()?;
        let aligned = window.room(units.len());
        aligned.copy_from_slice(units);
        if self.try_direct(aligned)? {
            return Ok(());
        }
        self.write_cached(&self.held, self.held_at)?;
        self.write_cached(units, self.held_at + UNIT as u64)
    }

    fn try_direct(&self, units: &[u8]) -> Result<bool> {
        let Some(direct) = &self.direct else {
            return Ok(false);
        };
        match write_both_at(direct, [&self.held, units], self.held_at) {
            Err(e) if e.raw_os_error() == Some(libc::EINVAL) => Ok(false),
            other => other.map(|()| true).map_err(Error::at(&self.path)),
        }
    }
}

fn write_both_at(mut file: &File, parts: [&[u8]; 2], offset: u64) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    let mut left = &mut parts.map(IoSlice::new)[..];
    while !left.is_empty() {
        match file.write_vectored(left) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(count) => IoSlice::advance_slices(&mut left, count),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs::File;
    use std::io;
    use std::mem::MaybeUninit;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::OpenOptionsExt;
    use std::path::Path;

    /// How far the disk may fall behind. Without a bound the last sync could take minutes, with no
    /// sign of progress.
    const MOST_UNSYNCED: u64 = 256 << 20;
    const EXT4_AND_XFS: [i128; 2] = [0xEF53, 0x5846_5342];

    pub fn reopen_direct(file: &File, path: &Path) -> Option<File> {
        let mut status = MaybeUninit::<libc::statfs>::uninit();
        // SAFETY: `file` keeps the descriptor open, and a call that succeeds has filled `status`.
        let status = unsafe {
            (libc::fstatfs(file.as_raw_fd(), status.as_mut_ptr()) == 0)
                .then(|| status.assume_init())?
        };
        if !EXT4_AND_XFS.contains(&status.f_type.into()) {
            return None;
        }
        File::options()
            .write(true)
            .custom_flags(libc::O_DIRECT)
            .open(path)
            .ok()
    }

    /// Sets the disk going at once, rather than at the final sync.
    pub fn start_flush(file: &File, offset: u64, len: u64) -> io::Result<()> {
        sync_range(file, offset, len, libc::SYNC_FILE_RANGE_WRITE)?;
        match offset.checked_sub(MOST_UNSYNCED) {
            Some(behind) => sync_range(file, behind, len, libc::SYNC_FILE_RANGE_WAIT_BEFORE),
            None => Ok(()),
        }
    }

    fn sync_range(file: &File, offset: u64, len: u64, flags: u32) -> io::Result<()> {
        // SAFETY: the call takes no pointers, and `file` keeps the descriptor open.
        if unsafe { libc::sync_file_range(file.as_raw_fd(), offset as _, len as _, flags) } == 0 {
            return Ok(());
        }
        // The kernel reports a failed write once: dropped here, the final sync would miss it.
        let error = io::Error::last_os_error();
        match error.raw_os_error() {
            Some(libc::EINTR | libc::ENOSYS | libc::EINVAL | libc::EOPNOTSUPP | libc::EPERM) => {
                Ok(())
            }
            _ => Err(error),
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::fs::File;

    pub fn reopen_direct(_: &File, _: &std::path::Path) -> Option<File> {
        None
    }

    pub fn start_flush(_: &File, _offset: u64, _len: u64) -> std::io::Result<()> {
        Ok(())
    }
}
