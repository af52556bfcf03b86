//! Which registers may still be read.
//!
//! A vector write spares the lanes that EXEC disables, so it does not simply end a value's life. A
//! vector register is dead at a point if its *active* lanes cannot matter: it is never read again,
//! or it is overwritten first with EXEC unchanged. Everything is live where control leaves the code.

use std::collections::VecDeque;

use wavesmith_isa::{Instruction, Register, RegisterFile, Special};

use crate::{Banks, Graph, RegisterSet, Statement, VgprBanks};

/// What the code after a point may read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Demand {
    live: RegisterSet,
    /// Also what is written first.
    read: RegisterSet,
}

impl Demand {
    const ALL: Self = Self { live: RegisterSet::ALL, read: RegisterSet::ALL };

    fn add(&mut self, other: &Self) {
        self.live |= &other.live;
        self.read |= &other.read;
    }
}

/// What a run of statements does to the demand that follows it.
#[derive(Clone, Default)]
struct Transfer {
    own: Demand,
    /// Vector registers count only up to the first change of EXEC.
    overwritten: RegisterSet,
    changes_exec: bool,
}

impl Transfer {
    /// Puts a statement in front of the run.
    fn prepend(&mut self, instruction: Option<&Instruction>, banks: Banks) {
        let Some(instruction) = instruction else {
            self.own = Demand::ALL;
            return;
        };
        let known_banks = banks.get();
        let effects = instruction.with_vgpr_banks(known_banks.unwrap_or(0)).effects();
        let is_vector = |it: &Register| matches!(it.file, RegisterFile::Vgpr | RegisterFile::Agpr);
        if effects.writes.iter().any(|it| it.file == RegisterFile::Special(Special::Exec)) {
            let read = self.own.read;
            self.own.live.insert_vectors_of(&read);
            let mut vectors = RegisterSet::EMPTY;
            vectors.insert_vectors_of(&RegisterSet::ALL);
            self.overwritten -= &vectors;
            self.changes_exec = true;
        }
        for &register in &effects.writes {
            let is_partial = effects.writes_indexed
                || register.half.is_some()
                || register.file == RegisterFile::Special(Special::Mode)
                || is_vector(&register) && known_banks.is_none();
            if !is_partial {
                self.own.live.remove(register);
                self.overwritten.insert(register);
            }
        }
        for &register in &effects.reads {
            for set in [&mut self.own.live, &mut self.own.read] {
                if register.file == RegisterFile::Vgpr && known_banks.is_none() {
                    let index = |bank: u16| register.index + 256 * bank;
                    set.extend((0..4).map(|bank| Register { index: index(bank), ..register }));
                } else {
                    set.insert(register);
                }
            }
        }
        // On gfx9 the mode that this turns on indexes the operands of later instructions.
        if effects.reads_indexed || instruction.operation().name() == "s_set_gpr_idx_on" {
            self.own = Demand::ALL;
        }
    }

    fn apply(&self, after: &Demand) -> Demand {
        let mut before = *after;
        if self.changes_exec {
            before.live.insert_vectors_of(&after.read);
        }
        before.live -= &self.overwritten;
        before.add(&self.own);
        before
    }
}

/// The live registers at every point of some code.
pub struct Liveness {
    after_blocks: Vec<Demand>,
}

impl Liveness {
    /// Analyses `code`, whose instructions have not been given their VGPR banks.
    pub fn new<S: Statement>(code: &[S], graph: &Graph, banks: &VgprBanks) -> Self {
        let blocks = graph.blocks();
        let transfers: Vec<Transfer> = blocks
            .iter()
            .map(|block| {
                let mut transfer = Transfer::default();
                for index in block.statements.clone().rev() {
                    transfer.prepend(code[index].instruction(), banks.before(index));
                }
                transfer
            })
            .collect();
        let mut after_blocks: Vec<Demand> = blocks
            .iter()
            .map(|block| if block.leaves { Demand::ALL } else { Demand::default() })
            .collect();
        let mut pending: VecDeque<usize> = graph.order().iter().rev().copied().collect();
        let mut is_pending = vec![true; blocks.len()];
        while let Some(block) = pending.pop_front() {
            is_pending[block] = false;
            let before = transfers[block].apply(&after_blocks[block]);
            for &predecessor in graph.predecessors(block) {
                let old = after_blocks[predecessor];
                after_blocks[predecessor].add(&before);
                if after_blocks[predecessor] != old
                    && !std::mem::replace(&mut is_pending[predecessor], true)
                {
                    pending.push_back(predecessor);
                }
            }
        }
        Self { after_blocks }
    }

    /// Calls `visit` with each statement of a block, last first, and the registers that are live
    /// after it. Returns those that are live before the block.
    pub fn walk_back<S: Statement>(
        &self,
        code: &[S],
        graph: &Graph,
        banks: &VgprBanks,
        block: usize,
        mut visit: impl FnMut(usize, &RegisterSet),
    ) -> RegisterSet {
        let mut rest = Transfer { own: self.after_blocks[block], ..Transfer::default() };
        for index in graph.blocks()[block].statements.clone().rev() {
            visit(index, &rest.own.live);
            rest.prepend(code[index].instruction(), banks.before(index));
        }
        rest.own.live
    }
}
