//! The `packs` crate, as `snapshot.storage` uses it.

mod borrow;
mod errors;
mod read;
mod table;
mod write;
mod write_ahead;

use pyo3::prelude::*;
use pyo3::types::PyBytes;

/// XXH3-128 of a buffer, most significant byte first.
#[pyfunction]
fn checksum(data: borrow::Borrowed) -> [u8; 16] {
    packs::hash(data.bytes()).to_be_bytes()
}

/// The stored bytes of the chunk of this entry, which starts at `at` in a region of its pack.
#[pyfunction]
fn rebuild_chunk<'py>(
    py: Python<'py>,
    entry: borrow::Borrowed,
    region: borrow::Borrowed,
    at: usize,
) -> PyResult<Option<Bound<'py, PyBytes>>> {
    let table = packs::Table::decode(entry.bytes()).map_err(errors::to_python)?;
    let (chunk, region) = (table.chunks().first(), region.bytes());
    let stored = py.detach(|| packs::rebuild(chunk?, region, at));
    Ok(stored.map(|bytes| PyBytes::new(py, &bytes)))
}

#[pyfunction]
fn patch_between(base: borrow::Borrowed, patched: borrow::Borrowed) -> Vec<u8> {
    packs::patch_between(base.bytes(), patched.bytes())
}

#[pyfunction]
fn base_behind(
    patched: borrow::Borrowed,
    patch: borrow::Borrowed,
    damaged: borrow::Borrowed,
) -> Option<Vec<u8>> {
    packs::base_behind(patched.bytes(), patch.bytes(), damaged.bytes())
}

/// The cores that this thread may run on, within its container's quota.
#[pyfunction]
fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("PackDamage", module.py().get_type::<errors::PackDamage>())?;
    module.add(
        "MalformedTable",
        module.py().get_type::<errors::MalformedTable>(),
    )?;
    module.add_function(wrap_pyfunction!(checksum, module)?)?;
    module.add("PATCH_BLOCK_BYTES", packs::PATCH_BLOCK_BYTES)?;
    module.add("PARITY_REACH", packs::PARITY_REACH)?;
    module.add_function(wrap_pyfunction!(rebuild_chunk, module)?)?;
    module.add_function(wrap_pyfunction!(patch_between, module)?)?;
    module.add_function(wrap_pyfunction!(base_behind, module)?)?;
    module.add_function(wrap_pyfunction!(usable_cores, module)?)?;
    module.add_class::<write::Signatures>()?;
    module.add_class::<table::ChunkTable>()?;
    module.add_class::<table::ChunkIndex>()?;
    module.add_class::<write::Sink>()?;
    module.add_class::<write::Writer>()?;
    module.add_class::<read::Source>()
}
