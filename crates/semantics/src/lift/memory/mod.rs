//! Memory instructions.
//!
//! Each address space finds a [`Location`] in its own way. What happens there is an [`Action`],
//! which all spaces name alike and share.

mod action;
mod atomic;
mod buffer;
pub mod flat;
mod gws;
mod image;
pub mod lds;
mod location;
mod scalar;
mod tensor;
mod texel;
mod typed;

use wavesmith_isa::{Field, Generation};

use self::action::Action;
pub use self::location::Location;
use super::{Lifter, Rule, rule};

pub fn find(name: &str) -> Option<Rule> {
    if maintains_caches(name) {
        let is_nearest = name == "buffer_gl0_inv";
        return rule(move |l| {
            // A workgroup runs on one thread, so it needs no fence for itself.
            let is_rdna4 = l.generation() == Generation::Gfx12;
            let widest_own_scope = i32::from(is_rdna4);
            let scope = l.instruction.field(Field::Scope);
            if !is_nearest && scope.is_none_or(|scope| scope > widest_own_scope) {
                l.builder.fence();
            }
        });
    }
    let (space, rest) = name.split_once('_')?;
    match space {
        "flat" | "global" | "scratch" | "cluster" => flat::find(space, rest),
        "buffer" | "tbuffer" => typed::find(rest).or_else(|| buffer::find(rest)),
        "image" => image::find(rest),
        "ds" => gws::find(rest).or_else(|| lds::find(rest)),
        "tensor" => tensor::find(rest),
        "s" => scalar::find(rest),
        _ => None,
    }
}

/// There are no caches, but the order that these instructions establish still matters.
fn maintains_caches(name: &str) -> bool {
    const FAMILIES: [&str; 7] = [
        "buffer_wb",
        "buffer_inv",
        "buffer_gl",
        "global_wb",
        "global_inv",
        "s_dcache_",
        "s_gl1_inv",
    ];
    FAMILIES.iter().any(|family| name.starts_with(family))
}

/// A load that goes past the nearest cache may be waiting for another core's stores.
fn is_coherent(l: &Lifter<'_>) -> bool {
    [Field::Glc, Field::Dlc, Field::Scc, Field::Scope].into_iter().any(|field| l.flag(field))
}

fn fence_if_coherent(l: &Lifter<'_>) {
    if is_coherent(l) {
        l.builder.fence();
    }
}
