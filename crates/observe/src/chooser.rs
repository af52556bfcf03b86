//! Applies a selection to dispatches as they start.

use std::sync::Mutex;

use rustc_hash::FxHashMap;
use wavesmith_machine::{DispatchInfo, Selection};

use crate::lock;

/// Counts the dispatches of the selected kernels, for one observer.
pub struct Chooser {
    /// What it applies.
    pub selection: Selection,
    /// Whether each symbol is selected, and how many dispatches have been.
    seen: Mutex<(FxHashMap<String, bool>, u64)>,
}

impl Chooser {
    /// One that has seen no dispatch yet.
    pub fn new(selection: &Selection) -> Self {
        Self { selection: selection.clone(), seen: Mutex::default() }
    }

    /// The dispatch's place among those of the selected kernels, if it is selected itself. Call it
    /// once for each. The runtime's own copies and fills are left out unless they are named.
    pub fn choose(&self, info: &DispatchInfo) -> Option<u64> {
        let (kernels, count) = &mut *lock(&self.seen);
        let is_selected = kernels.get(info.symbol).copied().unwrap_or_else(|| {
            let is_selected = match self.selection.kernels.is_empty() {
                true => !info.is_built_in,
                false => self.selection.has_kernel(info.symbol),
            };
            *kernels.entry(info.symbol.to_owned()).or_insert(is_selected)
        });
        *count += u64::from(is_selected);
        let has_workgroups = self.selection.meets(info.launch.workgroups());
        (is_selected && self.selection.has_dispatch(*count) && has_workgroups).then_some(*count)
    }
}
