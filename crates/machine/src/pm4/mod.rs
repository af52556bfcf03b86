//! PM4 packets, from a ring of their own or from an AQL packet's indirect buffer.
//!
//! The layouts are those of the compute engine in Linux's `soc15d.h` and `nvd.h`. Each packet
//! finishes before the next starts, so the ones that only order or flush have nothing left to do.

mod registers;

use std::fmt::Display;

use registers::Registers;
use wavesmith_memory::View;

use crate::dispatch::{Launcher, Origin};
use crate::queue::Context;
use crate::{QueueError, now};

const NOP: u32 = 0x10;
const DISPATCH_DIRECT: u32 = 0x15;
const DISPATCH_INDIRECT: u32 = 0x16;
const PRED_EXEC: u32 = 0x23;
const WRITE_DATA: u32 = 0x37;
const WAIT_REG_MEM: u32 = 0x3c;
const INDIRECT_BUFFER: u32 = 0x3f;
const EVENT_WRITE: u32 = 0x46;
const RELEASE_MEM: u32 = 0x49;
const ACQUIRE_MEM: u32 = 0x58;
const SET_SH_REG: u32 = 0x76;
const WAIT_REG_MEM64: u32 = 0x93;

const CS_PARTIAL_FLUSH: u32 = 7;
/// A NOP with this count has no body.
const EMPTY_COUNT: u32 = 0x3fff;
/// An indirect buffer with this bit takes the place of the one that names it.
const CHAIN: u32 = 1 << 20;
/// The ring, and two levels of indirect buffers.
const MAX_DEPTH: usize = 3;
/// Chained buffers can loop, so other queues get a turn after this many packets.
const PACKETS_PER_TURN: usize = 4096;

fn unmodelled<T>(what: impl Display) -> Result<T, QueueError> {
    Err(QueueError::Packet(format!("{what} is not modelled")))
}

fn wide(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// A run of packets. Its indices count dwords.
struct Buffer {
    address: u64,
    /// Wraps an index into a ring; all ones for an indirect buffer.
    mask: u64,
    position: u64,
    end: u64,
}

impl Buffer {
    fn dword(&self, view: &mut View, offset: u64) -> Result<u32, QueueError> {
        Ok(view.load_u32(self.address.wrapping_add(4 * ((self.position + offset) & self.mask)))?)
    }

    /// The opcode, body and length of the next packet. A NOP's body is not read.
    fn packet(&self, view: &mut View) -> Result<(u32, Vec<u32>, u64), QueueError> {
        let header = self.dword(view, 0)?;
        let (opcode, len) = match (header >> 30, header >> 8 & 0xff, header >> 16 & 0x3fff) {
            (2, ..) | (3, NOP, EMPTY_COUNT) => (NOP, 1),
            (3, opcode, count) => (opcode, u64::from(count) + 2),
            (kind, ..) => return unmodelled(format_args!("PM4 packet type {kind}")),
        };
        let left = self.end - self.position;
        if len > left {
            return Err(QueueError::Packet(format!(
                "a PM4 packet has {len} dwords, but {left} are left"
            )));
        }
        let body = (1..if opcode == NOP { 1 } else { len }).map(|offset| self.dword(view, offset));
        Ok((opcode, body.collect::<Result<_, _>>()?, len))
    }
}

/// A packet interpreter, with its registers and its stack of buffers.
#[derive(Default)]
pub(crate) struct Pm4 {
    registers: Registers,
    buffers: Vec<Buffer>,
    /// The address that it waits on.
    awaited: Option<u64>,
}

impl Pm4 {
    /// An interpreter whose outermost buffer is a ring.
    pub fn with_ring(address: u64, bytes: u64) -> Self {
        Self {
            buffers: vec![Buffer { address, mask: bytes / 4 - 1, position: 0, end: 0 }],
            ..Self::default()
        }
    }

    pub fn has_state(&self) -> bool {
        !self.buffers.is_empty() || self.registers != Registers::default()
    }

    pub fn awaited(&self) -> Option<u64> {
        self.awaited
    }

    /// How far it has got in its ring.
    pub fn read_index(&self) -> u64 {
        self.buffers[0].position
    }

    /// Works through its ring up to `write_index`.
    pub fn advance(
        &mut self,
        write_index: u64,
        launcher: &mut Launcher,
        cx: &mut Context,
    ) -> Result<(), QueueError> {
        self.buffers[0].end = write_index.max(self.buffers[0].end);
        let origin = Origin {
            queue: cx.queue.id,
            queue_address: 0,
            packet_address: 0,
            packet_index: self.read_index(),
            slot: 0,
        };
        self.run(origin, launcher, cx)?;
        // The packets of an indirect buffer may lie in the ring, so that keeps its space till the end.
        if cx.has_moved && self.buffers.len() == 1 && launcher.running().is_none() {
            let wrapped = self.read_index() & self.buffers[0].mask;
            cx.view.store_u32(cx.queue.descriptor.read_pointer, wrapped as u32)?;
        }
        Ok(())
    }

    /// Makes an indirect buffer the next to run.
    pub fn call(&mut self, address: u64, dwords: u32) -> Result<(), QueueError> {
        if self.buffers.len() == MAX_DEPTH {
            return Err(QueueError::Packet("PM4 indirect buffers are nested too deeply".into()));
        }
        self.buffers.push(Buffer { address, mask: u64::MAX, position: 0, end: dwords.into() });
        Ok(())
    }

    /// Executes packets until it must wait, and says whether none is left.
    pub fn run(
        &mut self,
        origin: Origin,
        launcher: &mut Launcher,
        cx: &mut Context,
    ) -> Result<bool, QueueError> {
        for _ in 0..PACKETS_PER_TURN {
            cx.has_moved |= launcher.running().is_some_and(|dispatch| dispatch.is_finished());
            if !launcher.is_free(cx) {
                break;
            }
            while self
                .buffers
                .pop_if(|buffer| buffer.position >= buffer.end && buffer.mask == u64::MAX)
                .is_some()
            {}
            let Some(buffer) =
                self.buffers.last_mut().filter(|buffer| buffer.position < buffer.end)
            else {
                return Ok(true);
            };
            cx.view.refresh();
            let (opcode, body, len) = buffer.packet(cx.view)?;
            self.awaited = unmet_wait(opcode, &body, cx.view)?;
            if self.awaited.is_some() {
                break;
            }
            buffer.position += len;
            cx.has_moved = true;
            match (opcode, &body[..]) {
                // We are the first of a GPU's dies, and do the work of all.
                (PRED_EXEC, &[control]) if control >> 24 & 1 == 0 => {
                    buffer.position += u64::from(control & 0x3fff)
                }
                (INDIRECT_BUFFER, &[low, high, control]) => {
                    self.buffers.pop_if(|buffer| control & CHAIN != 0 && buffer.mask == u64::MAX);
                    self.call(wide(low & !3, high & 0xffff), control & 0xf_ffff)?;
                }
                (SET_SH_REG, [first, values @ ..]) => {
                    self.registers.set(*first as u16 as usize, values)?
                }
                (DISPATCH_DIRECT, &[x, y, z, initiator]) => {
                    self.dispatch([x, y, z], initiator, origin, launcher, cx)?
                }
                (DISPATCH_INDIRECT, &[low, high, initiator]) => {
                    let mut size =
                        |axis: u64| cx.view.load_u32(wide(low, high).wrapping_add(4 * axis));
                    self.dispatch([size(0)?, size(1)?, size(2)?], initiator, origin, launcher, cx)?;
                }
                _ => execute(opcode, &body, cx)?,
            }
        }
        Ok(false)
    }

    fn dispatch(
        &self,
        size: [u32; 3],
        initiator: u32,
        origin: Origin,
        launcher: &mut Launcher,
        cx: &mut Context,
    ) -> Result<(), QueueError> {
        match self.registers.launch(cx.queue.device.target, size, initiator)? {
            Some((launch, source)) => launcher.start(&launch, source, origin, cx),
            None => Ok(()),
        }
    }
}

/// The address that a packet waits on, if it is a wait whose condition does not hold yet.
fn unmet_wait(opcode: u32, body: &[u32], view: &mut View) -> Result<Option<u64>, QueueError> {
    let (control, address, reference, mask) = match (opcode, body) {
        (WAIT_REG_MEM, &[control, low, high, reference, mask, _]) => {
            (control, wide(low, high), reference.into(), mask.into())
        }
        (WAIT_REG_MEM64, &[control, low, high, r0, r1, m0, m1, _]) => {
            (control, wide(low, high), wide(r0, r1), wide(m0, m1))
        }
        _ => return Ok(None),
    };
    let seen = match (control >> 4 & 3, control >> 6 & 3) {
        (1, 0 | 3) if opcode == WAIT_REG_MEM => view.load_u32(address)?.into(),
        (1, 0 | 3) => view.load_u64(address)?,
        // Writing one register and waiting on another is how the host's writes are flushed.
        (0, 1) => return Ok(None),
        _ => return unmodelled("waiting on a register"),
    };
    let order = (seen & mask).cmp(&reference);
    let holds = crate::poll::is_satisfied(control & 7, order)
        .map_or_else(|| unmodelled("wait function 7"), Ok)?;
    Ok((!holds).then_some(address))
}

/// Executes a packet that needs none of the interpreter's state.
fn execute(opcode: u32, body: &[u32], cx: &mut Context) -> Result<(), QueueError> {
    match (opcode, body) {
        (NOP, _) | (PRED_EXEC, [_]) | (WAIT_REG_MEM, [_, _, _, _, _, _]) => {}
        (WAIT_REG_MEM64, [_, _, _, _, _, _, _, _]) => {}
        (EVENT_WRITE, [event]) if event & 0x3f == CS_PARTIAL_FLUSH => {}
        // Our only cache is the one of translations.
        (ACQUIRE_MEM, _) => cx.shared.space.code_changed(),
        (WRITE_DATA, &[control, low, high, ref data @ ..])
            if matches!(control >> 8 & 0xf, 1 | 2 | 5) =>
        {
            let step = if control >> 16 & 1 == 0 { 4 } else { 0 };
            for (index, &value) in (0..).zip(data) {
                cx.view.store_u32(wide(low, high).wrapping_add(step * index), value)?;
            }
        }
        (RELEASE_MEM, &[_, control, low, high, data_low, data_high, context]) => {
            match control >> 29 {
                0 => {}
                1 => cx.view.store_u32(wide(low, high), data_low)?,
                2 => cx.view.store_u64(wide(low, high), wide(data_low, data_high))?,
                3 => cx.view.store_u64(wide(low, high), now())?,
                other => return unmodelled(format_args!("RELEASE_MEM's data selector {other}")),
            }
            if matches!(control >> 24 & 7, 1 | 2 | 4) {
                cx.shared.host.interrupt(if context == 0 { data_low } else { context });
            }
        }
        _ => {
            return unmodelled(format_args!(
                "PM4 opcode {opcode:#04x} with the body {:x?}",
                &body[..body.len().min(8)]
            ));
        }
    }
    Ok(())
}
