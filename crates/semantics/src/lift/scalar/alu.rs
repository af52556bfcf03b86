//! Scalar arithmetic and logic on integers.

use wavesmith_isa::{Field, Role};

use crate::Reg;
use crate::ir::{Expr, Type};
use crate::lift::bits::{add_with_carry, sub_with_borrow};
use crate::lift::name::Integer;
use crate::lift::vector::compare::integer_condition;
use crate::lift::{Lifter, Rule, rule};

/// Takes the two sources and SCC, and gives the result.
type Body = for<'a> fn([Expr<'a>; 3]) -> Expr<'a>;

/// Gives the new SCC too.
type BodyWithScc = for<'a> fn([Expr<'a>; 3]) -> (Expr<'a>, Expr<'a>);

pub fn find(name: &str) -> Option<Rule> {
    let name = name.strip_prefix("s_")?;
    let signed = name.ends_with("_i64");
    // Operands know their width, so the rows need not.
    let stem = match name {
        "flbit_i32" | "flbit_i32_i64" => "cls_i32",
        _ => name.strip_suffix("_b32").or(name.strip_suffix("_b64")).unwrap_or(name),
    };
    if let Some(body) = keeping_scc(stem) {
        return rule(move |l| l.set_result(body(sources(l, signed))));
    }
    if let Some(body) = testing_for_zero(stem) {
        return rule(move |l| {
            let result = body(sources(l, signed));
            l.set_result(result);
            l.set(Reg::SCC, result.differs(0));
        });
    }
    if let Some(body) = setting_scc(stem) {
        return rule(move |l| {
            let (result, scc) = body(sources(l, signed));
            l.set_result(result);
            l.set(Reg::SCC, scc);
        });
    }
    updating(stem).or_else(|| on_exec(stem)).or_else(|| compare(stem))
}

/// The second source of an instruction with a 16-bit immediate is that, sign-extended.
fn sources<'a>(l: &Lifter<'a>, signed: bool) -> [Expr<'a>; 3] {
    let source = |index| l.integer(index, Integer { bits: 64, signed }, None);
    let immediate = l.instruction.field(Field::Simm16);
    [source(0), immediate.map_or_else(|| source(1), |it| l.constant(it as i16 as u32)), l.scc()]
}

fn keeping_scc(stem: &str) -> Option<Body> {
    Some(table! { stem;
        "mov" => |a| a,
        "movk_i32" => |_a, k| k,
        "cselect" => |a, b, scc| scc.select(a, b),
        "add_u64" => |a, b| a + b,
        "sub_u64" => |a, b| a - b,
        "mul_i32" | "mulk_i32" | "mul_u64" => |a, b| a * b,
        "mul_hi_u32" => |a, b| a.mul_hi_u(b),
        "mul_hi_i32" => |a, b| a.mul_hi_s(b),
        "brev" => |a| a.reverse_bits(),
        "ff0_i32" => |a| (!a).first_one_from_low(),
        "ff1_i32" => |a| a.first_one_from_low(),
        "flbit_i32" => |a| a.first_one_from_high(),
        "cls_i32" => |a| a.first_unlike_sign(),
        "sext_i32_i8" => |a| a.signed_field(0, 8),
        "sext_i32_i16" => |a| a.signed_field(0, 16),
        "pack_ll_b32_b16" => |a, b| a.pack_halves(b),
        "pack_lh_b32_b16" => |a, b| a.pack_halves(b >> 16),
        "pack_hl_b32_b16" => |a, b| (a >> 16).pack_halves(b),
        "pack_hh_b32_b16" => |a, b| (a >> 16).pack_halves(b >> 16),
        "bitreplicate_b64" => |a| replicate_bits(a),
    })
}

/// SCC says whether the result is not zero.
fn testing_for_zero(stem: &str) -> Option<Body> {
    Some(table! { stem;
        "not" => |a| !a,
        "and" => |a, b| a & b,
        "or" => |a, b| a | b,
        "xor" => |a, b| a ^ b,
        "nand" => |a, b| !(a & b),
        "nor" => |a, b| !(a | b),
        "xnor" => |a, b| !(a ^ b),
        "andn1" => |a, b| !a & b,
        "andn2" => |a, b| a & !b,
        "orn1" => |a, b| !a | b,
        "orn2" => |a, b| a | !b,
        "lshl" => |a, b| a << b,
        "lshr" => |a, b| a >> b,
        "ashr_i32" | "ashr_i64" => |a, b| a.sar(b),
        "bfe_u32" | "bfe_u64" => |a, b| extract(a, b, false),
        "bfe_i32" | "bfe_i64" => |a, b| extract(a, b, true),
        "abs_i32" => |a| a.max_s(a.like(0) - a),
        "absdiff_i32" => |a, b| (a - b).max_s(b - a),
        "bcnt0_i32" => |a| (!a).count_ones(),
        "bcnt1_i32" => |a| a.count_ones(),
        "wqm" => |a| occupied_quads(a) * 15,
        "quadmask" => |a| gather_quads(occupied_quads(a)),
    })
}

fn setting_scc(stem: &str) -> Option<BodyWithScc> {
    Some(table! { stem;
        "add_u32" => |a, b| (a + b, (a + b).lt_u(a)),
        "sub_u32" => |a, b| (a - b, a.lt_u(b)),
        "add_i32" | "addk_i32" => |a, b| (a + b, ((a ^ (a + b)) & (b ^ (a + b))).lt_s(0)),
        "sub_i32" => |a, b| (a - b, ((a ^ b) & (a ^ (a - b))).lt_s(0)),
        "addc_u32" => |a, b, scc| add_with_carry(a, b, scc),
        "subb_u32" => |a, b, scc| sub_with_borrow(a, b, scc),
        "min_i32" => |a, b| (a.min_s(b), a.lt_s(b)),
        "min_u32" => |a, b| (a.min_u(b), a.lt_u(b)),
        "max_i32" => |a, b| (a.max_s(b), a.ge_s(b)),
        "max_u32" => |a, b| (a.max_u(b), a.ge_u(b)),
        "lshl1_add_u32" => |a, b| shift_and_add(a, 1, b),
        "lshl2_add_u32" => |a, b| shift_and_add(a, 2, b),
        "lshl3_add_u32" => |a, b| shift_and_add(a, 3, b),
        "lshl4_add_u32" => |a, b| shift_and_add(a, 4, b),
    })
}

/// Instructions whose result depends on the destination, if only on its width.
fn updating(stem: &str) -> Option<Rule> {
    let body: Body = table! { stem;
        "cmov" => |old, a| old.builder.get(Reg::SCC).select(a, old),
        "cmovk_i32" => |old, _a, k| old.builder.get(Reg::SCC).select(k, old),
        "bitset0" => |old, a| old & !(old.like(1) << a),
        "bitset1" => |old, a| old | old.like(1) << a,
        "bfm" => |old, a, b| ((old.like(1) << a) - 1) << b,
    };
    rule(move |l| {
        let [a, b, _] = sources(l, false);
        l.set_result(body([l.read_whole(Role::Sdst), a, b]));
    })
}

/// Logic on a source and EXEC, which changes EXEC and gives its old or new value.
fn on_exec(stem: &str) -> Option<Rule> {
    let (logic, form) = stem.split_once('_')?;
    let gives_old = match form {
        "saveexec" => true,
        "wrexec" => false,
        _ => return None,
    };
    let logic = testing_for_zero(logic)?;
    rule(move |l| {
        let [source, _, scc] = sources(l, false);
        let low = l.builder.get(Reg::EXEC);
        let is_wide = source.ty() == Type::I64;
        let old = if is_wide { low.pack(l.builder.get(Reg::EXEC.plus(1))) } else { low };
        let new = logic([source, old, scc]);
        l.set_result(if gives_old { old } else { new });
        l.set_exec(new);
        l.set(Reg::SCC, new.differs(0));
    })
}

fn compare(stem: &str) -> Option<Rule> {
    if let Some(wanted) = stem.strip_prefix("bitcmp") {
        let wanted: u64 = wanted.parse().ok()?;
        return rule(move |l| {
            let [a, b, _] = sources(l, false);
            l.set(Reg::SCC, (a >> b & 1).equals(wanted));
        });
    }
    let (condition, ty) =
        stem.strip_prefix("cmp_").or(stem.strip_prefix("cmpk_"))?.split_once('_')?;
    let signed = Integer::parse(ty)?.signed;
    let holds = integer_condition(condition, signed)?;
    let zero_extends = stem.starts_with("cmpk_") && !signed;
    rule(move |l| {
        let [a, b, _] = sources(l, signed);
        l.set(Reg::SCC, holds([a, if zero_extends { b & 0xffff } else { b }]));
    })
}

/// The field whose offset is in the low half of `place`, and whose width is in the high one.
fn extract<'a>(value: Expr<'a>, place: Expr<'a>, signed: bool) -> Expr<'a> {
    let bits = u64::from(value.ty().bits());
    let width = place.field(16, 7).min_u(bits);
    let spare = width.like(bits) - width;
    let field = if signed {
        (value.sar(place) << spare).sar(spare)
    } else {
        value >> place << spare >> spare
    };
    width.differs(0).select(field, 0)
}

fn shift_and_add<'a>(a: Expr<'a>, by: u64, b: Expr<'a>) -> (Expr<'a>, Expr<'a>) {
    let sum = (a << by) + b;
    (sum, (a >> (32 - by)).differs(0) | sum.lt_u(b))
}

/// The lowest bit of each group of four says whether the group has any.
fn occupied_quads(bits: Expr<'_>) -> Expr<'_> {
    let pairs = bits | bits >> 1;
    (pairs | pairs >> 2) & 0x1111_1111_1111_1111
}

/// Moves every fourth bit to the low end.
fn gather_quads(bits: Expr<'_>) -> Expr<'_> {
    [(3, 0x0303_0303_0303_0303), (6, 0x000f_000f_000f_000f), (12, 0x00ff_0000_00ff), (24, 0xffff)]
        .into_iter()
        .fold(bits, |bits, (by, kept)| (bits | bits >> by) & kept)
}

fn replicate_bits(bits: Expr<'_>) -> Expr<'_> {
    let spread = [16, 8, 4, 2, 1].into_iter().fold(bits.zero_extend(), |bits, by: u64| {
        (bits | bits << by) & (u64::MAX / ((1 << by) + 1))
    });
    spread | spread << 1
}
