//! The packet processor of an AQL queue.
//!
//! Packets run one after another, as if each had its barrier bit set. A packet keeps its slot
//! until it completes, because a kernel may read its own.

mod kernels;
pub mod packet;
mod pm4;
pub mod signal;

use std::sync::Arc;

use kernels::Kernels;
use packet::{Command, Launch, Packet};
use wavesmith_memory::View;

use crate::dispatch::{Dispatch, Origin};
use crate::machine::Shared;
use crate::queue::Queue;
use crate::{DispatchStats, QueueError, now};

/// How far `amd_queue_t` starts before its read index.
const READ_INDEX_OFFSET: u64 = 128;

/// The packet at the read index, once it has been read.
struct Current {
    packet: Packet,
    started: u64,
    dispatch: Option<Arc<Dispatch>>,
}

pub(crate) struct AqlQueue {
    read_index: u64,
    current: Option<Current>,
    kernels: Kernels,
}

impl AqlQueue {
    pub fn new(read_index: u64) -> Self {
        Self { read_index, current: None, kernels: Kernels::default() }
    }

    pub fn read_index(&self) -> u64 {
        self.read_index
    }

    /// The packet in progress.
    pub fn packet(&self) -> Option<Packet> {
        self.current.as_ref().map(|current| current.packet)
    }

    /// Takes `packet` as the one at the read index.
    pub fn begin(&mut self, packet: Packet) {
        self.current = Some(Current { packet, started: now(), dispatch: None });
    }

    /// The dispatch in progress.
    pub fn dispatch(&self) -> Option<&Arc<Dispatch>> {
        self.current.as_ref()?.dispatch.as_ref()
    }

    /// Gets as far towards `write_index` as it can without waiting, and says whether it moved.
    pub fn advance(
        &mut self,
        queue: &Queue,
        write_index: u64,
        view: &mut View,
        shared: &Shared,
    ) -> Result<bool, QueueError> {
        let ring = &queue.descriptor;
        let mut moved = false;
        while self.current.is_some() || self.read_index < write_index {
            let slot =
                ring.ring + (self.read_index.wrapping_mul(packet::SIZE) & (ring.ring_bytes - 1));
            if self.current.is_none() {
                // Producers reserve a slot first, and write its header last.
                if view.load_u32(slot)? as u8 == packet::INVALID {
                    break;
                }
                view.refresh();
                self.begin(Packet::decode(view.read_array(slot)?)?);
                moved = true;
            }
            let had_dispatch = self.dispatch().is_some();
            let Some(Current { packet, started, .. }) = self.execute(queue, slot, view, shared)?
            else {
                return Ok(moved || had_dispatch != self.dispatch().is_some());
            };
            self.read_index += 1;
            view.store_u32(slot, packet::INVALID.into())?;
            view.store_u64(ring.read_pointer, self.read_index)?;
            if packet.completion != 0 {
                signal::complete(view, &*shared.host, packet.completion, started)?;
            }
            moved = true;
        }
        Ok(moved)
    }

    /// Works on the current packet, and returns it when it is done.
    fn execute(
        &mut self,
        queue: &Queue,
        slot: u64,
        view: &mut View,
        shared: &Shared,
    ) -> Result<Option<Current>, QueueError> {
        let Some(current) = &mut self.current else { return Ok(None) };
        let done = match (&mut current.packet.command, &current.dispatch) {
            (_, Some(dispatch)) if dispatch.is_finished() => {
                self.kernels.record(dispatch, view, shared);
                true
            }
            (_, Some(_)) => false,
            (Command::Dispatch(launch), None) => {
                if is_clear(view, launch.dependency)? {
                    let origin = Origin {
                        queue: queue.id,
                        queue_address: queue
                            .descriptor
                            .read_pointer
                            .wrapping_sub(READ_INDEX_OFFSET),
                        packet_address: slot,
                        packet_index: self.read_index,
                        slot: ((slot - queue.descriptor.ring) / packet::SIZE) as u32,
                    };
                    let dispatch = self.kernels.start(launch, origin, queue, view, shared)?;
                    (current.started, current.dispatch) = (dispatch.started, Some(dispatch));
                }
                false
            }
            (Command::BarrierAnd(signals), _) => {
                for signal in &mut *signals {
                    if is_clear(view, *signal)? {
                        *signal = 0;
                    }
                }
                *signals == [0; 5]
            }
            (Command::BarrierOr(signals), _) => {
                let mut done = *signals == [0; 5];
                for &signal in signals.iter().filter(|&&signal| signal != 0) {
                    done |= is_clear(view, signal)?;
                }
                done
            }
            (&mut Command::BarrierValue { signal, value, mask, condition }, _) => {
                signal == 0 || compare(signal::value(view, signal)? & mask, condition, value)?
            }
            (&mut Command::Pm4 { address, dwords }, _) => {
                pm4::execute(view, address, dwords)?;
                true
            }
        };
        Ok(self.current.take_if(|_| done))
    }
}

impl Kernels {
    fn start(
        &mut self,
        launch: &Launch,
        origin: Origin,
        queue: &Queue,
        view: &mut View,
        shared: &Shared,
    ) -> Result<Arc<Dispatch>, QueueError> {
        self.forget_unloaded(view.space().code_epoch());
        let target = || shared.host.code_target(launch.kernel).unwrap_or(queue.device.target);
        let known = self.get(launch.kernel, target);
        match Dispatch::new(launch, origin, &queue.device, known.target, shared.precision, view) {
            Ok(dispatch) => Ok(Arc::new(dispatch.expecting(known.workgroup_nanos))),
            Err(error) => {
                let kernel = wavesmith_object::demangle(&self.name(view, launch.kernel));
                Err(QueueError::Launch { kernel, error })
            }
        }
    }

    fn record(&mut self, dispatch: &Dispatch, view: &mut View, shared: &Shared) {
        let (totals, kernel) = (dispatch.totals(), dispatch.launch.kernel);
        let known = self.get(kernel, || dispatch.shape.context.target);
        known.workgroup_nanos = Some(totals.busy_nanos / dispatch.grid.workgroups());
        if shared.statistics {
            let run_nanos = (now() - dispatch.started).saturating_sub(totals.compile_nanos);
            shared.host.dispatch_finished(DispatchStats {
                kernel: self.name(view, kernel),
                waves: totals.waves,
                wave_instructions: totals.wave_instructions,
                compile_seconds: totals.compile_nanos as f64 / 1e9,
                run_seconds: run_nanos as f64 / 1e9,
            });
        }
    }
}

fn is_clear(view: &mut View, signal: u64) -> Result<bool, QueueError> {
    Ok(signal == 0 || signal::value(view, signal)? == 0)
}

fn compare(seen: i64, condition: u32, value: i64) -> Result<bool, QueueError> {
    match condition {
        0 => Ok(seen == value),
        1 => Ok(seen != value),
        2 => Ok(seen < value),
        3 => Ok(seen >= value),
        _ => Err(QueueError::Packet(format!("barrier condition {condition} does not exist"))),
    }
}
