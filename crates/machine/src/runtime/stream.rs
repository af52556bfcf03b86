//! The producer's side of an AQL queue.

use serde::{Deserialize, Serialize};
use wavesmith_semantics::aperture;

use super::Error;
use crate::aql::READ_INDEX_OFFSET as READ_INDEX;
use crate::packet::{self, Packet};
use crate::{Device, Machine, QueueDescriptor, QueueId, QueueKind};

/// Offsets in ROCr's `amd_queue_t`, which older kernels read.
const WRITE_INDEX: u64 = 56;
const LDS_APERTURE: u64 = 64;
const SCRATCH_APERTURE: u64 = 68;
/// The ring follows that structure.
const RING: u64 = 4096;
const SLOTS: u64 = 256;

/// An AQL queue that one thread at a time submits to.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stream {
    id: QueueId,
    /// The address of its `amd_queue_t`.
    pub(super) address: u64,
}

impl Stream {
    pub(super) const BYTES: u64 = RING + SLOTS * packet::SIZE;

    pub(super) fn new(machine: &Machine, device: &Device, address: u64) -> Result<Self, Error> {
        // The memory may have been another stream's.
        machine.space().store_u64(address + WRITE_INDEX, 0)?;
        machine.space().store_u64(address + READ_INDEX, 0)?;
        machine.space().store_u32(address + LDS_APERTURE, (aperture::LDS >> 32) as u32)?;
        machine.space().store_u32(address + SCRATCH_APERTURE, (aperture::SCRATCH >> 32) as u32)?;
        let descriptor = QueueDescriptor {
            kind: QueueKind::Aql,
            ring: address + RING,
            ring_bytes: SLOTS * packet::SIZE,
            read_pointer: address + READ_INDEX,
            write_pointer: address + WRITE_INDEX,
            doorbell: None,
        };
        Ok(Self { id: machine.create_queue(device, descriptor)?, address })
    }

    /// The machine's name for it.
    pub fn id(&self) -> QueueId {
        self.id
    }

    /// How many packets have completed.
    pub fn read_index(&self, machine: &Machine) -> Result<u64, Error> {
        Ok(machine.space().load_u64(self.address + READ_INDEX)?)
    }

    /// Adds a packet. There is room for 256 that have not completed.
    pub fn submit(&self, machine: &Machine, packet: &Packet) -> Result<(), Error> {
        self.submit_bytes(machine, &packet.encode())
    }

    /// Adds a packet, whatever its bytes.
    pub fn submit_bytes(&self, machine: &Machine, bytes: &[u8; 64]) -> Result<(), Error> {
        let space = machine.space();
        let index = space.load_u64(self.address + WRITE_INDEX)?;
        if index.wrapping_sub(self.read_index(machine)?) >= SLOTS {
            return Err(Error::QueueFull);
        }
        space.write(self.address + RING + index % SLOTS * packet::SIZE, bytes)?;
        space.store_u64(self.address + WRITE_INDEX, index.wrapping_add(1))?;
        machine.wake();
        Ok(())
    }
}
