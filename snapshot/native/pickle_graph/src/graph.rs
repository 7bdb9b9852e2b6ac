//! The terms of one stream.

use crate::Literal;
use crate::literal::Cursor;

/// Terms are numbered in the order of the stream, so a term's operands come before it.
pub type Id = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Literal,
    /// Operands: a module and a name.
    Global,
    Tuple,
    FrozenSet,
    List,
    Dict,
    Set,
    /// Operands: a callable and a tuple of arguments.
    Call,
    /// Operands: a class, a tuple of arguments and perhaps a dict of keywords.
    New,
    /// Operand: the persistent id.
    Persistent,
    /// This and the next three change their first operand.
    Append,
    SetItems,
    AddItems,
    Build,
}

#[derive(Clone, Copy)]
pub(crate) struct Term {
    pub kind: Kind,
    /// Where a literal is in the stream, and else where the operands are in `Graph::operands`.
    pub start: u32,
    pub end: u32,
    /// The latest change to this term, or 0: the first term changes nothing.
    pub last_change: Id,
    /// For a change, the one before it to the same term, or 0.
    pub previous_change: Id,
}

pub struct Graph<S> {
    pub(crate) stream: S,
    pub(crate) terms: Vec<Term>,
    pub(crate) operands: Vec<Id>,
    pub(crate) globals: Vec<Id>,
    pub(crate) memo: Vec<Id>,
    pub(crate) root: Id,
}

impl<S: AsRef<[u8]>> Graph<S> {
    pub fn root(&self) -> Id {
        self.root
    }

    pub fn count(&self) -> usize {
        self.terms.len()
    }

    pub fn globals(&self) -> &[Id] {
        &self.globals
    }

    /// The term that has this number in the pickler's memo.
    pub fn memoized(&self, index: usize) -> Option<Id> {
        self.memo.get(index).copied()
    }

    pub fn kind(&self, id: Id) -> Kind {
        self.terms[id as usize].kind
    }

    pub fn operands(&self, id: Id) -> &[Id] {
        let term = &self.terms[id as usize];
        match term.kind {
            Kind::Literal => &[],
            _ => &self.operands[term.start as usize..term.end as usize],
        }
    }

    /// The terms that change this one after it has been made, the latest first.
    pub fn changes(&self, id: Id) -> impl Iterator<Item = Id> {
        let present = |change: Id| (change != 0).then_some(change);
        std::iter::successors(present(self.terms[id as usize].last_change), move |&id| {
            present(self.terms[id as usize].previous_change)
        })
    }

    /// A literal's opcode and what follows it. Empty for other terms.
    pub fn source(&self, id: Id) -> &[u8] {
        let term = &self.terms[id as usize];
        match term.kind {
            Kind::Literal => &self.stream.as_ref()[term.start as usize..term.end as usize],
            _ => &[],
        }
    }

    pub fn literal(&self, id: Id) -> Option<Literal<'_>> {
        let (&opcode, rest) = self.source(id).split_first()?;
        Cursor(rest).literal(opcode).ok()
    }

    pub fn text(&self, id: Id) -> Option<&[u8]> {
        match self.literal(id)? {
            Literal::Text(text) => Some(text),
            _ => None,
        }
    }

    /// For a call of a global with a tuple, the global's name and that tuple.
    pub fn call(&self, id: Id) -> Option<(&[u8], Id)> {
        match (self.kind(id), self.operands(id)) {
            (Kind::Call, &[callee, arguments])
                if (self.kind(callee), self.kind(arguments)) == (Kind::Global, Kind::Tuple) =>
            {
                Some((self.text(self.operands(callee)[1])?, arguments))
            }
            _ => None,
        }
    }
}
