//! The writer and its sinks.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use packs::{Blob, CHUNK_BYTES, Place, Stamps};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use super::borrow::Borrowed;
use super::errors::{call_back, detached, to_python};
use super::table::ChunkIndex;
use super::write_ahead::WriteAhead;

/// A Python object with `put` and `finish`, which uploads to an object store.
struct Uploader(Py<PyAny>);

impl packs::Sink for Uploader {
    fn put(&self, _thread: usize, bytes: &[u8]) -> packs::Result<Place> {
        let (pack, offset) = call_back(|py| {
            self.0
                .call_method1(py, "put", (PyBytes::new(py, bytes),))?
                .extract(py)
        })?;
        Ok(Place { pack, offset })
    }

    fn finish(&self, _tick: packs::Tick) -> packs::Result<Vec<u64>> {
        call_back(|py| self.0.call_method0(py, "finish")?.extract(py))
    }
}

/// Good for one writer, which takes it over.
#[pyclass(module = "snapshot._native")]
pub struct Sink(Option<Box<dyn packs::Sink>>);

#[pymethods]
impl Sink {
    #[staticmethod]
    fn pack_files(stem: PathBuf, pack_bytes: u64, lanes: usize) -> Self {
        Self(Some(Box::new(packs::PackFiles::new(
            stem, pack_bytes, lanes,
        ))))
    }

    #[staticmethod]
    fn shared_file(path: PathBuf, lockable: bool) -> PyResult<Self> {
        Ok(Self(Some(Box::new(
            packs::SharedFile::open(path, lockable).map_err(to_python)?,
        ))))
    }

    #[staticmethod]
    fn remote(uploader: Py<PyAny>) -> Self {
        Self(Some(Box::new(Uploader(uploader))))
    }
}

#[pyclass(frozen, module = "snapshot._native")]
pub struct Signatures(Arc<packs::Signatures>);

#[pymethods]
impl Signatures {
    #[new]
    fn new() -> Self {
        Self(Arc::default())
    }

    fn age(&self) {
        self.0.age();
    }
}

/// A buffer, or a tuple of a buffer, a key and stamps.
struct Input(Borrowed, Option<Stamps>);

impl FromPyObject<'_, '_> for Input {
    type Error = PyErr;

    fn extract(object: pyo3::Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if !object.is_instance_of::<PyTuple>() {
            return Ok(Self(object.extract()?, None));
        }
        let (data, key, stamps): (Borrowed, Borrowed, Borrowed) = object.extract()?;
        if stamps.bytes().len() != 8 * data.bytes().len().div_ceil(CHUNK_BYTES) {
            return Err(PyValueError::new_err(
                "a tracked blob needs one uint64 stamp for each chunk",
            ));
        }
        let stamps = stamps
            .bytes()
            .as_chunks()
            .0
            .iter()
            .map(|&s| u64::from_ne_bytes(s))
            .collect();
        Ok(Self(
            data,
            Some(Stamps {
                key: key.bytes().to_vec(),
                stamps,
            }),
        ))
    }
}

impl Input {
    fn blob(&mut self) -> Blob<'_> {
        Blob {
            bytes: self.0.bytes(),
            stamps: self.1.take(),
        }
    }
}

/// The mutex is never contended: it only lets a writer move between Python's threads.
#[pyclass(module = "snapshot._native")]
pub struct Writer {
    idle: Option<Mutex<packs::Writer>>,
    ahead: Option<WriteAhead>,
}

impl Writer {
    /// Taken for each call and put back on success, so that a failed writer is never used again.
    fn take(&mut self, py: Python<'_>) -> PyResult<packs::Writer> {
        if let Some(ahead) = self.ahead.take() {
            return ahead.stop(py);
        }
        let writer = self.idle.take().and_then(|writer| writer.into_inner().ok());
        writer.ok_or_else(|| PyValueError::new_err("this writer has finished or failed"))
    }
}

#[pymethods]
impl Writer {
    #[new]
    #[pyo3(signature = (sink, index, *, threads, compress, staged, first_pack, parity = false, signatures = None))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn new(
        sink: &mut Sink,
        index: Option<&ChunkIndex>,
        threads: usize,
        compress: bool,
        staged: bool,
        first_pack: u32,
        parity: bool,
        signatures: Option<&Signatures>,
    ) -> PyResult<Self> {
        let sink = sink
            .0
            .take()
            .ok_or_else(|| PyValueError::new_err("this sink is taken"))?;
        let index = index.map(|index| index.0.clone()).unwrap_or_default();
        let options = packs::Options {
            threads,
            compress,
            parity,
            staged,
            first_pack,
        };
        let signatures = signatures.map(|known| known.0.clone());
        let writer = packs::Writer::new(sink, index, signatures, options);
        Ok(Self {
            idle: Some(Mutex::new(writer)),
            ahead: None,
        })
    }

    fn write_ahead(&mut self, py: Python<'_>, buffers: Vec<Borrowed>) -> PyResult<()> {
        let ahead = match self.ahead.take() {
            Some(ahead) => ahead,
            None => WriteAhead::start(self.take(py)?)?,
        };
        self.ahead.insert(ahead).send(buffers);
        Ok(())
    }

    fn abandon(&mut self, py: Python<'_>) {
        drop(self.take(py));
    }

    fn add(
        &mut self,
        py: Python<'_>,
        mut runs: Vec<Vec<Input>>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<()> {
        let runs: Vec<Vec<Blob>> = runs
            .iter_mut()
            .map(|run| run.iter_mut().map(Input::blob).collect())
            .collect();
        let mut writer = self.take(py)?;
        detached(py, progress, |tick| writer.add(&runs, tick))?;
        self.idle = Some(Mutex::new(writer));
        Ok(())
    }

    fn finish(
        &mut self,
        py: Python<'_>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(Vec<u8>, Vec<usize>, Vec<u64>)> {
        let writer = self.take(py)?;
        let written = detached(py, progress, |tick| writer.finish(tick))?;
        Ok((written.table.encode(), written.runs, written.packs))
    }
}
