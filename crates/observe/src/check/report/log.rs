//! Folds the findings of all processes.

use std::fmt;

use rustc_hash::FxHashMap;

use super::{Finding, Suppressions, Totals};

/// So many findings are shown. A report holds all.
const MAX_SHOWN: usize = 100;

pub(super) struct Logged {
    pub finding: Finding,
    pub count: u64,
    /// The line that silences it, if any.
    pub suppression: Option<String>,
}

/// The findings of a run. It displays as their summary.
pub struct Log {
    suppressions: Suppressions,
    pub(super) logged: Vec<Logged>,
    by_fingerprint: FxHashMap<String, usize>,
    unsuppressed: usize,
    pub(super) dispatches: u64,
    pub(super) dropped_lanes: u64,
}

impl Log {
    /// An empty one.
    pub fn new(suppressions: Suppressions) -> Self {
        let (logged, by_fingerprint) = Default::default();
        Self {
            suppressions,
            logged,
            by_fingerprint,
            unsuppressed: 0,
            dispatches: 0,
            dropped_lanes: 0,
        }
    }

    /// Takes a finding, and returns it if it is new and not suppressed.
    pub fn add(&mut self, finding: Finding) -> Option<&Finding> {
        let index = *self.by_fingerprint.entry(finding.fingerprint()).or_insert(self.logged.len());
        if let Some(known) = self.logged.get_mut(index) {
            known.count += 1;
            return None;
        }
        let suppression = self.suppressions.find(&finding).map(str::to_owned);
        let counts = suppression.is_none();
        self.unsuppressed += usize::from(counts);
        self.logged.push(Logged { finding, count: 1, suppression });
        counts.then_some(&self.logged[index].finding)
    }

    /// Whether a terminal should show one more finding.
    pub fn has_room(&self) -> bool {
        self.unsuppressed < MAX_SHOWN
    }

    /// Takes the counts of some dispatches.
    pub fn count(&mut self, totals: Totals) {
        self.dispatches += totals.dispatches;
        self.dropped_lanes += totals.dropped_lanes;
        for (fingerprint, count) in totals.repeats {
            if let Some(&index) = self.by_fingerprint.get(&fingerprint) {
                self.logged[index].count += count;
            }
        }
    }

    /// Whether any finding is not suppressed.
    pub fn has_findings(&self) -> bool {
        self.unsuppressed > 0
    }
}

fn counted(count: u64, noun: &str, ending: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { ending })
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let live = || self.logged.iter().filter(|it| it.suppression.is_none());
        let (found, times) = (self.unsuppressed as u64, live().map(|it| it.count).sum::<u64>());
        f.write_str(&if found == 0 {
            "no findings".into()
        } else {
            counted(found, "finding", "s")
        })?;
        if times > found {
            write!(f, ", seen {times} times")?;
        }
        if self.unsuppressed > MAX_SHOWN {
            write!(f, "; the first {MAX_SHOWN} are shown, and --report writes all")?;
        }
        if self.logged.len() > self.unsuppressed {
            write!(f, "; {} suppressed", self.logged.len() - self.unsuppressed)?;
        }
        write!(f, "; {} checked to the end", counted(self.dispatches, "dispatch", "es"))?;
        if self.dropped_lanes > 0 {
            write!(f, "; {} dropped by range checks", counted(self.dropped_lanes, "lane", "s"))?;
        }
        Ok(())
    }
}
