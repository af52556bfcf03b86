//! Counts what kernels do, for each instruction.
//!
//! Executions and active lanes are exact: translated code adds them to counters. The addresses of
//! an access are looked at in Rust, which costs as much as some fifty accesses, so that is done for
//! its first executions and then for a sample.

mod counters;
mod gather;
mod kernel;
mod notes;
mod page;
mod peaks;
mod record;
mod report;
mod summary;
mod traffic;
mod work;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use counters::Sheet;
pub use gather::Gatherer;
use kernel::Kernel;
pub use record::Record;
use record::{DispatchRecord, Launch};
pub use report::Profile;
use rustc_hash::FxHashMap;
use wavesmith_machine::{
    DispatchInfo, DispatchObserver, Instrument, Observer, Selection, Workgroup, WorkgroupId,
};
use wavesmith_semantics::region::{Entry, GuestBlock};

use crate::{Chooser, Sink, lock};

/// The hook bits from here up hold a kernel's number, from 1. Each kernel thus has translations of
/// its own, whose counters are numbered without gaps.
const KERNEL_SHIFT: u32 = Entry::FIRST_LIGHT_HOOK;

/// How many executions of an access are all examined in a kernel's first dispatch, by each thread.
const FIRST_ALLOWANCE: u64 = 128;
/// Later dispatches get less, down to this.
const LEAST_ALLOWANCE: u64 = 4;
const UNLIMITED_ALLOWANCE: u64 = 1 << 31;

pub(crate) struct Profiler {
    chooser: Chooser,
    is_exact: bool,
    sink: Sink,
    kernels: Mutex<Kernels>,
    /// Cleared sheets.
    spares: Mutex<Vec<Arc<Sheet>>>,
    dispatches: AtomicU64,
}

#[derive(Default)]
struct Kernels {
    all: Vec<Arc<Kernel>>,
    /// By entry point: a place in `all`, and the code epoch in which that kernel was last there.
    loaded: FxHashMap<u64, (usize, u64)>,
}

impl Kernels {
    fn find(&mut self, info: &DispatchInfo) -> usize {
        let epoch = info.space.code_epoch();
        let known = self.loaded.get(&info.entry).filter(|&&(index, seen)| {
            let kernel = &self.all[index];
            kernel.facts.symbol == info.symbol && (seen == epoch || kernel.is_still_loaded())
        });
        let index = known.map_or(self.all.len(), |known| known.0);
        if index == self.all.len() {
            self.all.push(Arc::new(Kernel::new(info)));
        }
        self.loaded.insert(info.entry, (index, epoch));
        index
    }
}

impl Profiler {
    pub fn new(selection: &Selection, is_exact: bool, sink: Sink) -> Self {
        let (kernels, spares, dispatches) = Default::default();
        Self { chooser: Chooser::new(selection), is_exact, sink, kernels, spares, dispatches }
    }
}

impl Instrument for Profiler {
    fn instrument(&self, block: &mut GuestBlock<'_>) {
        if let Some(index) = (block.entry.hooks >> KERNEL_SHIFT).checked_sub(1) {
            let kernel = lock(&self.kernels).all[index as usize].clone();
            counters::instrument(block, &mut lock(&kernel.layout));
        }
    }
}

impl Observer for Profiler {
    fn dispatch_started(self: Arc<Self>, info: &DispatchInfo) -> Option<Arc<dyn DispatchObserver>> {
        let number = self.chooser.choose(info)?;
        let (index, kernel) = {
            let mut kernels = lock(&self.kernels);
            let index = kernels.find(info);
            (index, kernels.all[index].clone())
        };
        let earlier = kernel.dispatches.fetch_add(1, Relaxed);
        Some(Arc::new(Counted {
            id: self.dispatches.fetch_add(1, Relaxed) + 1,
            hooks: (index as u32 + 1) << KERNEL_SHIFT,
            allowance: match self.is_exact {
                true => UNLIMITED_ALLOWANCE,
                false => (FIRST_ALLOWANCE / (earlier + 1)).max(LEAST_ALLOWANCE),
            },
            launch: Launch::of(info, number, kernel.facts.sgprs),
            sheets: Mutex::default(),
            kernel,
            profiler: self,
        }))
    }
}

/// A dispatch that is being counted.
struct Counted {
    profiler: Arc<Profiler>,
    kernel: Arc<Kernel>,
    id: u64,
    hooks: u32,
    allowance: u64,
    launch: Launch,
    /// One for each workgroup's memory that it has run in, so that threads share no counter.
    sheets: Mutex<Vec<Arc<Sheet>>>,
}

/// What a workgroup counts on, and the dispatch for which it got that.
#[derive(Default)]
struct Issued {
    dispatch: u64,
    sheet: Option<Arc<Sheet>>,
}

impl DispatchObserver for Counted {
    fn common_hooks(&self) -> Option<u32> {
        self.profiler.chooser.selection.workgroups.is_empty().then_some(self.hooks)
    }

    fn workgroup_started(&self, id: WorkgroupId, workgroup: &mut Workgroup) {
        if !self.profiler.chooser.selection.has_workgroup(id.position) {
            return;
        }
        workgroup.add_hooks(self.hooks);
        let attachments = workgroup.attachments();
        if attachments.get::<Issued>().dispatch != self.id {
            let sheet = lock(&self.profiler.spares).pop().unwrap_or_default();
            sheet.tallies.add(counters::ALLOWANCE, self.allowance);
            lock(&self.sheets).push(sheet.clone());
            attachments.tallies = Some(sheet.tallies.clone());
            *attachments.get() = Issued { dispatch: self.id, sheet: Some(sheet) };
        }
    }

    fn finished(&self) {
        let (sheets, send) = (std::mem::take(&mut *lock(&self.sheets)), &self.profiler.sink);
        let layout = lock(&self.kernel.layout);
        let (runs, traffic) = layout.collect(&sheets, self.kernel.entry);
        if let Some(code) = self.kernel.news(&layout) {
            send(crate::Record::Profile(Record::Code(Box::new(code))));
        }
        let (kernel, launch) = (self.kernel.id, self.launch.clone());
        let record = DispatchRecord { kernel, launch, runs, traffic };
        send(crate::Record::Profile(Record::Dispatch(Box::new(record))));
        lock(&self.profiler.spares).extend(sheets);
    }
}
