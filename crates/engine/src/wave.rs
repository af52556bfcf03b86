//! One wave's registers.

use std::ops::Range;
use std::slice::ChunksMut;

use wavesmith_semantics::{Mode, Reg};

/// Places in a wave, in dwords. The scalar registers come first.
pub(crate) const PC: usize = Reg::SCALARS;
pub(crate) const MODE: usize = PC + 2;
/// The [link](crate::cache) to the wave's next translation, if it is known.
pub(crate) const LINK: usize = MODE + 2;
/// The low halves of the host pointers that it last loaded through, for prefetching.
pub(crate) const POINTERS: Range<usize> = LINK + 1..LINK + 28;
/// The vector registers start on a cache line.
pub(crate) const VECTORS: usize = POINTERS.end.next_multiple_of(16);

/// The place of a register, or of its lane 0, in dwords.
#[inline]
pub(crate) fn place(reg: Reg, lanes: usize) -> usize {
    reg.vector_index().map_or(reg.index(), |index| VECTORS + index * lanes)
}

/// A view of one wave of a [`Workgroup`](crate::Workgroup): `Wave<&[u32]>` to read it,
/// `Wave<&mut [u32]>` to change it too.
///
/// This is all the state that a suspended wave has, apart from its scratch.
pub struct Wave<Words> {
    pub(crate) words: Words,
    pub(crate) lanes: usize,
}

/// The waves of a workgroup in turn, to change them.
pub struct EachWave<'a> {
    pub(crate) words: ChunksMut<'a, u32>,
    pub(crate) lanes: usize,
}

impl<'a> Iterator for EachWave<'a> {
    type Item = Wave<&'a mut [u32]>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some(Wave { words: self.words.next()?, lanes: self.lanes })
    }
}

impl<Words: AsRef<[u32]>> Wave<Words> {
    /// All scalar registers, indexed by [`Reg::index`]: SGPR `n` is at `n`.
    #[inline]
    pub fn scalars(&self) -> &[u32] {
        &self.words.as_ref()[..Reg::SCALARS]
    }

    /// A register's value in each lane, or the one value of a scalar register.
    ///
    /// # Panics
    /// If the wave has no such register.
    #[inline]
    pub fn register(&self, reg: Reg) -> &[u32] {
        &self.words.as_ref()[self.range(reg)]
    }

    /// The address of the next instruction.
    #[inline]
    pub fn pc(&self) -> u64 {
        self.pair(PC)
    }

    /// The mode.
    #[inline]
    pub fn mode(&self) -> Mode {
        Mode(self.pair(MODE))
    }

    /// The active lanes.
    #[inline]
    pub fn exec(&self) -> u64 {
        self.pair(Reg::EXEC.index()) & (u64::MAX >> (64 - self.lanes))
    }

    /// Whether every lane is active.
    #[inline]
    pub(crate) fn has_full_exec(&self) -> bool {
        // Generated code stores the halves apart, and one load of both would wait for that.
        let exec = &self.scalars()[Reg::EXEC.index()..];
        exec[0] & exec[self.lanes / 64] == u32::MAX
    }

    #[inline]
    fn pair(&self, place: usize) -> u64 {
        let words = &self.words.as_ref()[..VECTORS];
        u64::from(words[place + 1]) << 32 | u64::from(words[place])
    }

    #[inline]
    fn range(&self, reg: Reg) -> Range<usize> {
        let start = place(reg, self.lanes);
        start..start + if reg.is_vector() { self.lanes } else { 1 }
    }
}

impl Wave<&mut [u32]> {
    /// As [`Wave::scalars`], to change them. SCC must be 0 or 1.
    #[inline]
    pub fn scalars_mut(&mut self) -> &mut [u32] {
        &mut self.words[..Reg::SCALARS]
    }

    /// The lanes of all vector registers, one register after another, to change them.
    #[inline]
    pub fn vectors_mut(&mut self) -> &mut [u32] {
        &mut self.words[VECTORS..]
    }

    /// As [`Wave::register`], to change it.
    #[inline]
    pub fn register_mut(&mut self, reg: Reg) -> &mut [u32] {
        let range = self.range(reg);
        &mut self.words[range]
    }

    /// Copies one register to another of its kind.
    #[inline]
    pub fn copy_register(&mut self, from: Reg, to: Reg) {
        let (from, to) = (self.range(from), self.range(to));
        self.words.copy_within(from, to.start);
    }

    /// Sets the address of the next instruction.
    #[inline]
    pub fn set_pc(&mut self, pc: u64) {
        self.set_pair(PC, pc);
    }

    /// Sets the mode.
    #[inline]
    pub fn set_mode(&mut self, mode: Mode) {
        self.set_pair(MODE, mode.0);
    }

    /// Sets both halves of EXEC.
    #[inline]
    pub fn set_exec(&mut self, lanes: u64) {
        self.set_pair(Reg::EXEC.index(), lanes);
    }

    #[inline]
    fn set_pair(&mut self, place: usize, bits: u64) {
        self.words[place..place + 2].copy_from_slice(&[bits as u32, (bits >> 32) as u32]);
    }
}
