//! Vector arithmetic and logic on integers of 16, 24, 32 and 64 bits, packed or not.

use wavesmith_isa::{Field, Generation, Half, Role};

use crate::ir::Expr;
use crate::lift::bits::{add_with_carry, sub_with_borrow};
use crate::lift::name::{Integer, Kind, Name};
use crate::lift::{Lifter, Rule, rule};

/// Takes sources that are extended to at least 32 bits, according to their types.
type Body = for<'a> fn([Expr<'a>; 3]) -> Expr<'a>;

const SIGNED: bool = true;
const UNSIGNED: bool = false;

pub fn find(name: &str) -> Option<Rule> {
    let Name { stem, packed, result: Kind::Integer(result), source: Kind::Integer(source) } =
        Name::parse(name).filter(|_| name.starts_with("v_"))?
    else {
        return None;
    };
    match stem {
        "cndmask" => return rule(move |l| choose(l, result)),
        "mov" if packed => return rule(move_pair),
        "mad" | "mad_nc" if result.bits == 64 => {
            return rule(move |l| wide_multiply_add(l, source, result));
        }
        "bitop2" | "bitop3" => return rule(move |l| look_up_bits(l, result)),
        _ => {}
    }
    let Some(body) = body(stem, source) else { return with_carry(stem) };
    let saturates = matches!(
        stem,
        "add" | "add_nc" | "sub" | "sub_nc" | "subrev" | "mul" | "mad" | "mad_legacy"
    );
    let rectifies = source.signed && matches!(stem, "add_min" | "add_max" | "min3" | "max3");
    rule(move |l| {
        l.set_elements(packed, result.bits, |element| {
            // An addend has the type of the result.
            let types = [source, source, result];
            let sources = [0, 1, 2].map(|index| l.integer(index, types[index], element));
            match l.flag(Field::Clamp) {
                true if saturates && result.bits < 64 => saturating(body, sources, result),
                true if saturates => {
                    l.unmodelled("clamp");
                    body(sources)
                }
                true if rectifies && l.generation() == Generation::Gfx1250 => {
                    body(sources).max_s(0)
                }
                _ => body(sources),
            }
        });
    })
}

fn body(stem: &str, ty: Integer) -> Option<Body> {
    Some(table! { (stem, ty.signed, ty.bits);
        ("mov" | "accvgpr_mov" | "accvgpr_read" | "accvgpr_write", ..) => |a| a,
        ("cvt", _, 16) => |a| a,
        ("add" | "add_nc", ..) => |a, b| a + b,
        ("sub" | "sub_nc", ..) => |a, b| a - b,
        ("subrev", ..) => |a, b| b - a,
        ("mul" | "mul_lo", ..) => |a, b| a * b,
        ("mul_hi", SIGNED, _) => |a, b| a.mul_hi_s(b),
        ("mul_hi", UNSIGNED, _) => |a, b| a.mul_hi_u(b),
        ("mad" | "mad_legacy", ..) => |a, b, c| a * b + c,
        ("add3", ..) => |a, b, c| a + b + c,
        ("xad", ..) => |a, b, c| (a ^ b) + c,
        ("add_lshl", ..) => |a, b, c| (a + b) << c,
        ("lshl_add", _, 32) => |a, b, c| (a << b) + c,
        ("lshl_add", _, 64) => |a, b, c| (a << (b & 7)) + c,
        ("lshl_or", ..) => |a, b, c| a << b | c,
        ("not", ..) => |a| !a,
        ("and", ..) => |a, b| a & b,
        ("or", ..) => |a, b| a | b,
        ("xor", ..) => |a, b| a ^ b,
        ("xnor", ..) => |a, b| !(a ^ b),
        ("or3", ..) => |a, b, c| a | b | c,
        ("xor3", ..) => |a, b, c| a ^ b ^ c,
        ("and_or", ..) => |a, b, c| a & b | c,
        ("lshlrev", _, 16) => |a, b| b << (a & 15),
        ("lshrrev", _, 16) => |a, b| b >> (a & 15),
        ("ashrrev", _, 16) => |a, b| b.sar(a & 15),
        ("lshlrev", ..) => |a, b| b << a,
        ("lshrrev", ..) => |a, b| b >> a,
        ("ashrrev", ..) => |a, b| b.sar(a),
        ("alignbit", ..) => |a, b, c| funnel_shift(a, b, c),
        ("alignbyte", ..) => |a, b, c| funnel_shift(a, b, c << 3),
        ("bfe", UNSIGNED, _) => |a, b, c| a >> b & low_bits(c),
        ("bfe", SIGNED, _) => |a, b, c| c.has(31).select((a.sar(b) << (c.like(32) - c)).sar(c.like(32) - c), 0),
        ("bfi", ..) => |a, b, c| a & b | !a & c,
        ("bfm", ..) => |a, b| low_bits(a) << b,
        ("bfrev", ..) => |a| a.reverse_bits(),
        ("bcnt", ..) => |a, b| a.count_ones() + b,
        ("ffbl", ..) => |a| a.first_one_from_low(),
        ("ffbh", UNSIGNED, _) => |a| a.first_one_from_high(),
        ("ffbh", SIGNED, _) => |a| a.first_unlike_sign(),
        ("prng", ..) => |a| a.next_random(),
        ("min", SIGNED, _) => |a, b| a.min_s(b),
        ("max", SIGNED, _) => |a, b| a.max_s(b),
        ("min3", SIGNED, _) => |a, b, c| a.min_s(b).min_s(c),
        ("max3", SIGNED, _) => |a, b, c| a.max_s(b).max_s(c),
        ("minmax", SIGNED, _) => |a, b, c| a.min_s(b).max_s(c),
        ("maxmin", SIGNED, _) => |a, b, c| a.max_s(b).min_s(c),
        ("med3", SIGNED, _) => |a, b, c| a.min_s(b).max_s(a.max_s(b).min_s(c)),
        ("min", UNSIGNED, _) => |a, b| a.min_u(b),
        ("max", UNSIGNED, _) => |a, b| a.max_u(b),
        ("min3", UNSIGNED, _) => |a, b, c| a.min_u(b).min_u(c),
        ("max3", UNSIGNED, _) => |a, b, c| a.max_u(b).max_u(c),
        ("minmax", UNSIGNED, _) => |a, b, c| a.min_u(b).max_u(c),
        ("maxmin", UNSIGNED, _) => |a, b, c| a.max_u(b).min_u(c),
        ("med3", UNSIGNED, _) => |a, b, c| a.min_u(b).max_u(a.max_u(b).min_u(c)),
        ("add_min", SIGNED, 32) => |a, b, c| saturating_add(a, b, Integer::I32).min_s(c),
        ("add_max", SIGNED, 32) => |a, b, c| saturating_add(a, b, Integer::I32).max_s(c),
        ("add_min", UNSIGNED, 32) => |a, b, c| saturating_add(a, b, Integer::U32).min_u(c),
        ("add_max", UNSIGNED, 32) => |a, b, c| saturating_add(a, b, Integer::U32).max_u(c),
        ("add_min", SIGNED, 16) => |a, b, c| (a + b).saturate(16, SIGNED).min_s(c),
        ("add_max", SIGNED, 16) => |a, b, c| (a + b).saturate(16, SIGNED).max_s(c),
        ("add_min", UNSIGNED, 16) => |a, b, c| (a + b).min_u(c),
        ("add_max", UNSIGNED, 16) => |a, b, c| (a + b).min_u(0xffff).max_u(c),
    })
}

fn low_bits(count: Expr<'_>) -> Expr<'_> {
    (count.like(1) << count) - 1
}

fn funnel_shift<'a>(high: Expr<'a>, low: Expr<'a>, amount: Expr<'a>) -> Expr<'a> {
    if high == low { low.rotr(amount) } else { (low.pack(high) >> (amount & 31)).low() }
}

/// Computes in 64 bits, where nothing overflows, and limits that to the result's range.
pub fn saturating<'a>(body: Body, sources: [Expr<'a>; 3], result: Integer) -> Expr<'a> {
    let extend = if result.signed { Expr::sign_extend } else { Expr::zero_extend };
    body(sources.map(extend)).saturate(result.bits, result.signed).low()
}

pub fn saturating_add<'a>(a: Expr<'a>, b: Expr<'a>, ty: Integer) -> Expr<'a> {
    saturating(|[a, b, _]| a + b, [a, b, a], ty)
}

fn with_carry(stem: &str) -> Option<Rule> {
    let body: for<'a> fn([Expr<'a>; 3]) -> (Expr<'a>, Expr<'a>) = table! { stem;
        "add_co" | "addc" => |a, b, carry| add_with_carry(a, b, carry),
        "sub_co" | "subb" => |a, b, borrow| sub_with_borrow(a, b, borrow),
        "subrev_co" | "subbrev" => |a, b, borrow| sub_with_borrow(b, a, borrow),
    };
    let takes_carry = !stem.ends_with("_co");
    let limit = if stem.starts_with("add") { u32::MAX } else { 0 };
    rule(move |l| {
        let carry = if takes_carry { l.read_mask(Role::Src2) } else { l.builder.bool(false) };
        let (result, carry) = body([l.source(0), l.source(1), carry]);
        l.set_result(if l.flag(Field::Clamp) {
            carry.select(l.constant(limit), result)
        } else {
            result
        });
        l.write_mask(Role::Sdst, carry);
    })
}

fn wide_multiply_add(l: &Lifter<'_>, factor: Integer, result: Integer) {
    let [a, b] = [0, 1].map(|index| l.integer(index, factor, None));
    let product = (a * b).pack(if factor.signed { a.mul_hi_s(b) } else { a.mul_hi_u(b) });
    let addend = l.integer(2, result, None);
    let sum = product + addend;
    let (overflows, limit) = match result.signed {
        true => {
            let turned = (product.high() ^ sum.high()) & (addend.high() ^ sum.high());
            (turned.lt_s(0), addend.sar(63) ^ i64::MAX as u64)
        }
        false => (sum.lt_u(addend), sum.like(u64::MAX)),
    };
    l.set_result(if l.flag(Field::Clamp) { overflows.select(limit, sum) } else { sum });
    if l.operand(Role::Sdst).is_some() {
        // The carry is bit 64 of the exact sum.
        l.write_mask(
            Role::Sdst,
            if result.signed { overflows ^ sum.high().lt_s(0) } else { overflows },
        );
    }
}

fn choose(l: &Lifter<'_>, ty: Integer) {
    let [otherwise, then] = [0, 1].map(|index| l.integer(index, ty, None));
    l.set_result_of(ty.bits, l.read_mask(Role::Src2).select(then, otherwise));
}

fn move_pair(l: &Lifter<'_>) {
    let [low, high] = [0, 1].map(|index| l.integer(index, Integer::U32, Some(Half::Low)));
    l.set_result(low.pack(high));
}

fn look_up_bits(l: &Lifter<'_>, ty: Integer) {
    let sources = [0, 1, 2].map(|index| l.integer(index, ty, None));
    l.set_result_of(ty.bits, truth_table(l.field(Field::Bitop3), &sources, l.constant(0)));
}

/// The function whose values are the bits of `table`. The first source is the highest bit of the
/// index.
fn truth_table<'a>(table: u32, sources: &[Expr<'a>], zero: Expr<'a>) -> Expr<'a> {
    let Some((&first, rest)) = sources.split_first() else {
        return if table & 1 == 0 { zero } else { !zero };
    };
    let when_set = table >> (1 << rest.len());
    truth_table(table, rest, zero) ^ first & truth_table(table ^ when_set, rest, zero)
}
