//! Bit manipulation that many instructions share.

use crate::ir::{Alu, Expr};

/// The lowest `width` bits.
pub const fn ones(width: u32) -> u64 {
    if width == 0 { 0 } else { u64::MAX >> (64 - width) }
}

impl<'a> Expr<'a> {
    /// `width` bits from `offset` on, zero-extended.
    pub(super) fn field(self, offset: u32, width: u32) -> Expr<'a> {
        let source = self.only_for(ones(width) << offset);
        match source.with_constant(Alu::Shl) {
            Some((inner, by)) if by == offset.into() && offset + width <= self.ty().bits() => {
                inner.field(0, width)
            }
            _ => (source >> u64::from(offset)).masked(ones(width)),
        }
    }

    fn masked(self, mask: u64) -> Expr<'a> {
        if self.possible_bits() & !mask == 0 { self } else { self & mask }
    }

    /// A value with the same `wanted` bits, from which work on the others is left out. Reading a
    /// half that was just written then neither merges it nor depends on the other half.
    pub(super) fn only_for(self, wanted: u64) -> Expr<'a> {
        let is_idle = |part: Expr<'a>| part.possible_bits() & wanted == 0;
        match (self.with_constant(Alu::And), self.alu_args(Alu::Or)) {
            (Some((x, mask)), _) if wanted & !mask == 0 => x.only_for(wanted),
            (_, Some([a, b])) if is_idle(a) => b.only_for(wanted),
            (_, Some([a, b])) if is_idle(b) => a.only_for(wanted),
            _ => self,
        }
    }

    /// `width` bits from `offset` on, sign-extended.
    pub(super) fn signed_field(self, offset: u32, width: u32) -> Expr<'a> {
        let spare = self.ty().bits() - width;
        (self.only_for(ones(width) << offset) << u64::from(spare - offset)).sar(u64::from(spare))
    }

    /// Either kind of field.
    pub(super) fn extended_field(self, offset: u32, width: u32, signed: bool) -> Expr<'a> {
        if signed { self.signed_field(offset, width) } else { self.field(offset, width) }
    }

    /// This value with a field replaced by the low bits of `new`.
    pub(super) fn with_field(self, offset: u32, width: u32, new: Expr<'a>) -> Expr<'a> {
        let place = ones(width) << offset;
        self.only_for(!place & self.ty().ones()).masked(!place)
            | (new.only_for(ones(width)) << u64::from(offset)).masked(place)
    }

    /// Two 16-bit values in one dword.
    pub(super) fn pack_halves(self, high: Expr<'a>) -> Expr<'a> {
        self.field(0, 16) | high.only_for(0xffff) << 16
    }

    /// Whether any of these bits is set.
    pub(super) fn has(self, bits: u64) -> Expr<'a> {
        (self & bits).differs(0)
    }

    /// A condition as the dword 0 or 1.
    pub fn as_flag(self) -> Expr<'a> {
        self.select(self.builder.u32(1), 0)
    }

    /// The nearest signed value within the bounds.
    pub(super) fn clamp_s(self, min: i64, max: i64) -> Expr<'a> {
        self.max_s(min as u64).min_s(max as u64)
    }

    /// The nearest value that an integer of `width` bits can hold, from a signed one.
    pub(super) fn saturate(self, width: u32, signed: bool) -> Expr<'a> {
        let max = ones(width - u32::from(signed)) as i64;
        self.clamp_s(if signed { !max } else { 0 }, max)
    }

    /// The bits in the opposite order.
    pub(super) fn reverse_bits(self) -> Expr<'a> {
        if self.ty().bits() == 64 {
            return self.high().reverse_bits().pack(self.low().reverse_bits());
        }
        let bytes = (self & 0x00ff_00ff).rotr(8) | self.rotr(24) & 0x00ff_00ff;
        [(4, 0x0f0f_0f0f), (2, 0x3333_3333), (1, 0x5555_5555)]
            .into_iter()
            .fold(bytes, |bits, (by, lower)| bits >> by & lower | (bits & lower) << by)
    }

    /// The next state of the hardware's generator of random numbers.
    pub(super) fn next_random(self) -> Expr<'a> {
        self << 1 ^ self.sar(31) & 197
    }

    /// The place of the lowest set bit, or -1.
    pub(super) fn first_one_from_low(self) -> Expr<'a> {
        self.differs(0).select(self.trailing_zeros(), u64::MAX)
    }

    /// How many bits lie above the highest set one, or -1.
    pub(super) fn first_one_from_high(self) -> Expr<'a> {
        self.differs(0).select(self.leading_zeros(), u64::MAX)
    }

    /// How many leading bits equal the sign, or -1 if all do.
    pub(super) fn first_unlike_sign(self) -> Expr<'a> {
        (self ^ self.sar(u64::from(self.ty().bits() - 1))).first_one_from_high()
    }
}

/// Packs the low `width` bits of each element into a dword, first element lowest.
pub fn pack_fields<'a>(width: u32, elements: impl IntoIterator<Item = Expr<'a>>) -> Expr<'a> {
    let placed = elements.into_iter().zip((0..).step_by(width as usize));
    let placed = placed.map(|(element, offset): (_, u64)| element.field(0, width) << offset);
    placed.reduce(|all, next| all | next).expect("there is an element")
}

/// Packs elements of `width` bits densely, across as many dwords as they fill.
pub fn pack_dwords<'a>(width: u32, elements: &[Expr<'a>]) -> Vec<Expr<'a>> {
    let mut dwords = vec![elements[0].like(0); (elements.len() * width as usize).div_ceil(32)];
    for (element, start) in elements.iter().zip((0..).step_by(width as usize)) {
        let (element, dword, offset) = (element.field(0, width), start as usize / 32, start % 32);
        dwords[dword] = dwords[dword] | element << u64::from(offset);
        if offset + width > 32 {
            dwords[dword + 1] = element >> u64::from(32 - offset);
        }
    }
    dwords
}

/// The inverse of [`pack_dwords`] for one element. The bits above it are unspecified.
pub fn unpack<'a>(width: u32, index: u32, dword: impl Fn(usize) -> Expr<'a>) -> Expr<'a> {
    let (first, offset) = ((index * width / 32) as usize, index * width % 32);
    let low = dword(first) >> u64::from(offset);
    if offset + width > 32 { low | dword(first + 1) << u64::from(32 - offset) } else { low }
}

/// `a + b + carry`, and whether that overflows.
pub fn add_with_carry<'a>(a: Expr<'a>, b: Expr<'a>, carry: Expr<'a>) -> (Expr<'a>, Expr<'a>) {
    let sum = a + b;
    (carry.select(sum + 1, sum), sum.lt_u(a) | carry & sum.equals(u64::MAX))
}

/// `a - b - borrow`, and whether that is negative.
pub fn sub_with_borrow<'a>(a: Expr<'a>, b: Expr<'a>, borrow: Expr<'a>) -> (Expr<'a>, Expr<'a>) {
    let difference = a - b;
    (borrow.select(difference - 1, difference), a.lt_u(b) | borrow & a.equals(b))
}
