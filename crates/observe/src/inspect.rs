//! The observers that show what kernels do, and what they have in common.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wavesmith_machine::{
    DispatchInfo, DispatchObserver, Instrument, Interval, Observer, Selection, Workgroup,
    WorkgroupId,
};
use wavesmith_semantics::ir::{Access, Builder, Expr, Op};
use wavesmith_semantics::region::Lifted;

use crate::Sink;
use crate::capture::Capturer;
use crate::poison::Poisoner;
use crate::profile::Profiler;
use crate::trace::Tracer;

/// Which of them are wanted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inspect {
    /// Whether to run no workgroups but the selected ones.
    pub skips_others: bool,
    /// Whether to count what each instruction does.
    pub profile: bool,
    /// Whether that examines every access.
    pub profile_exact: bool,
    /// The waves to trace. An empty list stands for the first.
    pub trace: Option<Vec<Interval>>,
    /// An empty file for a capture.
    pub capture: Option<PathBuf>,
    /// Whether fresh memory is filled with NaNs.
    pub poison: bool,
}

impl Inspect {
    pub(crate) fn observers(&self, selection: &Selection, sink: &Sink) -> Vec<Arc<dyn Observer>> {
        let skips = self.skips_others && !selection.workgroups.is_empty();
        let observers: [Option<Arc<dyn Observer>>; _] = [
            skips.then(|| Arc::new(Skipper(selection.clone())) as _),
            self.capture
                .clone()
                .map(|path| Arc::new(Capturer::new(selection, path, sink.clone())) as _),
            self.poison.then(|| Arc::new(Poisoner) as _),
            self.profile
                .then(|| Arc::new(Profiler::new(selection, self.profile_exact, sink.clone())) as _),
            self.trace
                .as_ref()
                .map(|waves| Arc::new(Tracer::new(selection, waves, sink.clone())) as _),
        ];
        observers.into_iter().flatten().collect()
    }
}

struct Skipper(Selection);

impl Instrument for Skipper {}

impl Observer for Skipper {
    fn dispatch_started(self: Arc<Self>, _: &DispatchInfo) -> Option<Arc<dyn DispatchObserver>> {
        Some(self)
    }
}

impl DispatchObserver for Skipper {
    fn workgroup_started(&self, id: WorkgroupId, workgroup: &mut Workgroup) {
        if !self.0.has_workgroup(id.position) {
            workgroup.skip();
        }
    }
}

/// An instruction's accesses with their arguments, without the single dwords of lanes that
/// straddle the end of a buffer.
pub(crate) fn whole_accesses<'a>(
    b: &'a Builder,
    lifted: &Lifted,
) -> Vec<(Op, Access, Vec<Expr<'a>>)> {
    let f = b.function();
    let mut all = Vec::from_iter(lifted.body.iter().filter_map(|&value| match f[value].op {
        op @ (Op::Load(access) | Op::Store(access) | Op::Atomic(access, _)) => {
            Some((op, access, f[value].args.iter().map(|&arg| b.expr(arg)).collect()))
        }
        _ => None,
    }));
    let wide =
        all.iter().find(|(_, access, _)| access.bytes > 4 && !access.scalar).map(|it| it.1.space);
    all.retain(|(_, access, _)| access.bytes > 4 || Some(access.space) != wide);
    all
}

/// The place of a value among a hook's arguments, which it joins if it is new.
pub(crate) fn place<'a>(arguments: &mut Vec<Expr<'a>>, value: Expr<'a>) -> usize {
    arguments.iter().position(|known| *known == value).unwrap_or_else(|| {
        arguments.push(value);
        arguments.len() - 1
    })
}

/// An instruction's distance from its kernel's entry point.
pub(crate) fn signed_hex(offset: i64) -> String {
    format!("{}{:#x}", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs())
}
