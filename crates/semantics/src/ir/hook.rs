//! Calls from translated code to an observer.

use std::any::{Any, TypeId};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Lanes;

/// The most uniform values that a hook takes.
pub const MAX_HOOK_SCALARS: usize = 8;

/// What [`Op::Hook`](super::Op::Hook) calls. It lives as long as its translation, so it can own
/// whatever was worked out about its place in the code.
pub trait Hook: Send + Sync {
    /// Runs on the wave's thread, in order with the wave's accesses.
    fn run(&self, call: HookCall<'_>);
}

/// The constant part of a call to a hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HookSite {
    /// Its place in [`Function::hooks`](super::Function::hooks).
    pub index: u32,
    /// How many of its arguments, after the condition, are passed as uniform values.
    pub scalars: u8,
    /// How many registers it gives.
    pub outputs: u8,
}

/// What a hook is given.
pub struct HookCall<'a> {
    /// The wave's place in its workgroup.
    pub wave: usize,
    /// The uniform arguments, zero-extended.
    pub scalars: &'a [u64],
    /// The dwords of the other arguments. Lanes past the wave's size hold anything.
    pub vectors: &'a [Lanes],
    /// The outputs, all of which it must write.
    pub outputs: &'a mut [Lanes],
    /// The workgroup's LDS.
    pub lds: &'a [u8],
    /// What observers keep with the workgroup.
    pub attachments: &'a mut Attachments,
}

/// Observers' state for one workgroup: at most one value of each type. It travels with a suspended
/// workgroup, and is still there when the workgroup's memory is used for another.
#[derive(Default)]
pub struct Attachments {
    values: Vec<(TypeId, Box<dyn Any + Send + Sync>)>,
    /// What its code counts on. Without them, [`Op::Total`](super::Op::Total) gives anything.
    pub tallies: Option<Arc<Tallies>>,
}

impl Attachments {
    /// The value of this type, which starts as its default.
    #[inline]
    pub fn get<T: Any + Send + Sync + Default>(&mut self) -> &mut T {
        let known = self.values.iter().position(|(id, _)| *id == TypeId::of::<T>());
        let index = known.unwrap_or_else(|| self.add::<T>());
        self.values[index].1.downcast_mut().expect("each value lies beside its type")
    }

    #[cold]
    fn add<T: Any + Send + Sync + Default>(&mut self) -> usize {
        self.values.push((TypeId::of::<T>(), Box::new(T::default())));
        self.values.len() - 1
    }
}

/// A copy of a workgroup is not observed.
impl Clone for Attachments {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// Counters that translated code adds to without a call. Only one thread at a time may do so.
pub struct Tallies(Box<[AtomicU64; Self::COUNT]>);

/// All zero. They take up room only where they are touched.
impl Default for Tallies {
    fn default() -> Self {
        // SAFETY: zeroes are valid integers.
        Self(unsafe { Box::new_zeroed().assume_init() })
    }
}

impl Tallies {
    /// How many there are.
    pub const COUNT: usize = 1 << u16::BITS;

    /// Where they lie, for generated code.
    #[inline]
    pub fn address(&self) -> usize {
        self.0.as_ptr().expose_provenance()
    }

    /// One counter's total.
    #[inline]
    pub fn get(&self, index: u16) -> u64 {
        self.0[usize::from(index)].load(Relaxed)
    }

    /// Adds to a counter.
    #[inline]
    pub fn add(&self, index: u16, amount: u64) {
        self.0[usize::from(index)].store(self.get(index).wrapping_add(amount), Relaxed);
    }

    /// A counter's total. It then starts again from zero.
    #[inline]
    pub fn take(&self, index: u16) -> u64 {
        let total = self.get(index);
        self.add(index, total.wrapping_neg());
        total
    }
}
