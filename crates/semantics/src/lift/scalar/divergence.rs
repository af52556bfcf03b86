//! The older ways of running code for some of the lanes: gfx9's fork and join, and the loop over
//! the halves of a wave.

use wavesmith_isa::Role;

use super::control::{branch, destination};
use crate::ir::{Expr, Stop};
use crate::lift::{Flow, Lifter, Rule, rule};
use crate::{Mode, Reg};

pub fn find(name: &str) -> Option<Rule> {
    let meaning: fn(&Lifter<'_>) = match name {
        "s_cbranch_g_fork" => |l| fork(l, l.read_pair(Role::Src1, 0)),
        "s_cbranch_i_fork" => |l| fork(l, l.builder.u64(destination(l))),
        "s_cbranch_join" => join,
        "s_subvector_loop_begin" => begin_halves,
        "s_subvector_loop_end" => end_half,
        _ => return None,
    };
    rule(meaning)
}

/// The first of the four SGPRs that hold the lanes and the address of a path still to be taken.
fn stack_entry(mode: Mode) -> Reg {
    Reg::sgpr(mode.fork_depth() * 4)
}

/// The path with fewer lanes goes first, which bounds the stack (Vega ISA, 4.6).
fn fork<'a>(l: &Lifter<'a>, target: Expr<'a>) {
    let (target, next) = (l.uniform(target), l.builder.u64(l.span.end));
    let exec = l.exec().to_bits();
    let passing = l.uniform(l.read_pair(Role::Src0, 0)) & exec;
    let failing = exec ^ passing;
    let splits = passing.differs(0) & failing.differs(0);
    let jumps = failing.equals(0) | splits & passing.count_ones().le_u(failing.count_ones());
    let (later_lanes, later_pc) = (jumps.select(failing, passing), jumps.select(next, target));
    let entry = [later_lanes.low(), later_lanes.high(), later_pc.low(), later_pc.high()];
    for (index, dword) in entry.into_iter().enumerate() {
        let reg = stack_entry(l.mode).plus(index);
        l.set(reg, splits.select(dword, l.builder.get(reg)));
    }
    l.set_exec(exec ^ later_lanes);
    let deeper = l.mode.with_fork_depth(l.mode.fork_depth() + 1);
    let mode = splits.select(l.builder.u64(deeper.0), l.mode.0);
    l.set_flow(Flow::Leave { stop: Stop::Jump, pc: jumps.select(target, next), mode });
}

fn join(l: &Lifter<'_>) {
    let is_done = l.uniform(l.source(0)).equals(l.mode.fork_depth() as u64);
    let shallower = l.mode.with_fork_depth(l.mode.fork_depth().wrapping_sub(1));
    let [lanes, pc] = [0, 2].map(|index| {
        let first = stack_entry(shallower).plus(index);
        l.builder.get(first).pack(l.builder.get(first.plus(1)))
    });
    l.set_exec(is_done.select(l.exec().to_bits(), lanes));
    let pc = is_done.select(l.builder.u64(l.span.end), pc);
    let mode = is_done.select(l.builder.u64(l.mode.0), shallower.0);
    l.set_flow(Flow::Leave { stop: Stop::Jump, pc, mode });
}

/// The halves of EXEC, and the register that keeps the one that is not running.
fn halves<'a>(l: &Lifter<'a>) -> [Expr<'a>; 3] {
    [l.builder.get(Reg::EXEC), l.builder.get(Reg::EXEC.plus(1)), l.read(Role::Src0, 0)]
}

fn begin_halves(l: &Lifter<'_>) {
    let [low, high, kept] = halves(l);
    let (is_empty, has_low) = ((low | high).equals(0), low.differs(0));
    l.write(Role::Src0, 0, is_empty.select(kept, has_low.select(high, low)));
    l.set(Reg::EXEC.plus(1), has_low.select(high.like(0), high));
    branch(l, is_empty);
}

fn end_half(l: &Lifter<'_>) {
    let [low, high, kept] = halves(l);
    let repeats = high.equals(0) & kept.differs(0);
    l.write(Role::Src0, 0, repeats.select(low, kept));
    l.set(Reg::EXEC, repeats.select(low.like(0), high.differs(0).select(kept, low)));
    l.set(Reg::EXEC.plus(1), repeats.select(kept, high));
    branch(l, repeats);
}
