//! Index expressions: functions of the work-item's number.
//!
//! Every layout is written once, as arithmetic on an [`Index`]. An index remembers both how it was
//! computed, from which the kernel's address arithmetic is emitted, and its value for each
//! work-item, which is the model of the addresses.

use std::ops::{Add, BitAnd, BitXor, Div, Mul, Rem, Shr};
use std::sync::Arc;

/// The last step in computing a [`Node`].
pub enum Step {
    WorkItem,
    Zero,
    ShiftRight(Index, u32),
    And(Index, u32),
    Multiply(Index, u32),
    /// By a number that is no power of two.
    Divide(Index, u32),
    Add(Index, Index),
    Xor(Index, Index),
}

/// The part of an index that differs between work-items.
pub struct Node {
    pub step: Step,
    values: Box<[u32]>,
}

/// A number for each work-item of a workgroup. Arithmetic wraps, and adding a constant is free.
#[derive(Clone)]
pub struct Index {
    pub node: Arc<Node>,
    pub constant: u32,
}

impl Index {
    /// The number of each of `count` work-items.
    pub fn work_item(count: u32) -> Self {
        Self::new(Step::WorkItem, (0..count).collect())
    }

    fn new(step: Step, mut values: Box<[u32]>) -> Self {
        let first = values[0];
        if values.iter().all(|&value| value == first) {
            values.fill(0);
            return Self { node: Arc::new(Node { step: Step::Zero, values }), constant: first };
        }
        Self { node: Arc::new(Node { step, values }), constant: 0 }
    }

    /// A constant, for as many work-items as this index has.
    pub fn like(&self, constant: u32) -> Self {
        Self::new(Step::Zero, vec![constant; self.node.values.len()].into())
    }

    /// `function` of this index, which has `bits` bits. Each of them must add an amount of its own
    /// to the result, whatever the others are.
    pub fn map_bits(&self, bits: u32, function: impl Fn(u32) -> u32) -> Self {
        let weight = |bit: u32| function(1 << bit).wrapping_sub(function(0));
        let (mut sum, mut low) = (self.like(function(0)), 0);
        while low < bits {
            let doubles = |bit: &u32| weight(*bit) == weight(low) << (bit - low);
            let width = (low..bits).take_while(doubles).count() as u32;
            sum = sum + self / (1 << low) % (1 << width) * weight(low);
            low += width;
        }
        debug_assert!(self.values().map(function).eq(sum.values()));
        sum
    }

    /// Its value for each work-item.
    pub fn values(&self) -> impl ExactSizeIterator<Item = u32> + Clone {
        self.node.values.iter().map(|value| value.wrapping_add(self.constant))
    }

    /// Its value for the first work-item.
    pub fn first(&self) -> u32 {
        self.node.values[0].wrapping_add(self.constant)
    }

    /// The bits that are set for any work-item.
    pub fn used_bits(&self) -> u32 {
        self.values().fold(0, |bits, value| bits | value)
    }

    /// `self - other`, if that is the same for all work-items.
    pub fn distance_from(&self, other: &Self) -> Option<u32> {
        let distance = self.first().wrapping_sub(other.first());
        let is_even = Arc::ptr_eq(&self.node, &other.node)
            || self.values().zip(other.values()).all(|(a, b)| a.wrapping_sub(b) == distance);
        is_even.then_some(distance)
    }

    /// It, without its constant.
    pub fn varying(&self) -> Self {
        Self { node: self.node.clone(), constant: 0 }
    }

    fn is_constant(&self) -> bool {
        matches!(self.node.step, Step::Zero)
    }

    fn map(&self, step: Step, function: impl Fn(u32) -> u32) -> Self {
        Self::new(step, self.values().map(function).collect())
    }

    fn zip(&self, other: &Self, step: Step, function: impl Fn(u32, u32) -> u32) -> Self {
        Self::new(step, self.values().zip(other.values()).map(|(a, b)| function(a, b)).collect())
    }
}

/// Implements an operator for indices and for references to them.
macro_rules! operator {
    ($trait:ident $method:ident($this:ident, $other:ident: $type:ty) $body:block) => {
        impl $trait<$type> for &Index {
            type Output = Index;

            fn $method(self, $other: $type) -> Index {
                let $this = self;
                $body
            }
        }

        impl $trait<$type> for Index {
            type Output = Index;

            fn $method(self, other: $type) -> Index {
                (&self).$method(other)
            }
        }
    };
}

operator!(Add add(index, constant: u32) {
    Index { node: index.node.clone(), constant: index.constant.wrapping_add(constant) }
});

operator!(Add add(index, other: Index) {
    let (a, b) = (index.varying(), other.varying());
    let sum = match (a.is_constant(), b.is_constant()) {
        (true, _) => b,
        (_, true) => a,
        _ => a.zip(&b, Step::Add(a.clone(), b.clone()), u32::wrapping_add),
    };
    sum + index.constant + other.constant
});

operator!(BitXor bitxor(index, other: Index) {
    match other.is_constant() && other.constant == 0 {
        true => index.clone(),
        false => index.zip(&other, Step::Xor(index.clone(), other.clone()), |a, b| a ^ b),
    }
});

operator!(Mul mul(index, factor: u32) {
    if factor == 1 {
        return index.clone();
    }
    let step = Step::Multiply(index.varying(), factor);
    index.varying().map(step, |value| value.wrapping_mul(factor))
        + index.constant.wrapping_mul(factor)
});

operator!(Shr shr(index, bits: u32) {
    match bits {
        0 => index.clone(),
        _ => index.map(Step::ShiftRight(index.clone(), bits), |value| value >> bits),
    }
});

operator!(BitAnd bitand(index, mask: u32) {
    match index.used_bits() & !mask {
        0 => index.clone(),
        _ => index.map(Step::And(index.clone(), mask), |value| value & mask),
    }
});

operator!(Div div(index, divisor: u32) {
    match divisor.is_power_of_two() {
        true => index.shr(divisor.ilog2()),
        false => index.map(Step::Divide(index.clone(), divisor), |value| value / divisor),
    }
});

operator!(Rem rem(index, divisor: u32) {
    match divisor.is_power_of_two() {
        true => index & (divisor - 1),
        false => index + index / divisor * divisor.wrapping_neg(),
    }
});

/// What layouts need of a number, so that they apply to an [`Index`] and a `u32` alike.
pub trait Number:
    Clone
    + Add<Output = Self>
    + BitXor<Output = Self>
    + BitAnd<u32, Output = Self>
    + Shr<u32, Output = Self>
    + Mul<u32, Output = Self>
    + Div<u32, Output = Self>
{
}

impl Number for u32 {}
impl Number for Index {}
