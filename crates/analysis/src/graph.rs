//! The control-flow graph.

use std::ops::Range;

use wavesmith_isa::Instruction;

use crate::Control;

/// One element of the code under analysis.
pub trait Statement {
    /// Its instruction. Without one it is opaque: it may read or change anything, then goes on.
    fn instruction(&self) -> Option<&Instruction>;
}

impl Statement for Instruction {
    fn instruction(&self) -> Option<&Instruction> {
        Some(self)
    }
}

impl Statement for Option<Instruction> {
    fn instruction(&self) -> Option<&Instruction> {
        self.as_ref()
    }
}

/// Where a jump, a branch or a call leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// To the statement with this index.
    Inside(usize),
    /// Out of the code, as a return or a call of another function does.
    Outside,
    /// To any statement, or out of the code.
    Unknown,
}

/// Statements that run one after the other. Only the last may jump, branch or call.
#[derive(Clone, Debug)]
pub struct Block {
    /// Their indices.
    pub statements: Range<usize>,
    /// Where the last goes.
    pub control: Control,
    /// Where it leads, if it is a jump, a branch or a call.
    pub destination: Option<Destination>,
    /// Whether control may pass to code that the graph does not show.
    pub leaves: bool,
    /// Whether a path from an entry leads here.
    pub is_reachable: bool,
    successors: [usize; 2],
    successor_count: u8,
}

impl Block {
    /// The blocks that may run next. A call leads both to its subroutine and past it.
    pub fn successors(&self) -> &[usize] {
        &self.successors[..self.successor_count.into()]
    }
}

/// The basic blocks of some code, in the order of their statements, and the edges between them.
#[derive(Clone, Debug)]
pub struct Graph {
    blocks: Vec<Block>,
    block_of: Vec<u32>,
    entries: Vec<usize>,
    /// Every edge's source, grouped by the block that it enters.
    predecessors: Vec<usize>,
    predecessor_starts: Vec<usize>,
    order: Vec<usize>,
}

impl Graph {
    /// The graph of `code`, which may be entered at the statements `entries`.
    ///
    /// `destination` is asked about the index of every jump, branch and call. Indices past the end
    /// count as outside.
    pub fn new<S: Statement>(
        code: &[S],
        entries: impl IntoIterator<Item = usize>,
        mut destination: impl FnMut(usize) -> Destination,
    ) -> Self {
        let entries: Vec<usize> = entries.into_iter().filter(|&at| at < code.len()).collect();
        let mut starts_block = vec![false; code.len() + 1];
        starts_block[code.len()] = true;
        entries.iter().for_each(|&entry| starts_block[entry] = true);
        let mut transfers = Vec::new();
        for (index, statement) in code.iter().enumerate() {
            let control = statement.instruction().map_or(Control::Next, Control::of);
            if control == Control::Next {
                continue;
            }
            starts_block[index + 1] = true;
            let destination = (control != Control::End).then(|| match destination(index) {
                Destination::Inside(at) if at >= code.len() => Destination::Outside,
                destination => destination,
            });
            if let Some(Destination::Inside(at)) = destination {
                starts_block[at] = true;
            }
            transfers.push((index, control, destination));
        }

        let mut blocks = Vec::new();
        let mut block_of = Vec::with_capacity(code.len());
        let mut transfers = transfers.into_iter().peekable();
        for end in (1..=code.len()).filter(|&end| starts_block[end]) {
            let transfer = transfers.next_if(|transfer| transfer.0 + 1 == end);
            let (_, control, destination) = transfer.unwrap_or((end, Control::Next, None));
            let statements = block_of.len()..end;
            block_of.resize(end, blocks.len() as u32);
            blocks.push(Block {
                statements,
                control,
                destination,
                leaves: control == Control::Call
                    || control.falls_through() && end == code.len()
                    || matches!(destination, Some(Destination::Outside | Destination::Unknown)),
                is_reachable: false,
                successors: [0; 2],
                successor_count: 0,
            });
        }

        let mut graph = Self {
            entries: entries.iter().map(|&entry| block_of[entry] as usize).collect(),
            blocks,
            block_of,
            predecessors: Vec::new(),
            predecessor_starts: Vec::new(),
            order: Vec::new(),
        };
        graph.link();
        graph.sort();
        graph
    }

    fn link(&mut self) {
        let count = self.blocks.len();
        let mut ends = vec![0; count + 1];
        for (index, block) in self.blocks.iter_mut().enumerate() {
            let next = (block.control.falls_through() && index + 1 < count).then_some(index + 1);
            let taken = match block.destination {
                Some(Destination::Inside(at)) => Some(self.block_of[at] as usize),
                _ => None,
            };
            for successor in next.into_iter().chain(taken.filter(|&taken| Some(taken) != next)) {
                block.successors[usize::from(block.successor_count)] = successor;
                block.successor_count += 1;
                ends[successor] += 1;
            }
        }
        (0..count).for_each(|index| ends[index + 1] += ends[index]);
        self.predecessors = vec![0; ends[count]];
        for (index, block) in self.blocks.iter().enumerate().rev() {
            for &successor in block.successors() {
                ends[successor] -= 1;
                self.predecessors[ends[successor]] = index;
            }
        }
        self.predecessor_starts = ends;
    }

    fn sort(&mut self) {
        let mut is_seen = vec![false; self.blocks.len()];
        self.order = self.reverse_postorder(self.entries.iter().copied(), &mut is_seen);
        let reaches_all = self
            .order
            .iter()
            .any(|&block| self.blocks[block].destination == Some(Destination::Unknown));
        for (block, is_seen) in self.blocks.iter_mut().zip(&is_seen) {
            block.is_reachable = reaches_all || *is_seen;
        }
        let rest = self.reverse_postorder(0..self.blocks.len(), &mut is_seen);
        self.order.extend(rest);
    }

    fn reverse_postorder(
        &self,
        roots: impl Iterator<Item = usize>,
        is_seen: &mut [bool],
    ) -> Vec<usize> {
        let mut order = Vec::new();
        let mut path = Vec::new();
        for root in roots {
            if !std::mem::replace(&mut is_seen[root], true) {
                path.push(root);
            }
            while let Some(&block) = path.last() {
                match self.blocks[block].successors().iter().rfind(|&&next| !is_seen[next]) {
                    Some(&next) => {
                        is_seen[next] = true;
                        path.push(next);
                    }
                    None => order.extend(path.pop()),
                }
            }
        }
        order.reverse();
        order
    }

    /// The blocks, in the order of their statements.
    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// The block that holds a statement.
    pub fn block_of(&self, statement: usize) -> usize {
        self.block_of[statement] as usize
    }

    /// Whether a path from an entry leads to a statement.
    pub fn is_reachable(&self, statement: usize) -> bool {
        self.blocks[self.block_of(statement)].is_reachable
    }

    /// The blocks at which the code is entered.
    pub fn entries(&self) -> &[usize] {
        &self.entries
    }

    /// The blocks that have `block` as a successor.
    pub fn predecessors(&self, block: usize) -> &[usize] {
        &self.predecessors[self.predecessor_starts[block]..self.predecessor_starts[block + 1]]
    }

    /// Every block, in reverse postorder from the entries and then from the other blocks.
    pub fn order(&self) -> &[usize] {
        &self.order
    }
}
