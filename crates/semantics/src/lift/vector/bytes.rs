//! Integer instructions that treat a dword as several small values.

use wavesmith_isa::{Field, Half, Role};

use super::integer::saturating_add;
use crate::ir::Expr;
use crate::lift::bits::{pack_fields, unpack};
use crate::lift::name::Integer;
use crate::lift::{Lifter, Rule, rule};

type Body = for<'a> fn([Expr<'a>; 3]) -> Expr<'a>;

pub fn find(name: &str) -> Option<Rule> {
    let name = name.strip_prefix("v_")?;
    if let Some(body) = giving_a_dword(name) {
        return rule(move |l| l.set_result(body(sources(l))));
    }
    if let Some(body) = giving_a_half(name) {
        return rule(move |l| l.set_result_of(16, body(sources(l))));
    }
    if let Some(body) = accumulated(name) {
        return rule(move |l| {
            l.set_result(accumulate(l, body(sources(l)), l.source(2), Integer::U32))
        });
    }
    match name {
        "qsad_pk_u16_u8" => rule(|l| sliding_differences(l, false, Integer::U16)),
        "mqsad_pk_u16_u8" => rule(|l| sliding_differences(l, true, Integer::U16)),
        "mqsad_u32_u8" => rule(|l| sliding_differences(l, true, Integer::U32)),
        "perm_pk16_b4_u4" => rule(|l| look_up(l, 4)),
        "perm_pk16_b6_u4" => rule(|l| look_up(l, 6)),
        "perm_pk16_b8_u4" => rule(|l| look_up(l, 8)),
        _ => dot_product(name),
    }
}

fn sources<'a>(l: &Lifter<'a>) -> [Expr<'a>; 3] {
    [0, 1, 2].map(|index| l.source(index))
}

fn giving_a_dword(name: &str) -> Option<Body> {
    Some(table! { name;
        "perm_b32" => |a, b, c| permute_bytes(a, b, c),
        "lerp_u8" => |a, b, c| bytewise(|at| (a.field(at, 8) + b.field(at, 8) + c.field(at, 1)) >> 1),
        "cvt_pk_u16_u32" => |a, b| a.min_u(0xffff).pack_halves(b.min_u(0xffff)),
        "cvt_pk_i16_i32" => |a, b| a.saturate(16, true).pack_halves(b.saturate(16, true)),
    })
}

fn giving_a_half(name: &str) -> Option<Body> {
    Some(table! { name;
        "sat_pk_u8_i16" => |a| pack_fields(8, [0, 16].map(|at| a.signed_field(at, 16).saturate(8, false))),
        "sat_pk4_i4_i8" => |a| pack_fields(4, BYTES.map(|at| a.signed_field(at, 8).saturate(4, true))),
        "sat_pk4_u4_u8" => |a| pack_fields(4, BYTES.map(|at| a.field(at, 8).min_u(15))),
        "ashr_pk_i8_i32" => |a, b, c| pack_fields(8, [a, b].map(|it| it.sar(c).saturate(8, true))),
        "ashr_pk_u8_i32" => |a, b, c| pack_fields(8, [a, b].map(|it| it.sar(c).saturate(8, false))),
    })
}

/// What is added to the third source.
fn accumulated(name: &str) -> Option<Body> {
    Some(table! { name;
        "sad_u8" => |a, b| differences(a, b, 8, false),
        "sad_hi_u8" => |a, b| differences(a, b, 8, false) << 16,
        "sad_u16" => |a, b| differences(a, b, 16, false),
        "sad_u32" => |a, b| differences(a, b, 32, false),
        "msad_u8" => |a, b| differences(a, b, 8, true),
    })
}

const BYTES: [u32; 4] = [0, 8, 16, 24];

fn bytewise<'a>(byte_at: impl Fn(u32) -> Expr<'a>) -> Expr<'a> {
    pack_fields(8, BYTES.map(byte_at))
}

fn accumulate<'a>(l: &Lifter<'a>, term: Expr<'a>, sum: Expr<'a>, ty: Integer) -> Expr<'a> {
    if l.flag(Field::Clamp) { saturating_add(term, sum, ty) } else { term + sum }
}

/// The sum of absolute differences. If `masked`, a zero in `reference` counts nothing.
fn differences<'a>(value: Expr<'a>, reference: Expr<'a>, width: u32, masked: bool) -> Expr<'a> {
    (0..32).step_by(width as usize).fold(value.like(0), |sum, at| {
        let (a, b) = (value.field(at, width), reference.field(at, width));
        let difference = a.max_u(b) - a.min_u(b);
        sum + if masked { b.differs(0).select(difference, 0) } else { difference }
    })
}

fn sliding_differences(l: &Lifter<'_>, masked: bool, ty: Integer) {
    let (window, reference) = (l.read_pair(Role::Src0, 0), l.source(1));
    let sums = [0, 1, 2, 3].map(|index: u32| {
        let term = differences((window >> u64::from(index * 8)).low(), reference, 8, masked);
        let at = index * ty.bits;
        accumulate(l, term, l.read(Role::Src2, at as usize / 32).field(at % 32, ty.bits), ty)
    });
    l.write_packed(ty.bits, &sums);
}

/// Sixteen nibbles index a table in the first two sources, of which the first is the upper part.
fn look_up(l: &Lifter<'_>, width: u32) {
    let dwords = |role| (0..l.dwords(role)).map(move |dword| l.read(role, dword));
    let table: Vec<_> = dwords(Role::Src1).chain(dwords(Role::Src0)).collect();
    let entry = |index: u32| {
        let start = (unpack(4, index, |dword| l.read(Role::Src2, dword)) & 15) * u64::from(width);
        let dword = |skipped: usize| {
            let candidates = table.iter().skip(skipped).zip(0..);
            candidates
                .fold(l.constant(0), |found, (&it, at)| (start >> 5).equals(at).select(it, found))
        };
        (dword(0).pack(dword(1)) >> (start & 31)).low()
    };
    l.write_packed(width, &(0..16).map(entry).collect::<Vec<_>>());
}

/// Selectors 0 to 7 pick a byte, 8 to 11 the sign of a half, 12 zero, and the others all ones.
fn permute_bytes<'a>(high: Expr<'a>, low: Expr<'a>, selectors: Expr<'a>) -> Expr<'a> {
    BYTES.into_iter().fold(low.like(0), |result, at| {
        let selector = selectors.field(at, 8);
        let byte =
            || selector.has(4).select(high, low).rotr(((selector << 3) - u64::from(at)) & 31);
        let sign = || (selector.has(2).select(high, low) << (!selector << 4 & 16)).sar(31);
        let filled = || selector.equals(12).select(low.like(0), u64::MAX);
        let picked = match selector.constant() {
            Some(0..8) => byte(),
            _ => selector.lt_u(8).select(byte(), selector.lt_u(12).select(sign(), filled())),
        };
        result | picked & 0xff << at
    })
}

/// `v_dot4_i32_i8` and its relatives. In the `iu` forms, `neg_lo` says which sources are signed.
fn dot_product(name: &str) -> Option<Rule> {
    let [count, result, element] = name.strip_prefix("dot")?.split('_').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let result = Integer::parse(result)?;
    let width = 32 / count.trim_end_matches('c').parse::<u32>().ok()?;
    let is_mixed = element.starts_with("iu");
    rule(move |l| {
        let factor = |index: usize, at: u32| {
            let signed = if is_mixed { l.bit(Field::NegLo, index) } else { result.signed };
            let half = if at == 0 { Half::Low } else { Half::High };
            match width {
                16 => l.integer(index, Integer { bits: 16, signed }, Some(half)),
                _ => l.unmodified(index).extended_field(at, width, signed),
            }
        };
        let products = (0..32).step_by(width as usize).map(|at| factor(0, at) * factor(1, at));
        let addend = l.unmodified(2);
        l.set_result(if l.flag(Field::Clamp) {
            let extend = if result.signed { Expr::sign_extend } else { Expr::zero_extend };
            let sum = products.fold(extend(addend), |sum, product| sum + extend(product));
            sum.saturate(32, result.signed).low()
        } else {
            products.fold(addend, |sum, product| sum + product)
        });
    })
}
