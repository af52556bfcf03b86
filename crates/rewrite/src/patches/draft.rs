//! A site while its body is written.

use std::ops::{Deref, DerefMut, Range};

use wavesmith_isa::{Field, Instruction, Register, Role, Value};

use super::{Edit, Patch};
use crate::body::{Body, emit};
use crate::program::{Facts, Function};
use crate::report::Clobbers;
use crate::scratch::{Scratch, registers_of};

/// The most vector instructions for which a matrix product goes on using its registers.
pub const LONGEST_PRODUCT: u8 = 8;

type Refusable<T> = Result<T, &'static str>;

/// What a rule works with. It is also the [`Body`].
pub struct Draft<'d, 's, 'a> {
    pub scratch: &'d mut Scratch<'s, 'a>,
    pub function: &'s Function<'a>,
    pub span: Range<usize>,
    pub instruction: Instruction,
    body: Body,
    clobbers: Clobbers,
    has_settled_sgprs: bool,
    has_settled_vgprs: bool,
    has_settled_operands: bool,
}

impl Deref for Draft<'_, '_, '_> {
    type Target = Body;

    fn deref(&self) -> &Body {
        &self.body
    }
}

impl DerefMut for Draft<'_, '_, '_> {
    fn deref_mut(&mut self) -> &mut Body {
        &mut self.body
    }
}

impl<'d, 's, 'a> Draft<'d, 's, 'a> {
    pub fn new(scratch: &'d mut Scratch<'s, 'a>, offset: usize, instruction: Instruction) -> Self {
        Self {
            function: scratch.function,
            scratch,
            span: offset..offset + instruction.size(),
            instruction,
            body: Body::default(),
            clobbers: Clobbers::new(),
            has_settled_sgprs: false,
            has_settled_vgprs: false,
            has_settled_operands: false,
        }
    }

    /// Gives the instruction's VGPRs their full numbers. A rule that names VGPRs starts with this.
    pub fn resolve_banks(&mut self) -> Refusable<()> {
        let banks = self.scratch.banks(self.span.start).get();
        let banks = banks.ok_or("the VGPR banks here depend on the path taken, or on a value")?;
        self.instruction = self.instruction.with_vgpr_banks(banks);
        self.body.set_outer_banks(banks);
        Ok(())
    }

    pub fn value(&self, role: Role) -> Refusable<Value> {
        Ok(self.instruction.operand(role).ok_or("an operand is missing")?.value)
    }

    pub fn register(&self, role: Role) -> Refusable<Register> {
        let operand = self.instruction.operand(role).and_then(|operand| operand.register());
        operand.ok_or("an operand that must be a register is not")
    }

    /// A field, or zero if this form lacks it.
    pub fn field(&self, field: Field) -> i32 {
        self.instruction.field(field).unwrap_or(0)
    }

    /// Whether the instructions that always run just before this one are `code`.
    pub fn follows(&self, code: &[u8]) -> bool {
        let (function, end) = (self.function, self.span.start);
        function.code[..end].ends_with(code)
            && function.outline.starts.contains(end - code.len())
            && (end - code.len() + 4..=end).step_by(4).all(|at| !function.landings.contains(at))
    }

    /// Whether the code after the site may read `register`, as far as the next instructions tell.
    pub fn seems_live(&self, register: Register) -> bool {
        self.scratch.live_at_a_glance(self.span.end).overlaps(register)
    }

    pub fn is_live(&mut self, register: Register) -> bool {
        self.seems_live(register) && self.scratch.live(self.span.end).overlaps(register)
    }

    pub fn sgpr(&mut self) -> Refusable<Register> {
        let taken = self.clobbers.iter().copied().collect();
        let borrowed = self.scratch.sgprs(1, self.span.clone(), &taken).ok_or("no SGPR is free")?;
        if borrowed.is_shared && !std::mem::replace(&mut self.has_settled_sgprs, true) {
            self.wait_for_sgprs();
        }
        self.clobbers.push(borrowed.register);
        Ok(borrowed.register)
    }

    pub fn vgprs(&mut self, dwords: u8) -> Refusable<Register> {
        let mut taken = registers_of(&self.instruction, self.scratch.banks(self.span.start));
        taken.extend(self.clobbers.iter().copied());
        let borrowed = self.scratch.vgprs(dwords, self.span.start, &taken);
        let borrowed = borrowed.ok_or("too few VGPRs are free, and no more can be allocated")?;
        if borrowed.is_shared {
            self.settle_vgprs();
        }
        self.clobbers.push(borrowed.register);
        Ok(borrowed.register)
    }

    /// Tells the verifier that a dead register ends up with another value than in the original.
    pub fn discard(&mut self, register: Register) {
        self.clobbers.push(register);
    }

    /// Waits until earlier instructions are done with all VGPRs, so that the body may write ones
    /// that the original instruction did not. The body then also waits for itself at its end.
    pub fn settle_vgprs(&mut self) {
        if !std::mem::replace(&mut self.has_settled_vgprs, true) {
            emit!(self, "s_wait_loadcnt_dscnt"; Simm16 = 0);
            self.settle_operands();
        }
    }

    /// As [`settle_vgprs`](Self::settle_vgprs), for registers that no load can be writing.
    pub fn settle_operands(&mut self) {
        if std::mem::replace(&mut self.has_settled_operands, true) {
            return;
        }
        emit!(self, "s_wait_xcnt"; Simm16 = 0);
        self.wait_for_vgprs();
        let has_products = self.function.outline.facts.has(Facts::MATRIX);
        self.idle(if has_products { LONGEST_PRODUCT } else { 1 });
    }

    pub fn finish(mut self, patch: Patch) -> Result<Edit, String> {
        if self.has_settled_operands {
            self.wait_for_vgprs();
        }
        let Self { span, instruction, body, clobbers, .. } = self;
        Ok(Edit { span, instruction, patch, body: body.finish()?, clobbers })
    }
}
