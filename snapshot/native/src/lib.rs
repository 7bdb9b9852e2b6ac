//! `snapshot._native`: a thin Python layer over the workspace's other crates.

mod graph;
mod ring;
mod storage;
mod stream;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    graph::register(module)?;
    storage::register(module)?;
    module.add_class::<ring::Ring>()?;
    module.add_class::<stream::Term>()?;
    module.add_class::<stream::Terms>()?;
    Ok(())
}
