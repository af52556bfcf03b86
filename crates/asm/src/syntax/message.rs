//! Messages: `sendmsg(MSG_GS, GS_OP_EMIT, 0)`.

use wavesmith_isa::{Generation, Target};

use super::Version::*;
use super::{Names, On};
use crate::cursor::{Parsed, fault};
use crate::expression::Reader;
use crate::text::Text;

const MESSAGES: Names = Names {
    prefix: "MSG_",
    entries: &[
        ("INTERRUPT", 1, On::ALL),
        ("GS", GS, On(Gfx9, Gfx103)),
        ("HS_TESSFACTOR", 2, On(Gfx11, Gfx125)),
        ("GS_DONE", GS_DONE, On(Gfx9, Gfx103)),
        ("DEALLOC_VGPRS", 3, On(Gfx11, Gfx125)),
        ("SAVEWAVE", 4, On(Gfx9, Gfx103)),
        ("STALL_WAVE_GEN", 5, On(Gfx9, Gfx11)),
        ("HALT_WAVES", 6, On(Gfx9, Gfx11)),
        ("ORDERED_PS_DONE", 7, On(Gfx9, Gfx103)),
        ("EARLY_PRIM_DEALLOC", 8, On(Gfx9, Gfx103)),
        ("GS_ALLOC_REQ", 9, On::ALL),
        ("GET_DOORBELL", 10, On(Gfx9, Gfx103)),
        ("SAVEWAVE_HAS_TDM", 10, On(Gfx125, Gfx125)),
        ("GET_DDID", 11, On(Gfx101, Gfx103)),
        ("SYSMSG", SYSTEM, On::ALL),
        ("RTN_GET_DOORBELL", 128, On(Gfx11, Gfx125)),
        ("RTN_GET_DDID", 129, On(Gfx11, Gfx125)),
        ("RTN_GET_TMA", 130, On(Gfx11, Gfx125)),
        ("RTN_GET_REALTIME", 131, On(Gfx11, Gfx125)),
        ("RTN_SAVE_WAVE", 132, On(Gfx11, Gfx125)),
        ("RTN_GET_TBA", 133, On(Gfx11, Gfx125)),
        ("RTN_GET_TBA_TO_PC", 134, On(Gfx11, Gfx125)),
        ("RTN_GET_SE_AID_ID", 135, On(Gfx12, Gfx125)),
        ("RTN_GET_CLUSTER_BARRIER_STATE", 136, On(Gfx125, Gfx125)),
    ],
};
const GS: u32 = 2;
const GS_DONE: u32 = 3;
const SYSTEM: u32 = 15;

const GEOMETRY_OPERATIONS: Names = Names {
    prefix: "GS_OP_",
    entries: &[
        ("NOP", 0, On::ALL),
        ("CUT", 1, On::ALL),
        ("EMIT", 2, On::ALL),
        ("EMIT_CUT", 3, On::ALL),
    ],
};
const SYSTEM_OPERATIONS: Names = Names {
    prefix: "SYSMSG_OP_",
    entries: &[
        ("ECC_ERR_INTERRUPT", 1, On::ALL),
        ("REG_RD", 2, On::ALL),
        ("TTRACE_PC", 4, On::ALL),
    ],
};

fn max_id(target: Target) -> u32 {
    if target.generation() < Generation::Gfx11 { 0xf } else { 0xff }
}

/// The operations of which a message needs one, if it does.
fn operations(id: u32, target: Target) -> Option<&'static Names> {
    match id {
        SYSTEM => Some(&SYSTEM_OPERATIONS),
        GS | GS_DONE if target.generation() < Generation::Gfx11 => Some(&GEOMETRY_OPERATIONS),
        _ => None,
    }
}

/// How many arguments the symbolic form of a message has, if the operation is one of its own.
fn argument_count(id: u32, operation: u32, target: Target) -> Option<usize> {
    match operations(id, target) {
        None => (operation == 0).then_some(1),
        Some(_) if (id, operation) == (GS, 0) => None,
        Some(names) => names
            .name(operation, target)
            .map(|_| if id == SYSTEM || operation == 0 { 2 } else { 3 }),
    }
}

pub fn print(out: &mut Text, immediate: u32, target: Target) {
    let id = immediate & max_id(target);
    let details = if target.generation() < Generation::Gfx11 { immediate } else { 0 };
    let (operation, stream) = (details >> 4 & 7, details >> 8 & 3);
    let count = argument_count(id, operation, target).filter(|&count| count == 3 || stream == 0);
    if let (Some(name), Some(count)) = (MESSAGES.name(id, target), count) {
        out.put("sendmsg(").put(MESSAGES.prefix).put(name);
        if let Some(names) = operations(id, target) {
            out.put(", ").put(names.prefix).put(names.name(operation, target).unwrap_or_default());
        }
        if count == 3 {
            out.put(", ").decimal(stream);
        }
        out.put(")");
    } else if id | operation << 4 | stream << 8 == immediate {
        write!(out, "sendmsg({id}, {operation}, {stream})");
    } else {
        out.decimal(immediate);
    }
}

pub fn parse(reader: &mut Reader, target: Target) -> Parsed<u32> {
    if !reader.eat_call("sendmsg") {
        return super::raw(reader);
    }
    let at = reader.at;
    let named = MESSAGES.parse(reader, target)?;
    let id = named
        .map_or_else(|| reader.number_in(0..=max_id(target).into()), |id| Ok(id.into()))?
        as u32;
    let (mut operation, mut stream, mut count) = (0, 0, 1);
    if reader.eat(b',') {
        let names = if id == SYSTEM { &SYSTEM_OPERATIONS } else { &GEOMETRY_OPERATIONS };
        operation = names
            .parse(reader, target)?
            .map_or_else(|| reader.number_in(0..=7), |named| Ok(named.into()))?
            as u32;
        count = 2;
        if reader.eat(b',') {
            (stream, count) = (reader.number_in(0..=3)? as u32, 3);
        }
    }
    reader.expect(b')')?;
    // A message given by number is the author's business.
    let is_valid = argument_count(id, operation, target)
        .is_some_and(|most| count <= most && count >= most.min(2));
    if named.is_some() && !is_valid {
        return fault(at, "the operation or stream does not suit this message");
    }
    Ok(id | operation << 4 | stream << 8)
}
