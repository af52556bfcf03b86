//! Runs of instructions that can move to the pool together, to make room for a long jump.

use std::ops::Range;

use wavesmith_analysis::Control;
use wavesmith_isa::Encoding;

use crate::patches::{Edit, is_matrix};
use crate::program::{Function, Offsets};

/// `s_delay_alu` may name any of so many instructions after it.
const DELAYED: usize = 6;

/// What depends on its address or its neighbours, or is recognised by them when rewriting again.
const ROOTED: [&str; 11] = [
    "s_get_pc",
    "s_prefetch_inst_pc_rel",
    "s_prefetch_data_pc_rel",
    "s_setreg",
    "s_version",
    "s_trap",
    "s_sendmsg",
    "s_pack_hh",
    "tensor_load",
    "cluster_load",
    "global_prefetch",
];

/// Finds windows in one function.
pub struct Windows<'w> {
    function: &'w Function<'w>,
    edits: &'w [Edit],
    /// Whether the function keeps clauses, which no instruction may leave.
    keeps_clauses: bool,
    has_unknown_jump: bool,
    /// Whether `s_delay_alu` may be parted from the instructions that it names. That can only cost
    /// time (CDNA 5 ISA, 5.8).
    pub ignores_delays: bool,
    /// The dwords that have been replaced already.
    taken: Offsets,
}

impl<'w> Windows<'w> {
    pub fn new(function: &'w Function<'w>, edits: &'w [Edit], keeps_clauses: bool) -> Self {
        let (has_unknown_jump, taken) =
            (function.has_unknown_jump(), Offsets::new(function.code.len()));
        Self { function, edits, keeps_clauses, has_unknown_jump, ignores_delays: false, taken }
    }

    pub fn take(&mut self, window: Range<usize>) {
        window.step_by(4).for_each(|offset| self.taken.insert(offset));
    }

    pub fn is_taken(&self, offset: usize) -> bool {
        self.taken.contains(offset)
    }

    pub fn edit_at(&self, offset: usize) -> Option<&'w Edit> {
        let index = self.edits.binary_search_by_key(&offset, |edit| edit.span.start);
        index.ok().map(|index| &self.edits[index])
    }

    /// The end of the instruction at `offset`, if it may move.
    fn movable(&self, offset: usize) -> Option<usize> {
        let function = self.function;
        if self.has_unknown_jump
            || self.is_taken(offset)
            || !function.outline.starts.contains(offset)
        {
            return None;
        }
        if let Some(edit) = self.edit_at(offset) {
            return Some(edit.span.end);
        }
        let instruction = function.instruction(offset)?;
        let name = instruction.mnemonic();
        let is_alu = name.starts_with("v_")
            || matches!(instruction.encoding(), Encoding::Sop1 | Encoding::Sop2 | Encoding::Sopc);
        let is_delay = |at: usize| function.code[at + 2..at + 4] == [0x87, 0xbf];
        let is_rooted = Control::of(&instruction) != Control::Next
            || ROOTED.iter().any(|prefix| name.starts_with(prefix))
            || is_matrix(&instruction)
            || self.keeps_clauses && !is_alu
            || function.is_kernel() && offset < super::ENTRY_BYTES
            || !self.ignores_delays
                && (is_delay(offset)
                    || function.offsets_before(offset).take(DELAYED).any(is_delay));
        (!is_rooted).then_some(offset + instruction.size())
    }

    fn grow_forwards(&self, window: &mut Range<usize>, bytes: usize) {
        while window.len() < bytes
            && !self.function.landings.contains(window.end)
            && let Some(end) = self.movable(window.end)
        {
            window.end = end;
        }
    }

    /// A window of at least `bytes` around a site.
    pub fn around(&self, mut window: Range<usize>, bytes: usize) -> Option<Range<usize>> {
        self.grow_forwards(&mut window, bytes);
        while window.len() < bytes && !self.function.landings.contains(window.start) {
            let previous = self.function.offsets_before(window.start).next()?;
            self.movable(previous).filter(|&end| end == window.start)?;
            window.start = previous;
        }
        (window.len() >= bytes).then_some(window)
    }

    /// The first window of at least `bytes` that starts in `starts` and spares `site`.
    pub fn anywhere(
        &self,
        starts: Range<usize>,
        bytes: usize,
        site: usize,
    ) -> Option<Range<usize>> {
        starts.step_by(4).find_map(|start| {
            let mut window = start..self.movable(start)?;
            self.grow_forwards(&mut window, bytes);
            (window.len() >= bytes && !window.contains(&site)).then_some(window)
        })
    }
}
