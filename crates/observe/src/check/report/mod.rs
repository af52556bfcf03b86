//! Findings, on their way from the process that has the GPU to the user.

mod finding;
mod log;
mod sarif;
mod suppressions;

use std::sync::{Arc, Mutex};

pub use finding::{Allocation, Finding, Rule, Side};
pub use log::Log;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
pub use suppressions::Suppressions;

use crate::{Record, Sink, lock};

/// What has been checked since the last such record.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    /// Dispatches.
    pub dispatches: u64,
    /// Lanes that a buffer's range check or a far LDS address has dropped.
    pub dropped_lanes: u64,
    /// How many more times each finding has occurred, by its fingerprint.
    pub repeats: Vec<(String, u64)>,
}

/// A rule, a kernel's entry, an instruction and the other one.
type Key = (Rule, u64, u64, Option<u64>);

#[derive(Default)]
struct Reported {
    fingerprints: FxHashMap<Key, Arc<str>>,
    repeats: FxHashMap<Arc<str>, u64>,
}

/// Sends each finding once, and counts its repeats.
pub struct Reporter {
    sink: Sink,
    reported: Mutex<Reported>,
}

impl Reporter {
    pub fn new(sink: Sink) -> Self {
        Self { sink, reported: Mutex::default() }
    }

    pub fn has_reported(&self, key: &Key) -> bool {
        lock(&self.reported).fingerprints.contains_key(key)
    }

    pub fn report(&self, key: Key, describe: impl FnOnce() -> Finding) {
        let Reported { fingerprints, repeats } = &mut *lock(&self.reported);
        if let Some(known) = fingerprints.get(&key) {
            return *repeats.entry(known.clone()).or_default() += 1;
        }
        let finding = describe();
        fingerprints.insert(key, finding.fingerprint().into());
        (self.sink)(Record::Finding(Box::new(finding)));
    }

    /// Has findings sent afresh. The log still folds those that are the same.
    pub fn forget(&self) {
        lock(&self.reported).fingerprints.clear();
    }

    /// Sends `totals` with the repeats so far, if there is anything to tell.
    pub fn flush(&self, mut totals: Totals) {
        let repeats = &mut lock(&self.reported).repeats;
        totals.repeats.extend(repeats.drain().map(|(known, count)| (known.to_string(), count)));
        if totals.dispatches > 0 || !totals.repeats.is_empty() {
            (self.sink)(Record::Checked(totals));
        }
    }
}
