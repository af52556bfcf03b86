//! Tells the matrix unit which operands the next WMMA uses again.

use wavesmith_analysis::{Class, Step};
use wavesmith_isa::{Field, Role};

use super::Context;
use crate::{Function, Result};

const HINTS: [(Role, Field); 2] =
    [(Role::Src0, Field::MatrixAReuse), (Role::Src1, Field::MatrixBReuse)];

fn may_reuse(step: &Step) -> bool {
    let (name, is_scaled) = (step.name(), step.name().contains("_scale"));
    !name.ends_with(if is_scaled { "_f4" } else { "f8f6f4" })
}

pub(super) fn run(function: &mut Function, _: &mut Context) -> Result<()> {
    for stretch in function.stretches() {
        let products: Vec<usize> =
            stretch.filter(|&at| function.nodes[at].is(Class::WMMA)).collect();
        for (place, &at) in products.iter().enumerate() {
            for (role, field) in HINTS {
                let is_reused = products.get(place + 1).is_some_and(|&next| {
                    let steps: Vec<&Step> =
                        function.nodes[at..=next].iter().filter_map(|it| it.step()).collect();
                    let [first, between @ .., second] = &steps[..] else { return false };
                    let is_kept =
                        |span| !first.writes(span) && !between.iter().any(|it| it.writes(span));
                    may_reuse(first)
                        && first.name() == second.name()
                        && first.span(role) == second.span(role)
                        && first.span(role).is_some_and(is_kept)
                });
                function.nodes[at].edit(|op| {
                    op.step.instruction.is_some_and(|it| it.flag(field) != is_reused)
                        && op.set_field(field, is_reused.into())
                });
            }
        }
    }
    Ok(())
}
