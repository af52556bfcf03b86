//! Telling two machine states apart.

use half::f16;
use wavesmith_isa::{Instruction, Register, RegisterFile, Role};
use wavesmith_semantics::Reg;

use super::machine::{LANES, State};
use super::states::{element_bits, register, scalar_index};
use crate::Patch;
use crate::body::Registers;

/// The first difference outside `ignored`. Of an ignored VGPR, the inactive lanes still count.
pub fn difference(old: &State, new: &State, ignored: &[Register]) -> Option<String> {
    let is_ignored_scalar = |index: usize| {
        let covers = |it: &Register| {
            Some((scalar_index(*it)?..).take(it.dwords.into()).any(|at| at == index))
        };
        ignored.iter().any(|it| covers(it) == Some(true))
    };
    for (index, (old, new)) in old.scalars.iter().zip(&new.scalars).enumerate() {
        if old != new && !is_ignored_scalar(index) {
            return Some(format!("{:?} is {new:#x} instead of {old:#x}", Reg::sgpr(0).plus(index)));
        }
    }
    let exec = old.exec();
    for (index, (old, new)) in
        old.vgprs.iter().zip(&new.vgprs).enumerate().filter(|(_, it)| it.0 != it.1)
    {
        let vgpr = Register::new(RegisterFile::Vgpr, index as u16, 1);
        let free = if ignored.iter().any(|it| it.overlaps(vgpr)) { exec } else { 0 };
        if let Some(lane) = (0..LANES).find(|&lane| old[lane] != new[lane] && free >> lane & 1 == 0)
        {
            return Some(format!(
                "v{index} in lane {lane} is {:#x} instead of {:#x}",
                new[lane], old[lane]
            ));
        }
    }
    if old.mode != new.mode {
        return Some(format!("MODE is {:#x} instead of {:#x}", new.mode, old.mode));
    }
    let memories = [("LDS", &old.lds, &new.lds), ("memory", &old.data, &new.data)];
    let (name, old, new) = memories.into_iter().find(|(_, old, new)| old != new)?;
    let at = old.iter().zip(new).position(|(old, new)| old != new)?;
    Some(format!("byte {at:#x} of {name} is {:#x} instead of {:#x}", new[at], old[at]))
}

/// How far a split product may be from the whole one, which rounds in other places.
///
/// Each element may differ by `2^exponent * (|D| + S)`, where S sums the magnitudes of its terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bound {
    /// The power of two.
    pub exponent: i32,
    /// Whether D is in f16, whose least denormal is allowed on top.
    pub is_half: bool,
}

impl Bound {
    /// Nothing where the results must be equal.
    pub(super) fn of(patch: Patch, instruction: &Instruction) -> Option<Self> {
        match patch {
            // One more rounding of the partial sum, which is at most |C| + S <= |D| + 2 S.
            Patch::SplitK if instruction.mnemonic().starts_with("v_wmma_f16") => {
                Some(Self { exponent: -9, is_half: true })
            }
            // Two sums in different orders, with at most 40 roundings on the way of each term.
            Patch::Scale16 | Patch::Scale16SplitM => Some(Self { exponent: -16, is_half: false }),
            _ => None,
        }
    }

    /// The state from which the product gives S, or S plus a constant C.
    pub(super) fn of_magnitudes(mut state: State, instruction: &Instruction) -> State {
        let factors = [Role::Src0, Role::Src1];
        let is_factor = |c: &Register| {
            factors.iter().any(|&it| register(instruction, it).is_some_and(|it| it.overlaps(*c)))
        };
        state.set(register(instruction, Role::Src2).filter(|c| !is_factor(c)), |_, _, _| 0);
        for role in factors {
            let bits = element_bits(instruction, role);
            let signs =
                |dword: usize| (0..32).filter(move |bit| (32 * dword + bit) % bits == bits - 1);
            let masks: [u32; 3] =
                std::array::from_fn(|dword| signs(dword).map(|bit| 1 << bit).sum());
            state.set(register(instruction, role), |dword, _, old| old & !masks[dword % 3]);
        }
        state
    }

    fn elements(self, word: u32) -> [f64; 2] {
        match self.is_half {
            true => [0, 16].map(|shift| f16::from_bits((word >> shift) as u16).to_f64()),
            false => [f32::from_bits(word).into(), 0.0],
        }
    }

    /// The largest error in D, as a share of what is allowed, and a description of it.
    pub(super) fn worst(
        self,
        instruction: &Instruction,
        [old, new, sums]: [&State; 3],
    ) -> (f64, String) {
        let result = register(instruction, Role::Vdst).expect("products have results");
        let constant = instruction.operand(Role::Src2).and_then(|c| c.constant_bits());
        let constant = constant.map_or(0.0, |bits| self.elements(bits as u32)[0].abs());
        let floor = if self.is_half { f16::MIN_POSITIVE_SUBNORMAL.to_f64() } else { 0.0 };
        let mut worst = (0.0, String::new());
        for index in (usize::from(result.index)..).take(result.dwords.into()) {
            for (lane, element) in (0..LANES).flat_map(|lane| [(lane, 0), (lane, 1)]) {
                let [old, new, sum] =
                    [old, new, sums].map(|it| self.elements(it.vgprs[index][lane])[element]);
                let allowed = 2f64.powi(self.exponent) * (old.abs() + sum.abs() + constant) + floor;
                let share = match (old - new).abs() / allowed {
                    _ if old == new || old.is_nan() && new.is_nan() => 0.0,
                    share if share.is_nan() || allowed.is_infinite() => f64::INFINITY,
                    share => share,
                };
                if share > worst.0 {
                    worst = (share, format!("v{index} in lane {lane} is {new} instead of {old}"));
                }
            }
        }
        worst
    }
}
