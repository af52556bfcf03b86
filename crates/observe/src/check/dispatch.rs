//! The checking of one dispatch.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use wavesmith_machine::{DispatchInfo, DispatchObserver, WaveStatus, Workgroup, WorkgroupId};
use wavesmith_memory::AddressSpace;
use wavesmith_object::descriptor::{GROUP_SEGMENT_FIXED_SIZE, KERNARG_SIZE};

use super::code::give_garbage;
use super::group::Group;
use super::host::Operation;
use super::lanes::vectorised;
use super::memory::global::note_store;
use super::memory::model::Model;
use super::memory::order::Releases;
use super::report::{Allocation, Finding, Rule, Side, Totals};
use super::{Checker, HOOKS};

pub struct Run {
    pub checker: Arc<Checker>,
    pub operation: Arc<Operation>,
    /// Tells it from the dispatches around it on all queues. Never zero.
    pub number: u32,
    pub space: AddressSpace,
    pub model: Model,
    /// False for the runtime's own kernels, which are followed only as copies are.
    pub is_checked: bool,
    is_followed: bool,
    /// As asked for, not as rounded up.
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub releases: Releases,
    initialised: [usize; 2],
    kernarg: (u64, u32),
    dropped_lanes: AtomicU64,
}

impl Run {
    pub fn new(checker: Arc<Checker>, info: &DispatchInfo) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let DispatchInfo { launch, descriptor, shape, .. } = info;
        let is_checked = checker.chooser.choose(info).is_some();
        let is_whole =
            info.is_built_in || is_checked && checker.chooser.selection.workgroups.is_empty();
        if !is_whole {
            checker.heap.assume_written(0..u64::MAX);
        }
        // The host writes arguments, even where they lie in device memory.
        checker.heap.assume_written(launch.kernarg..launch.kernarg.saturating_add(1));
        Self {
            operation: checker.queues.start_dispatch(info, checker.namer(info), checker.heap.now()),
            checker,
            number: COUNT.fetch_add(1, Relaxed).wrapping_add(1).max(1),
            space: info.space.clone(),
            model: Model::new(shape.context.target, descriptor),
            is_checked,
            is_followed: is_checked || info.is_built_in,
            lds_bytes: launch.lds_bytes.max(descriptor.get(GROUP_SEGMENT_FIXED_SIZE)),
            scratch_bytes: shape.scratch_bytes,
            releases: Releases::default(),
            initialised: info.initialised,
            kernarg: (launch.kernarg, descriptor.get(KERNARG_SIZE)),
            dropped_lanes: 0.into(),
        }
    }

    /// Reports a finding at an instruction, or counts it if it has been reported.
    #[cold]
    pub fn report(
        &self,
        rule: Rule,
        pc: u64,
        other: Option<u64>,
        describe: impl FnOnce() -> Finding,
    ) {
        if self.is_checked || rule == Rule::QueueRace {
            self.checker.reporter.report((rule, self.operation.entry, pc, other), describe);
        }
    }

    /// Likewise, for what is found when a dispatch first takes a path, and so cannot be counted.
    pub fn report_once(
        &self,
        rule: Rule,
        pc: u64,
        other: Option<u64>,
        describe: impl FnOnce() -> Finding,
    ) {
        if !self.checker.reporter.has_reported(&(rule, self.operation.entry, pc, other)) {
            self.report(rule, pc, other, describe);
        }
    }

    /// Reports an access to global memory of which the byte at `outside` may not be used.
    pub fn report_stray(
        &self,
        pc: u64,
        address: u64,
        outside: u64,
        describe: impl FnOnce() -> (String, Side),
    ) {
        self.checker.report_stray(&self.operation, pc, (address, outside), &self.space, describe);
    }

    /// The addresses around this one that may be used, and whether they start uninitialised.
    pub fn find_block(&self, address: u64) -> Option<(Range<u64>, bool)> {
        let extent = self.checker.heap.extent(address, self.operation.tick, &self.space)?;
        Some((extent.range, extent.starts_undefined))
    }

    /// The allocation that an address is in.
    pub fn describe(&self, address: u64) -> Option<Allocation> {
        let nearest = self.checker.heap.describe(address, &self.operation.pointers());
        nearest.filter(|it| (it.offset as u64) < it.bytes)
    }
}

pub struct Follower(pub Arc<Run>);

impl Follower {
    fn follows(&self, id: WorkgroupId) -> bool {
        let Run { is_checked, is_followed, checker, .. } = &*self.0;
        *is_followed && (!is_checked || checker.chooser.selection.has_workgroup(id.position))
    }
}

impl DispatchObserver for Follower {
    fn workgroup_started(&self, id: WorkgroupId, workgroup: &mut Workgroup) {
        if self.follows(id) {
            workgroup.add_hooks(HOOKS);
            vectorised(
                #[inline(always)]
                || give_garbage(workgroup, self.0.initialised, self.0.kernarg),
            );
            let is_started = |&wave: &usize| workgroup.status(wave) != WaveStatus::Ended;
            let waves = (0..workgroup.shape().waves).take_while(is_started).count();
            workgroup.attachments().get::<Group>().start(&self.0, id.position, waves);
        }
    }

    fn workgroup_finished(&self, id: WorkgroupId, workgroup: &mut Workgroup) {
        if self.follows(id) {
            note_store(0);
            match std::mem::take(&mut workgroup.attachments().get::<Group>().dropped_lanes) {
                0 => {}
                dropped => _ = self.0.dropped_lanes.fetch_add(dropped, Relaxed),
            }
        }
    }

    fn abandoned(&self) {
        self.0.checker.queues.finish(&self.0.operation);
        self.0.checker.reporter.flush(Totals::default());
    }

    fn finished(&self) {
        let Run { checker, operation, is_checked, dropped_lanes, releases, .. } = &*self.0;
        checker.queues.finish(operation);
        releases.clear();
        let dispatches = u64::from(*is_checked);
        let dropped_lanes = dispatches * dropped_lanes.load(Relaxed);
        checker.reporter.flush(Totals { dispatches, dropped_lanes, repeats: Vec::new() });
    }
}
