//! Bits of a hardware register: `hwreg(HW_REG_MODE, 0, 4)`.

use wavesmith_isa::Target;

use super::Version::*;
use super::{Names, On};
use crate::cursor::{Parsed, fault};
use crate::expression::Reader;
use crate::text::Text;

const GFX12: On = On(Gfx12, Gfx125);

#[rustfmt::skip]
const REGISTERS: Names = Names { prefix: "HW_REG_", entries: &[
    ("WAVE_MODE", 1, GFX12), ("MODE", 1, On::ALL),
    ("WAVE_STATUS", 2, GFX12), ("STATUS", 2, On::ALL),
    ("TRAPSTS", 3, On(Gfx9, Gfx11)),
    ("HW_ID", 4, On(Gfx9, Gfx94)), ("WAVE_STATE_PRIV", 4, GFX12), ("STATE_PRIV", 4, GFX12),
    ("WAVE_GPR_ALLOC", 5, GFX12), ("GPR_ALLOC", 5, On::ALL),
    ("WAVE_LDS_ALLOC", 6, GFX12), ("LDS_ALLOC", 6, On::ALL),
    ("IB_STS", 7, On::ALL),
    ("PERF_SNAPSHOT_DATA", 10, GFX12),
    ("PERF_SNAPSHOT_PC_LO", 11, GFX12),
    ("PERF_SNAPSHOT_PC_HI", 12, GFX12),
    ("SH_MEM_BASES", 15, On(Gfx9, Gfx11)), ("PERF_SNAPSHOT_DATA1", 15, GFX12),
    ("TBA_LO", 16, On(Gfx9, Gfx103)), ("PERF_SNAPSHOT_DATA2", 16, GFX12),
    ("TBA_HI", 17, On(Gfx9, Gfx103)), ("WAVE_EXCP_FLAG_PRIV", 17, GFX12), ("EXCP_FLAG_PRIV", 17, GFX12),
    ("TMA_LO", 18, On(Gfx9, Gfx103)), ("PERF_SNAPSHOT_PC_LO", 18, On(Gfx11, Gfx11)),
    ("WAVE_EXCP_FLAG_USER", 18, GFX12), ("EXCP_FLAG_USER", 18, GFX12),
    ("TMA_HI", 19, On(Gfx9, Gfx103)), ("PERF_SNAPSHOT_PC_HI", 19, On(Gfx11, Gfx11)),
    ("WAVE_TRAP_CTRL", 19, GFX12), ("TRAP_CTRL", 19, GFX12),
    ("FLAT_SCR_LO", 20, On(Gfx101, Gfx11)), ("XCC_ID", 20, On(Gfx94, Gfx94)),
    ("WAVE_SCRATCH_BASE_LO", 20, GFX12), ("SCRATCH_BASE_LO", 20, GFX12),
    ("FLAT_SCR_HI", 21, On(Gfx101, Gfx11)), ("SQ_PERF_SNAPSHOT_DATA", 21, On(Gfx94, Gfx94)),
    ("WAVE_SCRATCH_BASE_HI", 21, GFX12), ("SCRATCH_BASE_HI", 21, GFX12),
    ("XNACK_MASK", 22, On(Gfx101, Gfx101)), ("SQ_PERF_SNAPSHOT_DATA1", 22, On(Gfx94, Gfx94)),
    ("WAVE_HW_ID1", 23, GFX12), ("HW_ID1", 23, On(Gfx101, Gfx125)), ("HW_ID", 23, On(Gfx101, Gfx103)),
    ("SQ_PERF_SNAPSHOT_PC_LO", 23, On(Gfx94, Gfx94)),
    ("WAVE_HW_ID2", 24, GFX12), ("HW_ID2", 24, On(Gfx101, Gfx125)),
    ("SQ_PERF_SNAPSHOT_PC_HI", 24, On(Gfx94, Gfx94)),
    ("POPS_PACKER", 25, On(Gfx101, Gfx103)),
    ("WAVE_SCHED_MODE", 26, GFX12),
    ("PERF_SNAPSHOT_DATA", 27, On(Gfx11, Gfx11)),
    ("IB_STS2", 28, On(Gfx125, Gfx125)),
    ("SHADER_CYCLES", 29, On(Gfx103, Gfx11)), ("SHADER_CYCLES_LO", 29, GFX12),
    ("SHADER_CYCLES_HI", 30, GFX12),
    ("WAVE_DVGPR_ALLOC_LO", 31, GFX12), ("DVGPR_ALLOC_LO", 31, GFX12),
    ("WAVE_DVGPR_ALLOC_HI", 32, GFX12), ("DVGPR_ALLOC_HI", 32, GFX12),
    ("XNACK_STATE_PRIV", 33, On(Gfx125, Gfx125)),
    ("XNACK_MASK", 34, On(Gfx125, Gfx125)),
] };

pub fn print(out: &mut Text, immediate: u32, target: Target) {
    let (id, offset, size) = (immediate & 63, immediate >> 6 & 31, (immediate >> 11) + 1);
    out.put("hwreg(");
    match REGISTERS.name(id, target) {
        Some(name) => out.put(REGISTERS.prefix).put(name),
        None => out.decimal(id),
    };
    if (offset, size) != (0, 32) {
        out.put(", ").decimal(offset).put(", ").decimal(size);
    }
    out.put(")");
}

pub fn parse(reader: &mut Reader, target: Target) -> Parsed<u32> {
    const PARTS: [&str; 3] = ["id", "offset", "size"];
    let mut parts = [None; 3];
    let part = |reader: &mut Reader, index| {
        Ok(Some(match index {
            0 if let Some(id) = REGISTERS.parse(reader, target)? => id,
            _ => reader.number_in([0..=63, 0..=31, 1..=32][index].clone())? as u32,
        })) as Parsed<_>
    };
    if reader.eat_call("hwreg") {
        parts[0] = part(reader, 0)?;
        for (index, value) in parts.iter_mut().enumerate().skip(1) {
            if reader.eat(b',') {
                *value = part(reader, index)?;
            }
        }
        reader.expect(b')')?;
    } else if reader.eat(b'{') {
        while parts != [None; 3] || !reader.eat(b'}') {
            let at = reader.at;
            let Some(index) = reader.eat_one_of("", &PARTS).filter(|&index| parts[index].is_none())
            else {
                return fault(at, "expected id, offset or size, each at most once");
            };
            reader.expect(b':')?;
            parts[index] = part(reader, index)?;
            if !reader.eat(b',') {
                reader.expect(b'}')?;
                break;
            }
        }
    } else {
        return super::raw(reader);
    }
    let [id, offset, size] = parts;
    Ok(id.unwrap_or(0) | offset.unwrap_or(0) << 6 | (size.unwrap_or(32) - 1) << 11)
}
