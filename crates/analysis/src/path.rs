//! The rules for waits and hazards, applied to the one path that a wave takes.

use std::sync::Arc;

use crate::{Destination, Finding, Graph, Platform, Routine, Step, hazards, waits};

/// An instruction and its address.
pub type Placed = (u64, Arc<Step>);

/// What is in flight after some path. It forgets what no longer matters, so the paths through a
/// kernel come to few different ones, and a caller can remember where each block leads from each.
#[derive(Clone)]
pub struct Path {
    platform: Platform,
    waits: waits::Trail,
    hazards: hazards::Trail,
    /// The instructions that the trails name by their index.
    origins: Vec<Placed>,
}

/// All that tells one path from another.
#[derive(PartialEq, Eq, Hash)]
pub struct PathKey(waits::TrailKey, hazards::Trail, Vec<u64>);

/// A finding on a path. Its own indices mean nothing to the caller.
pub struct Lapse {
    /// The address of the instruction that comes too early.
    pub at: u64,
    /// The address of the one that it depends on, where one can be named.
    pub cause: Option<u64>,
    /// What is missing.
    pub finding: Finding,
}

impl Path {
    /// The path of a wave that has yet to start.
    pub fn new(platform: Platform) -> Self {
        let (waits, hazards) = (waits::Trail::new(platform), hazards::Trail::new(platform));
        Self { platform, waits, hazards, origins: Vec::new() }
    }

    /// Goes through straight-line code, and returns what [`Routine::check`] would find there if
    /// this were the only path.
    pub fn walk(&mut self, block: &[Placed]) -> Vec<Lapse> {
        let new = self.origins.len()..self.origins.len() + block.len();
        let all = [&self.origins, block].concat();
        let steps = &Vec::from_iter(all.iter().map(|(_, step)| &**step));
        let graph = &Graph::new(steps, [new.start], |_| Destination::Inside(0));
        let routine = Routine { platform: self.platform, steps, graph, is_callee: false };
        let mut findings = Vec::new();
        self.waits.walk(&routine, new.clone(), &mut findings);
        self.hazards.walk(&routine, new, &mut findings);

        let mut kept = Vec::new();
        for origin in self.waits.origins().chain(self.hazards.origins()) {
            let known = kept.iter().position(|old| old == origin);
            kept.extend(known.is_none().then_some(*origin));
            *origin = known.unwrap_or(kept.len() - 1) as u32;
        }
        self.origins = kept.into_iter().map(|old| all[old as usize].clone()).collect();
        let lapse = |finding: Finding| Lapse {
            at: all[finding.at].0,
            cause: finding.cause.map(|it| all[it].0),
            finding,
        };
        findings.into_iter().map(lapse).collect()
    }

    /// Equal for paths through the same code that the same findings await.
    pub fn key(&self) -> PathKey {
        let addresses = self.origins.iter().map(|(address, _)| *address).collect();
        PathKey(self.waits.key(), self.hazards.clone(), addresses)
    }
}
