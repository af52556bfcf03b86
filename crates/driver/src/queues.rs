//! Queues and their doorbells.

use std::sync::Arc;

use rustix::io::Errno;
use wavesmith_machine::{Device, Machine, QueueDescriptor, QueueId, QueueKind};

use crate::Gpus;
use crate::ioctl::{Error, INVALID, Result};
use crate::kfd::abi::{self, CreateQueue, UpdateQueue};
use crate::pages::{DeviceFile, Pages};

/// Each GPU has two pages of doorbells.
const DOORBELLS: usize = 1024;

struct Queue {
    id: QueueId,
    ring: (u64, u32),
}

pub struct Queues {
    doorbells: Vec<&'static Arc<Pages>>,
    /// By KFD's queue id, which is also the index of the doorbell.
    queues: Vec<Option<Queue>>,
}

impl Queues {
    pub fn new(file: &DeviceFile, gpus: &Gpus) -> rustix::io::Result<Self> {
        let allocate = |_| Ok(&*Box::leak(Box::new(file.allocate(8 * DOORBELLS as u64)?)));
        let doorbells = (0..gpus.count).map(allocate).collect::<rustix::io::Result<_>>()?;
        Ok(Self { doorbells, queues: (0..DOORBELLS).map(|_| None).collect() })
    }

    pub fn doorbells(&self, gpu: u32) -> Arc<Pages> {
        self.doorbells[gpu as usize].clone()
    }

    pub fn create(
        &mut self,
        machine: &Machine,
        device: &Device,
        gpu: u32,
        request: &mut CreateQueue,
    ) -> Result {
        let kind = match request.queue_type {
            abi::QUEUE_TYPE_COMPUTE_AQL => QueueKind::Aql,
            abi::QUEUE_TYPE_SDMA | abi::QUEUE_TYPE_SDMA_XGMI | abi::QUEUE_TYPE_SDMA_BY_ENG_ID => {
                QueueKind::Sdma
            }
            abi::QUEUE_TYPE_COMPUTE => QueueKind::Pm4,
            _ => return Err(INVALID),
        };
        let slot = self.queues.iter().position(Option::is_none).ok_or(Errno::NOMEM)?;
        let doorbells = self.doorbells[gpu as usize];
        let descriptor = QueueDescriptor {
            kind,
            ring: request.ring_base_address,
            ring_bytes: request.ring_size.into(),
            read_pointer: request.read_pointer_address,
            write_pointer: request.write_pointer_address,
            doorbell: Some(&doorbells.words()[slot]),
        };
        let id = machine
            .create_queue(device, descriptor)
            .map_err(|error| Error::Queue(error.to_string()))?;
        self.queues[slot] =
            Some(Queue { id, ring: (request.ring_base_address, request.ring_size) });
        request.queue_id = slot as u32;
        request.doorbell_offset = doorbells.offset().ok_or(INVALID)? + 8 * slot as u64;
        Ok(())
    }

    /// A queue with no ring, or no share of the GPU, is suspended.
    pub fn update(&self, machine: &Machine, request: &UpdateQueue) -> Result {
        let queue = self.get(request.queue_id)?;
        let enabled = request.queue_percentage & 0xff != 0
            && request.ring_base_address != 0
            && request.ring_size != 0;
        if enabled && (request.ring_base_address, request.ring_size) != queue.ring {
            return Err(Error::Unmodelled("moving a queue's ring".into()));
        }
        machine.set_queue_enabled(queue.id, enabled).map_err(|_| INVALID)
    }

    pub fn destroy(&mut self, machine: &Machine, queue_id: u32) -> Result {
        machine.destroy_queue(self.get(queue_id)?.id).map_err(|_| INVALID)?;
        self.queues[queue_id as usize] = None;
        Ok(())
    }

    pub fn check(&self, queue_id: u32) -> Result {
        self.get(queue_id).map(drop)
    }

    fn get(&self, queue_id: u32) -> Result<&Queue> {
        self.queues.get(queue_id as usize).and_then(Option::as_ref).ok_or(INVALID)
    }
}
