//! Python buffers as byte slices that may be used without the GIL.

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// A C-contiguous buffer. While it is held, its owner can neither free nor resize it.
pub struct Borrowed(PyUntypedBuffer);

impl FromPyObject<'_, '_> for Borrowed {
    type Error = PyErr;

    fn extract(object: pyo3::Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let buffer = PyUntypedBuffer::get(&object)?;
        if !buffer.is_c_contiguous() {
            return Err(PyValueError::new_err("the buffer is not C-contiguous"));
        }
        Ok(Self(buffer))
    }
}

impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        self.bytes()
    }
}

impl Borrowed {
    pub fn bytes(&self) -> &[u8] {
        match self.0.len_bytes() {
            0 => &[],
            // SAFETY: the export keeps `len` contiguous bytes alive. Python cannot promise that
            // nobody writes them meanwhile, so they are only ever hashed or copied: no length,
            // index or stored checksum depends on reading the same value twice.
            len => unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), len) },
        }
    }

    pub fn bytes_mut(&mut self) -> PyResult<&mut [u8]> {
        match self.0.len_bytes() {
            0 => Ok(&mut []),
            _ if self.0.readonly() => Err(PyValueError::new_err("the buffer is read-only")),
            // SAFETY: the export keeps `len` contiguous, writable bytes alive, and the reader's
            // callers pass targets that are theirs alone and do not overlap.
            len => Ok(unsafe { std::slice::from_raw_parts_mut(self.0.buf_ptr().cast(), len) }),
        }
    }
}
