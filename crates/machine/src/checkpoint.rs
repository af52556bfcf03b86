//! A machine in mid-run, as plain data.
//!
//! A dispatch is rebuilt from its packet, so only its progress is kept.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::{Arc, MutexGuard};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use wavesmith_engine::Workgroup;
use wavesmith_memory::{AddressSpace, Region};

use crate::dispatch::{Resident, Totals};
use crate::packet::Packet;
use crate::queue::{Activity, Queue};
use crate::workers::{Executor, Job};
use crate::{Device, Error, Machine, QueueDescriptor, QueueId, QueueKind};

/// Register files are stored as they lie, so only the version that wrote a file can read it.
const MAGIC: &str = concat!("wavesmith checkpoint ", env!("CARGO_PKG_VERSION"), "\n");
/// Memory is stored in pieces of this size, and pieces of zeroes are left out.
const PIECE: usize = 64 << 10;

/// All of a machine's memory, queues and waves at one moment.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    regions: Vec<SavedRegion>,
    queues: Vec<SavedQueue>,
    /// Whatever the caller wants to keep with it.
    #[serde(with = "serde_bytes")]
    pub attachment: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct SavedRegion {
    start: u64,
    len: u64,
    writable: bool,
    pieces: Vec<(u64, ByteBuf)>,
}

#[derive(Serialize, Deserialize)]
struct SavedQueue {
    id: QueueId,
    device: Device,
    /// The ring, its size, and the addresses of the read and write indices.
    layout: [u64; 4],
    enabled: bool,
    /// The packet in progress, without the signals that it no longer waits for.
    packet: Option<ByteBuf>,
    dispatch: Option<SavedDispatch>,
}

#[derive(Serialize, Deserialize)]
struct SavedDispatch {
    claimed: u64,
    /// The work of the threads that have left it.
    totals: Totals,
    shares: Vec<SavedShare>,
}

#[derive(Serialize, Deserialize)]
struct SavedShare {
    claim: Range<u64>,
    totals: Totals,
    /// Each workgroup's index and state.
    suspended: Vec<(u64, ByteBuf)>,
}

fn corrupt(cause: impl ToString) -> Error {
    Error::Checkpoint(cause.to_string())
}

impl Checkpoint {
    /// Writes it, compressed and with a checksum.
    pub fn write(&self, mut output: impl Write) -> io::Result<()> {
        output.write_all(MAGIC.as_bytes())?;
        let mut encoder = zstd::Encoder::new(output, 1)?;
        encoder.include_checksum(true)?;
        rmp_serde::encode::write(&mut encoder, self).map_err(io::Error::other)?;
        encoder.finish()?.flush()
    }

    /// Reads what [`write`](Self::write) wrote.
    pub fn read(mut input: impl Read) -> Result<Self, Error> {
        let mut magic = [0; MAGIC.len()];
        if input.read_exact(&mut magic).is_err() || magic != MAGIC.as_bytes() {
            return Err(corrupt("it is not from this version of wavesmith"));
        }
        rmp_serde::from_slice(&zstd::decode_all(input).map_err(corrupt)?).map_err(corrupt)
    }
}

impl Machine {
    /// Pauses the machine to copy it. Its queues must be AQL queues without doorbells, which
    /// belong to a driver, and without PM4 state. It may have no schedule, since a checkpoint counts
    /// the workgroups that have started and does not name them.
    pub fn checkpoint(&self) -> Result<Checkpoint, Error> {
        if self.shared.schedule.is_some() {
            return Err(Error::Scheduled);
        }
        self.paused(|executors| {
            let (regions, queues) = (self.space().regions(), self.shared.queues.all());
            Ok(Checkpoint {
                regions: regions
                    .iter()
                    .map(|r| save_region(self.space(), r))
                    .collect::<Result<_, _>>()?,
                queues: queues
                    .iter()
                    .map(|q| save_queue(q, executors))
                    .collect::<Result<_, _>>()?,
                attachment: Vec::new(),
            })
        })
    }

    /// Makes a machine that has no memory or queues yet go on from a checkpoint. Its engine and its
    /// number of threads may differ from the original's.
    pub fn restore(&self, checkpoint: &Checkpoint) -> Result<(), Error> {
        let space = self.space();
        for SavedRegion { start, len, writable, pieces } in &checkpoint.regions {
            space.allocate(*start, *len, true)?;
            pieces.iter().try_for_each(|(address, bytes)| space.write(*address, bytes))?;
            if !writable {
                space.make_read_only(*start, *len);
            }
        }
        self.paused(|executors| {
            checkpoint.queues.iter().try_for_each(|q| self.restore_queue(q, executors))
        })?;
        self.shared.sleep.nudge_all();
        Ok(())
    }

    fn restore_queue(
        &self,
        saved: &SavedQueue,
        executors: &mut [MutexGuard<Executor>],
    ) -> Result<(), Error> {
        let [ring, ring_bytes, read_pointer, write_pointer] = saved.layout;
        let (kind, doorbell) = (QueueKind::Aql, None);
        let descriptor =
            QueueDescriptor { kind, ring, ring_bytes, read_pointer, write_pointer, doorbell };
        let queue = self.add_queue(saved.id, &saved.device, descriptor)?;
        queue.set_enabled(saved.enabled);
        let Some(packet) = &saved.packet else { return Ok(()) };
        queue.resume(Packet::decode(packet[..].try_into().map_err(corrupt)?).map_err(corrupt)?);
        let Some(progress) = &saved.dispatch else { return Ok(()) };

        queue.advance(&mut self.space().view(), &self.shared);
        let dispatch = queue.activity().dispatch;
        let dispatch = dispatch.ok_or_else(|| corrupt("a dispatch cannot be started again"))?;
        dispatch.skip(progress.claimed);
        dispatch.contribute(progress.totals);
        for (share, executor) in progress.shares.iter().zip((0..executors.len()).cycle()) {
            let resident = |(index, bytes): &(u64, ByteBuf)| {
                let workgroup = Workgroup::restore(dispatch.shape, bytes)?;
                Some(Resident { place: dispatch.grid.place(*index), workgroup })
            };
            let suspended = share.suspended.iter().map(resident).collect::<Option<_>>();
            let suspended =
                suspended.ok_or_else(|| corrupt("a workgroup does not fit its kernel"))?;
            let mut job = Job::new(queue.clone(), dispatch.clone());
            job.take_over(share.claim.clone(), suspended, share.totals);
            executors[executor].jobs.push(job);
        }
        Ok(())
    }
}

fn save_region(space: &AddressSpace, Region { span, .. }: &Region) -> Result<SavedRegion, Error> {
    let (mut pieces, mut buffer) = (Vec::new(), vec![0; PIECE]);
    for address in (span.start..span.end()).step_by(PIECE) {
        let piece = &mut buffer[..(span.end() - address).min(PIECE as u64) as usize];
        space.read(address, piece)?;
        if *piece != [0; PIECE][..piece.len()] {
            pieces.push((address, piece.to_vec().into()));
        }
    }
    Ok(SavedRegion { start: span.start, len: span.len, writable: span.writable, pieces })
}

fn save_queue(queue: &Queue, executors: &[MutexGuard<Executor>]) -> Result<SavedQueue, Error> {
    let QueueDescriptor { ring, ring_bytes, read_pointer, write_pointer, .. } = queue.descriptor;
    if !queue.is_savable() {
        return Err(Error::Unsavable(queue.id));
    }
    let Activity { packet, dispatch, .. } = queue.activity();
    let dispatch = dispatch.map(|dispatch| {
        let save = |resident: &Resident| {
            (dispatch.grid.index(&resident.place), resident.workgroup.save().into())
        };
        let share = |job: &Job| SavedShare {
            claim: job.claim.clone(),
            totals: job.totals,
            suspended: job.suspended.iter().map(save).collect(),
        };
        let jobs = executors.iter().flat_map(|executor| &executor.jobs);
        SavedDispatch {
            claimed: dispatch.grid.workgroups() - dispatch.unclaimed(),
            totals: dispatch.totals(),
            shares: jobs.filter(|job| Arc::ptr_eq(&job.dispatch, &dispatch)).map(share).collect(),
        }
    });
    Ok(SavedQueue {
        id: queue.id,
        device: queue.device.clone(),
        layout: [ring, ring_bytes, read_pointer, write_pointer],
        enabled: queue.is_enabled(),
        packet: packet.map(|packet| packet.encode().to_vec().into()),
        dispatch,
    })
}
