//! Learns plans from a region's first runs, in the interpreter.

use rustc_hash::FxHashMap;
use wavesmith_semantics::ir::{Function, Value};

use super::Isa;
use super::plan::{Plans, Shape, Sighting};
use crate::effects::Operands;

/// How many runs of an access are enough to judge it by.
const ENOUGH: u32 = 16;

/// The runs of one access.
#[derive(Default)]
struct Tally {
    /// How many the first guess foresaw.
    foreseen: u32,
    surprising: u32,
    /// What the others had in common.
    sighting: Option<Sighting>,
}

#[derive(Default)]
pub struct Survey(FxHashMap<Value, Tally>);

impl Survey {
    /// Looks at the operands of a call or an access.
    pub fn observe(&mut self, f: &Function, value: Value, operands: &Operands, isa: Isa) {
        let Some(shape) = Shape::new(f, value, isa).filter(|_| f[value].varying) else { return };
        let tally = self.0.entry(value).or_default();
        if tally.foreseen + tally.surprising >= ENOUGH {
            return;
        }
        let (guess, steps) = (shape.first_guess(), Some(shape.steps(operands)));
        let strips = (0..f.lanes)
            .step_by(isa.width())
            .filter_map(|lane| shape.sight(&guess, operands, lane));
        let Some((seen, was_foreseen)) =
            strips.reduce(|(a, was_a), (b, was_b)| (a.meet(b), was_a && was_b))
        else {
            return;
        };
        if was_foreseen && (guess.steps().is_none() || guess.steps() == steps) {
            tally.foreseen += 1;
        } else {
            let seen = Sighting { steps, ..seen };
            tally.surprising += 1;
            tally.sighting = Some(tally.sighting.map_or(seen, |common| common.meet(seen)));
        }
    }

    /// Plans for the accesses whose first guess was mostly wrong. The first waves are often those
    /// at an edge, so a guess that was sometimes right gets its chance in generated code.
    pub fn plans(self, f: &Function, isa: Isa) -> Plans {
        let plan = |(value, tally): (Value, Tally)| {
            let sighting = tally.sighting.filter(|_| tally.surprising > tally.foreseen)?;
            Some((value, Shape::new(f, value, isa)?.improve(None, sighting)))
        };
        self.0.into_iter().filter_map(plan).collect()
    }
}
