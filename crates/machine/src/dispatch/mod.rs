//! One kernel launch, which workers share out among themselves.

mod grid;
mod launcher;
mod resources;
mod startup;
mod tuning;

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

pub(crate) use grid::{Grid, Place};
pub(crate) use launcher::Launcher;
pub use resources::LaunchError;
use serde::{Deserialize, Serialize};
use startup::Startup;
use tuning::History;
pub(crate) use tuning::Tuner;
use wavesmith_engine::{Shape, Workgroup};
use wavesmith_isa::{Feature, Operation, Target, Template};
use wavesmith_object::KernelDescriptor;

use crate::machine::lock;
use crate::packet::Launch;
use crate::queue::Context;
use crate::{DispatchObserver, QueueId, now};

/// Names a workgroup among all that a machine runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkgroupId {
    /// The queue of its dispatch.
    pub queue: QueueId,
    /// The index of that packet.
    pub packet: u64,
    /// Its id in the grid.
    pub position: [u32; 3],
}

/// Where a dispatch came from, which its kernel can ask.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub queue: QueueId,
    pub queue_address: u64,
    pub packet_address: u64,
    pub packet_index: u64,
    pub slot: u32,
}

/// Where a kernel's start-up is described.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    /// In the descriptor that the launch names.
    Memory,
    /// In registers that PM4 packets have set. The launch names the code itself.
    Registers { descriptor: KernelDescriptor, user_data: &'a [u32] },
}

/// A workgroup that has started.
pub(crate) struct Resident {
    pub place: Place,
    pub workgroup: Workgroup,
}

/// The work done for a dispatch, by one thread or by all.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub workgroups: u64,
    pub waves: u64,
    pub wave_instructions: u64,
    pub helper_calls: u64,
    pub busy_nanos: u64,
    pub compile_nanos: u64,
}

/// What workers write, on a cache line apart from what they only read.
#[derive(Default)]
#[repr(align(64))]
struct Progress {
    claimed: AtomicU64,
    suspended: AtomicU64,
    finished: AtomicU64,
    totals: Mutex<Totals>,
    approximations: Mutex<Vec<Operation>>,
    /// Suspended workgroups on their way to another thread, and whether there are any.
    handed_over: Mutex<Vec<Resident>>,
    is_handing_over: AtomicBool,
}

pub(crate) struct Dispatch {
    pub launch: Launch,
    pub origin: Origin,
    /// The address of the kernel's code.
    pub entry: u64,
    pub shape: Shape,
    pub grid: Grid,
    pub startup: Startup,
    /// How many workgroups the device holds at once.
    pub residency: u64,
    pub started: u64,
    /// How long a workgroup of this kernel took last time.
    pub expected_nanos: Option<u64>,
    /// How much the kernel has run, if it may get specialised code.
    history: Option<Arc<Mutex<History>>>,
    pub descriptor: KernelDescriptor,
    pub observers: Vec<Arc<dyn DispatchObserver>>,
    /// The hooks of all its workgroups, unless they are looked at one by one.
    pub hooks: Option<u32>,
    cancelled: AtomicBool,
    progress: Progress,
}

impl Dispatch {
    fn new(
        launch: &Launch,
        source: Source,
        origin: Origin,
        target: Target,
        cx: &mut Context,
    ) -> Result<Self, LaunchError> {
        let (started, device, precision) = (now(), &cx.queue.device, cx.shared.precision);
        let unreadable = |error| LaunchError::Unreadable { what: "descriptor", error };
        let descriptor = match source {
            Source::Memory => KernelDescriptor::from_bytes(
                &cx.view.read_array(launch.kernel).map_err(unreadable)?,
            ),
            Source::Registers { descriptor, .. } => descriptor,
        };
        let mut shape = resources::shape(launch, &descriptor, target, device.stepping, precision)?;
        shape.context.exact_matrices = cx.shared.exact_matrices;
        let residency = resources::fit(&mut shape, launch, &descriptor, device)?;
        // Trap temporaries have 16 bits for each of y and z.
        let limit = if target.has(Feature::ArchitectedSgprs) { 1 << 16 } else { u32::MAX };
        let grid = Grid::new(launch)
            .filter(|grid| grid.clusters[1].max(grid.clusters[2]) <= limit)
            .ok_or(LaunchError::GridTooLarge { grid: launch.grid, target })?;
        let mut user_sgprs = match source {
            Source::Memory => startup::user_sgprs(launch, &origin, &descriptor, &shape, cx.view)?,
            Source::Registers { user_data, .. } => user_data.iter().copied().collect(),
        };
        user_sgprs.truncate(descriptor.user_sgprs(target) as usize);
        let entry = launch.kernel.wrapping_add_signed(descriptor.entry_offset());
        Ok(Self {
            launch: *launch,
            origin,
            entry,
            shape,
            grid,
            startup: Startup::new(launch, entry, &origin, &descriptor, &shape, &user_sgprs),
            residency,
            started,
            expected_nanos: None,
            history: None,
            descriptor,
            observers: Vec::new(),
            hooks: None,
            cancelled: false.into(),
            progress: Progress::default(),
        })
    }

    pub fn workgroup_id(&self, place: &Place) -> WorkgroupId {
        let Origin { queue, packet_index, .. } = self.origin;
        WorkgroupId { queue, packet: packet_index, position: self.grid.id(place) }
    }

    pub fn unclaimed(&self) -> u64 {
        self.grid.workgroups().saturating_sub(self.progress.claimed.load(Relaxed))
    }

    pub fn has_unclaimed(&self) -> bool {
        self.unclaimed() > 0
    }

    /// Whether a thread that joined would find something to do.
    pub fn has_work(&self) -> bool {
        self.has_unclaimed() || self.progress.is_handing_over.load(Relaxed)
    }

    pub fn hand_over(&self, workgroups: impl Iterator<Item = Resident>) {
        let mut handed_over = lock(&self.progress.handed_over);
        handed_over.extend(workgroups);
        self.progress.is_handing_over.store(true, Relaxed);
    }

    pub fn take_handed_over(&self) -> Vec<Resident> {
        if !self.progress.is_handing_over.load(Relaxed) {
            return Vec::new();
        }
        let mut handed_over = lock(&self.progress.handed_over);
        self.progress.is_handing_over.store(false, Relaxed);
        std::mem::take(&mut handed_over)
    }

    /// Takes about `count` of the next workgroups, in whole clusters, and none at the end.
    pub fn claim(&self, count: u64) -> Range<u64> {
        let count = count.next_multiple_of(self.grid.cluster_size.iter().product::<u32>().into());
        let total = self.grid.workgroups();
        let first = self.progress.claimed.fetch_add(count, Relaxed).min(total);
        first..total.min(first + count)
    }

    /// Counts the first workgroups as claimed, as they were before a checkpoint.
    pub fn skip(&self, count: u64) {
        self.progress.claimed.store(count, Relaxed);
    }

    /// How many workgroups have started and are waiting for another turn, on all threads.
    pub fn suspended(&self) -> &AtomicU64 {
        &self.progress.suspended
    }

    /// Adds a thread's share, and says whether that completes the dispatch.
    pub fn contribute(&self, share: Totals) -> bool {
        let mut totals = lock(&self.progress.totals);
        totals.workgroups += share.workgroups;
        totals.waves += share.waves;
        totals.wave_instructions += share.wave_instructions;
        totals.helper_calls += share.helper_calls;
        totals.busy_nanos += share.busy_nanos;
        totals.compile_nanos = totals.compile_nanos.max(share.compile_nanos);
        let finished = self.progress.finished.fetch_add(share.workgroups, AcqRel);
        share.workgroups > 0 && finished + share.workgroups == self.grid.workgroups()
    }

    pub fn note_approximations(&self, operations: Vec<Operation>) {
        for operation in operations {
            let mut known = lock(&self.progress.approximations);
            if !known.contains(&operation) {
                known.push(operation);
            }
        }
    }

    /// The mnemonics of the approximate instructions that have run, in alphabetical order.
    pub fn approximations(&self) -> Vec<String> {
        let mnemonic = |operation: &Operation| {
            let form = operation.forms(self.shape.context.target).next();
            form.map_or(operation.name(), Template::mnemonic).to_owned()
        };
        let mut mnemonics: Vec<_> =
            lock(&self.progress.approximations).iter().map(mnemonic).collect();
        mnemonics.sort_unstable();
        mnemonics
    }

    pub fn totals(&self) -> Totals {
        *lock(&self.progress.totals)
    }

    pub fn is_finished(&self) -> bool {
        self.progress.finished.load(Acquire) == self.grid.workgroups()
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }
}
