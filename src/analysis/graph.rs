//! A function's flow graph, and the solvers that every analysis runs on it.

use std::borrow::Cow;
use std::ops::{Index, Range};

use smallvec::SmallVec;

use super::{Control, EntryKind, Function, Jump, Mark, Worklist};
use crate::address::Offset;
use crate::order::SharedSort;

/// Blocks are split at this size, which bounds the cost of asking for a fact inside one.
const MAX_BLOCK_BYTES: u32 = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlockId(pub u32);

impl BlockId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub struct Block {
    pub range: Range<Offset>,
    /// The indices of its marks.
    pub marks: Range<u32>,
    /// The block that it falls or returns into.
    pub next: Option<BlockId>,
    /// The blocks that its last instruction may jump to.
    pub taken: SmallVec<[BlockId; 2]>,
    /// Whether its last instruction may pass control to another function.
    pub leaves: bool,
    /// Whether a path from an entry reaches it.
    pub reachable: bool,
}

impl Block {
    pub fn successors(&self) -> impl Iterator<Item = BlockId> {
        self.next.into_iter().chain(self.taken.iter().copied())
    }
}

pub struct FlowGraph {
    pub blocks: Vec<Block>,
    entries: Vec<(BlockId, EntryKind)>,
}

/// The ways out of a block that can be taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exits {
    All,
    Next,
    Taken,
}

impl Index<BlockId> for FlowGraph {
    type Output = Block;

    fn index(&self, id: BlockId) -> &Block {
        &self.blocks[id.index()]
    }
}

impl FlowGraph {
    pub(super) fn new(function: &Function, jumps: &[Jump]) -> Self {
        let controls: Vec<_> = function.controls(Offset(0)..function.size()).collect();
        let mut graph = Self { blocks: blocks(function, &controls, jumps), entries: Vec::new() };
        let mut jumps = jumps.iter().peekable();
        let mut index = 0;
        for (mark, control) in controls {
            while graph.blocks[index].range.end <= mark.at {
                index += 1;
            }
            let jump = jumps.next_if(|jump| jump.at == mark.at);
            let targets = jump.into_iter().flat_map(|jump| jump.targets.iter().copied());
            let targets =
                targets.chain(function.branch_target(mark)).flat_map(|target| function.offset_of(target));
            let taken = targets.map(|at| graph.block_at(at)).collect();
            let block = &mut graph.blocks[index];
            block.taken = taken;
            block.next = block.next.filter(|_| control.continues());
            block.leaves = jump.is_some_and(|jump| jump.leaves(function));
        }

        if let Some(last) = graph.blocks.last_mut() {
            last.leaves |= function.falls_out;
        }
        let named = function.entries.iter().map(|entry| (graph.block_at(entry.at), entry.kind));
        let open = graph.ids().filter(|&id| function.open.contains(&graph[id].range.start));
        graph.entries = named.chain(open.map(|id| (id, EntryKind::Callable))).collect();
        let mut pending: Vec<_> = graph.entries.iter().map(|entry| entry.0).collect();
        while let Some(id) = pending.pop() {
            let block = &mut graph.blocks[id.index()];
            if !std::mem::replace(&mut block.reachable, true) {
                pending.extend(block.successors());
            }
        }
        graph
    }

    pub fn ids(&self) -> impl Iterator<Item = BlockId> + use<> {
        (0..self.blocks.len() as u32).map(BlockId)
    }

    pub fn block_at(&self, at: Offset) -> BlockId {
        BlockId(self.blocks.partition_point(|block| block.range.start <= at) as u32 - 1)
    }

    /// Solves a forward problem, and returns the state at the start of each block.
    ///
    /// `join` adds its second argument to its first and says whether that changed it. Code that no
    /// entry reaches is solved as if it were called, but does not disturb the rest. A block has no
    /// state only if `transfer` ruled out every way to it.
    pub fn forward<S: Clone>(
        &self,
        at_entry: impl Fn(EntryKind) -> S,
        mut transfer: impl FnMut(BlockId, &mut S) -> Exits,
        join: impl Fn(&mut S, &S) -> bool,
    ) -> Vec<Option<S>> {
        let mut states: Vec<Option<S>> = vec![None; self.blocks.len()];
        let merge = |states: &mut [Option<S>], id: BlockId, state: Cow<S>| match &mut states[id.index()] {
            Some(old) => join(old, &state),
            empty => empty.replace(state.into_owned()).is_none(),
        };
        let mut pending = Worklist::new(self.blocks.len());
        for &(id, kind) in &self.entries {
            merge(&mut states, id, Cow::Owned(at_entry(kind)));
            pending.insert(id.index());
        }
        let mut orphans = self.ids().filter(|&id| !self[id].reachable);
        loop {
            let id = match pending.pop_first() {
                Some(index) => BlockId(index as u32),
                None => match orphans.find(|id| states[id.index()].is_none()) {
                    Some(id) => id,
                    None => return states,
                },
            };
            let block = &self[id];
            let mut state = states[id.index()].get_or_insert_with(|| at_entry(EntryKind::Callable)).clone();
            let exits = transfer(id, &mut state);
            let mut pass_on = |next: BlockId, state: Cow<S>| {
                if block.reachable == self[next].reachable && merge(&mut states, next, state) {
                    pending.insert(next.index());
                }
            };
            if exits != Exits::Next {
                block.taken.iter().for_each(|&taken| pass_on(taken, Cow::Borrowed(&state)));
            }
            if let Some(next) = block.next.filter(|_| exits != Exits::Taken) {
                pass_on(next, Cow::Owned(state));
            }
        }
    }

    /// Solves a backward problem that starts from `S::default()`, and returns the state at the end
    /// of each block.
    pub fn backward<S: Clone + Default>(
        &self,
        mut transfer: impl FnMut(BlockId, &mut S),
        join: impl Fn(&mut S, &S) -> bool,
    ) -> Vec<S> {
        let mut edges: Vec<_> =
            self.ids().flat_map(|id| self[id].successors().map(move |to| (to, id))).collect();
        edges.sort_by_number(|(to, _)| to.0.into());
        let mut states = vec![S::default(); self.blocks.len()];
        let flip = |index: usize| self.blocks.len() - 1 - index;
        let mut pending = Worklist::new(self.blocks.len());
        (0..self.blocks.len()).for_each(|index| pending.insert(index));
        while let Some(index) = pending.pop_first().map(flip) {
            let (id, mut state) = (BlockId(index as u32), states[index].clone());
            transfer(id, &mut state);
            let incoming =
                edges[edges.partition_point(|edge| edge.0 < id)..].iter().take_while(|edge| edge.0 == id);
            for (_, from) in incoming {
                if join(&mut states[from.index()], &state) {
                    pending.insert(flip(from.index()));
                }
            }
        }
        states
    }
}

/// The blocks, each falling into the next.
fn blocks(function: &Function, controls: &[(Mark, Control)], jumps: &[Jump]) -> Vec<Block> {
    let mut leaders = function.labels.clone();
    for (mark, _) in controls {
        leaders.insert(function.next(mark.at));
    }
    let targets = jumps.iter().flat_map(|jump| &jump.targets).flat_map(|&target| function.offset_of(target));
    let open = function.offsets(function.open.clone());
    targets.chain(open).for_each(|at| leaders.insert(at));

    let mut blocks = Vec::new();
    let (mut start, mut next_mark) = (Offset(0), 0);
    for end in leaders.within(Offset(0)..function.size()).chain([function.size()]) {
        while start < end {
            let split = (end - start > MAX_BLOCK_BYTES).then(|| function.previous(start + MAX_BLOCK_BYTES));
            let range = start..split.flatten().unwrap_or(end);
            let next = (range.end < function.size()).then_some(BlockId(blocks.len() as u32 + 1));
            // No block has more instructions than words.
            let near = &function.marks[next_mark as usize..];
            let near = &near[..near.len().min((range.end - range.start) as usize / 4)];
            let count = near.partition_point(|mark| mark.at < range.end);
            let marks = next_mark..next_mark + count as u32;
            (start, next_mark) = (range.end, marks.end);
            blocks.push(Block {
                range,
                marks,
                next,
                taken: SmallVec::new(),
                leaves: false,
                reachable: false,
            });
        }
    }
    blocks
}
