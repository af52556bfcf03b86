//! One worker's way from an exit to the next translation.

use std::sync::Arc;

use wavesmith_semantics::region::Precision;
use wavesmith_semantics::{Context, Mode};

use crate::translation::Translation;

/// What tells one translation from another within a workgroup.
#[derive(Clone, Copy, PartialEq)]
pub struct Key {
    pub pc: u64,
    pub mode: Mode,
    pub full_exec: bool,
}

type Slot = Option<(Key, Arc<Translation>)>;

/// The translations that this worker ran lately, by address. Following an exit through it takes
/// no lock and writes no shared memory.
pub struct Recent {
    slots: Box<[Slot; Self::SLOTS]>,
    filled: Vec<usize>,
    /// The context, precision, hooks and code epoch of all that is in the slots.
    valid_for: Option<(Context, Precision, u32, u64)>,
}

impl Recent {
    const SLOTS: usize = 1024;

    pub fn new() -> Recent {
        Recent { slots: Box::new([const { None }; _]), filled: Vec::new(), valid_for: None }
    }

    #[inline]
    pub fn validate(&mut self, now: (Context, Precision, u32, u64)) {
        if self.valid_for != Some(now) {
            self.valid_for = Some(now);
            self.filled.drain(..).for_each(|slot| self.slots[slot] = None);
        }
    }

    #[inline]
    pub fn get(&mut self, key: Key, translate: impl FnOnce() -> Arc<Translation>) -> &Translation {
        let index = ((key.pc >> 1) as usize ^ usize::from(key.full_exec)) % Self::SLOTS;
        let slot = &mut self.slots[index];
        if slot.as_ref().is_none_or(|(known, _)| *known != key) && slot.take().is_none() {
            self.filled.push(index);
        }
        &slot.get_or_insert_with(|| (key, translate())).1
    }
}
