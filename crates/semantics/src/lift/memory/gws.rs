//! Global wave sync: barriers and semaphores for waves of different workgroups.
//!
//! Each resource is a cell at [`aperture::GWS`], with a counter in its low dword and in its high
//! one the phase: how often it has released all who waited. A wave that has to wait pins the phase,
//! yields and tries again.

use wavesmith_isa::{Field, Role};

use super::Location;
use super::atomic::function;
use crate::aperture;
use crate::ir::{Address, Atomic, Expr, Space, Stop};
use crate::lift::{Flow, Lifter, Rule, rule};

const COUNTER: u64 = u32::MAX as u64;

pub fn find(name: &str) -> Option<Rule> {
    let meaning: fn(&Lifter<'_>) = match name.strip_prefix("gws_")? {
        "init" => |l| _ = update(l, function!(|old, value, _| old & !COUNTER | value), value(l)),
        "sema_v" => |l| _ = update(l, Atomic::Add, l.constant(1)),
        "sema_br" => |l| _ = update(l, Atomic::Add, value(l)),
        "sema_p" => acquire,
        "sema_release_all" => |l| _ = update(l, Atomic::Add, l.builder.u64(COUNTER + 1)),
        "barrier" => barrier,
        _ => return None,
    };
    rule(meaning)
}

fn value<'a>(l: &Lifter<'a>) -> Expr<'a> {
    l.read_all_lanes(Role::Data0, 0).permute(l.first_active_lane())
}

/// Updates the instruction's cell once, whatever EXEC is, and gives its old contents.
fn update<'a>(l: &Lifter<'a>, atomic: Atomic, operand: Expr<'a>) -> Expr<'a> {
    let resource = ((l.m0() >> 16) + u64::from(l.field(Field::Offset))) & 63;
    let base = Some(l.builder.u64(aperture::GWS));
    let address = Address { space: Space::Global, base, index: resource << 3, offset: 0 };
    let cell = Location { address, lanes: l.builder.lane_id().equals(0), bounds: None };
    let old = cell.update(l, atomic, &[operand.zero_extend()]);
    old.low().permute(0).pack(old.high().permute(0))
}

fn repeat_unless<'a>(l: &Lifter<'a>, is_done: Expr<'a>) {
    let pc = is_done.select(l.builder.u64(l.span.end), l.span.start);
    let mode = is_done.select(l.builder.u64(l.mode.unpinned().0), l.mode.0);
    l.set_flow(Flow::Leave { stop: Stop::Yield, pc, mode });
}

/// Takes one from the counter, unless the wave has been released with all the others.
fn acquire(l: &Lifter<'_>) {
    const PHASE: u64 = (1 << 30) - 1;
    let Some(arrived_in) = l.mode.pinned_m0() else {
        let old =
            update(l, function!(|old, _, _| old - u64::from(old & COUNTER != 0)), l.constant(0));
        let (is_done, waiting) = (old.low().differs(0), l.mode.pinning(old.high() & PHASE));
        let pc = is_done.select(l.builder.u64(l.span.end), l.span.start);
        let mode = is_done.select(l.builder.u64(l.mode.0), waiting);
        return l.set_flow(Flow::Leave { stop: Stop::Jump, pc, mode });
    };
    let take = function!(
        |old, phase, _| old - u64::from(old & COUNTER != 0 && old >> 32 & PHASE == phase)
    );
    let old = update(l, take, l.constant(arrived_in as u32));
    repeat_unless(l, old.low().differs(0) | (old.high() & PHASE).differs(arrived_in as u64));
}

/// The wave that finds the counter at zero ends the phase, and sets the counter for the next.
fn barrier(l: &Lifter<'_>) {
    match l.mode.pinned_m0() {
        Some(arrived_in) => {
            let now = update(l, Atomic::Add, l.constant(0)).high() & 1;
            repeat_unless(l, now.differs(arrived_in as u64));
        }
        None => {
            let arrive = function!(|old, next, _| match old & COUNTER {
                0 => old.wrapping_add(COUNTER + 1) | next,
                _ => old - 1,
            });
            let mode = l.mode.pinning(update(l, arrive, value(l)).high() & 1);
            l.set_flow(Flow::Leave { stop: Stop::Jump, pc: l.builder.u64(l.span.start), mode });
        }
    }
}
