//! Starts a queue's dispatches one at a time, and remembers its kernels.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavesmith_isa::Target;
use wavesmith_object::{LoadedImage, demangle};

use super::tuning::Histories;
use super::{Dispatch, Origin, Source};
use crate::machine::Shared;
use crate::packet::Launch;
use crate::queue::Context;
use crate::report::kernel_symbol;
use crate::{DispatchInfo, DispatchObserver, DispatchStats, Namer, QueueError, now};

struct Known {
    target: Target,
    /// How long a workgroup took last time.
    workgroup_nanos: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Launcher {
    running: Option<Arc<Dispatch>>,
    /// Kernels go by their address, which another may have once this has changed.
    code_epoch: u64,
    known: FxHashMap<u64, Known>,
    images: Vec<Arc<LoadedImage>>,
    /// These hold whatever the code is.
    histories: Histories,
}

impl Launcher {
    pub fn running(&self) -> Option<&Arc<Dispatch>> {
        self.running.as_ref()
    }

    pub fn start(
        &mut self,
        launch: &Launch,
        source: Source,
        origin: Origin,
        cx: &mut Context,
    ) -> Result<(), QueueError> {
        let (Context { queue, shared, .. }, code_epoch) = (&*cx, cx.shared.space.code_epoch());
        if self.code_epoch != code_epoch {
            let histories = std::mem::take(&mut self.histories);
            *self = Self { code_epoch, histories, ..Self::default() };
        }
        let known = self.known.entry(launch.kernel).or_insert_with(|| Known {
            target: shared.host.code_target(launch.kernel).unwrap_or(queue.device.target),
            workgroup_nanos: None,
        });
        match Dispatch::new(launch, source, origin, known.target, cx) {
            Ok(dispatch) => {
                let (expected_nanos, observers) =
                    (known.workgroup_nanos, self.observe(&dispatch, cx));
                let hooks = observers.iter().try_fold(0, |all, it| Some(all | it.common_hooks()?));
                let dispatch =
                    Dispatch { hooks: hooks.filter(|_| cx.shared.schedule.is_none()), ..dispatch };
                let history = (dispatch.hooks.is_some() && cx.shared.specialises)
                    .then(|| self.histories.of(&dispatch));
                self.running =
                    Some(Arc::new(Dispatch { expected_nanos, history, observers, ..dispatch }));
                Ok(())
            }
            Err(error) => {
                let kernel = demangle(&self.name(cx.shared, launch.kernel));
                Err(QueueError::Launch { kernel, error })
            }
        }
    }

    fn observe(&mut self, dispatch: &Dispatch, cx: &Context) -> Vec<Arc<dyn DispatchObserver>> {
        if cx.shared.observers.is_empty() {
            return Vec::new();
        }
        let Dispatch { launch, descriptor, shape, entry, origin, .. } = dispatch;
        let (device, space) = (&cx.queue.device, &cx.shared.space);
        let (queue, symbol) = (origin.queue, &self.name(cx.shared, launch.kernel));
        let info = DispatchInfo {
            queue,
            packet: origin.packet_address,
            initialised: dispatch.startup.initialised,
            symbol,
            launch,
            descriptor,
            entry: *entry,
            shape,
            device,
            space,
            residency: dispatch.residency,
            is_built_in: cx.shared.host.is_built_in(symbol),
            namer: &|| Namer::new(dispatch, cx.shared),
        };
        cx.shared.observers.iter().filter_map(|it| it.clone().dispatch_started(&info)).collect()
    }

    /// Accounts for the dispatch if it has finished, and says whether none is running now.
    pub fn is_free(&mut self, cx: &Context) -> bool {
        let Some(dispatch) = self.running.take_if(|dispatch| dispatch.is_finished()) else {
            return self.running.is_none();
        };
        dispatch.observers.iter().for_each(|observer| observer.finished());
        let (totals, kernel) = (dispatch.totals(), dispatch.launch.kernel);
        if let Some(known) = self.known.get_mut(&kernel) {
            known.workgroup_nanos = Some(totals.busy_nanos / dispatch.grid.workgroups());
        }
        if cx.shared.statistics {
            let run_nanos = (now() - dispatch.started).saturating_sub(totals.compile_nanos);
            cx.shared.host.dispatch_finished(DispatchStats {
                kernel: self.name(cx.shared, kernel),
                waves: totals.waves,
                wave_instructions: totals.wave_instructions,
                helper_calls: totals.helper_calls,
                approximate: dispatch.approximations(),
                compile_seconds: totals.compile_nanos as f64 / 1e9,
                run_seconds: run_nanos as f64 / 1e9,
            });
        }
        true
    }

    /// Whether it is a program's kernel or a library's, and not one of ROCr's own.
    pub fn has_symbol(&mut self, shared: &Shared, kernel: u64) -> bool {
        !self.name(shared, kernel).starts_with("0x")
    }

    /// The kernel's symbol. A runtime's built-in kernels have none, and go by their address.
    fn name(&mut self, shared: &Shared, kernel: u64) -> String {
        if !self.images.iter().any(|image| image.range().contains(&kernel)) {
            self.images.extend(shared.images.at(&shared.space, kernel));
        }
        let name = self.images.iter().find_map(|image| kernel_symbol(image, kernel));
        name.map_or_else(|| format!("{kernel:#x}"), str::to_owned)
    }
}
