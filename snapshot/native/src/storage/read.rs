//! The reader and its sources.

use std::mem::MaybeUninit;
use std::path::PathBuf;

use packs::{Error, Fault, Request, Table, Tick};
use pyo3::ffi;
use pyo3::prelude::*;

use super::borrow::Borrowed;
use super::errors::{call_back, detached};
use super::table::ChunkTable;

/// A Python function of pack, offset and length. It returns `None` for a pack that is missing,
/// and too few bytes for one that is cut off.
struct Fetcher(Py<PyAny>);

impl packs::Source for Fetcher {
    type Cursor = ();
    const REMOTE: bool = true;

    fn read(&self, (): &mut (), pack: u32, offset: u64, target: &mut [u8]) -> packs::Result<()> {
        let fetched: Option<Borrowed> =
            call_back(|py| self.0.call1(py, (pack, offset, target.len()))?.extract(py))?;
        let fetched = fetched.ok_or(Error::Damaged {
            pack,
            fault: Fault::Missing,
        })?;
        if fetched.bytes().len() != target.len() {
            let end = offset + target.len() as u64;
            return Err(Error::Damaged {
                pack,
                fault: Fault::CutOff { end },
            });
        }
        target.copy_from_slice(fetched.bytes());
        Ok(())
    }
}

enum Packs {
    Local(packs::Files),
    Remote(Fetcher),
}

#[pyclass(frozen, module = "snapshot._native")]
pub struct Source {
    packs: Packs,
    threads: usize,
}

impl Source {
    fn fill(&self, table: &Table, requests: Vec<Request>, tick: Tick) -> packs::Result<()> {
        match &self.packs {
            Packs::Local(files) => packs::read(table, files, requests, self.threads, tick),
            Packs::Remote(fetcher) => packs::read(table, fetcher, requests, self.threads, tick),
        }
    }
}

#[pymethods]
impl Source {
    #[staticmethod]
    fn files(paths: Vec<PathBuf>, threads: usize) -> Self {
        Self {
            packs: Packs::Local(packs::Files(paths)),
            threads,
        }
    }

    #[staticmethod]
    fn remote(fetch: Py<PyAny>, threads: usize) -> Self {
        Self {
            packs: Packs::Remote(Fetcher(fetch)),
            threads,
        }
    }

    fn read(
        &self,
        py: Python<'_>,
        table: &ChunkTable,
        mut targets: Vec<(u64, Borrowed)>,
        are_zeroed: bool,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<()> {
        let requests = targets.iter_mut();
        let requests = requests.map(|(start, t)| {
            Ok(Request {
                start: *start,
                target: t.bytes_mut()?,
                is_zeroed: are_zeroed,
            })
        });
        let requests = requests.collect::<PyResult<_>>()?;
        detached(py, progress, |tick| self.fill(&table.0, requests, tick))
    }

    /// `PyBytes::new_with` would first zero the bytes on one thread, in small pages, under the GIL.
    fn read_bytes<'py>(
        &self,
        py: Python<'py>,
        table: &ChunkTable,
        start: u64,
        len: usize,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        // SAFETY: a null source asks for a new object whose `len` bytes are ours to fill. Nobody
        // else sees it before they are all written, and on an error it is dropped unseen.
        let (object, memory) = unsafe {
            let new = ffi::PyBytes_FromStringAndSize(std::ptr::null(), len.try_into()?);
            let object = Bound::from_owned_ptr_or_err(py, new)?;
            let data = ffi::PyBytes_AsString(new).cast::<MaybeUninit<u8>>();
            (object, std::slice::from_raw_parts_mut(data, len))
        };
        packs::advise_huge_pages(memory);
        // SAFETY: the reader writes each byte of a target before it reads that byte.
        let target = unsafe { std::slice::from_raw_parts_mut(memory.as_mut_ptr().cast(), len) };
        detached(py, progress, |tick| {
            self.fill(
                &table.0,
                vec![Request {
                    start,
                    target,
                    is_zeroed: false,
                }],
                tick,
            )
        })?;
        Ok(object)
    }

    fn verify(
        &self,
        py: Python<'_>,
        table: &ChunkTable,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<()> {
        detached(py, progress, |tick| match &self.packs {
            Packs::Local(files) => packs::verify(&table.0, files, self.threads, tick),
            Packs::Remote(fetcher) => packs::verify(&table.0, fetcher, self.threads, tick),
        })
    }
}
