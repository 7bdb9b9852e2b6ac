//! Finds the terms that lead to some others, so that a search for those can pass over the rest.

use crate::{Graph, Id};

impl<S: AsRef<[u8]>> Graph<S> {
    /// The `targets`, and every term from which operands and changes lead to one of them.
    pub fn holders(&self, targets: &[Id]) -> Vec<Id> {
        let ids = 0..self.count() as Id;
        let members = |id| {
            let direct = self.operands(id).iter().copied().chain(self.changes(id));
            direct.filter(|&member| self.source(member).is_empty())
        };
        // The holders of all terms lie in one list. Filling it moves each end down to its start.
        let mut starts = vec![0u32; self.count() + 1];
        for member in ids.clone().flat_map(members) {
            starts[member as usize] += 1;
        }
        let mut total = 0;
        for count in &mut starts {
            total += *count;
            *count = total;
        }
        let mut holders = vec![0; total as usize];
        for id in ids {
            for member in members(id) {
                starts[member as usize] -= 1;
                holders[starts[member as usize] as usize] = id;
            }
        }

        let mut seen = vec![false; self.count()];
        let (mut found, mut pending) = (Vec::new(), targets.to_vec());
        while let Some(id) = pending.pop() {
            let at = id as usize;
            if seen.get(at) == Some(&false) {
                seen[at] = true;
                found.push(id);
                pending.extend(&holders[starts[at] as usize..starts[at + 1] as usize]);
            }
        }
        found
    }
}
