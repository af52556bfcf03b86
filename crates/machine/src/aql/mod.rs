//! The packet processor of an AQL queue.
//!
//! Packets run one after another, as if each had its barrier bit set. A packet keeps its slot
//! until it completes, because a kernel may read its own.

pub mod packet;
pub mod signal;

use packet::{Command, Packet};

use crate::dispatch::{Launcher, Origin, Source};
use crate::pm4::Pm4;
use crate::queue::Context;
use crate::{QueueError, QueueEvent, now};

/// How far `amd_queue_t` starts before its read index.
pub(crate) const READ_INDEX_OFFSET: u64 = 128;

/// The packet at the read index, once it has been read.
struct Current {
    packet: Packet,
    started: u64,
    /// Whether its kernel or its PM4 buffer is under way.
    is_under_way: bool,
}

#[derive(Default)]
pub(crate) struct AqlQueue {
    read_index: u64,
    current: Option<Current>,
    pm4: Pm4,
}

impl AqlQueue {
    pub fn new(read_index: u64) -> Self {
        Self { read_index, ..Self::default() }
    }

    pub fn read_index(&self) -> u64 {
        self.read_index
    }

    /// The packet in progress.
    pub fn packet(&self) -> Option<Packet> {
        self.current.as_ref().map(|current| current.packet)
    }

    /// Whether PM4 packets have left state behind.
    pub fn has_pm4_state(&self) -> bool {
        self.pm4.has_state()
    }

    /// Takes `packet` as the one at the read index.
    pub fn begin(&mut self, packet: Packet) {
        self.current = Some(Current { packet, started: now(), is_under_way: false });
    }

    /// Gets as far towards `write_index` as it can without waiting.
    pub fn advance(
        &mut self,
        write_index: u64,
        launcher: &mut Launcher,
        cx: &mut Context,
    ) -> Result<(), QueueError> {
        let ring = cx.queue.descriptor;
        while self.current.is_some() || self.read_index < write_index {
            let offset = self.read_index.wrapping_mul(packet::SIZE) & (ring.ring_bytes - 1);
            let slot = ring.ring + offset;
            if self.current.is_none() {
                // Producers reserve a slot first, and write its header last.
                if cx.view.load_u32(slot)? as u8 == packet::INVALID {
                    break;
                }
                cx.view.refresh();
                self.begin(Packet::decode(cx.view.read_array(slot)?)?);
            }
            let origin = Origin {
                queue: cx.queue.id,
                queue_address: ring.read_pointer.wrapping_sub(READ_INDEX_OFFSET),
                packet_address: slot,
                packet_index: self.read_index,
                slot: (offset / packet::SIZE) as u32,
            };
            let Some(Current { packet, started, .. }) = self.execute(origin, launcher, cx)? else {
                break;
            };
            self.read_index += 1;
            cx.view.store_u32(slot, packet::INVALID.into())?;
            cx.view.store_u64(ring.read_pointer, self.read_index)?;
            if packet.completion != 0 {
                cx.tell(QueueEvent::Signalling(packet.completion.wrapping_add(signal::VALUE)));
                signal::complete(cx.view, &*cx.shared.host, packet.completion, started)?;
            }
            cx.has_moved = true;
        }
        Ok(())
    }

    /// Works on the current packet, and returns it when it is done.
    fn execute(
        &mut self,
        origin: Origin,
        launcher: &mut Launcher,
        cx: &mut Context,
    ) -> Result<Option<Current>, QueueError> {
        let Some(current) = &mut self.current else { return Ok(None) };
        let done = match &mut current.packet.command {
            Command::Dispatch(_) if current.is_under_way => launcher.is_free(cx),
            Command::Dispatch(launch) => {
                let (kernel, since) = (launch.kernel, current.started);
                let is_put_off = cx.shared.schedule.is_some_and(|schedule| {
                    schedule.puts_off(cx.queue, origin.packet_index, since, &cx.shared.space)
                        && launcher.has_symbol(cx.shared, kernel)
                });
                if !is_put_off && is_clear(cx, launch.dependency)? {
                    (launch.dependency, current.started, current.is_under_way) = (0, now(), true);
                    launcher.start(launch, Source::Memory, origin, cx)?;
                    cx.has_moved = true;
                }
                false
            }
            Command::BarrierAnd(signals) => {
                for signal in &mut *signals {
                    if is_clear(cx, *signal)? {
                        *signal = 0;
                    }
                }
                *signals == [0; 5]
            }
            Command::BarrierOr(signals) => {
                let mut done = *signals == [0; 5];
                for &signal in signals.iter().filter(|&&signal| signal != 0) {
                    done |= is_clear(cx, signal)?;
                }
                done
            }
            &mut Command::BarrierValue { signal, value, mask, condition } => {
                is_met(cx, signal, |seen| compare(seen & mask, condition, value))?
            }
            &mut Command::Pm4 { address, dwords } => {
                if !std::mem::replace(&mut current.is_under_way, true) {
                    self.pm4.call(address, dwords)?;
                }
                self.pm4.run(origin, launcher, cx)?
            }
        };
        Ok(self.current.take_if(|_| done))
    }
}

fn is_clear(cx: &mut Context, signal: u64) -> Result<bool, QueueError> {
    is_met(cx, signal, |value| Ok(value == 0))
}

/// Whether a wait for a signal, or for none, is over.
fn is_met(
    cx: &mut Context,
    signal: u64,
    accepts: impl FnOnce(i64) -> Result<bool, QueueError>,
) -> Result<bool, QueueError> {
    let is_met = signal != 0 && accepts(signal::value(cx.view, signal)?)?;
    if is_met {
        cx.tell(QueueEvent::Awaited(signal.wrapping_add(signal::VALUE)));
    }
    Ok(is_met || signal == 0)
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
