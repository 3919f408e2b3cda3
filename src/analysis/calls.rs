//! Which functions can pass control to which.

use super::Program;

/// Edges between function indices. One more node, the last, stands for a call through an unknown
/// pointer, and leads to every callable function.
pub struct CallGraph {
    callees: Vec<Vec<u32>>,
    callers: Vec<Vec<u32>>,
}

impl CallGraph {
    pub(super) fn new(program: &Program) -> Self {
        let unknown = program.functions.len();
        let mut graph =
            Self { callees: vec![Vec::new(); unknown + 1], callers: vec![Vec::new(); unknown + 1] };
        let mut connect = |from: usize, to: usize| {
            graph.callees[from].push(to as u32);
            graph.callers[to].push(from as u32);
        };
        for (index, function) in program.functions.iter().enumerate() {
            if function.is_callable() {
                connect(unknown, index);
            }
            if function.falls_out {
                connect(index, index + 1);
            }
            for jump in &function.jumps {
                jump.targets
                    .iter()
                    .flat_map(|&target| program.function_at(target))
                    .for_each(|to| connect(index, to));
                if jump.unknown && !jump.is_return(function) {
                    connect(index, unknown);
                }
            }
        }
        graph
    }

    /// Merges each function's value into those of all functions it can reach.
    pub fn push_down<T: Copy + PartialEq + Default>(&self, values: &mut Vec<T>, merge: impl Fn(T, T) -> T) {
        spread(&self.callees, values, merge);
    }

    /// Merges each function's value into those of all functions that can reach it.
    pub fn push_up<T: Copy + PartialEq + Default>(&self, values: &mut Vec<T>, merge: impl Fn(T, T) -> T) {
        spread(&self.callers, values, merge);
    }
}

fn spread<T: Copy + PartialEq + Default>(edges: &[Vec<u32>], values: &mut Vec<T>, merge: impl Fn(T, T) -> T) {
    values.push(T::default());
    let mut pending: Vec<usize> = (0..values.len()).filter(|&node| values[node] != T::default()).collect();
    while let Some(node) = pending.pop() {
        for next in edges[node].iter().map(|&next| next as usize) {
            let merged = merge(values[next], values[node]);
            if std::mem::replace(&mut values[next], merged) != merged {
                pending.push(next);
            }
        }
    }
    values.pop();
}
