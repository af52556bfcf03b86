//! What each instruction means, as IR.
//!
//! Each family of instructions finds a [`Rule`] from an operation's name. A rule fetches operands
//! from a [`Lifter`], computes, and hands results back to it; the lifter knows the encodings and
//! their modifiers, so that one rule serves them all.

/// Finds the closure for a key. Each closure names as many of the three sources as it needs.
macro_rules! table {
    ($key:expr; $($pattern:pat => |$($source:ident),*| $body:expr,)*) => {
        match $key {
            $($pattern => |[$($source,)* ..]| $body,)*
            _ => return None,
        }
    };
}

mod approximate;
mod bits;
mod float;
mod lifter;
pub mod matrix;
mod memory;
mod mode;
mod name;
mod operands;
mod registers;
mod scalar;
mod stepping;
mod vector;

use std::sync::OnceLock;

use wavesmith_isa::{Instruction, Operation};

pub use self::approximate::is_approximate;
use self::lifter::Lifter;
use crate::ir::{Builder, Expr, Op, Stop};
use crate::{Cause, Context, Mode, Stepping};

/// Where a wave goes after an instruction.
pub enum Flow<'a> {
    /// To the next instruction.
    Next,
    /// To `target` if the uniform condition holds, else to the next instruction.
    Branch {
        /// A uniform `Bool`; a constant for an unconditional branch.
        condition: Expr<'a>,
        /// The address.
        target: u64,
    },
    /// Out of the translation. Both values are uniform and 64 bits wide.
    Leave {
        /// Why.
        stop: Stop,
        /// The address at which to go on.
        pc: Expr<'a>,
        /// The [`Mode`] in which to go on.
        mode: Expr<'a>,
    },
}

/// Appends the meaning of the instruction at `pc`. A change of `mode` to a known value is made in
/// place; an unknown one leaves the translation.
///
/// After an error, the wave faults at this instruction; whatever was appended may run first.
pub fn lift<'a>(
    builder: &'a Builder,
    context: &Context,
    instruction: &Instruction,
    pc: u64,
    mode: &mut Mode,
) -> Result<Flow<'a>, Cause> {
    let instruction = match mode.vgpr_banks(context.target) {
        0 => *instruction,
        banks => instruction.with_vgpr_banks(banks),
    };
    if mode.skips_vectors(context.target) && !instruction.mnemonic().starts_with("s_") {
        return Ok(Flow::Next);
    }
    let next = pc.wrapping_add(instruction.size() as u64);
    let is_a0 = context.stepping == Stepping::A0;
    if is_a0 {
        stepping::follow_matrices(&instruction, mode)?;
    }
    let run = |part: Instruction| {
        let rule = rule_of(part.operation());
        let rule = rule.ok_or_else(|| Cause::Unmodelled(part.mnemonic().to_owned()))?;
        let lifter = Lifter::new(builder, *context, part, pc..next, mode.at(pc));
        if is_a0 {
            stepping::check(&lifter);
        }
        rule(&lifter);
        let operation = part.operation();
        if is_approximate(operation)
            && !lifter.has_failed()
            && !(context.exact_matrices && matrix::is_of_floats(operation.name()))
        {
            builder.op(Op::Note(operation), &[]);
        }
        lifter.finish()
    };
    match instruction.halves() {
        Some([x, y]) => {
            let (x, y) = (run(x)?, run(y)?);
            x.commit(builder, mode);
            Ok(y.commit(builder, mode))
        }
        None => Ok(run(instruction)?.commit(builder, mode)),
    }
}

/// Whether an operation has semantics. Some of its modifiers or modes may still have none.
pub fn is_modelled(operation: Operation) -> bool {
    rule_of(operation).is_some()
}

/// The meaning of one operation.
type Rule = Box<dyn Fn(&Lifter<'_>) + Send + Sync>;

fn rule(meaning: impl Fn(&Lifter<'_>) + Send + Sync + 'static) -> Option<Rule> {
    Some(Box::new(meaning))
}

/// Names are parsed when first met, since a kernel uses few of them.
fn rule_of(operation: Operation) -> Option<&'static Rule> {
    static RULES: [OnceLock<Option<Rule>>; Operation::COUNT] =
        [const { OnceLock::new() }; Operation::COUNT];
    let families = [matrix::find, scalar::find, vector::find, float::find, memory::find];
    let find = || families.iter().find_map(|find| find(operation.name()));
    RULES[operation.index()].get_or_init(find).as_ref()
}
