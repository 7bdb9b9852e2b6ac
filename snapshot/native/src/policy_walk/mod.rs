//! The inner loops of the walks that `snapshot.population.policies` makes at every fetch.

mod reach;
mod survey;

use std::collections::hash_map::Entry;

use pyo3::prelude::*;
use pyo3::types::PyType;
use rustc_hash::FxHashMap;

/// What a Python function says of each type, asked once in a walk.
struct ByType<'py, T> {
    ask: Bound<'py, PyAny>,
    parse: fn(Bound<'py, PyAny>) -> PyResult<T>,
    /// The types are held, so that their addresses stay theirs.
    answers: FxHashMap<usize, (Bound<'py, PyType>, T)>,
}

impl<'py, T: Clone> ByType<'py, T> {
    fn new(ask: Bound<'py, PyAny>, parse: fn(Bound<'py, PyAny>) -> PyResult<T>) -> Self {
        Self {
            ask,
            parse,
            answers: FxHashMap::default(),
        }
    }

    fn of(&mut self, object: &Bound<'py, PyAny>) -> PyResult<T> {
        let (_, answer) = match self.answers.entry(object.get_type_ptr().addr()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let class = object.get_type();
                let answer = (self.parse)(self.ask.call1((&class,))?)?;
                place.insert((class, answer))
            }
        };
        Ok(answer.clone())
    }
}

/// As Python's `id`.
fn id(object: &Bound<'_, PyAny>) -> usize {
    object.as_ptr().addr()
}

/// A writable view of memory that the caller keeps alive, such as a tensor's.
#[pyfunction]
fn memory_at(py: Python<'_>, address: usize, len: isize) -> PyResult<Bound<'_, PyAny>> {
    const WRITABLE: std::ffi::c_int = 0x200;
    let start = std::ptr::with_exposed_provenance_mut(address);
    // SAFETY: making the view touches no memory, and the result is a new reference or an error.
    unsafe {
        let view = pyo3::ffi::PyMemoryView_FromMemory(start, len, WRITABLE);
        Bound::from_owned_ptr_or_err(py, view)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(memory_at, module)?)?;
    module.add_function(wrap_pyfunction!(survey::survey, module)?)?;
    module.add_class::<reach::Reach>()
}
