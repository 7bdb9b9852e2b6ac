//! The share of a stream that makes one of its values.

use std::collections::{HashMap, HashSet};

use crate::opcode::*;
use crate::{Graph, Id, Kind};

/// Opcodes that take the place of an operand, by its term and its position there.
pub type Substitutes = HashMap<(Id, usize), Vec<u8>>;

impl<S: AsRef<[u8]>> Graph<S> {
    /// The terms that make `root` whole, without those in `stop` or behind a substitute.
    pub fn reach(&self, root: Id, stop: &[Id], substitutes: &Substitutes) -> Vec<Id> {
        let mut seen = vec![false; self.count()];
        for &id in stop.iter().chain([&root]) {
            seen[id as usize] = true;
        }
        let mut reached = vec![root];
        let mut next = 0;
        while let Some(&id) = reached.get(next) {
            next += 1;
            let operands = self.operands(id).iter().enumerate();
            let kept = operands.filter(|(position, _)| !substitutes.contains_key(&(id, *position)));
            for other in kept.map(|(_, &operand)| operand).chain(self.changes(id)) {
                if !std::mem::replace(&mut seen[other as usize], true) {
                    reached.push(other);
                }
            }
        }
        reached
    }

    /// Opcodes that leave `root` on the stack, for an unpickler whose memo is empty.
    ///
    /// They make and change the values in the stream's own order, so that along a cycle each
    /// constructor sees what it would have seen in a full load.
    ///
    /// Each `marked` value passes through `persistent_load`, as `(value, id, None)`, once it is
    /// made and before it is changed. What that returns takes its place.
    pub fn slice(&self, root: Id, substitutes: &Substitutes, marked: &HashSet<Id>) -> Vec<u8> {
        let mut kept = self.reach(root, &[], substitutes);
        kept.sort_unstable();
        let recall = |out: &mut Vec<u8>, id: Id| {
            out.push(LONG_BINGET);
            out.extend((kept.partition_point(|&other| other < id) as u32).to_le_bytes());
        };
        let mut out = Vec::new();
        for &id in &kept {
            let (mark, opcode) = self.spelling(id);
            for (position, &operand) in self.operands(id).iter().enumerate() {
                if mark == Some(position) {
                    out.push(MARK);
                }
                match substitutes.get(&(id, position)) {
                    Some(opcodes) => out.extend(opcodes),
                    None => recall(&mut out, operand),
                }
            }
            if mark == Some(self.operands(id).len()) {
                out.push(MARK);
            }
            out.extend(opcode);
            if marked.contains(&id) {
                out.push(BININT);
                out.extend(id.to_le_bytes());
                out.extend([NONE, TUPLE3, BINPERSID]);
            }
            out.extend([MEMOIZE, POP]);
        }
        recall(&mut out, root);
        out
    }

    /// Before which operand a mark goes, and what follows the operands.
    fn spelling(&self, id: Id) -> (Option<usize>, &[u8]) {
        match self.kind(id) {
            Kind::Literal => (None, self.source(id)),
            Kind::Global => (None, &[STACK_GLOBAL]),
            Kind::Tuple => (Some(0), &[TUPLE]),
            Kind::FrozenSet => (Some(0), &[FROZENSET]),
            Kind::List => (None, &[EMPTY_LIST]),
            Kind::Dict => (None, &[EMPTY_DICT]),
            Kind::Set => (None, &[EMPTY_SET]),
            Kind::Call => (None, &[REDUCE]),
            Kind::New if self.operands(id).len() == 2 => (None, &[NEWOBJ]),
            Kind::New => (None, &[NEWOBJ_EX]),
            Kind::Persistent => (None, &[BINPERSID]),
            Kind::Append => (Some(1), &[APPENDS]),
            Kind::SetItems => (Some(1), &[SETITEMS]),
            Kind::AddItems => (Some(1), &[ADDITEMS]),
            Kind::Build => (None, &[BUILD]),
        }
    }
}
