//! Chunk tables, which Python passes around whole and never walks.

use std::collections::BTreeMap;
use std::sync::Arc;

use pyo3::prelude::*;

use super::borrow::Borrowed;
use super::errors::to_python;

#[pyclass(frozen, module = "snapshot._native")]
pub struct ChunkTable(pub packs::Table);

#[pymethods]
impl ChunkTable {
    #[new]
    fn new(entries: Borrowed) -> PyResult<Self> {
        packs::Table::decode(entries.bytes())
            .map(Self)
            .map_err(to_python)
    }

    #[getter]
    fn total(&self) -> u64 {
        self.0.total()
    }

    fn ends(&self) -> BTreeMap<u32, u64> {
        self.0.ends()
    }

    fn usage(&self) -> BTreeMap<u32, (u64, u64)> {
        self.0.usage()
    }

    fn renumbered(&self, numbers: BTreeMap<u32, u32>) -> PyResult<Vec<u8>> {
        Ok(self.0.renumbered(&numbers).map_err(to_python)?.encode())
    }

    fn share(&self, turn: u64, turns: u64) -> Self {
        Self(self.0.share(turn, turns))
    }

    fn without(&self, packs: Vec<u32>) -> Self {
        let kept = self
            .0
            .chunks()
            .iter()
            .filter(|chunk| !packs.contains(&chunk.pack));
        Self(packs::Table::new(kept.copied().collect()))
    }

    fn offsets_after(&self, bytes: BTreeMap<u32, u64>) -> BTreeMap<u32, u64> {
        self.0.offsets_after(bytes)
    }
}

#[pyclass(frozen, module = "snapshot._native")]
pub struct ChunkIndex(pub Arc<packs::Index>);

#[pymethods]
impl ChunkIndex {
    #[new]
    fn new(entries: Borrowed, below: BTreeMap<u32, u64>) -> PyResult<Self> {
        let table = packs::Table::decode(entries.bytes()).map_err(to_python)?;
        Ok(Self(Arc::new(packs::Index::new(table, &below))))
    }
}
