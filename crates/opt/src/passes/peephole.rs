//! Folds the constants of two chained float operations into one, which rounds differently.

use half::f16;
use wavesmith_analysis::{Class, Platform, Span};
use wavesmith_isa::{InlineFloat, OperandType, Register, RegisterFile, Role, Value};

use super::{Context, dead_code};
use crate::{Function, Node, Op, Result};

/// How far back the first operation is sought.
const REACH: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Term {
    Constant(f64),
    Register(Register),
}

/// `result = terms[0] * terms[1] + terms[2]`, of which an addition or a product lacks one.
struct Arithmetic {
    is_half: bool,
    result: Register,
    terms: [Option<Term>; 3],
}

impl Arithmetic {
    fn of(op: &Op) -> Option<Self> {
        let (kind, format) = op.step.name().strip_prefix("v_")?.split_once('_')?;
        let places = match kind {
            "add" => [Some(Role::Src0), None, Some(Role::Src1)],
            "mul" => [Some(Role::Src0), Some(Role::Src1), None],
            "fma" => [Role::Src0, Role::Src1, Role::Src2].map(Some),
            _ => return None,
        };
        let instruction = op.instruction().filter(|_| {
            matches!(format, "f16" | "f32") && op.has_no_modifiers() && op.address().is_none()
        })?;
        let is_half = format == "f16";
        let term = |role| {
            let operand = instruction.operand(role)?;
            Some(match (operand.register(), operand.constant_bits()) {
                (Some(register), _) => Term::Register(register),
                (_, bits) if is_half => Term::Constant(f16::from_bits(bits? as u16).into()),
                (_, bits) => Term::Constant(f32::from_bits(bits? as u32).into()),
            })
        };
        let mut terms = places.map(|role| role.and_then(term));
        // Constants go last among the terms that commute.
        let other = if terms[1].is_some() { 1 } else { 2 };
        if matches!(terms[0], Some(Term::Constant(_))) {
            terms.swap(0, other);
        }
        Some(Self { is_half, result: instruction.operand(Role::Vdst)?.register()?, terms })
    }

    /// `self`, with the result of `first` worked into it.
    fn after(&self, first: &Self) -> Option<[Option<Term>; 3]> {
        use Term::Constant;
        let uses = |term: &&Option<Term>| **term == Some(Term::Register(first.result));
        let [x, y, z] = self.terms;
        if self.is_half != first.is_half
            || !uses(&&x)
            || self.terms.iter().filter(uses).count() != 1
        {
            return None;
        }
        Some(match (first.terms, y, z) {
            ([a, b @ Some(_), Some(Constant(c))], None, Some(Constant(d))) => {
                [a, b, Some(Constant(c + d))]
            }
            ([a, Some(Constant(b)), None], Some(Constant(c)), z) => [a, Some(Constant(b * c)), z],
            ([a, None, Some(Constant(b))], Some(Constant(c)), None) => {
                [a, y, Some(Constant(b * c))]
            }
            _ => return None,
        })
    }

    fn build(&self, terms: [Option<Term>; 3], platform: Platform) -> Option<Op> {
        let (format, ty) =
            if self.is_half { ("f16", OperandType::F16) } else { ("f32", OperandType::F32) };
        let value = |term: Term| match term {
            Term::Register(register) => Value::Register(register),
            Term::Constant(number) => {
                let bits = if self.is_half {
                    f16::from_f64(number).to_bits().into()
                } else {
                    (number as f32).to_bits()
                };
                InlineFloat::ALL
                    .into_iter()
                    .find(|it| it.bits(ty) == u64::from(bits))
                    .map_or(Value::Literal(bits), Value::Float)
            }
        };
        let kind = if terms[2].is_some() { "fma" } else { "mul" };
        let order = if matches!(terms[1], Some(Term::Constant(_))) { [1, 0, 2] } else { [0, 1, 2] };
        let sources = order.into_iter().filter_map(|at| terms[at]).map(value);
        let values: Vec<Value> =
            std::iter::once(Value::Register(self.result)).chain(sources).collect();
        platform
            .build(&format!("v_{kind}_{format}"), &values, 0)
            .filter(|it| it.check().is_ok())
            .map(Op::new)
    }
}

/// What `op` becomes when it does the work of `first` too.
fn fuse(first: &Op, op: &Op, platform: Platform) -> Option<Op> {
    let second = Arithmetic::of(op)?;
    let Some((copy, source)) =
        first.as_move().filter(|it| it.0.file == RegisterFile::Vgpr && !second.is_half)
    else {
        return second.build(second.after(&Arithmetic::of(first)?)?, platform);
    };
    let mut operands = op.operands();
    operands
        .iter_mut()
        .filter(|it| it.role != Role::Vdst && it.register() == Some(copy))
        .for_each(|it| it.value = source);
    let mut new = op.clone();
    (second.terms.contains(&None)
        && first.address().is_none()
        && first.banks().0 == 0
        && op.banks().0 == 0
        && new.set_operands(operands))
    .then(|| Op { extra: None, ..new })
}

pub(super) fn run(function: &mut Function, _: &mut Context) -> Result<()> {
    let mut is_absorbed = vec![false; function.nodes.len()];
    for stretch in function.stretches() {
        let ends_there =
            function.nodes.get(stretch.end).map_or(function.is_closed, |it| it.is(Class::END));
        for at in stretch.clone() {
            let nodes = &function.nodes;
            let Some(op) = nodes[at].free_op().filter(|op| Arithmetic::of(op).is_some()) else {
                continue;
            };
            let fused = (at.saturating_sub(REACH).max(stretch.start)..at)
                .rev()
                .filter(|&it| !is_absorbed[it])
                .find_map(|before| {
                    let first = nodes[before].free_op()?;
                    let link: Span = first.step.span(Role::Vdst).filter(|&it| op.step.reads(it))?;
                    let mut between = (before + 1..at)
                        .filter(|&it| !is_absorbed[it])
                        .filter_map(|it| nodes[it].step());
                    let is_undisturbed = between.all(|step| {
                        !step.reads(link) && !first.step.uses.iter().any(|it| step.writes(it.span))
                    });
                    let is_single_use = op.step.writes(link)
                        || dead_code::is_dead(&nodes[at + 1..stretch.end], link)
                        || ends_there
                            && !nodes[at + 1..stretch.end]
                                .iter()
                                .filter_map(Node::step)
                                .any(|it| it.reads(link));
                    Some((
                        before,
                        fuse(first, op, function.platform)
                            .filter(|_| is_undisturbed && is_single_use)?,
                    ))
                });
            if let Some((before, new)) = fused {
                function.is_renumbered |= ends_there;
                is_absorbed[before] = function.nodes[at].edit(|op| {
                    *op = new;
                    true
                });
            }
        }
    }
    function.remove(|index, _| is_absorbed[index]);
    Ok(())
}
