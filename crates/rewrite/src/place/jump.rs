//! The instructions that take a wave to a body and back.

use wavesmith_isa::Value;

use crate::body::{Body, emit};
use crate::scratch::Borrowed;

pub const BRANCH_BYTES: u64 = 4;
/// How far an `s_branch` surely gets, in either direction.
pub const REACH: u64 = 4 * i16::MAX as u64 - BRANCH_BYTES;

const S_BRANCH: u32 = 0xbfa0_0000;

/// An `s_branch` at `from`, which must be within [`REACH`] of `to`.
pub fn branch(from: u64, to: u64) -> [u8; 4] {
    let dwords = i16::try_from((to as i64 - (from + BRANCH_BYTES) as i64) / 4);
    (S_BRANCH | u32::from(dwords.expect("routes stay within reach") as u16)).to_le_bytes()
}

/// The size of a [`long`] jump, through a pair of SGPRs that is shared or not.
pub fn long_bytes(is_shared: bool) -> u64 {
    if is_shared { 24 } else { 16 }
}

/// A jump at `from` over any distance, which leaves SCC alone. `s_add_pc_i64` would be shorter,
/// but enough of those make A0 fault.
pub fn long(from: u64, to: u64, Borrowed { register: pair, is_shared }: Borrowed) -> Vec<u8> {
    let mut body = Body::default();
    if is_shared {
        body.wait_for_sgprs();
    }
    emit!(body, "s_get_pc_i64", pair);
    let base = from + body.len() as u64;
    let operation = if to >= base { "s_add_nc_u64" } else { "s_sub_nc_u64" };
    emit!(body, operation, pair, pair, Value::Literal(to.abs_diff(base) as u32));
    emit!(body, "s_set_pc_i64", pair);
    body.finish().expect("these instructions take any pair")
}
