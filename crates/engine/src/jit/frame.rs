//! What generated code reaches through its fixed registers.
//!
//! `rbx` points at the wave and `r15` holds its budget. `rbp` points into the worker's arena:
//!
//! ```text
//! Frame | ... spill slots | sink
//!                         ^ rbp
//! ```
//!
//! A guard that fails yields `rbp` as the host pointer. The fast path then runs harmlessly on the
//! sink, and the slow path puts the result right afterwards, so neither needs registers of its own.

use std::mem::offset_of;

use wavesmith_semantics::ir::{Lanes, MAX_ARGUMENTS, MAX_LANES};

use super::versions::Code;
use crate::cache::MAX_LINKS;
use crate::effects::Operands;

/// The bytes of the arena below `rbp`. They take up room only where they are touched.
pub const BELOW: usize = 64 << 20;
/// The bytes of spill slots that a region may use.
pub const SPILL_BYTES: usize = BELOW - size_of::<Frame>();
/// The bytes of the sink: more than any guard vouches for, even spread over the lanes of scratch.
pub const SINK_BYTES: usize = 8 << 20;

/// How many spans are remembered for loads, and again for stores.
pub const SPAN_SLOTS: usize = 512;

/// Guest addresses that are contiguous on the host. No more than 2 GiB, and empty when zeroed.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Span {
    pub start: u64,
    pub len: u64,
    pub host: usize,
    /// How many more slow paths may be put down to the span having been missing.
    pub grace: u32,
}

/// Consecutive waves that run in turn.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Batch {
    /// The addresses of the registers of the workgroup's wave 0, and of the batch's first and last.
    pub origin: usize,
    pub first: usize,
    pub last: usize,
    /// The address of the first one's scratch.
    pub first_scratch: usize,
    /// From one wave's registers to the next's, and likewise for scratch.
    pub wave_bytes: usize,
    pub scratch_bytes: usize,
    /// What the waves before the one that runs have spent of their budgets.
    pub spent: i64,
    /// They pass a barrier together while they have spent less than this.
    pub allowance: i64,
    /// How the waves before the one that runs have stopped, in this round.
    pub stop: u32,
    /// Not zero if a wave has gone on from one translation to another.
    pub has_gone_on: u32,
}

impl Batch {
    /// The wave whose registers are at an address.
    #[inline]
    pub fn wave_at(&self, address: usize) -> usize {
        ((address - self.origin) as u32 / self.wave_bytes as u32) as usize
    }
}

/// A worker's state, as far as generated code uses it.
#[repr(C)]
pub struct Frame {
    /// For slow paths and helpers.
    pub operands: Operands,
    /// A strip's offsets, for a scattered access.
    pub offsets: Lanes,
    /// A strip's data, lane after lane, for a scattered access.
    pub staged: [u32; MAX_LANES],
    /// The part of the spent budget that was not instructions.
    pub penalties: i64,
    /// The strips that the accesses of rings have had, less what their slow paths have cost.
    pub ring_credit: u64,
    /// Not zero if a wave seems to have waited for memory to change.
    pub has_polled: u8,
    /// The session, while generated code runs; else null.
    pub session: *mut (),
    /// The link of the code that runs.
    pub running: u32,
    /// The host instruction and the guest address of the last host fault.
    pub vanished_at: usize,
    pub vanished_address: u64,
    /// The routine that saves the registers and calls into Rust.
    pub outcall: usize,
    /// The workgroup's tallies, or else the sink.
    pub tallies: usize,
    pub batch: Batch,
    pub lds: Span,
    /// `len` counts one lane's bytes.
    pub scratch: Span,
    /// The span that each guard met last.
    pub spans: [Span; 2 * SPAN_SLOTS],
    /// The kernel's arguments, for specialised code.
    pub arguments: [u32; MAX_ARGUMENTS],
    /// By link, the address of its machine code, or zero; and what that is part of.
    pub entries: [usize; MAX_LINKS],
    pub codes: [*const Code; MAX_LINKS],
}

const fn at(offset: usize) -> i32 {
    offset as i32 - BELOW as i32
}

// Displacements from `rbp`.
pub const START: i32 = at(0);
pub const MASK: i32 = at(offset_of!(Frame, operands.mask));
pub const BASE: i32 = at(offset_of!(Frame, operands.base));
pub const NOTED: i32 = at(offset_of!(Frame, operands.noted));
pub const OFFSETS: i32 = at(offset_of!(Frame, offsets));
pub const STAGED: i32 = at(offset_of!(Frame, staged));
pub const PENALTIES: i32 = at(offset_of!(Frame, penalties));
pub const RING_CREDIT: i32 = at(offset_of!(Frame, ring_credit));
pub const HAS_POLLED: i32 = at(offset_of!(Frame, has_polled));
pub const VANISHED_AT: i32 = at(offset_of!(Frame, vanished_at));
pub const OUTCALL: i32 = at(offset_of!(Frame, outcall));
pub const TALLIES: i32 = at(offset_of!(Frame, tallies));
pub const BATCH: i32 = at(offset_of!(Frame, batch));
pub const RUNNING: i32 = at(offset_of!(Frame, running));
pub const ENTRIES: i32 = at(offset_of!(Frame, entries));
pub const LDS: i32 = at(offset_of!(Frame, lds));
pub const SCRATCH: i32 = at(offset_of!(Frame, scratch));

// Displacements from a span.
pub const SPAN_START: i32 = offset_of!(Span, start) as i32;
pub const SPAN_LEN: i32 = offset_of!(Span, len) as i32;
pub const SPAN_HOST: i32 = offset_of!(Span, host) as i32;

pub const fn kernel_argument(index: u16) -> i32 {
    at(offset_of!(Frame, arguments) + index as usize * size_of::<u32>())
}

pub const fn span(slot: usize) -> i32 {
    at(offset_of!(Frame, spans) + slot * size_of::<Span>())
}

pub const fn hook_scalar(index: usize) -> i32 {
    at(offset_of!(Frame, operands.scalars) + index * size_of::<u64>())
}

pub const fn argument(dword: usize, lane: usize) -> i32 {
    at(offset_of!(Frame, operands.dwords) + dword * size_of::<Lanes>() + lane * 4)
}

pub const fn result(dword: usize, lane: usize) -> i32 {
    at(offset_of!(Frame, operands.results) + dword * size_of::<Lanes>() + lane * 4)
}
