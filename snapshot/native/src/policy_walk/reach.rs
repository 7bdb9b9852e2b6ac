//! Everything that some roots lead to, with the references among it counted.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyList, PyTuple};
use rustc_hash::FxHashMap;

use super::{ByType, id};

#[derive(Clone)]
enum Referents<'py> {
    /// The object is nobody's part.
    NotFollowed,
    AsTheCollectorSees,
    GivenBy(Bound<'py, PyAny>),
}

impl<'py> Referents<'py> {
    fn parse(answer: Bound<'py, PyAny>) -> PyResult<Self> {
        Ok(match answer.cast::<PyBool>() {
            Ok(followed) if followed.is_true() => Self::AsTheCollectorSees,
            Ok(_) => Self::NotFollowed,
            Err(_) => Self::GivenBy(answer),
        })
    }
}

#[pyclass(frozen, module = "snapshot._native")]
#[derive(Default)]
pub struct Reach {
    parts: Vec<Py<PyAny>>,
    /// For each part, how often the parts refer to it.
    references: Vec<usize>,
    /// The parts' numbers, by their ids.
    numbers: FxHashMap<usize, usize>,
    /// The numbers of those whose referents a function gave.
    special: Vec<usize>,
}

impl Reach {
    fn number(&mut self, part: Bound<'_, PyAny>) -> usize {
        *self.numbers.entry(id(&part)).or_insert_with(|| {
            self.parts.push(part.unbind());
            self.references.push(0);
            self.parts.len() - 1
        })
    }
}

#[pymethods]
impl Reach {
    #[new]
    #[pyo3(signature = (roots, referents_of, most, skipped=None))]
    fn new<'py>(
        roots: Vec<Bound<'py, PyAny>>,
        referents_of: Bound<'py, PyAny>,
        most: usize,
        skipped: Option<&Self>,
    ) -> PyResult<Self> {
        let py = referents_of.py();
        let get_referents = py.import("gc")?.getattr("get_referents")?;
        let mut ways = ByType::new(referents_of, Referents::parse);
        let mut reach = Self::default();
        for root in roots {
            reach.number(root);
        }
        let mut done = 0;
        while done < reach.parts.len() && reach.parts.len() <= most {
            let (mut ordinary, mut found) = (Vec::new(), Vec::new());
            for (number, part) in reach.parts.iter().enumerate().skip(done) {
                if let Referents::GivenBy(function) = ways.of(part.bind(py))? {
                    found.push(function.call1((part,))?);
                    reach.special.push(number);
                } else {
                    ordinary.push(part);
                }
            }
            found.push(get_referents.call1(PyTuple::new(py, ordinary)?)?);
            done = reach.parts.len();
            for list in found {
                for part in list.cast_into::<PyList>()? {
                    let left_out = matches!(ways.of(&part)?, Referents::NotFollowed)
                        || skipped.is_some_and(|other| other.__contains__(&part))
                            && !reach.__contains__(&part);
                    if !left_out {
                        let number = reach.number(part);
                        reach.references[number] += 1;
                    }
                }
            }
        }
        Ok(reach)
    }

    fn __len__(&self) -> usize {
        self.parts.len()
    }

    fn __contains__(&self, part: &Bound<'_, PyAny>) -> bool {
        self.numbers.contains_key(&id(part))
    }

    fn parts(&self) -> &[Py<PyAny>] {
        &self.parts
    }

    fn special(&self) -> Vec<&Py<PyAny>> {
        self.special.iter().map(|&n| &self.parts[n]).collect()
    }

    fn held_elsewhere(&self, own: Vec<Bound<'_, PyList>>) -> Vec<&Py<PyAny>> {
        let mut known = self.references.clone();
        for part in own.iter().flatten() {
            if let Some(&number) = self.numbers.get(&id(&part)) {
                known[number] += 1;
            }
        }
        let is_held = |(part, known): &(&Py<PyAny>, usize)| {
            // SAFETY: `self` keeps the object alive, by the one reference that is added below.
            let counted = unsafe { pyo3::ffi::Py_REFCNT(part.as_ptr()) };
            counted as usize > known + 1
        };
        let held = self.parts.iter().zip(known).filter(is_held);
        held.map(|(part, _)| part).collect()
    }
}
