//! Integer arithmetic: on uniform values, and for index expressions.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavesmith_isa::RegisterFile;

use super::builder::{Arg, Code, Regs, emit, scalar, vector};
use crate::index::{Index, Node, Step};

/// The first VGPR, which holds the work-item's number throughout.
pub const WORK_ITEM: Regs = Regs { file: RegisterFile::Vgpr, first: 0, count: 1 };

/// Multiplying by this and keeping the high dword divides numbers below `2^32 / divisor` exactly.
fn reciprocal(divisor: u32) -> u32 {
    u32::MAX / divisor + 1
}

impl Code {
    /// The quotient and the remainder of uniform numbers.
    pub fn divide(&mut self, dividend: Regs, divisor: impl Into<Arg>) -> (Regs, Regs) {
        // Just below 2^32, so that the estimate is never too high.
        const SCALE: u32 = 0x4f7f_fffe;
        let (quotient, rest, divisor) = (self.sgprs(1), self.sgprs(1), divisor.into());
        self.scope(|code| {
            let inverse = match divisor {
                Arg::Constant(divisor) if divisor.is_power_of_two() => {
                    emit!(code, "s_lshr_b32", quotient, dividend, divisor.ilog2());
                    emit!(code, "s_and_b32", rest, dividend, divisor - 1);
                    return;
                }
                Arg::Constant(divisor) => Arg::Constant(u32::MAX / divisor),
                Arg::Regs(_) => {
                    let estimate = vector!(code, "v_cvt_f32_u32", divisor);
                    emit!(code, "v_rcp_iflag_f32", estimate, estimate);
                    emit!(code, "v_mul_f32", estimate, SCALE, estimate);
                    emit!(code, "v_cvt_u32_f32", estimate, estimate);
                    let inverse = scalar!(code, "v_readfirstlane_b32", estimate);
                    // One step of Newton's method leaves the quotient at most 2 short.
                    emit!(code, "s_sub_u32", rest, 0, divisor);
                    emit!(code, "s_mul_i32", rest, rest, inverse);
                    emit!(code, "s_mul_hi_u32", rest, rest, inverse);
                    emit!(code, "s_add_u32", inverse, inverse, rest).into()
                }
            };
            emit!(code, "s_mul_hi_u32", quotient, dividend, inverse);
            let excess = scalar!(code, "s_mul_i32", quotient, divisor);
            emit!(code, "s_sub_u32", rest, dividend, excess);
            for _ in 0..2 {
                code.compare("ge_u32", rest, divisor);
                emit!(code, "s_cselect_b32", excess, divisor, 0);
                emit!(code, "s_addc_u32", quotient, quotient, 0);
                emit!(code, "s_sub_u32", rest, rest, excess);
            }
        });
        (quotient, rest)
    }

    /// Sets `result` to the quotient, rounded up.
    pub fn divide_up(&mut self, result: Regs, dividend: Regs, divisor: u32) -> Regs {
        self.scope(|code| {
            let (quotient, rest) = code.divide(dividend, divisor);
            code.compare("lg_u32", rest, 0);
            emit!(code, "s_addc_u32", result, quotient, 0)
        })
    }

    /// Adds `a * b` to a pair of SGPRs.
    pub fn add_product(&mut self, sum: Regs, a: Regs, b: impl Into<Arg>) {
        let b = b.into();
        self.scope(|code| {
            let (low, high) =
                (scalar!(code, "s_mul_i32", a, b), scalar!(code, "s_mul_hi_u32", a, b));
            code.add_wide(sum, low, high);
        });
    }

    /// Adds a number, given as two dwords, to a pair of SGPRs.
    pub fn add_wide(&mut self, sum: Regs, low: impl Into<Arg>, high: impl Into<Arg>) {
        emit!(self, "s_add_u32", sum.at(0), sum.at(0), low.into());
        emit!(self, "s_addc_u32", sum.at(1), sum.at(1), high.into());
    }

    /// Sets each VGPR to its index. What several have in common is computed once.
    pub fn evaluate(&mut self, jobs: &[(Regs, Index)]) {
        let mut evaluator = Evaluator::default();
        jobs.iter().for_each(|job| evaluator.count(&job.1));
        self.scope(|code| {
            for (result, index) in jobs {
                evaluator.index(code, index, Some(*result));
            }
        });
    }

    /// An index in a new VGPR.
    pub fn evaluated(&mut self, index: &Index) -> Regs {
        let result = self.vgprs(1);
        self.evaluate(&[(result, index.clone())]);
        result
    }

    /// An index that a wave's lanes agree on, in a new SGPR.
    pub fn uniform(&mut self, index: &Index) -> Regs {
        let result = self.sgprs(1);
        self.scope(|code| emit!(code, "v_readfirstlane_b32", result, code.evaluated(index)))
    }
}

#[derive(Default)]
struct Evaluator {
    /// The uses that each node has left, and its register once it has been computed.
    nodes: FxHashMap<*const Node, (u32, Option<Regs>)>,
    free: Vec<Regs>,
}

/// A computed value.
#[derive(Clone, Copy)]
struct Computed {
    register: Regs,
    /// The node whose register that is, unless the value has one of its own.
    owner: Option<*const Node>,
}

impl Evaluator {
    fn count(&mut self, index: &Index) {
        let uses = &mut self.nodes.entry(Arc::as_ptr(&index.node)).or_default().0;
        *uses += 1;
        if *uses > 1 {
            return;
        }
        match &index.node.step {
            Step::WorkItem | Step::Zero => {}
            Step::ShiftRight(a, _)
            | Step::And(a, _)
            | Step::Multiply(a, _)
            | Step::Divide(a, _) => self.count(a),
            Step::Add(a, b) | Step::Xor(a, b) => [a, b].into_iter().for_each(|it| self.count(it)),
        }
    }

    /// The register for a result that is about to be computed from `sources`.
    fn register(&mut self, code: &mut Code, sources: &[Computed], wanted: Option<Regs>) -> Regs {
        for &Computed { register, owner } in sources {
            let is_last_use = owner.and_then(|node| self.nodes.get_mut(&node)).is_none_or(|node| {
                node.0 -= 1;
                node.0 == 0
            });
            self.free.extend((is_last_use && register != WORK_ITEM).then_some(register));
        }
        wanted.or_else(|| self.free.pop()).unwrap_or_else(|| code.vgprs(1))
    }

    fn index(&mut self, code: &mut Code, index: &Index, wanted: Option<Regs>) -> Computed {
        let key = Arc::as_ptr(&index.node);
        let (uses, known) = self.nodes[&key];
        let is_final = index.constant == 0 && uses == 1;
        let register =
            known.unwrap_or_else(|| self.node(code, &index.node, wanted.filter(|_| is_final)));
        self.nodes.insert(key, (uses, Some(register)));
        let varying = Computed { register, owner: Some(key) };
        if index.constant == 0 && wanted.is_none_or(|wanted| wanted == register) {
            return varying;
        }
        let result = self.register(code, &[varying], wanted);
        Computed {
            register: emit!(code, "v_add_u32", result, index.constant, register),
            owner: None,
        }
    }

    fn node(&mut self, code: &mut Code, node: &Node, wanted: Option<Regs>) -> Regs {
        let (name, constant, a) = match &node.step {
            Step::WorkItem => return WORK_ITEM,
            Step::Zero => return emit!(code, "v_mov_b32", self.register(code, &[], wanted), 0),
            Step::Add(a, b) | Step::Xor(a, b) => {
                let name =
                    if matches!(node.step, Step::Add(..)) { "v_add_u32" } else { "v_xor_b32" };
                let sources = [a, b].map(|source| self.index(code, source, None));
                let result = self.register(code, &sources, wanted);
                return emit!(code, name, result, sources[0].register, sources[1].register);
            }
            Step::ShiftRight(a, bits) => ("v_lshrrev_b32", *bits, a),
            Step::And(a, mask) => ("v_and_b32", *mask, a),
            Step::Multiply(a, by) if by.is_power_of_two() => ("v_lshlrev_b32", by.ilog2(), a),
            // Indices are within a tile, and so have far fewer than 24 bits.
            Step::Multiply(a, by) => ("v_mul_i32_i24", *by, a),
            Step::Divide(a, by) => ("v_mul_hi_u32", reciprocal(*by), a),
        };
        let source = self.index(code, a, None);
        emit!(code, name, self.register(code, &[source], wanted), constant, source.register)
    }
}
