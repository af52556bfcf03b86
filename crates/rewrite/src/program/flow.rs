//! One function as the shared analyses see it.

use wavesmith_analysis::{Banks, Control, Destination, Graph, VgprBanks};
use wavesmith_isa::Instruction;

use super::{Function, Goal};

/// A function's graph and VGPR banks.
pub struct Flow {
    offsets: Vec<u32>,
    pub code: Vec<Option<Instruction>>,
    pub graph: Graph,
    pub banks: VgprBanks,
}

impl Flow {
    /// Of the notable instructions alone, which decide both control flow and banks.
    pub fn sparse(function: &Function, between_functions: Banks) -> Self {
        Self::new(function, function.outline.notable.clone(), between_functions)
    }

    /// Of every instruction.
    pub fn dense(function: &Function, between_functions: Banks) -> Self {
        let offsets = (0..function.code.len()).step_by(4);
        let starts = offsets.filter(|&offset| function.outline.starts.contains(offset));
        Self::new(function, starts.map(|offset| offset as u32).collect(), between_functions)
    }

    fn new(function: &Function, offsets: Vec<u32>, between_functions: Banks) -> Self {
        let code: Vec<_> = offsets.iter().map(|&at| function.instruction(at as usize)).collect();
        let index = |offset: usize| offsets.partition_point(|&at| (at as usize) < offset);
        let entries = [0].iter().chain(&function.side_entries).map(|&offset| index(offset));
        let graph = Graph::new(&code, entries, |at| match function.goal(offsets[at] as usize) {
            Goal::Address(address) => match function.offset_of(address) {
                Some(offset) => Destination::Inside(index(offset)),
                None => Destination::Outside,
            },
            Goal::Return | Goal::Callee => Destination::Outside,
            Goal::Unknown => Destination::Unknown,
        });
        let starts_afresh = function.is_kernel() && !function.is_entered_by_code;
        let at_entry = if starts_afresh { Banks::ZERO } else { between_functions };
        let banks = VgprBanks::new(&code, &graph, at_entry, between_functions);
        Self { offsets, code, graph, banks }
    }

    /// The first statement at or after `offset`.
    pub fn index(&self, offset: usize) -> usize {
        self.offsets.partition_point(|&at| (at as usize) < offset)
    }

    /// The offset of something that a wave can reach and that is no instruction.
    pub fn reachable_junk(&self) -> Option<usize> {
        let is_junk = |&index: &usize| self.code[index].is_none() && self.graph.is_reachable(index);
        (0..self.code.len()).find(is_junk).map(|index| self.offsets[index] as usize)
    }

    /// Whether every operand is in the first bank wherever control leaves the function.
    pub fn leaves_in_first_bank(&self) -> bool {
        self.graph.blocks().iter().filter(|block| block.leaves).all(|block| {
            let last = block.statements.end - 1;
            match &self.code[last] {
                Some(instruction) if block.control == Control::Next => {
                    Banks::set_by(instruction).unwrap_or(self.banks.before(last)) == Banks::ZERO
                }
                _ if !block.is_reachable && self.code[last].is_none() => true,
                _ => self.banks.before(last) == Banks::ZERO,
            }
        })
    }
}
