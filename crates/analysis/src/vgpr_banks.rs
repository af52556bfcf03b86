//! Which of gfx1250's four banks of 256 VGPRs each operand uses.

use wavesmith_isa::{Feature, Field, Instruction, Operation, Role};

use crate::{Control, Destination, Graph, Statement};

/// What is known of the bank selection: two bits each for the first, second and third source and
/// the destination, as in the low byte of `s_set_vgpr_msb`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Banks {
    /// Zero where unknown.
    bits: u8,
    known: u8,
}

impl Banks {
    /// Every operand is in the first bank, as when a wave starts.
    pub const ZERO: Self = Self::new(0);
    /// Nothing is known.
    pub const UNKNOWN: Self = Self { bits: 0, known: 0 };

    /// A known selection.
    pub const fn new(bits: u8) -> Self {
        Self { bits, known: u8::MAX }
    }

    /// The selection, if all of it is known.
    pub fn get(self) -> Option<u8> {
        (self.known == u8::MAX).then_some(self.bits)
    }

    /// The bank of source 0, 1 or 2, or of the destination (3), if it is known.
    pub fn of_operand(self, operand: u8) -> Option<u8> {
        (self.known >> (2 * operand) & 3 == 3).then_some(self.bits >> (2 * operand) & 3)
    }

    /// What holds whichever of the two does.
    pub fn meet(self, other: Self) -> Self {
        let known = self.known & other.known & !(self.bits ^ other.bits);
        Self { bits: self.bits & known, known }
    }

    /// The selection that `instruction` leaves behind, if it sets one.
    #[inline]
    pub fn set_by(instruction: &Instruction) -> Option<Self> {
        static SETTERS: std::sync::LazyLock<[Option<Operation>; 3]> =
            std::sync::LazyLock::new(|| {
                ["s_set_vgpr_msb", "s_setreg_imm32_b32", "s_setreg_b32"].map(Operation::from_name)
            });
        const MODE_REGISTER: i32 = 1;
        let setter = SETTERS.iter().position(|&it| it == Some(instruction.operation()))?;
        let immediate = instruction.field(Field::Simm16)?;
        if setter == 0 {
            return Some(Self::new(immediate as u8));
        }
        if immediate & 63 != MODE_REGISTER || !instruction.target().has(Feature::VgprBanks) {
            return None;
        }
        let (offset, width) = (immediate >> 6 & 31, (immediate >> 11 & 31) + 1);
        match instruction.operand(Role::Src0).and_then(|source| source.constant_bits()) {
            // Whatever field it names, a constant gives the banks in its bits 19:12, where the
            // destination's come first.
            Some(bits) => Some(Self::new(((bits >> 12) as u8).rotate_right(2))),
            None => (offset < 20 && offset + width > 12).then_some(Self::UNKNOWN),
        }
    }
}

/// The bank selection at every point of some code.
#[derive(Clone, Debug)]
pub struct VgprBanks {
    /// Empty on targets without banks.
    before: Vec<Banks>,
}

impl VgprBanks {
    /// Analyses `code`, given the selection at its entries and after a call returns. Compilers keep
    /// both at [`Banks::ZERO`]. Code that no path reaches is taken to be another entry.
    pub fn new<S: Statement>(
        code: &[S],
        graph: &Graph,
        at_entry: Banks,
        after_call: Banks,
    ) -> Self {
        let first = code.iter().find_map(Statement::instruction);
        if !first.is_some_and(|instruction| instruction.target().has(Feature::VgprBanks)) {
            return Self { before: Vec::new() };
        }
        let blocks = graph.blocks();
        let mut before = vec![Banks::UNKNOWN; code.len()];
        let mut entering: Vec<Option<Banks>> = vec![None; blocks.len()];
        graph.entries().iter().for_each(|&entry| entering[entry] = Some(at_entry));
        // What jumps to unknown destinations bring to every statement.
        let mut anywhere: Option<Banks> = None;
        let meet = |old: Option<Banks>, new: Banks| old.map_or(new, |old| old.meet(new));
        let mut pending = graph.entries().to_vec();
        let mut unvisited = graph.order().iter().copied();
        let mut is_in_dead_code = false;
        loop {
            let Some(index) = pending.pop() else {
                let Some(index) = unvisited.find(|&index| entering[index].is_none()) else { break };
                entering[index] = Some(anywhere.unwrap_or(at_entry));
                is_in_dead_code = !blocks[index].is_reachable;
                pending.push(index);
                continue;
            };
            let block = &blocks[index];
            let mut banks = entering[index].expect("only blocks that were entered are pending");
            for statement in block.statements.clone() {
                banks = meet(anywhere, banks);
                before[statement] = banks;
                let instruction = code[statement].instruction();
                banks = instruction.map_or(Banks::UNKNOWN, |it| Banks::set_by(it).unwrap_or(banks));
            }
            if block.destination == Some(Destination::Unknown)
                && !is_in_dead_code
                && anywhere != Some(meet(anywhere, banks))
            {
                anywhere = Some(meet(anywhere, banks));
                pending.extend((0..blocks.len()).filter(|&index| entering[index].is_some()));
            }
            for &next in block.successors() {
                let returns = block.control == Control::Call && next == index + 1;
                let new = Some(meet(entering[next], if returns { after_call } else { banks }));
                // Padding that runs into a loop's head must not spoil what is known there.
                if new != entering[next] && !(is_in_dead_code && blocks[next].is_reachable) {
                    entering[next] = new;
                    pending.push(next);
                }
            }
        }
        Self { before }
    }

    /// The selection under which a statement runs.
    #[inline]
    pub fn before(&self, statement: usize) -> Banks {
        self.before.get(statement).copied().unwrap_or(Banks::ZERO)
    }
}
