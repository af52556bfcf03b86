//! Why a queue stopped.

use std::fmt;

use super::{CodeLocation, Namer, printable};
use crate::dispatch::{Dispatch, Place};
use crate::machine::Shared;
use crate::{QueueError, QueueId};

/// An error that has stopped a queue. It displays as the whole report.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The queue, or queue 0 if the fault is no queue's.
    pub queue: QueueId,
    /// What happened.
    pub kind: FaultKind,
}

/// Whose fault it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// A kernel's.
    Wave(Box<WaveFault>),
    /// A packet's.
    Packet {
        /// Its index, in an AQL queue.
        packet: Option<u64>,
        /// What is wrong with it.
        error: QueueError,
    },
    /// Ours: a worker thread panicked.
    Internal,
}

/// An instruction that could not be executed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WaveFault {
    /// The kernel's name, demangled, or its address.
    pub kernel: String,
    /// The instruction.
    pub location: CodeLocation,
    /// The workgroup's id.
    pub workgroup: [u32; 3],
    /// The wave's place in the workgroup.
    pub wave: usize,
    /// The lane, where one is to blame.
    pub lane: Option<usize>,
    /// What went wrong.
    pub cause: wavesmith_engine::FaultKind,
    /// The kernel's arguments that may be pointers, as [`Namer::pointers`] gives them.
    pub pointers: Vec<(String, u64)>,
    /// In a deadlock, where each wave of the workgroup waits.
    pub waits: Vec<(usize, CodeLocation)>,
}

impl WaveFault {
    #[cold]
    pub(crate) fn new(
        fault: wavesmith_engine::Fault,
        dispatch: &Dispatch,
        place: &Place,
        shared: &Shared,
    ) -> Box<Self> {
        let namer = Namer::new(dispatch, shared);
        let waits = match &fault.kind {
            wavesmith_engine::FaultKind::Deadlock { waits } => &waits[..],
            _ => &[],
        };
        Box::new(Self {
            waits: waits.iter().map(|&(wave, pc)| (wave, namer.locate(pc))).collect(),
            kernel: namer.kernel(),
            pointers: namer.pointers(dispatch.launch.kernarg),
            location: namer.locate(fault.pc),
            workgroup: dispatch.grid.id(place),
            wave: fault.wave,
            lane: fault.lane,
            cause: fault.kind,
        })
    }
}

impl Fault {
    /// Whether a dispatch was refused before any of its waves started.
    pub fn is_refusal(&self) -> bool {
        matches!(self.kind, FaultKind::Packet { error: QueueError::Launch { .. }, .. })
    }

    /// The guest address that a wave or a packet could not reach.
    pub fn address(&self) -> Option<u64> {
        match &self.kind {
            FaultKind::Wave(fault) => match &fault.cause {
                wavesmith_engine::FaultKind::Memory(error) => Some(error.address),
                _ => None,
            },
            FaultKind::Packet { error: QueueError::Access(error), .. } => Some(error.address),
            FaultKind::Packet { .. } | FaultKind::Internal => None,
        }
    }
}

impl fmt::Display for WaveFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, y, z] = self.workgroup;
        writeln!(f, "GPU fault: {}", self.cause)?;
        writeln!(f, "  in kernel {}", printable(&self.kernel))?;
        writeln!(f, "  at {}", self.location)?;
        write!(f, "  in workgroup ({x}, {y}, {z}), wave {}", self.wave)?;
        self.lane.iter().try_for_each(|lane| write!(f, ", lane {lane}"))?;
        self.waits
            .iter()
            .try_for_each(|(wave, place)| write!(f, "\n  wave {wave} waits at {place}"))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            FaultKind::Wave(fault) => fault.fmt(f),
            FaultKind::Packet { packet, error } => {
                write!(f, "GPU fault: {}\n  in {}", printable(&error.to_string()), self.queue)?;
                packet.iter().try_for_each(|index| write!(f, ", packet {index}"))
            }
            FaultKind::Internal => {
                f.write_str("a worker thread failed; this is a bug in wavesmith")
            }
        }
    }
}

impl std::error::Error for Fault {}
