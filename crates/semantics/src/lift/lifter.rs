//! The state of one instruction while it is lifted.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;

use smallvec::SmallVec;
use wavesmith_isa::{Feature, Field, Generation, Instruction, Operand, Role};

use super::Flow;
use super::vector::dpp::Dpp;
use crate::ir::{Builder, Expr, Stop};
use crate::{Cause, Context, Mode, Reg, Request, Service};

/// What a rule works with.
///
/// Writes are held back until the rule is done, so that it may read and write in any order. So is
/// the first error: an operand that cannot be fetched reads as zero, and rules need no checks.
pub struct Lifter<'a> {
    pub builder: &'a Builder,
    pub context: Context,
    pub instruction: Instruction,
    /// The addresses of this instruction and of the next.
    pub span: Range<u64>,
    pub mode: Mode,
    exec: OnceCell<Expr<'a>>,
    dpp: OnceCell<Option<Dpp<'a>>>,
    effects: RefCell<Effects<'a>>,
    error: OnceCell<Cause>,
}

/// What an instruction does besides accessing memory.
pub struct Effects<'a> {
    writes: SmallVec<[(Reg, Expr<'a>); 4]>,
    mode: Mode,
    flow: Flow<'a>,
}

impl<'a> Effects<'a> {
    pub fn commit(self, builder: &Builder, mode: &mut Mode) -> Flow<'a> {
        for (reg, value) in self.writes {
            builder.set(reg, value);
        }
        *mode = self.mode;
        self.flow
    }
}

impl<'a> Lifter<'a> {
    pub fn new(
        builder: &'a Builder,
        context: Context,
        instruction: Instruction,
        span: Range<u64>,
        mode: Mode,
    ) -> Self {
        let effects = RefCell::new(Effects { writes: SmallVec::new(), mode, flow: Flow::Next });
        let (exec, dpp, error) = (OnceCell::new(), OnceCell::new(), OnceCell::new());
        Lifter { builder, context, instruction, span, mode, exec, dpp, effects, error }
    }

    pub fn finish(self) -> Result<Effects<'a>, Cause> {
        let mode = self.effects.borrow().mode;
        if mode.indexes_vgprs(self.context.target) {
            let new_m0 =
                self.effects.borrow().writes.iter().find(|(reg, _)| *reg == Reg::M0).copied();
            if let Some((_, m0)) = new_m0 {
                self.go_on_in(mode.pinning(m0 & 0xffff));
            }
        }
        self.error.into_inner().map_or(Ok(self.effects.into_inner()), Err)
    }

    pub fn generation(&self) -> Generation {
        self.context.target.generation()
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.context.target.has(feature)
    }

    pub fn operand(&self, role: Role) -> Option<Operand> {
        self.instruction.operand(role)
    }

    /// A field, or zero if this form lacks it.
    pub fn field(&self, field: Field) -> u32 {
        self.instruction.field(field).unwrap_or(0) as u32
    }

    pub fn flag(&self, field: Field) -> bool {
        self.instruction.flag(field)
    }

    /// One bit of a field.
    pub fn bit(&self, field: Field, index: usize) -> bool {
        self.field(field) >> index & 1 != 0
    }

    pub fn constant(&self, bits: u32) -> Expr<'a> {
        self.builder.u32(bits)
    }

    /// The active lanes.
    pub fn exec(&self) -> Expr<'a> {
        *self.exec.get_or_init(|| self.builder.exec())
    }

    pub fn dpp(&self) -> Option<Dpp<'a>> {
        *self.dpp.get_or_init(|| Dpp::of(self))
    }

    /// The lanes whose results are written.
    pub fn written_lanes(&self) -> Expr<'a> {
        self.dpp().map_or_else(|| self.exec(), |dpp| dpp.written)
    }

    pub fn scc(&self) -> Expr<'a> {
        self.builder.get(Reg::SCC)
    }

    pub fn m0(&self) -> Expr<'a> {
        self.builder.get(Reg::M0)
    }

    /// Writes all lanes of a register, once the rule is done.
    pub fn set(&self, reg: Reg, value: Expr<'a>) {
        let value = if reg.is_vector() { value } else { self.uniform(value) };
        self.effects.borrow_mut().writes.push((reg, value));
    }

    /// `value`, which only an illegal choice of operands can have made varying.
    pub fn uniform(&self, value: Expr<'a>) -> Expr<'a> {
        if value.is_varying() {
            self.unmodelled("a vector register in a scalar's place");
            return value.like(0);
        }
        value
    }

    pub fn set_mode(&self, mode: Mode) {
        self.effects.borrow_mut().mode = mode;
    }

    pub fn set_flow(&self, flow: Flow<'a>) {
        self.effects.borrow_mut().flow = flow;
    }

    /// Leaves the translation, to go on at `pc`.
    pub fn leave(&self, stop: Stop, pc: Expr<'a>) {
        let mode = self.builder.u64(self.effects.borrow().mode.0);
        self.set_flow(Flow::Leave { stop, pc: self.uniform(pc), mode });
    }

    /// Leaves the translation, to go on at the next instruction.
    pub fn pause(&self, stop: Stop) {
        self.leave(stop, self.builder.u64(self.span.end));
    }

    /// Has the engine do the rest of the instruction. Its answer, if any, goes to the destination.
    pub fn request(&self, service: Service, argument: Expr<'a>) {
        let register = self.operand(Role::Sdst).and_then(|operand| operand.register());
        let destination = register.and_then(|register| self.place(Role::Sdst, register, 0));
        let word = Request::encode(service, destination.unwrap_or(Reg::REQUEST));
        self.set(Reg::REQUEST, argument << Request::ARGUMENT_OFFSET | u64::from(word));
        self.pause(Stop::Request);
    }

    /// Goes on at the next instruction in a mode that may be unknown yet.
    pub fn go_on_in(&self, mode: Expr<'a>) {
        match self.uniform(mode).constant() {
            Some(known) => self.set_mode(Mode(known)),
            None => {
                let pc = self.builder.u64(self.span.end);
                self.set_flow(Flow::Leave { stop: Stop::Jump, pc, mode });
            }
        }
    }

    /// Makes the instruction a fault.
    pub fn fail(&self, cause: Cause) {
        self.error.get_or_init(|| cause);
    }

    pub fn has_failed(&self) -> bool {
        self.error.get().is_some()
    }

    /// Makes the instruction a fault, because this use of it has no semantics.
    pub fn unmodelled(&self, what: &str) {
        self.fail(self.unmodelled_cause(what));
    }

    pub fn unmodelled_cause(&self, what: &str) -> Cause {
        Cause::Unmodelled(format!("{} with {what}", self.instruction.mnemonic()))
    }
}
