//! Learns plans from a region's first runs, in the interpreter.

use rustc_hash::FxHashMap;
use wavesmith_semantics::ir::{Function, Value};

use super::Isa;
use super::plan::{Plans, Shape, Sighting};
use crate::effects::Operands;

/// How many strips of an access are enough to judge it by.
const ENOUGH: u32 = 32;

/// The strips of one access.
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
        let guess = shape.first_guess();
        for first_lane in (0..f.lanes).step_by(isa.width()) {
            match shape.surprise(&guess, operands, first_lane) {
                Some(seen) => {
                    tally.surprising += 1;
                    tally.sighting = Some(tally.sighting.map_or(seen, |common| common.meet(seen)));
                }
                None => tally.foreseen += u32::from(shape.active_lanes(operands, first_lane) != 0),
            }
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
