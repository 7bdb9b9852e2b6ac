//! Describes a graph breadth first. Built-in containers and plain instances are visited here, and
//! the rest by Python functions, which add to the same queue.

use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString, PyTuple};
use rustc_hash::FxHashMap;

use super::{ByType, id};

#[derive(Clone)]
enum Visit<'py> {
    Scalar,
    Tuple,
    List,
    Dict,
    OrderedDict,
    DefaultDict,
    Instance,
    Constant,
    By(Bound<'py, PyAny>),
}

impl<'py> Visit<'py> {
    fn parse(answer: Bound<'py, PyAny>) -> PyResult<Self> {
        let Ok(name) = answer.cast::<PyString>() else {
            return Ok(Self::By(answer));
        };
        Ok(match name.to_str()? {
            "scalar" => Self::Scalar,
            "tuple" => Self::Tuple,
            "list" => Self::List,
            "dict" => Self::Dict,
            "ordered_dict" => Self::OrderedDict,
            "default_dict" => Self::DefaultDict,
            "instance" => Self::Instance,
            "constant" => Self::Constant,
            other => return Err(PyValueError::new_err(format!("no visit is named {other}"))),
        })
    }
}

/// What the tape says of an item. Lengths and positions follow some of these.
#[repr(u32)]
enum Mark {
    Scalar,
    Fixed,
    Queued,
    SeenAt,
    Product,
    Tuple,
    List,
    Dict,
    OrderedDict,
    DefaultDict,
    Instance,
    Entry,
}

struct Walk<'py> {
    visits: ByType<'py, Visit<'py>>,
    queue: Bound<'py, PyList>,
    most: usize,
    tape: Vec<u32>,
    entries: Vec<Bound<'py, PyAny>>,
    fixed: Vec<Bound<'py, PyAny>>,
    scalars: Vec<Bound<'py, PyAny>>,
    containers: Vec<Bound<'py, PyAny>>,
}

/// Whether the walk can go on.
type Step = PyResult<bool>;

impl<'py> Walk<'py> {
    fn visit(&mut self, object: Bound<'py, PyAny>, visit: Visit<'py>) -> Step {
        let py = object.py();
        match visit {
            Visit::Scalar => {
                self.tape.push(Mark::Scalar as u32);
                self.scalars.push(object);
            }
            Visit::Tuple => {
                if !self.open(Mark::Tuple, object.len()?) {
                    return Ok(false);
                }
                for item in object.cast::<PyTuple>()? {
                    self.fix(item)?;
                }
            }
            Visit::List => {
                if !self.open(Mark::List, object.len()?) {
                    return Ok(false);
                }
                for item in object.cast::<PyList>()? {
                    self.queue.append(item)?;
                }
                self.containers.push(object);
            }
            Visit::Dict => return self.mapping(Mark::Dict, object),
            Visit::OrderedDict => {
                let bare = attributes(&object)?.is_empty()?;
                return Ok(bare && self.mapping(Mark::OrderedDict, object)?);
            }
            Visit::DefaultDict => {
                self.fix(object.getattr(intern!(py, "default_factory"))?)?;
                return self.mapping(Mark::DefaultDict, object);
            }
            Visit::Instance => {
                self.tape.push(Mark::Instance as u32);
                self.entries.push(object.get_type().into_any());
                self.queue.append(attributes(&object)?)?;
            }
            Visit::Constant => self.enter(&object, object.clone()),
            Visit::By(function) => self.enter(&object, function.call1((&object,))?),
        }
        Ok(true)
    }

    fn open(&mut self, mark: Mark, len: usize) -> bool {
        self.tape.extend([mark as u32, len as u32]);
        self.queue.len().max(self.fixed.len()) + len <= self.most
    }

    fn enter(&mut self, object: &Bound<'py, PyAny>, entry: Bound<'py, PyAny>) {
        self.tape.push(Mark::Entry as u32);
        self.entries.extend([object.get_type().into_any(), entry]);
    }

    /// For a place that cannot be overwritten, so that a scalar in it belongs to the outline.
    fn fix(&mut self, item: Bound<'py, PyAny>) -> PyResult<()> {
        if matches!(self.visits.of(&item)?, Visit::Scalar) {
            self.tape.push(Mark::Fixed as u32);
            self.fixed.push(item);
            return Ok(());
        }
        self.tape.push(Mark::Queued as u32);
        self.queue.append(item)
    }

    fn mapping(&mut self, mark: Mark, object: Bound<'py, PyAny>) -> Step {
        let (len, own_order) = (object.len()?, matches!(mark, Mark::OrderedDict));
        if !self.open(mark, len) {
            return Ok(false);
        }
        if len == 0 {
            return Ok(true);
        }
        // A copy, because Python code runs between items, and another thread with it.
        let items = if own_order {
            let items = object.call_method0(intern!(object.py(), "items"))?;
            items.try_iter()?.map(|item| item?.extract()).collect()
        } else {
            Ok::<Vec<_>, PyErr>(object.cast::<PyDict>()?.iter().collect())
        };
        for (key, value) in items? {
            self.fix(key)?;
            self.queue.append(value)?;
        }
        self.containers.push(object);
        Ok(true)
    }
}

/// The instance's `__dict__`, past anything that its class puts in the way.
fn attributes<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: the call takes any live object, and returns a new reference or an error.
    unsafe {
        let found = pyo3::ffi::PyObject_GenericGetDict(object.as_ptr(), std::ptr::null_mut());
        Bound::from_owned_ptr_or_err(object.py(), found)
    }
}

#[pyfunction]
pub fn survey<'py>(
    queue: Bound<'py, PyList>,
    visit_for: Bound<'py, PyAny>,
    products: &Bound<'py, PyDict>,
    most: usize,
) -> PyResult<Option<Bound<'py, PyTuple>>> {
    let py = queue.py();
    let (tape, entries, fixed, scalars, containers) = Default::default();
    let mut walk = Walk {
        visits: ByType::new(visit_for, Visit::parse),
        queue,
        most,
        tape,
        entries,
        fixed,
        scalars,
        containers,
    };
    // The queue keeps all that it has held, so no id is used twice.
    let mut positions = FxHashMap::with_capacity_and_hasher(512, Default::default());
    let (mut next, mut has_products) = (0, false);
    while next < walk.queue.len() {
        let (position, object) = (next as u32, walk.queue.get_item(next)?);
        next += 1;
        let visit = walk.visits.of(&object)?;
        // Whether two equal tuples are one object makes no difference.
        if !matches!(visit, Visit::Scalar | Visit::Tuple) {
            let first = *positions.entry(id(&object)).or_insert(position);
            if first != position {
                walk.tape.extend([Mark::SeenAt as u32, first]);
                continue;
            }
            if !products.is_empty() && products.contains(id(&object))? {
                walk.tape.push(Mark::Product as u32);
                has_products = true;
            }
        }
        if next > most || !walk.visit(object, visit)? {
            return Ok(None);
        }
    }
    let tape = PyBytes::new(py, bytemuck::cast_slice(&walk.tape));
    let entries = PyTuple::new(py, walk.entries)?;
    let (fixed, scalars, containers) = (walk.fixed, walk.scalars, walk.containers);
    let found = (tape, entries, fixed, scalars, containers, has_products);
    found.into_pyobject(py).map(Some)
}
