//! Hardware registers and clocks.

use std::sync::LazyLock;
use std::time::Instant;

use wavesmith_isa::{Feature, Field, Generation};

use crate::ir::{Expr, Helper, HelperBody, Type};
use crate::lift::{Lifter, Rule, rule};
use crate::{Mode, Reg, aperture};

pub fn find(name: &str) -> Option<Rule> {
    let meaning: fn(&Lifter<'_>) = match name {
        "s_getreg_b32" => get_register,
        "s_setreg_b32" | "s_setreg_imm32_b32" => set_register,
        "s_round_mode" => |l| set_mode_field(l, 0, 4, l.constant(l.field(Field::Simm16))),
        "s_denorm_mode" => |l| set_mode_field(l, 4, 4, l.constant(l.field(Field::Simm16))),
        "s_set_vgpr_msb" => |l| {
            let banks = (l.field(Field::Simm16) as u8).rotate_left(2);
            set_mode_field(l, Mode::VGPR_BANKS_OFFSET, 8, l.constant(banks.into()));
        },
        "s_setvskip" => |l| {
            set_mode_field(l, Mode::SKIP_VECTORS.ilog2(), 1, l.source(0) >> l.source(1));
        },
        "s_memtime" | "s_get_shader_cycles_u64" => |l| l.set_result(cycles(l)),
        "s_memrealtime" => |l| l.set_result(real_time(l)),
        _ => return None,
    };
    rule(meaning)
}

fn nanoseconds() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

/// The shader clock, at 1 GHz.
fn cycles<'a>(l: &Lifter<'a>) -> Expr<'a> {
    static CLOCK: Helper =
        Helper { name: "cycles", result: Type::I64, body: HelperBody::Volatile(nanoseconds) };
    l.builder.call(&CLOCK, l.builder.bool(true), &[])
}

/// The constant clock, at 100 MHz.
pub fn real_time<'a>(l: &Lifter<'a>) -> Expr<'a> {
    static CLOCK: Helper = Helper {
        name: "real_time",
        result: Type::I64,
        body: HelperBody::Volatile(|| nanoseconds() / 10),
    };
    l.builder.call(&CLOCK, l.builder.bool(true), &[])
}

/// Nibbles: the workgroup's coordinates in its cluster, the last coordinates, and the last rank.
fn cluster<'a>(l: &Lifter<'a>) -> Expr<'a> {
    l.builder.get(Reg::ttmp(6))
}

fn is_in_cluster<'a>(l: &Lifter<'a>) -> Expr<'a> {
    cluster(l).has(0xf << 24)
}

/// The hardware registers that have a meaning here.
enum Register {
    Mode,
    Status,
    /// The part of the status that gfx12 keeps apart.
    PrivilegedState,
    /// The counts of operations under way, of which there never are any.
    Outstanding,
    /// Where the wave runs. Every wave is the first of the first compute unit.
    Placement,
    Cluster,
    MemoryBases,
    FlatScratch(Reg),
    /// How dependencies are checked, which affects timing only.
    Scheduling,
    CyclesLow,
    CyclesHigh,
}

/// The register that the immediate names, with the offset and width of the field.
fn named_field(l: &Lifter<'_>) -> Option<(Register, u32, u32)> {
    use Generation::{Gfx9, Gfx10, Gfx11, Gfx12, Gfx1250};
    let immediate = l.field(Field::Simm16);
    let (id, offset, width) = (immediate & 63, immediate >> 6 & 31, (immediate >> 11 & 31) + 1);
    let register = match (id, l.generation()) {
        (1, _) => Register::Mode,
        (2, _) => Register::Status,
        (4, Gfx12 | Gfx1250) => Register::PrivilegedState,
        (7, Gfx9 | Gfx10 | Gfx11) => Register::Outstanding,
        (4, Gfx9 | Gfx10) | (23 | 24, Gfx10 | Gfx11 | Gfx12 | Gfx1250) => Register::Placement,
        (20, Gfx9) if l.has(Feature::Cdna3) => Register::Placement,
        (15, Gfx9 | Gfx10 | Gfx11) => Register::MemoryBases,
        (20 | 21, Gfx10 | Gfx11 | Gfx12 | Gfx1250) => {
            Register::FlatScratch(Reg::FLAT_SCRATCH.plus(id as usize - 20))
        }
        (28, Gfx1250) => Register::Cluster,
        (26, Gfx12 | Gfx1250) => Register::Scheduling,
        (29, Gfx10 | Gfx11 | Gfx12 | Gfx1250) => Register::CyclesLow,
        (30, Gfx12 | Gfx1250) => Register::CyclesHigh,
        _ => {
            l.unmodelled(&format!("hardware register {id}"));
            return None;
        }
    };
    Some((register, offset, width.min(32 - offset)))
}

fn get_register(l: &Lifter<'_>) {
    let Some((register, offset, width)) = named_field(l) else { return };
    let value = match register {
        Register::Mode => l.constant(l.mode.0 as u32),
        Register::Status => {
            const VALID: u64 = 1 << 16;
            let is_empty = |first: Reg| (!l.builder.get_mask(first).any()).as_flag();
            let own = match l.generation() {
                Generation::Gfx12 | Generation::Gfx1250 => {
                    l.constant(u32::from(l.builder.lanes() == 64) << 29)
                }
                _ => l.scc().as_flag(),
            };
            own | is_empty(Reg::EXEC) << 9 | is_empty(Reg::VCC) << 10 | VALID
        }
        Register::PrivilegedState if offset < 9 || offset + width > 16 => {
            return l.unmodelled("the state of barriers");
        }
        Register::PrivilegedState => l.scc().as_flag() << 9,
        Register::Placement | Register::Outstanding => l.constant(0),
        Register::Cluster => {
            let [x, y, z, last_x, last_y] = [0, 4, 8, 12, 16].map(|at| cluster(l).field(at, 4));
            is_in_cluster(l).as_flag() << 6 | (x + (last_x + 1) * (y + (last_y + 1) * z)) << 21
        }
        Register::MemoryBases => l.constant((aperture::LDS >> 32 | aperture::SCRATCH >> 48) as u32),
        Register::FlatScratch(reg) => l.builder.get(reg),
        Register::CyclesLow if l.generation() < Generation::Gfx12 => cycles(l).low().field(0, 20),
        Register::CyclesLow => cycles(l).low(),
        Register::CyclesHigh => cycles(l).high(),
        Register::Scheduling => return l.unmodelled("the scheduling mode"),
    };
    l.set_result(value.field(offset, width));
}

fn set_register(l: &Lifter<'_>) {
    let Some((register, offset, width)) = named_field(l) else { return };
    match register {
        Register::Mode => set_mode_field(l, offset, width, l.source(0)),
        Register::FlatScratch(reg) => {
            l.set(reg, l.builder.get(reg).with_field(offset, width, l.source(0)));
        }
        Register::Scheduling => {}
        _ => l.unmodelled("a read-only hardware register"),
    }
}

fn set_mode_field<'a>(l: &Lifter<'a>, offset: u32, width: u32, value: Expr<'a>) {
    let old = l.constant(l.mode.0 as u32);
    let mut new = old.with_field(offset, width, l.uniform(value));
    // This instruction sets the banks whichever field it names, and LLVM counts on that.
    if l.has(Feature::VgprBanks) && l.instruction.operation().name() == "s_setreg_imm32_b32" {
        new =
            new.with_field(Mode::VGPR_BANKS_OFFSET, 8, value >> u64::from(Mode::VGPR_BANKS_OFFSET));
    }
    let plain = new.zero_extend();
    l.go_on_in(match l.generation() {
        Generation::Gfx9 => {
            let pinned = new.pack(l.mode.pinning(l.m0() & 0xffff).high());
            new.has(Mode::GPR_INDEXING).select(pinned, plain)
        }
        _ => new.pack(l.mode.0 >> 32),
    });
}
