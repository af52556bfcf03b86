//! The copy engine's queues.

mod packet;
#[cfg(test)]
mod tests;
mod transfer;

use wavesmith_isa::{Generation, Target};
use wavesmith_memory::View;

use self::packet::{MAX_DWORDS, Packet, WRITE_DATA};
use crate::{Host, QueueDescriptor, QueueError, QueueEvent, now};

pub(crate) struct SdmaQueue {
    generation: Generation,
    /// In bytes, and never wrapped.
    read_index: u64,
}

impl SdmaQueue {
    pub fn new(target: Target) -> Self {
        Self { generation: target.generation(), read_index: 0 }
    }

    /// Executes packets up to `write_index`, and says whether it got any further.
    pub fn advance(
        &mut self,
        ring: &QueueDescriptor,
        write_index: u64,
        view: &mut View,
        host: &dyn Host,
        tell: &dyn Fn(QueueEvent),
    ) -> Result<bool, QueueError> {
        let start = self.read_index;
        while self.read_index < write_index {
            let submitted = write_index - self.read_index;
            if submitted > ring.ring_bytes {
                return Err(QueueError::Packet(format!(
                    "{submitted} bytes were submitted to an SDMA ring of {}",
                    ring.ring_bytes
                )));
            }
            let mut words = [0; MAX_DWORDS];
            for (word, offset) in words.iter_mut().zip((0..submitted).step_by(4)) {
                *word = view
                    .load_u32(ring.ring + self.read_index.wrapping_add(offset) % ring.ring_bytes)?;
            }
            let (packet, dwords) = Packet::decode(&words, self.generation)?;
            if 4 * dwords > submitted {
                return Err(QueueError::Packet(format!(
                    "only {submitted} bytes of an SDMA packet of {} were submitted",
                    4 * dwords
                )));
            }
            if !execute(packet, &words, view, host, tell)? {
                break;
            }
            self.read_index += 4 * dwords;
            view.store_u64(ring.read_pointer, self.read_index)?;
        }
        Ok(self.read_index != start)
    }
}

/// False means that the packet is still waiting.
fn execute(
    packet: Packet,
    words: &[u32],
    view: &mut View,
    host: &dyn Host,
    tell: &dyn Fn(QueueEvent),
) -> Result<bool, QueueError> {
    let mut copy = |from, to, bytes| {
        tell(QueueEvent::Write { to, bytes, from: Some(from) });
        transfer::copy(view, from, to, bytes)
    };
    match packet {
        Packet::Nothing => {}
        Packet::Copy { from, to, bytes } => copy(from, to, bytes)?,
        Packet::CopyBox { from, to, row_bytes, rows, slices } => {
            for (slice, row) in (0..slices).flat_map(|slice| (0..rows).map(move |row| (slice, row)))
            {
                let [from, to] = [from, to]
                    .map(|w| w.address.wrapping_add(slice * w.slice_pitch + row * w.row_pitch));
                copy(from, to, row_bytes)?;
            }
        }
        Packet::Fill { to, pattern, bytes } => {
            tell(QueueEvent::Write { to, bytes, from: None });
            transfer::fill(view, to, pattern, bytes)?;
        }
        Packet::Write { to, dwords } => {
            tell(QueueEvent::Write { to, bytes: 4 * dwords as u64, from: None });
            let data = words[WRITE_DATA..][..dwords].iter().flat_map(|word| word.to_le_bytes());
            view.write(to, &data.collect::<Vec<_>>())?;
        }
        Packet::Fence { to, value } => {
            tell(QueueEvent::Signalling(to));
            view.store_u32(to, value)?;
            host.signalled(to);
        }
        Packet::Poll { address, mask, comparison, reference } => {
            let order = (view.load_u32(address)? & mask).cmp(&reference);
            // What was mapped before that word was written must be seen.
            view.refresh();
            if !crate::poll::is_satisfied(comparison, order).expect("parsing has checked it") {
                return Ok(false);
            }
            tell(QueueEvent::Awaited(address));
        }
        Packet::Add { to, amount } => {
            tell(QueueEvent::Signalling(to));
            view.fetch_add_u64(to, amount)?;
            host.signalled(to);
        }
        Packet::Timestamp { to } => view.store_u64(to, now())?,
        Packet::Interrupt { event } => host.interrupt(event),
    }
    Ok(true)
}
