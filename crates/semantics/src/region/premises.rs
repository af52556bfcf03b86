//! What specialised code knows of a wave when it is entered.
//!
//! The registers always hold their values all the same, so forgetting any of this is safe.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::Reg;
use crate::ir::{Affine, Argument, Builder, Expr, Lanes, MAX_LANES, Op, normalised};

/// What a register holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fact {
    /// These bits, in every lane.
    Constant(u32),
    /// This [argument](Op::Argument), in every lane.
    Argument(u16),
    /// These bits in each lane. They repeat past the wave's size.
    Lanes(Arc<Lanes>),
    /// These offsets from some base. The least is zero.
    Offsets(Arc<Lanes>),
}

impl Fact {
    /// What is known of a value that `reg` is given.
    pub(super) fn of(reg: Reg, value: Expr<'_>) -> Option<Fact> {
        let op = value.builder.function()[value.value].op;
        match op {
            Op::Const(bits) => Some(Fact::Constant(bits as u32)),
            Op::Argument(index) => Some(Fact::Argument(index)),
            Op::Table(index) => {
                Some(Fact::Lanes(value.builder.function().tables[index as usize].into()))
            }
            _ if reg.is_vector() => Some(Fact::Offsets(value.affine()?.offsets.into())),
            _ => None,
        }
    }

    /// What `reg` holds on entry, given this.
    pub(super) fn value<'a>(&self, reg: Reg, b: &'a Builder) -> Expr<'a> {
        match self {
            Fact::Constant(bits) => b.constant(reg.ty(), (*bits).into()),
            Fact::Argument(index) => b.argument((*index).into()),
            Fact::Lanes(lanes) => b.table(reg.ty(), |lane| lanes[lane]),
            Fact::Offsets(offsets) => {
                let lane = offsets.iter().position(|&offset| offset == 0).expect("the least is 0");
                Affine { offsets: **offsets, base: b.initial(reg).permute(lane as u64) }.expr()
            }
        }
    }

    fn offsets(&self) -> Lanes {
        match self {
            Fact::Constant(_) | Fact::Argument(_) => [0; MAX_LANES],
            Fact::Lanes(lanes) | Fact::Offsets(lanes) => normalised(lanes).0,
        }
    }
}

/// Facts about some of a wave's registers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Premises(BTreeMap<Reg, Fact>);

impl Premises {
    /// Each register that something is known of.
    pub fn iter(&self) -> impl Iterator<Item = (Reg, &Fact)> {
        self.0.iter().map(|(&reg, fact)| (reg, fact))
    }

    /// What holds under either.
    pub fn meet(&self, other: &Premises) -> Premises {
        let common = |(reg, ours): (Reg, &Fact)| {
            let theirs = other.0.get(&reg)?;
            if ours == theirs {
                return Some((reg, ours.clone()));
            }
            let offsets = reg.is_vector().then(|| ours.offsets())?;
            (offsets == theirs.offsets()).then(|| (reg, Fact::Offsets(offsets.into())))
        };
        self.iter().filter_map(common).collect()
    }
}

impl FromIterator<(Reg, Fact)> for Premises {
    fn from_iter<I: IntoIterator<Item = (Reg, Fact)>>(facts: I) -> Self {
        Premises(facts.into_iter().collect())
    }
}

/// All that a specialised region may count on.
pub struct Specifics<'a> {
    /// What is known of the registers at its entry.
    pub premises: &'a Premises,
    /// What is known of each [argument](Op::Argument) that there is.
    pub arguments: &'a [Argument],
    /// The size of LDS.
    pub lds_bytes: u32,
    /// The instructions at which nothing may be assumed; with `None`, all.
    pub doubts: Option<&'a [u64]>,
}
