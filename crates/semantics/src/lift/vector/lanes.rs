//! Instructions that move data between lanes, or between registers as a whole.

use wavesmith_isa::{Field, Generation, Role};

use crate::ir::{Expr, Helper, HelperBody, Lanes, Type};
use crate::lift::bits::ones;
use crate::lift::name::Integer;
use crate::lift::{Lifter, Rule, rule};
use crate::set_bits;

pub fn find(name: &str) -> Option<Rule> {
    let meaning: fn(&Lifter<'_>) = match name {
        "v_readlane_b32" => |l| l.set_result(data(l).permute(l.source(1))),
        "v_readfirstlane_b32" => |l| l.set_result(data(l).permute(l.first_active_lane())),
        "v_writelane_b32" => |l| {
            let lane = l.read_all_lanes(Role::Src1, 0) & (l.builder.lanes() as u64 - 1);
            l.write_lanes(Role::Vdst, 0, data(l), || l.builder.lane_id().equals(lane));
        },
        "v_mbcnt_lo_u32_b32" => |l| count_lanes_below(l, 0),
        "v_mbcnt_hi_u32_b32" => |l| count_lanes_below(l, 32),
        "v_swap_b32" => |l| {
            l.write(Role::Vdst, 0, l.read(Role::Src0, 0));
            l.write(Role::Src0, 0, l.read(Role::Vdst, 0));
        },
        "v_swap_b16" => swap_halves,
        "v_permlane16_b32" => |l| permute_rows(l, 0, selected_by_scalars(l)),
        "v_permlanex16_b32" => |l| permute_rows(l, 16, selected_by_scalars(l)),
        "v_permlane16_var_b32" => |l| permute_rows(l, 0, l.read(Role::Src1, 0)),
        "v_permlanex16_var_b32" => |l| permute_rows(l, 16, l.read(Role::Src1, 0)),
        "v_permlane64_b32" => |l| {
            if l.builder.lanes() == 64 {
                l.set_result(data(l).permute(l.builder.lane_id() ^ 32));
            }
        },
        "v_permlane16_swap_b32" => |l| swap_rows(l, 16),
        "v_permlane32_swap_b32" => |l| swap_rows(l, 32),
        "v_permlane_idx_gen_b32" => |l| {
            l.set_result(in_group(l.builder.lane_id(), l.source(0), l.source(1)) << 2);
        },
        "ds_swizzle_b32" => swizzle,
        "ds_bpermute_b32" => |l| gather(l, active_only(l, Role::Data0)),
        "ds_bpermute_fi_b32" => |l| gather(l, l.read_all_lanes(Role::Data0, 0)),
        "ds_permute_b32" => scatter,
        _ => return within_groups(name),
    };
    rule(meaning)
}

impl<'a> Lifter<'a> {
    /// The lowest active lane. With none, the wave size, which names lane 0.
    pub fn first_active_lane(&self) -> Expr<'a> {
        self.exec().to_bits().trailing_zeros()
    }
}

fn data<'a>(l: &Lifter<'a>) -> Expr<'a> {
    l.read_all_lanes(Role::Src0, 0)
}

fn active_only<'a>(l: &Lifter<'a>, role: Role) -> Expr<'a> {
    l.exec().select(l.read(role, 0), 0)
}

fn count_lanes_below(l: &Lifter<'_>, first: u32) {
    let below = l.builder.table(Type::I32, |lane| (ones(lane as u32) >> first) as u32);
    l.set_result((l.source(0) & below).count_ones() + l.source(1));
}

fn swap_halves(l: &Lifter<'_>) {
    let (Some(first), Some(second)) = (l.operand(Role::Vdst), l.operand(Role::Src0)) else {
        return;
    };
    let [first_at, second_at] = [first, second].map(|it| if l.is_high(&it, 0) { 16 } else { 0 });
    let old = l.read(Role::Vdst, 0);
    let new = old.with_field(first_at, 16, l.integer(0, Integer::U16, None));
    let [first, second] = [first, second].map(|it| it.register().map(|register| register.index));
    let other = if first == second { new } else { l.read(Role::Src0, 0) };
    l.write(Role::Vdst, 0, new);
    l.write(Role::Src0, 0, other.with_field(second_at, 16, old.field(first_at, 16)));
}

/// Two scalars hold a nibble for each lane of a row.
fn selected_by_scalars<'a>(l: &Lifter<'a>) -> Expr<'a> {
    let lane = l.builder.lane_id();
    lane.has(8).select(l.read(Role::Src2, 0), l.read(Role::Src1, 0)) >> (lane << 2)
}

/// The two bits of `op_sel` are those that DPP calls `fi` and `bound_ctrl`.
fn permute_rows<'a>(l: &Lifter<'a>, other_row: u64, places: Expr<'a>) {
    let sources = (l.builder.lane_id() ^ other_row) & !15 | places & 15;
    match (l.bit(Field::OpSel, 0), l.bit(Field::OpSel, 1)) {
        (true, _) => l.set_result(data(l).permute(sources)),
        (false, true) => l.set_result(active_only(l, Role::Src0).permute(sources)),
        (false, false) => {
            let written = l.exec() & l.is_active(sources);
            l.write_lanes(Role::Vdst, 0, data(l).permute(sources), || written);
        }
    }
}

/// Swaps the destination's odd rows with the source's even ones.
fn swap_rows(l: &Lifter<'_>, row: u64) {
    let lane = l.builder.lane_id();
    let (partner, is_odd) = (lane ^ row, lane.has(row));
    let (first, second) = (l.read_all_lanes(Role::Vdst, 0), data(l));
    l.write(Role::Vdst, 0, is_odd.select(second.permute(partner), first));
    l.write(Role::Src0, 0, is_odd.select(second, first.permute(partner)));
}

fn in_group<'a>(lane: Expr<'a>, place: Expr<'a>, width: Expr<'a>) -> Expr<'a> {
    lane & !(width - 1) | place & (width - 1)
}

/// gfx1250's shuffles. Each row gives the lane to read.
fn within_groups(name: &str) -> Option<Rule> {
    let source: for<'a> fn([Expr<'a>; 3]) -> Expr<'a> = table! { name;
        "v_permlane_bcast_b32" => |lane, place, width| in_group(lane, place, width),
        "v_permlane_up_b32" => |lane, by, width| (lane & (width - 1)).ge_u(by).select(lane - by, lane),
        "v_permlane_down_b32" => |lane, by, width| (!lane & (width - 1)).ge_u(by).select(lane + by, lane),
        "v_permlane_xor_b32" => |lane, by, width| (lane ^ by).le_u(lane | (width - 1)).select(lane ^ by, lane),
    };
    rule(move |l| {
        l.set_result(data(l).permute(source([l.builder.lane_id(), l.source(1), l.source(2)])))
    })
}

fn swizzle(l: &Lifter<'_>) {
    let pattern = l.field(Field::Offset) & 0xffff;
    let [kept, second, third] = [0, 5, 10].map(|at| pattern >> at & 31);
    let source = |lane: u32| match pattern {
        0xe000.. => (lane.reverse_bits() >> 27 >> kept.count_ones()) | lane & kept,
        0xc000.. => {
            let moved = if third & 1 == 0 { lane + second } else { lane.wrapping_sub(second) };
            lane & kept | moved & !kept
        }
        0x8000.. => lane & !3 | pattern >> (lane % 4 * 2) & 3,
        _ => (lane & kept | second) ^ third,
    };
    let sources = l.builder.table(Type::I32, |lane| lane as u32 & 32 | source(lane as u32) & 31);
    l.set_result(active_only(l, Role::Vaddr).permute(sources));
}

/// The lane that a permute's byte address names. RDNA 1 to 3 stay within a half of the wave.
fn addressed_lane<'a>(l: &Lifter<'a>) -> Expr<'a> {
    let lane = (l.read(Role::Vaddr, 0) + u64::from(l.field(Field::Offset))) >> 2;
    let by_halves =
        matches!(l.generation(), Generation::Gfx10 | Generation::Gfx11) && l.builder.lanes() == 64;
    if by_halves { in_group(l.builder.lane_id(), lane, l.constant(32)) } else { lane }
}

fn gather<'a>(l: &Lifter<'a>, data: Expr<'a>) {
    l.set_result(data.permute(addressed_lane(l)));
}

fn scatter(l: &Lifter<'_>) {
    fn push(arguments: &[Lanes], active: u64, results: &mut [u64]) {
        for lane in set_bits(active) {
            results[arguments[0][lane] as usize % results.len()] = arguments[1][lane].into();
        }
    }
    static PUSH: Helper =
        Helper { name: "ds_permute", result: Type::I32, body: HelperBody::Wave(push) };
    let receivers = addressed_lane(l) & (l.builder.lanes() as u64 - 1);
    l.set_result(l.builder.call(&PUSH, l.exec(), &[receivers, l.read(Role::Data0, 0)]));
}
