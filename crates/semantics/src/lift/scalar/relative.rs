//! Registers whose numbers depend on M0.
//!
//! The IR names registers by constants. So an instruction that finds M0 unknown leaves the
//! translation and runs again in a mode that pins M0: one short translation for each value.

use wavesmith_isa::{Field, RegisterFile, Role};

use crate::ir::Stop;
use crate::lift::{Flow, Lifter, Rule, rule};
use crate::{Mode, Reg};

/// What M0 adds to the numbers of the source and of the destination.
type Distances = fn(i32) -> (i32, i32);

const SPLIT: Distances = |m0| (m0 & 0x3ff, m0 >> 16 & 0x3ff);

pub fn find(name: &str) -> Option<Rule> {
    let distances: Distances = match name {
        "s_movrels_b32" | "s_movrels_b64" | "v_movrels_b32" => |m0| (m0, 0),
        "s_movreld_b32" | "s_movreld_b64" | "v_movreld_b32" => |m0| (0, m0),
        "v_movrelsd_b32" => |m0| (m0, m0),
        "s_movrelsd_2_b32" | "v_movrelsd_2_b32" | "v_swaprel_b32" => SPLIT,
        _ => return indexing(name),
    };
    let swaps = name == "v_swaprel_b32";
    rule(move |l| {
        if let Some(m0) = known_m0(l) {
            relative_move(l, distances(m0), swaps);
        }
    })
}

/// The lifter pins M0 whenever it is written in the indexing mode.
fn indexing(name: &str) -> Option<Rule> {
    let meaning: fn(&Lifter<'_>) = match name {
        "s_set_gpr_idx_on" => |l| {
            l.set_mode(Mode(l.mode.0 | Mode::GPR_INDEXING));
            let operands = l.constant(l.field(Field::Simm16));
            l.set(Reg::M0, l.m0().with_field(0, 8, l.source(0)).with_field(12, 4, operands));
        },
        "s_set_gpr_idx_idx" => |l| l.set(Reg::M0, l.m0().with_field(0, 8, l.source(0))),
        "s_set_gpr_idx_mode" => |l| {
            l.set(Reg::M0, l.m0().with_field(12, 4, l.constant(l.field(Field::Simm16))));
        },
        "s_set_gpr_idx_off" => |l| unpin(l, Mode(l.mode.0 & !Mode::GPR_INDEXING)),
        _ => return None,
    };
    rule(meaning)
}

/// Leaves too, so that the code that follows is translated once for all values of M0.
fn unpin(l: &Lifter<'_>, mode: Mode) {
    l.set_mode(mode.unpinned());
    if l.m0().constant().is_none() {
        l.pause(Stop::Jump);
    }
}

fn known_m0(l: &Lifter<'_>) -> Option<i32> {
    if l.mode.indexes_vgprs(l.context.target) {
        l.unmodelled("VGPR indexing on");
        return None;
    }
    if let Some(m0) = l.mode.pinned_m0() {
        unpin(l, l.mode);
        return Some(m0);
    }
    let m0 = l.m0().constant();
    if m0.is_none() {
        let (pc, mode) = (l.builder.u64(l.span.start), l.mode.pinning(l.m0()));
        l.set_flow(Flow::Leave { stop: Stop::Jump, pc, mode });
    }
    m0.map(|m0| m0 as i32)
}

/// Compilers index speculatively. As in hardware, a source out of range is the first register of
/// its file, and a result out of range is dropped.
fn relative_move(l: &Lifter<'_>, (from, to): (i32, i32), swaps: bool) {
    if l.instruction.field(Field::Src0Sel).is_some() || l.dpp().is_some() {
        return l.unmodelled("SDWA or DPP");
    }
    let is_vector = l.operand(Role::Vdst).is_some();
    let result = if is_vector { Role::Vdst } else { Role::Sdst };
    let (file, first, count) = match is_vector {
        true => (RegisterFile::Vgpr, Reg::vgpr(0), l.context.registers.count.into()),
        false => (RegisterFile::Sgpr, Reg::sgpr(0), Reg::VCC.index()),
    };
    let displaced = |role: Role, distance: i32| {
        let register = l.operand(role)?.register()?;
        if distance == 0 {
            return l.place(role, register, 0);
        }
        if register.file != file {
            l.unmodelled("a special register");
        }
        let index = usize::from(register.index).checked_add_signed(distance as isize)?;
        (index + usize::from(register.dwords) <= count).then(|| first.plus(index))
    };
    let write = |reg: Reg, value| {
        l.set(reg, if is_vector { l.exec().select(value, l.builder.get(reg)) } else { value });
    };
    let (source, Some(destination)) = (displaced(Role::Src0, from), displaced(result, to)) else {
        return;
    };
    for dword in 0..l.dwords(result) {
        let value = match (from, dword) {
            (0, 0) => l.source(0),
            (0, _) => l.read(Role::Src0, dword),
            _ => l.builder.get(source.unwrap_or(first).plus(dword)),
        };
        write(destination.plus(dword), value);
    }
    if let Some(source) = source.filter(|_| swaps) {
        write(source, l.builder.get(destination));
    }
}
