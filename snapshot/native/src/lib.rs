//! `snapshot._native`: a thin Python layer over the workspace's other crates.

mod pickle_terms;
mod policy_walk;
mod ring;
mod storage;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    policy_walk::register(module)?;
    storage::register(module)?;
    module.add_class::<ring::Ring>()?;
    module.add_class::<pickle_terms::Term>()?;
    module.add_class::<pickle_terms::Terms>()?;
    Ok(())
}
