//! A set of places in one function.

/// Byte offsets that are multiples of four.
#[derive(Default)]
pub struct Offsets(Vec<u64>);

impl Offsets {
    /// An empty set for a function of this size.
    pub fn new(bytes: usize) -> Self {
        Self(vec![0; bytes / 256 + 1])
    }

    #[inline]
    pub fn insert(&mut self, offset: usize) {
        self.0[offset / 256] |= 1 << (offset / 4 % 64);
    }

    #[inline]
    pub fn contains(&self, offset: usize) -> bool {
        self.0.get(offset / 256).is_some_and(|word| word >> (offset / 4 % 64) & 1 != 0)
    }
}
