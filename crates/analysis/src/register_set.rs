//! Sets of registers.

use std::fmt;
use std::ops::{BitOrAssign, Range, SubAssign};

use wavesmith_isa::{Register, RegisterFile, Special};

use crate::Span;

const FIRST_TTMP: usize = 112;
const FIRST_SPECIAL: usize = 128;
pub(crate) const FIRST_VGPR: usize = 192;
const FIRST_AGPR: usize = FIRST_VGPR + 1024;
pub(crate) const END: usize = FIRST_AGPR + 256;

/// The named registers that hold state.
const SPECIALS: [Special; 7] = {
    use Special::*;
    [Vcc, Exec, FlatScratch, XnackMask, M0, Scc, Mode]
};

/// A set of whole registers. Constants such as `null` and the apertures are never members.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RegisterSet([u64; END / 64]);

fn bits_of_file(file: RegisterFile) -> Range<usize> {
    match file {
        RegisterFile::Sgpr => 0..FIRST_TTMP,
        RegisterFile::Ttmp => FIRST_TTMP..FIRST_SPECIAL,
        RegisterFile::Vgpr => FIRST_VGPR..FIRST_AGPR,
        RegisterFile::Agpr => FIRST_AGPR..END,
        RegisterFile::Special(special) => match SPECIALS.iter().position(|&it| it == special) {
            Some(place) => FIRST_SPECIAL + 2 * place..FIRST_SPECIAL + 2 * place + 2,
            None => 0..0,
        },
    }
}

pub(crate) fn bits_of(register: Register) -> Range<usize> {
    let file = bits_of_file(register.file);
    let first = file.start + usize::from(register.index);
    first..file.end.min(first + usize::from(register.dwords))
}

impl RegisterSet {
    /// No register.
    pub const EMPTY: Self = Self([0; END / 64]);
    /// Every register.
    pub const ALL: Self = Self([u64::MAX; END / 64]);

    fn has(&self, bit: usize) -> bool {
        self.0[bit / 64] >> (bit % 64) & 1 != 0
    }

    /// Adds a run of registers.
    pub fn insert(&mut self, register: Register) {
        self.insert_span(Span::of(register));
    }

    /// Removes a run of registers.
    pub fn remove(&mut self, register: Register) {
        bits_of(register).for_each(|bit| self.0[bit / 64] &= !(1 << (bit % 64)));
    }

    /// Whether any register of a run is a member.
    pub fn overlaps(&self, register: Register) -> bool {
        self.overlaps_span(Span::of(register))
    }

    /// The words that hold a span's bits, each with those bits.
    #[inline]
    fn words_of(span: Span) -> impl Iterator<Item = (usize, u64)> {
        let Range { start, end } = span.numbers();
        (start / 64..end.div_ceil(64)).map(move |word| {
            let (low, high) =
                (start.saturating_sub(word * 64), (word * 64 + 64).saturating_sub(end));
            (word, u64::MAX << low & u64::MAX >> high)
        })
    }

    /// Adds the registers of a span.
    #[inline]
    pub fn insert_span(&mut self, span: Span) {
        Self::words_of(span).for_each(|(word, bits)| self.0[word] |= bits);
    }

    /// Whether any register of a span is a member.
    #[inline]
    pub fn overlaps_span(&self, span: Span) -> bool {
        Self::words_of(span).any(|(word, bits)| self.0[word] & bits != 0)
    }

    /// Whether the two sets share a member.
    pub fn intersects(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).any(|(ours, theirs)| ours & theirs != 0)
    }

    /// The numbers of its members in `file`, in ascending order.
    pub fn indices(&self, file: RegisterFile) -> impl DoubleEndedIterator<Item = u16> {
        let bits = bits_of_file(file);
        let first = bits.start;
        bits.filter(|&bit| self.has(bit)).map(move |bit| (bit - first) as u16)
    }

    /// Its members, one dword at a time.
    pub fn iter(&self) -> impl Iterator<Item = Register> {
        use RegisterFile::*;
        let files = [Sgpr, Ttmp, Vgpr, Agpr].into_iter().chain(SPECIALS.map(Special));
        files.flat_map(|file| self.indices(file).map(move |index| Register::new(file, index, 1)))
    }

    /// Adds the VGPRs and AGPRs of `other`.
    pub(crate) fn insert_vectors_of(&mut self, other: &Self) {
        (FIRST_VGPR / 64..END / 64).for_each(|word| self.0[word] |= other.0[word]);
    }
}

impl Default for RegisterSet {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl BitOrAssign<&Self> for RegisterSet {
    fn bitor_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(ours, theirs)| *ours |= theirs);
    }
}

impl SubAssign<&Self> for RegisterSet {
    fn sub_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(ours, theirs)| *ours &= !theirs);
    }
}

impl Extend<Register> for RegisterSet {
    fn extend<I: IntoIterator<Item = Register>>(&mut self, registers: I) {
        registers.into_iter().for_each(|register| self.insert(register));
    }
}

impl FromIterator<Register> for RegisterSet {
    fn from_iter<I: IntoIterator<Item = Register>>(registers: I) -> Self {
        let mut set = Self::EMPTY;
        set.extend(registers);
        set
    }
}

impl fmt::Debug for RegisterSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter().map(|register| (register.file, register.index))).finish()
    }
}
