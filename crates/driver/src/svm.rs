//! Shared virtual memory: ranges of the program's own memory that GPUs use at the same addresses.
//!
//! Nothing ever migrates, so most attributes are only remembered.

use std::ops::Range;
use std::sync::{Mutex, PoisonError, RwLock};

use rustix::io::Errno;
use wavesmith_memory::{AddressSpace, MissPolicy, Span};

use crate::ioctl::{INVALID, Result};
use crate::kfd::abi::*;
use crate::{Gpus, lock};

#[derive(Clone, Copy, PartialEq)]
struct Attributes {
    preferred_location: u32,
    prefetch_location: u32,
    flags: u32,
    granularity: u32,
    /// A bit for each GPU that may migrate the range to use it.
    access: u32,
    /// A bit for each GPU that uses the range where it is.
    access_in_place: u32,
}

type Pieces = Vec<(Range<u64>, Attributes)>;

pub struct Svm {
    space: AddressSpace,
    gpus: Gpus,
    /// In order of address. `munmap` reads this, and an allocator may call that, so an editor works
    /// on a copy and holds the lock only to swap it in.
    pieces: RwLock<Pieces>,
    editing: Mutex<()>,
}

impl Svm {
    pub fn new(space: AddressSpace, gpus: &Gpus) -> Self {
        Self { space, gpus: gpus.clone(), pieces: RwLock::default(), editing: Mutex::default() }
    }

    /// Without XNACK, a range begins only with a grant of access. That sends ROCr back to USERPTR
    /// for the memory that it pins, and so we learn when the pin ends.
    pub fn set(&self, range: Range<u64>, changes: &[SvmAttribute]) -> Result {
        let grants =
            changes.iter().any(|change| matches!(change.kind, SVM_ACCESS | SVM_ACCESS_IN_PLACE));
        let _editing = lock(&self.editing);
        let mut pieces = self.cut(&range);
        for (piece, attributes) in &mut pieces {
            let is_foreign = self.space.region(piece.start).is_some();
            if attributes.is_none() && (is_foreign || !grants && !self.gpus.device.xnack) {
                return Err(Errno::FAULT.into());
            }
            let attributes = attributes.get_or_insert(self.defaults());
            changes.iter().try_for_each(|&change| attributes.apply(change, &self.gpus))?;
        }
        self.replace(
            &range,
            pieces
                .into_iter()
                .filter_map(|(piece, attributes)| Some((piece, attributes?)))
                .collect(),
        );
        Ok(())
    }

    /// Answers with what holds over the whole range.
    pub fn get(&self, range: Range<u64>, queries: &mut [SvmAttribute]) -> Result {
        let _editing = lock(&self.editing);
        let all: Vec<_> = self
            .cut(&range)
            .into_iter()
            .map(|(_, attributes)| attributes.unwrap_or(self.defaults()))
            .collect();
        let in_all = |bits: &dyn Fn(&Attributes) -> u32| {
            all.iter().map(bits).fold(!0, |common, bits| common & bits)
        };
        let location = |of: fn(&Attributes) -> u32| {
            if all.iter().all(|attributes| of(attributes) == of(&all[0])) {
                of(&all[0])
            } else {
                SVM_LOCATION_UNDEFINED
            }
        };
        for query in queries {
            match query.kind {
                SVM_PREFERRED_LOCATION => query.value = location(|it| it.preferred_location),
                SVM_PREFETCH_LOCATION => query.value = location(|it| it.prefetch_location),
                SVM_SET_FLAGS => query.value = in_all(&|it| it.flags),
                SVM_CLEAR_FLAGS => query.value = in_all(&|it| !it.flags),
                SVM_GRANULARITY => {
                    query.value = all.iter().map(|it| it.granularity).fold(!0, u32::min)
                }
                SVM_ACCESS => {
                    let gpu = 1 << self.gpus.with_id(query.value).ok_or(INVALID)?;
                    if in_all(&|it| it.access) & gpu == 0 {
                        query.kind = if in_all(&|it| it.access_in_place) & gpu == 0 {
                            SVM_NO_ACCESS
                        } else {
                            SVM_ACCESS_IN_PLACE
                        };
                    }
                }
                _ => return Err(INVALID),
            }
        }
        Ok(())
    }

    pub fn forget(&self, range: Range<u64>) {
        if !overlapping(&self.read(), &range).is_empty() {
            let _editing = lock(&self.editing);
            self.replace(&range, Vec::new());
        }
    }

    fn defaults(&self) -> Attributes {
        Attributes {
            preferred_location: SVM_LOCATION_UNDEFINED,
            prefetch_location: SVM_LOCATION_UNDEFINED,
            flags: SVM_FLAG_HOST_ACCESS | SVM_FLAG_COHERENT,
            granularity: 9,
            access: if self.gpus.device.xnack { !0 } else { 0 },
            access_in_place: 0,
        }
    }

    fn read(&self) -> std::sync::RwLockReadGuard<'_, Pieces> {
        self.pieces.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Divides a range into known pieces and the gaps between them.
    fn cut(&self, range: &Range<u64>) -> Vec<(Range<u64>, Option<Attributes>)> {
        let (pieces, mut parts, mut next) = (self.read(), Vec::new(), range.start);
        for (piece, attributes) in &pieces[overlapping(&pieces, range)] {
            let common = piece.start.max(range.start)..piece.end.min(range.end);
            parts.push((next..common.start, None));
            next = common.end;
            parts.push((common, Some(*attributes)));
        }
        parts.push((next..range.end, None));
        parts.retain(|(part, _)| !part.is_empty());
        parts
    }

    /// Makes `new` all that there is within `range`, for us and for the GPUs.
    fn replace(&self, range: &Range<u64>, new: Pieces) {
        if self.space.policy() == MissPolicy::Fault {
            for (piece, old) in self.cut(range) {
                let new = new.iter().find(|(other, _)| *other == piece).map(|(_, new)| *new);
                let [old, new] =
                    [old, new].map(|attributes| attributes.and_then(Attributes::mapping));
                let (start, len) = (piece.start, piece.end - piece.start);
                match new {
                    _ if new == old => {}
                    // SAFETY: the program has lent us this memory.
                    Some(writable) => unsafe {
                        self.space.map(Span { start, len, host: start as usize, writable }, None)
                    },
                    None => self.space.unmap(start, len),
                }
            }
        }
        let mut pieces = self.read().clone();
        let replaced = overlapping(&pieces, range);
        let ends = &pieces[replaced.clone()];
        let before =
            ends.first().map(|(piece, attributes)| (piece.start..range.start, *attributes));
        let after = ends.last().map(|(piece, attributes)| (range.end..piece.end, *attributes));
        pieces.splice(
            replaced,
            before.into_iter().chain(new).chain(after).filter(|(piece, _)| !piece.is_empty()),
        );
        std::mem::swap(
            &mut pieces,
            &mut self.pieces.write().unwrap_or_else(PoisonError::into_inner),
        );
    }
}

/// The indices of the pieces that share an address with `range`.
fn overlapping(pieces: &Pieces, range: &Range<u64>) -> Range<usize> {
    let first = pieces.partition_point(|(piece, _)| piece.end <= range.start);
    first..first.max(pieces.partition_point(|(piece, _)| piece.start < range.end))
}

impl Attributes {
    fn apply(&mut self, SvmAttribute { kind, value }: SvmAttribute, gpus: &Gpus) -> Result {
        match kind {
            SVM_PREFERRED_LOCATION => self.preferred_location = value,
            SVM_PREFETCH_LOCATION => self.prefetch_location = value,
            SVM_SET_FLAGS => self.flags |= value,
            SVM_CLEAR_FLAGS => self.flags &= !value,
            SVM_GRANULARITY => self.granularity = value,
            SVM_ACCESS | SVM_ACCESS_IN_PLACE | SVM_NO_ACCESS => {
                let gpu = 1 << gpus.with_id(value).ok_or(INVALID)?;
                self.access = self.access & !gpu | if kind == SVM_ACCESS { gpu } else { 0 };
                self.access_in_place =
                    self.access_in_place & !gpu | if kind == SVM_ACCESS_IN_PLACE { gpu } else { 0 };
            }
            _ => return Err(INVALID),
        }
        Ok(())
    }

    /// Whether the GPUs may write the range, if they can reach it at all.
    fn mapping(self) -> Option<bool> {
        (self.access | self.access_in_place != 0)
            .then_some(self.flags & SVM_FLAG_GPU_READ_ONLY == 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attributes_and_mappings_follow_parts_of_a_range() {
        let (space, gpus) = (AddressSpace::default(), Gpus::new("gfx90a".parse().unwrap(), 1));
        let svm = Svm::new(space.clone(), &gpus);
        let set = |range, kind, value| svm.set(range, &[SvmAttribute { kind, value }]);
        let preferred = |range| {
            let mut query = [SvmAttribute { kind: SVM_PREFERRED_LOCATION, value: 0 }];
            svm.get(range, &mut query).map(|()| query[0].value).unwrap()
        };
        let writable = |address| space.region(address).map(|region| region.span.writable);

        assert!(set(0x1000..0x9000, SVM_SET_FLAGS, SVM_FLAG_COHERENT).is_err());
        set(0x1000..0x9000, SVM_ACCESS, gpus.gpu_id(0)).unwrap();
        set(0x2000..0x5000, SVM_PREFERRED_LOCATION, 0).unwrap();
        set(0x4000..0x6000, SVM_SET_FLAGS, SVM_FLAG_GPU_READ_ONLY).unwrap();
        assert_eq!(
            [preferred(0x2000..0x5000), preferred(0x2000..0x6000)],
            [0, SVM_LOCATION_UNDEFINED]
        );
        svm.forget(0x5000..0x8000);
        let expected = [None, Some(true), Some(false), None, None, Some(true)];
        assert_eq!([0xfff, 0x3fff, 0x4000, 0x5000, 0x7fff, 0x8000].map(writable), expected);
    }
}
