//! What is known of a few SGPRs.

use std::ops::RangeInclusive;

/// How many SGPRs are followed.
pub(super) const SLOTS: usize = 16;

/// A set of values. Each of [`SMALL`] has a bit, between one for all below and one for all above.
pub(super) type Values = u16;
const SMALL: RangeInclusive<i32> = -3..=10;

/// The lowest and the highest value that a bit stands for.
pub(super) fn bounds(bit: u32) -> [i32; 2] {
    match SMALL.start() - 1 + bit as i32 {
        value if SMALL.contains(&value) => [value; 2],
        value if value < 0 => [i32::MIN, value],
        value => [value, i32::MAX],
    }
}

pub(super) fn bit_of(value: i32) -> u32 {
    (value.clamp(SMALL.start() - 1, SMALL.end() + 1) - SMALL.start() + 1) as u32
}

fn plus(values: Values, addend: i32) -> Values {
    let from = |value| Values::MAX << bit_of(value);
    let up_to = |value| Values::MAX >> (Values::BITS - 1 - bit_of(value));
    (0..Values::BITS).filter(|bit| values >> bit & 1 != 0).fold(0, |sums, bit| {
        let [low, high] = bounds(bit).map(|it| it.wrapping_add(addend));
        sums | if low <= high { from(low) & up_to(high) } else { from(low) | up_to(high) }
    })
}

/// For each of the first four slots, the combinations of lowest bits in which it is odd.
const ODD: [u16; 4] = [0xaaaa, 0xcccc, 0xf0f0, 0xff00];

/// The values that may be even, and those that may be odd.
pub(super) const BY_PARITY: [Values; 2] = [0xd555, 0xaaab];

/// What an instruction does to a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    Add(i32),
    Copy(u8),
    Become(Values),
}

/// What may hold at the start of the current block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Facts {
    values: [Values; SLOTS],
    /// The combinations of the lowest bits of the first four slots. They tie a loop's exits to the
    /// parity of a copy of its counter.
    parities: u16,
}

impl Facts {
    pub const NONE: Self = Self { values: [Values::MAX; SLOTS], parities: u16::MAX };

    /// Those of a point that no values lead to.
    pub const IMPOSSIBLE: Self = Self { values: [0; SLOTS], parities: 0 };

    /// What holds whichever of the two does.
    pub fn or(self, other: Self) -> Self {
        let values = std::array::from_fn(|slot| self.values[slot] | other.values[slot]);
        Self { values, parities: self.parities | other.parities }
    }

    /// Whether they allow all that `other` does.
    pub fn cover(self, other: Self) -> bool {
        self.or(other) == self
    }

    pub(super) fn change(&mut self, slot: usize, change: Change) {
        self.values[slot] = match change {
            Change::Add(addend) => plus(self.values[slot], addend),
            Change::Copy(source) => self.values[usize::from(source)],
            Change::Become(values) => values,
        };
        let Some(&odd) = ODD.get(slot) else { return };
        let old = self.parities;
        let flipped = (old & odd) >> (1 << slot) | (old & !odd) << (1 << slot);
        self.parities = match change {
            Change::Add(addend) if addend % 2 == 0 => old,
            Change::Add(_) => flipped,
            Change::Copy(source) if usize::from(source) < ODD.len() => {
                (old | flipped) & !(odd ^ ODD[usize::from(source)])
            }
            _ => old | flipped,
        };
    }

    /// Keeps the cases in which a slot has one of `values` and, if given, that lowest bit.
    pub(super) fn assume(
        mut self,
        slot: usize,
        values: Values,
        is_odd: Option<bool>,
    ) -> Option<Self> {
        self.values[slot] &= values;
        for parity in [false, true] {
            if self.values[slot] & BY_PARITY[usize::from(parity)] == 0 || is_odd == Some(!parity) {
                self.parities &=
                    ODD.get(slot).map_or(u16::MAX, |&odd| if parity { !odd } else { odd });
            }
        }
        (self.values[slot] != 0 && self.parities != 0).then_some(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_is_among_the_values_of_the_sums() {
        let edges = [i32::MIN, i32::MIN + 1, -70, 70, i32::MAX - 1, i32::MAX];
        for value in (-20..20).chain(edges) {
            assert!(BY_PARITY[value as usize & 1] >> bit_of(value) & 1 != 0, "{value}");
            for addend in -64..=64 {
                let sums = plus(1 << bit_of(value), addend);
                assert!(sums >> bit_of(value.wrapping_add(addend)) & 1 != 0, "{value} + {addend}");
                assert!(!SMALL.contains(&value) || sums.is_power_of_two());
            }
        }
    }
}
