//! Pickle's stack machine, with terms in place of objects.

use crate::graph::Term;
use crate::literal::Cursor;
use crate::opcode::*;
use crate::{Error, Graph, Id, Kind, Literal, Result};

/// With the limit on a stream's length, this caps the memory that one graph takes.
const MAX_TERMS: usize = 1 << 26;
/// A call of a global whose name starts so is a change to its first argument.
const FILLER: &[u8] = b"fill_";

impl<'a> Graph<&'a [u8]> {
    pub fn parse(stream: &'a [u8]) -> Result<Self> {
        if u32::try_from(stream.len()).is_err() {
            return Err(Error::TooLarge(MAX_TERMS));
        }
        // Room that is never used costs nothing, and growing would copy.
        let room = (stream.len() / 2).min(1 << 20);
        let graph = Graph {
            stream,
            terms: Vec::with_capacity(room),
            operands: Vec::with_capacity(room),
            globals: Vec::new(),
            memo: Vec::with_capacity(room),
            root: 0,
        };
        let machine = Machine {
            graph,
            stack: Vec::new(),
            marks: Vec::new(),
        };
        machine.run()
    }

    pub fn into_owned(self) -> Graph<Vec<u8>> {
        Graph {
            stream: self.stream.to_vec(),
            terms: self.terms,
            operands: self.operands,
            globals: self.globals,
            memo: self.memo,
            root: self.root,
        }
    }
}

struct Machine<'a> {
    graph: Graph<&'a [u8]>,
    stack: Vec<Id>,
    marks: Vec<usize>,
}

impl<'a> Machine<'a> {
    fn run(mut self) -> Result<Graph<&'a [u8]>> {
        let stream = self.graph.stream;
        let mut cursor = Cursor(stream.strip_prefix(&[PROTO, 5]).ok_or(Error::Protocol)?);
        loop {
            let start = stream.len() - cursor.0.len();
            let [opcode] = cursor.fixed()?;
            match opcode {
                STOP if cursor.0.is_empty() => break,
                STOP => return Err(Error::Trailing),
                FRAME => drop(cursor.number::<8>()?),
                MARK => bounded_push(&mut self.marks, self.stack.len())?,
                POP => self.stack.truncate(self.last(1)?),
                POP_MARK => self.marked(0).map(|from| self.stack.truncate(from))?,
                MEMOIZE => self.memoize()?,
                BINGET => self.recall(cursor.number::<1>()?)?,
                LONG_BINGET => self.recall(cursor.number::<4>()?)?,
                EMPTY_TUPLE => self.make(Kind::Tuple, self.last(0)?)?,
                TUPLE1 => self.make(Kind::Tuple, self.last(1)?)?,
                TUPLE2 => self.make(Kind::Tuple, self.last(2)?)?,
                TUPLE3 => self.make(Kind::Tuple, self.last(3)?)?,
                TUPLE => self.marked(0).and_then(|at| self.make(Kind::Tuple, at))?,
                FROZENSET => self
                    .marked(0)
                    .and_then(|at| self.make(Kind::FrozenSet, at))?,
                EMPTY_LIST => self.make(Kind::List, self.last(0)?)?,
                EMPTY_DICT => self.make(Kind::Dict, self.last(0)?)?,
                EMPTY_SET => self.make(Kind::Set, self.last(0)?)?,
                STACK_GLOBAL => self.global()?,
                REDUCE => self.call()?,
                NEWOBJ => self.make(Kind::New, self.last(2)?)?,
                NEWOBJ_EX => self.make(Kind::New, self.last(3)?)?,
                BINPERSID => self.make(Kind::Persistent, self.last(1)?)?,
                APPEND => self.change(Kind::Append, self.last(2)?)?,
                SETITEM => self.change(Kind::SetItems, self.last(3)?)?,
                BUILD => self.change(Kind::Build, self.last(2)?)?,
                APPENDS => self.change_marked(Kind::Append)?,
                SETITEMS => self.change_marked(Kind::SetItems)?,
                ADDITEMS => self.change_marked(Kind::AddItems)?,
                _ => {
                    cursor.literal(opcode)?;
                    let id = self.add(Kind::Literal, start, stream.len() - cursor.0.len())?;
                    bounded_push(&mut self.stack, id)?;
                }
            }
        }
        self.graph.root = self.stack[self.last(1)?];
        Ok(self.graph)
    }

    /// Where the last `count` values of the stack start. They must be above the last mark.
    #[inline]
    fn last(&self, count: usize) -> Result<usize> {
        let floor = self.marks.last().copied().unwrap_or(0);
        let from = self.stack.len().checked_sub(count);
        from.filter(|&from| from >= floor).ok_or(Error::Underflow)
    }

    /// Takes the last mark, and returns the place `below` values under it.
    fn marked(&mut self, below: usize) -> Result<usize> {
        let mark = self.marks.pop().ok_or(Error::Underflow)?;
        self.last(self.stack.len() - mark + below)
    }

    #[inline]
    fn memoize(&mut self) -> Result<()> {
        let top = self.stack[self.last(1)?];
        bounded_push(&mut self.graph.memo, top)
    }

    #[inline]
    fn recall(&mut self, index: u64) -> Result<()> {
        let id = self.graph.memoized(index as usize).ok_or(Error::Memo)?;
        bounded_push(&mut self.stack, id)
    }

    #[inline]
    fn add(&mut self, kind: Kind, start: usize, end: usize) -> Result<Id> {
        let term = Term {
            kind,
            start: start as u32,
            end: end as u32,
            last_change: 0,
            previous_change: 0,
        };
        bounded_push(&mut self.graph.terms, term)?;
        Ok(self.graph.terms.len() as Id - 1)
    }

    /// Replaces the top of the stack, `from` there on, by a term with those operands.
    #[inline]
    fn make(&mut self, kind: Kind, from: usize) -> Result<()> {
        let start = self.graph.operands.len();
        for &operand in &self.stack[from..] {
            bounded_push(&mut self.graph.operands, operand)?;
        }
        self.stack.truncate(from);
        let id = self.add(kind, start, self.graph.operands.len())?;
        bounded_push(&mut self.stack, id)
    }

    fn newest(&self) -> Id {
        self.graph.terms.len() as Id - 1
    }

    fn global(&mut self) -> Result<()> {
        let from = self.last(2)?;
        let is_text = |&id: &Id| self.graph.text(id).is_some();
        if !self.stack[from..].iter().all(is_text) {
            return Err(Error::Global);
        }
        self.make(Kind::Global, from)?;
        self.graph.globals.push(self.newest());
        Ok(())
    }

    fn call(&mut self) -> Result<()> {
        self.make(Kind::Call, self.last(2)?)?;
        match self.graph.call(self.newest()) {
            Some((name, arguments)) if name.starts_with(FILLER) => {
                let target = self.graph.operands(arguments).first();
                self.attach(*target.ok_or(Error::Underflow)?)
            }
            _ => Ok(()),
        }
    }

    fn change_marked(&mut self, kind: Kind) -> Result<()> {
        let from = self.marked(1)?;
        if kind == Kind::SetItems && (self.stack.len() - from).is_multiple_of(2) {
            return Err(Error::Underflow);
        }
        self.change(kind, from)
    }

    fn change(&mut self, kind: Kind, from: usize) -> Result<()> {
        let target = self.stack[from];
        self.make(kind, from)?;
        self.stack[from] = target;
        self.attach(target)
    }

    /// Records the newest term as a change to `target`.
    fn attach(&mut self, target: Id) -> Result<()> {
        if !matches!(
            self.graph.literal(target),
            None | Some(Literal::ByteArray(_))
        ) {
            return Err(Error::Constant);
        }
        let change = self.newest();
        let terms = &mut self.graph.terms;
        terms[change as usize].previous_change =
            std::mem::replace(&mut terms[target as usize].last_change, change);
        Ok(())
    }
}

#[inline]
fn bounded_push<T>(items: &mut Vec<T>, item: T) -> Result<()> {
    if items.len() == MAX_TERMS {
        return Err(Error::TooLarge(MAX_TERMS));
    }
    items.push(item);
    Ok(())
}
