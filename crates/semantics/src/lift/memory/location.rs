//! Where an access goes, and how much of it is in range.

use arrayvec::ArrayVec;

use crate::aperture;
use crate::ir::{Address, Atomic, Expr};
use crate::lift::Lifter;

/// A lane's data.
pub type Dwords<'a> = ArrayVec<Expr<'a>, 4>;

/// The range check of a buffer.
#[derive(Clone, Copy)]
pub struct Bounds<'a> {
    /// The lanes that pass the tests which do not depend on the offset.
    pub candidates: Expr<'a>,
    /// Each lane's offset, as an unsigned dword.
    pub offset: Expr<'a>,
    /// The uniform and signed 64-bit offset at which the range ends.
    pub limit: Expr<'a>,
    /// Whether a dword is in range if only its first byte is.
    pub checks_start_only: bool,
}

/// The addresses of a vector access.
#[derive(Clone, Copy)]
pub struct Location<'a> {
    pub address: Address<'a>,
    /// The lanes that take part.
    pub lanes: Expr<'a>,
    pub bounds: Option<Bounds<'a>>,
}

impl<'a> Location<'a> {
    /// An access by all active lanes.
    pub fn new(l: &Lifter<'a>, address: Address<'a>) -> Self {
        Location { address, lanes: l.exec(), bounds: None }
    }

    /// The lanes whose first `bytes` bytes are in range.
    fn reaching(&self, bytes: u8) -> Expr<'a> {
        let Some(Bounds { candidates, offset, limit, checks_start_only }) = self.bounds else {
            return self.lanes;
        };
        let last = if checks_start_only { (bytes - 1) & !3 } else { bytes - 1 };
        let room = limit - u64::from(last);
        self.lanes & candidates & offset.lt_u(room.clamp_s(0, u32::MAX.into()).low()).likely()
    }

    /// The same, for an access that is in range if its first byte is.
    pub fn all_or_nothing(self) -> Self {
        Location { lanes: self.reaching(1), bounds: None, ..self }
    }

    /// The single dwords of the lanes that are only partly in range, with those lanes.
    fn leftovers(&self, bytes: u8) -> impl Iterator<Item = (Expr<'a>, Address<'a>)> {
        let count = if self.reaching(bytes) == self.lanes { 0 } else { bytes.div_ceil(4) - 1 };
        (0..count).map(move |dword| {
            let offset = self.address.offset + i32::from(dword * 4);
            (
                self.reaching(dword * 4 + 4) & !self.reaching(bytes),
                Address { offset, ..self.address },
            )
        })
    }

    /// Reads zero-extended dwords. Those out of range are zero.
    pub fn load(&self, l: &Lifter<'a>, bytes: u8) -> Dwords<'a> {
        let dwords = 0..usize::from(bytes.div_ceil(4));
        if l.has_failed() {
            return dwords.map(|_| l.constant(0)).collect();
        }
        let whole = self.reaching(bytes);
        let load = l.builder.load(whole, self.address, bytes);
        if self.bounds.is_none() {
            return dwords.map(|dword| load.part(dword)).collect();
        }
        let mut leftovers = self.leftovers(bytes);
        let mut leftover = || match leftovers.next() {
            Some((lanes, address)) => lanes.select(l.builder.load(lanes, address, 4).part(0), 0),
            None => l.constant(0),
        };
        dwords.map(|dword| whole.select(load.part(dword), leftover())).collect()
    }

    /// The same, from memory that another core may be writing. The host reads lane by lane, but
    /// compilers count on one value from a uniform address. So the lanes that share the first
    /// one's address take its data.
    pub fn load_coherently(&self, l: &Lifter<'a>, bytes: u8) -> Dwords<'a> {
        l.builder.fence();
        let dwords = self.load(l, bytes);
        if l.has_failed() {
            return dwords;
        }
        let Address { base, index, offset, .. } = self.address;
        let (lanes, index) = (self.reaching(bytes), index.zero_extend());
        let first = lanes.to_bits().trailing_zeros();
        let [low, high] = [index.low(), index.high()].map(|half| half.permute(first));
        let address = low.pack(high) + base.unwrap_or(index.like(0)) + i64::from(offset) as u64;
        // At one address of scratch, each lane has bytes of its own.
        let is_shared = !address.high().equals(aperture::SCRATCH >> 32);
        let follows = lanes & is_shared & index.low().equals(low) & index.high().equals(high);
        dwords.into_iter().map(|dword| follows.select(dword.permute(first), dword)).collect()
    }

    pub fn store(&self, l: &Lifter<'a>, bytes: u8, data: &[Expr<'a>]) {
        if l.has_failed() {
            return;
        }
        l.builder.store(self.reaching(bytes), self.address, bytes, data);
        for ((lanes, address), &dword) in self.leftovers(bytes).zip(data) {
            l.builder.store(lanes, address, 4, &[dword]);
        }
    }

    /// Gives the old contents, or zero out of range.
    pub fn update(&self, l: &Lifter<'a>, atomic: Atomic, operands: &[Expr<'a>]) -> Expr<'a> {
        if l.has_failed() {
            return operands[0];
        }
        let lanes = self.reaching(operands[0].ty().bits() as u8 / 8);
        let old = l.builder.atomic(lanes, self.address, atomic, operands);
        if self.bounds.is_some() { lanes.select(old, 0) } else { old }
    }
}
