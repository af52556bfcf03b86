//! Room within the code that no wave can reach.

use std::collections::BTreeMap;
use std::ops::Range;

use super::jump::{BRANCH_BYTES, REACH};
use crate::program::{Function, Program, S_CODE_END};

/// Instructions are fetched this far ahead, so a section's last fillers stay (CDNA 5 ISA, 2.4).
const PREFETCHED: u64 = 256;
/// Smaller holes can hold nothing but branches.
const LEAST_USEFUL: u64 = 16;
/// How many holes on each side of a site are tried.
const CANDIDATES: usize = 64;

/// The ends of holes, by their starts.
#[derive(Default)]
pub struct Holes {
    large: BTreeMap<u64, u64>,
    small: BTreeMap<u64, u64>,
}

impl Holes {
    /// The padding in and between functions.
    pub fn new(program: &Program) -> Self {
        let mut holes = Self::default();
        for function in program.functions.iter().filter(|function| !function.has_unknown_jump()) {
            for run in &function.outline.padding {
                holes.add(unreachable_part(program, function, run));
            }
        }
        holes
    }

    pub fn add(&mut self, hole: Range<u64>) {
        match hole.end.saturating_sub(hole.start) {
            0 => None,
            1..LEAST_USEFUL => self.small.insert(hole.start, hole.end),
            _ => self.large.insert(hole.start, hole.end),
        };
    }

    /// The address of `bytes` of room that starts `within` a range, nearest to `site`, if branches
    /// get from the one to the other.
    pub fn take(&mut self, bytes: u64, site: u64, within: Range<u64>) -> Option<u64> {
        let fits = |&(&start, &end): &(&u64, &u64)| end - start >= bytes;
        let reach = REACH.checked_sub(bytes + LEAST_USEFUL)?;
        let (low, high) =
            (within.start.max(site.saturating_sub(reach)), within.end.min(site + reach));
        let before = self.large.range(low..site).rev().take(CANDIDATES).find(fits);
        let after = self.large.range(site..high).take(CANDIDATES).find(fits);
        let (&start, &end) =
            before.into_iter().chain(after).min_by_key(|it| it.0.abs_diff(site))?;
        self.large.remove(&start);
        self.add(start + bytes..end);
        Some(start)
    }

    /// Room for one branch, as far from `from` towards `to` as a branch gets.
    pub fn take_island(&mut self, from: u64, to: u64) -> Option<u64> {
        let farthest = |holes: &BTreeMap<u64, u64>| match to > from {
            true => holes.range(from + BRANCH_BYTES..from + REACH).next_back().map(|it| *it.0),
            false => holes.range(from.saturating_sub(REACH)..from).next().map(|it| *it.0),
        };
        let candidates = farthest(&self.small).into_iter().chain(farthest(&self.large));
        let start = candidates.max_by_key(|start| start.abs_diff(from))?;
        let end = self.small.remove(&start).or_else(|| self.large.remove(&start))?;
        self.add(start + BRANCH_BYTES..end);
        Some(start)
    }
}

fn unreachable_part(program: &Program, function: &Function, run: &Range<usize>) -> Range<u64> {
    // A wave that lands in the run goes on through the rest of it.
    let landing = run.clone().step_by(4).find(|&offset| function.landings.contains(offset));
    let mut end = function.address_of(landing.unwrap_or(run.end));
    let ends_section = program.find(function.address_of(run.end)).is_none();
    if ends_section && function.code[run.start..].starts_with(&S_CODE_END.to_le_bytes()) {
        end = end.saturating_sub(PREFETCHED);
    }
    function.address_of(run.start)..end
}
