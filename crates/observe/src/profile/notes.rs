//! Picks out the places where a kernel wastes most.

use std::collections::BTreeMap;

use serde::Serialize;

use super::report::{Counts, Instruction};

/// How many places are named for each kind of waste.
const MAX_PLACES: usize = 3;

/// Something worth a look.
#[derive(Serialize)]
pub struct Note {
    pub kind: &'static str,
    /// The instruction that contributes most.
    pub offset: i64,
    pub text: String,
}

/// A resource of which a part can go to waste.
struct Waste {
    kind: &'static str,
    /// What is wasted, and what is used in all.
    measure: fn(&Counts, u64) -> (u64, u64),
    /// The least share of the kernel's use that a place must waste.
    least_share: f64,
    /// The least share of its own use.
    least_part: f64,
    describe: fn(&Counts, u64) -> String,
    whole: &'static str,
}

/// A mean, with a decimal only if it needs one.
fn mean(sum: u64, count: u64) -> f64 {
    (10.0 * sum as f64 / count.max(1) as f64).round() / 10.0
}

const WASTES: [Waste; 4] = [
    Waste {
        kind: "coalescing",
        measure: |Counts { traffic: it, .. }, _| {
            (it.cache_lines - it.ideal_cache_lines, it.cache_lines)
        },
        least_share: 0.1,
        least_part: 0.55,
        describe: |Counts { traffic: it, .. }, _| {
            let [lines, ideal] =
                [it.cache_lines, it.ideal_cache_lines].map(|sum| mean(sum, it.accesses));
            format!("a wave's access touches {lines} cache lines where {ideal} would do")
        },
        whole: "cache lines",
    },
    Waste {
        kind: "bank_conflicts",
        measure: |Counts { traffic: it, .. }, _| (it.lds_conflict_cycles, it.lds_cycles),
        least_share: 0.05,
        least_part: 0.25,
        describe: |Counts { traffic: it, .. }, _| {
            let ways = mean(it.lds_cycles, it.lds_cycles - it.lds_conflict_cycles);
            format!("bank conflicts make LDS accesses take {ways} times as many cycles")
        },
        whole: "LDS cycles",
    },
    Waste {
        kind: "idle_lanes",
        measure: |it, lanes| {
            (it.vector_instructions * lanes - it.active_lanes, it.vector_instructions * lanes)
        },
        least_share: 0.08,
        least_part: 0.3,
        describe: |it, lanes| {
            format!("{} of {lanes} lanes are active", mean(it.active_lanes, it.vector_instructions))
        },
        whole: "lanes",
    },
    Waste {
        kind: "scratch",
        measure: |Counts { traffic: it, .. }, _| {
            (it.scratch_bytes, it.scratch_bytes + it.read_bytes + it.written_bytes)
        },
        least_share: 0.1,
        least_part: 0.0,
        describe: |_, _| "spills or private arrays go to scratch".into(),
        whole: "memory traffic",
    },
];

pub fn on(
    instructions: &[Instruction],
    total: &Counts,
    lanes: u32,
    has_overflowed: bool,
) -> Vec<Note> {
    let mut notes = Vec::from_iter(has_overflowed.then(|| Note {
        kind: "incomplete",
        offset: 0,
        text: "the kernel has too many branches for all to be counted".into(),
    }));
    notes.extend(WASTES.iter().flat_map(|waste| waste.find(instructions, total, lanes.into())));
    notes
}

/// Instructions that waste something.
#[derive(Clone, Copy)]
struct Culprits<'a> {
    sum: Counts,
    worst: &'a Instruction,
    /// How many lines they come from.
    places: usize,
}

impl Waste {
    fn find(&self, instructions: &[Instruction], total: &Counts, lanes: u64) -> Vec<Note> {
        let wasted = |counts: &Counts| (self.measure)(counts, lanes).0;
        let mut by_place = BTreeMap::<_, Culprits>::new();
        for worst in instructions {
            let (waste, used) = (self.measure)(&worst.counts, lanes);
            if waste > 0 && waste as f64 >= self.least_part * used as f64 {
                let none = Culprits { sum: Counts::default(), worst, places: 1 };
                let place =
                    by_place.entry(worst.source.first().ok_or(worst.offset)).or_insert(none);
                place.sum += worst.counts;
                place.worst = if waste > wasted(&place.worst.counts) { worst } else { place.worst };
            }
        }
        let share = |it: &Culprits| wasted(&it.sum) as f64 / (self.measure)(total, lanes).1 as f64;
        let mut named = Vec::from_iter(by_place.into_values());
        named.sort_by_key(|it| std::cmp::Reverse(wasted(&it.sum)));
        // Unrolled code spreads its waste thinly, so the rest is judged as one.
        let count =
            named.iter().take(MAX_PLACES).take_while(|it| share(it) >= self.least_share).count();
        let rest = named.split_off(count).into_iter().reduce(|mut all, next| {
            all.sum += next.sum;
            Culprits { places: all.places + 1, ..all }
        });
        named.extend(rest.filter(|rest| share(rest) >= self.least_share));
        let note = |it: &Culprits| {
            let scope = if it.places > 1 {
                format!("here and at {} more places, ", it.places - 1)
            } else {
                String::new()
            };
            let (what, percent) = ((self.describe)(&it.sum, lanes), 100.0 * share(it));
            let text =
                format!("{scope}{what}, which wastes {percent:.0}% of the kernel's {}", self.whole);
            Note { kind: self.kind, offset: it.worst.offset, text }
        };
        named.iter().map(note).collect()
    }
}
