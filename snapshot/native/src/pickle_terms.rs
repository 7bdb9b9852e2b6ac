//! The `pickle_graph` crate, as `snapshot.inspection` uses it.

use std::collections::{HashMap, HashSet};

use pickle_graph::{Graph, Id, Kind, Literal, Substitutes};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyInt, PyString};
use pyo3::{IntoPyObjectExt, intern};

/// Anything in a stream but a constant.
#[pyclass(frozen, get_all, module = "snapshot._native")]
pub struct Term {
    id: Id,
    kind: Py<PyString>,
    constructor: Option<Py<PyString>>,
}

#[pyclass(module = "snapshot._native")]
pub struct Terms {
    graph: Graph<Vec<u8>>,
    /// One object a term: a stream may refer to one long string a million times.
    made: HashMap<Id, Py<PyAny>>,
}

#[pymethods]
impl Terms {
    #[new]
    fn new(py: Python<'_>, stream: &[u8]) -> PyResult<Self> {
        let graph = py.detach(|| Graph::parse(stream).map(Graph::into_owned));
        Ok(Self {
            graph: graph.map_err(|error| PyValueError::new_err(error.to_string()))?,
            made: HashMap::new(),
        })
    }

    fn __len__(&self) -> usize {
        self.graph.count()
    }

    fn root(&mut self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.object(py, self.graph.root())
    }

    fn globals(&mut self, py: Python<'_>) -> PyResult<Vec<Py<PyAny>>> {
        self.objects(py, self.graph.globals().to_vec())
    }

    fn operands(&mut self, py: Python<'_>, term: &Term) -> PyResult<Vec<Py<PyAny>>> {
        self.objects(py, self.graph.operands(term.id).to_vec())
    }

    fn changes(&mut self, py: Python<'_>, term: &Term) -> PyResult<Vec<Py<PyAny>>> {
        let mut changes: Vec<Id> = self.graph.changes(term.id).collect();
        changes.reverse();
        self.objects(py, changes)
    }

    /// With the work that finding them took, as for `entries`.
    fn items(&mut self, py: Python<'_>, term: &Term) -> PyResult<(Vec<Py<PyAny>>, usize)> {
        let own = match self.graph.kind(term.id) {
            Kind::Tuple | Kind::FrozenSet => self.graph.operands(term.id),
            _ => &[],
        };
        let (added, changes) = self.added(term.id, &[Kind::Append, Kind::AddItems]);
        let items: Vec<Id> = own
            .iter()
            .chain(added.into_iter().flatten())
            .copied()
            .collect();
        let work = items.len() + changes + 1;
        Ok((self.objects(py, items)?, work))
    }

    fn entries(&mut self, py: Python<'_>, term: &Term) -> PyResult<(Vec<Entry>, usize)> {
        let (added, changes) = self.added(term.id, &[Kind::SetItems]);
        let mut pairs: Vec<[Id; 2]> = Vec::new();
        for operands in added {
            let (whole, []) = operands.as_chunks() else {
                return Err(PyValueError::new_err("a key has no value"));
            };
            pairs.extend(whole);
        }
        let work = 2 * pairs.len() + changes + 1;
        let entry = |[key, value]: [Id; 2]| Ok((self.object(py, key)?, self.object(py, value)?));
        Ok((pairs.into_iter().map(entry).collect::<PyResult<_>>()?, work))
    }

    fn memoized(&self, index: usize) -> Option<Id> {
        self.graph.memoized(index)
    }

    fn holders(&self, targets: Vec<Id>) -> Vec<Id> {
        self.graph.holders(&targets)
    }

    fn byte_array(&self, term: &Term) -> &[u8] {
        match self.graph.literal(term.id) {
            Some(Literal::ByteArray(data)) => data,
            _ => &[],
        }
    }

    fn calls(
        &mut self,
        py: Python<'_>,
        root: &Term,
        names: Vec<String>,
        stop: Vec<Id>,
        substitutes: Substitutes,
    ) -> PyResult<Vec<Py<PyAny>>> {
        let mut reached = self.graph.reach(root.id, &stop, &substitutes);
        reached.retain(|&id| match self.graph.call(id) {
            Some((called, _)) => names.iter().any(|name| name.as_bytes() == called),
            None => self.graph.kind(id) == Kind::Persistent,
        });
        self.objects(py, reached)
    }

    fn elements(
        &mut self,
        py: Python<'_>,
        root: &Term,
        stop: Vec<Id>,
    ) -> PyResult<Vec<(Py<PyAny>, u64)>> {
        let graph = &self.graph;
        // Equal dtypes are seldom one string, so they are told apart by their text.
        let mut totals: HashMap<Result<&[u8], Id>, (Id, u64)> = HashMap::new();
        for id in graph.reach(root.id, &stop, &Substitutes::new()) {
            if let Some((dtype, count)) = elements_of(graph, id) {
                let short = graph.text(dtype).filter(|text| text.len() < NAME_BYTES);
                let total = totals.entry(short.ok_or(dtype)).or_insert((dtype, 0));
                total.1 = total.1.saturating_add(count);
            }
        }
        let totals: Vec<_> = totals.into_values().collect();
        let spelled = |(dtype, count)| Ok((self.object(py, dtype)?, count));
        totals.into_iter().map(spelled).collect()
    }

    fn slice(&self, root: &Term, substitutes: Substitutes, marked: HashSet<Id>) -> Vec<u8> {
        self.graph.slice(root.id, &substitutes, &marked)
    }
}

type Entry = (Py<PyAny>, Py<PyAny>);

const NAME_BYTES: usize = 64;
const AXES: usize = 64;

/// The dtype and the number of elements, for an array or a tensor that has bytes.
fn elements_of(graph: &Graph<Vec<u8>>, id: Id) -> Option<(Id, u64)> {
    let (b"array" | b"tensor", arguments) = graph.call(id)? else {
        return None;
    };
    let &[view, dtype, shape, ..] = graph.operands(arguments) else {
        return None;
    };
    let number = |id| match graph.literal(id)? {
        Literal::Int(number) => u64::try_from(number).ok(),
        Literal::Long(bytes) if bytes.len() <= 8 => {
            Some(bytes.iter().rfold(0, |n, &byte| n << 8 | u64::from(byte)))
        }
        _ => None,
    };
    number(view)?;
    let mut axes = graph.operands(shape).iter().take(AXES);
    let count = axes.try_fold(1u64, |count, &axis| count.checked_mul(number(axis)?))?;
    Some((dtype, count))
}

impl Terms {
    /// What each of a term's changes of these kinds adds to it, and the count of all its changes.
    fn added(&self, id: Id, kinds: &[Kind]) -> (Vec<&[Id]>, usize) {
        let changes: Vec<Id> = self.graph.changes(id).collect();
        let wanted = changes
            .iter()
            .rev()
            .filter(|&&each| kinds.contains(&self.graph.kind(each)));
        let added = wanted.filter_map(|&each| self.graph.operands(each).get(1..));
        (added.collect(), changes.len())
    }

    fn objects(&mut self, py: Python<'_>, ids: Vec<Id>) -> PyResult<Vec<Py<PyAny>>> {
        ids.into_iter().map(|id| self.object(py, id)).collect()
    }

    fn object(&mut self, py: Python<'_>, id: Id) -> PyResult<Py<PyAny>> {
        let literal = match self.graph.literal(id) {
            Some(Literal::None) => return Ok(py.None()),
            Some(Literal::Bool(value)) => return value.into_py_any(py),
            Some(Literal::Int(value)) => return value.into_py_any(py),
            Some(Literal::Float(value)) => return value.into_py_any(py),
            other => other,
        };
        if let Some(known) = self.made.get(&id) {
            return Ok(known.clone_ref(py));
        }
        let object = match literal {
            Some(Literal::Long(bytes)) => long(py, bytes)?,
            Some(Literal::Text(bytes)) => text(py, bytes)?,
            Some(Literal::Bytes(bytes)) => PyBytes::new(py, bytes).into_py_any(py)?,
            _ => self.term(py, id).into_py_any(py)?,
        };
        self.made.insert(id, object.clone_ref(py));
        Ok(object)
    }

    fn term(&self, py: Python<'_>, id: Id) -> Term {
        let kind = match self.graph.kind(id) {
            Kind::Literal => intern!(py, "bytearray"),
            Kind::Global => intern!(py, "global"),
            Kind::Tuple => intern!(py, "tuple"),
            Kind::FrozenSet => intern!(py, "frozenset"),
            Kind::List => intern!(py, "list"),
            Kind::Dict => intern!(py, "dict"),
            Kind::Set => intern!(py, "set"),
            Kind::Call => intern!(py, "call"),
            Kind::New => intern!(py, "new"),
            Kind::Persistent => intern!(py, "persistent"),
            Kind::Append => intern!(py, "append"),
            Kind::SetItems => intern!(py, "setitems"),
            Kind::AddItems => intern!(py, "additems"),
            Kind::Build => intern!(py, "build"),
        };
        let name = |(name, _): (&[u8], Id)| {
            let name = String::from_utf8_lossy(&name[..name.len().min(NAME_BYTES)]);
            PyString::new(py, &name).unbind()
        };
        Term {
            id,
            kind: kind.clone().unbind(),
            constructor: self.graph.call(id).map(name),
        }
    }
}

fn text(py: Python<'_>, bytes: &[u8]) -> PyResult<Py<PyAny>> {
    match std::str::from_utf8(bytes) {
        Ok(text) => PyString::new(py, text).into_py_any(py),
        Err(_) => {
            let decoded =
                PyBytes::new(py, bytes).call_method1("decode", ("utf-8", "surrogatepass"));
            decoded.map(Bound::unbind)
        }
    }
}

fn long(py: Python<'_>, bytes: &[u8]) -> PyResult<Py<PyAny>> {
    let signed = PyDict::new(py);
    signed.set_item("signed", true)?;
    let arguments = (PyBytes::new(py, bytes), "little");
    let number = py
        .get_type::<PyInt>()
        .call_method("from_bytes", arguments, Some(&signed));
    number.map(Bound::unbind)
}
