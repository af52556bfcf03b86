//! The copy engine's accesses.

use std::ops::Range;

use wavesmith_memory::AddressSpace;

use super::model::{Kind, Scope, are_atomic};
use super::shadow::{Record, Stamp};
use crate::check::Checker;
use crate::check::host::{self, Operation};
use crate::check::report::{Finding, Rule};

impl Checker {
    /// Checks a write by the copy engine, which takes uninitialised bytes along.
    pub(in crate::check) fn copy(
        &self,
        operation: &Operation,
        to: u64,
        from: Option<u64>,
        bytes: u64,
        space: &AddressSpace,
    ) {
        let mut holes = Vec::<Range<u64>>::new();
        if let Some(from) = from {
            self.copy_side(operation, from, bytes, Kind::Read, space, |lines, unwritten| {
                let start = lines.start.wrapping_sub(from).wrapping_add(to);
                let (first, end) = (unwritten.trailing_zeros(), 64 - unwritten.leading_zeros());
                if unwritten == u64::MAX {
                    holes.push(start..start + (lines.end - lines.start));
                } else if unwritten.count_ones() + first == end {
                    holes.push(start.wrapping_add(first.into())..start.wrapping_add(end.into()));
                }
            });
        }
        if self.copy_side(operation, to, bytes, Kind::Write, space, |_, _| ()) {
            for hole in holes {
                self.shadow.visit(hole, |_, line, bytes| line.defined &= !bytes);
            }
        }
    }

    /// Checks the source or the target of a copy, and tells `unwritten` of the bytes of lines that
    /// are. Returns whether the memory is a block that starts so.
    fn copy_side(
        &self,
        operation: &Operation,
        start: u64,
        len: u64,
        kind: Kind,
        space: &AddressSpace,
        mut unwritten: impl FnMut(Range<u64>, u64),
    ) -> bool {
        let describe = || (format!("a copy's {} of {len} bytes", kind.noun()), operation.side(0));
        let Some(extent) = self.heap.extent(start, operation.tick, space) else {
            self.report_stray(operation, 0, (start, start), space, describe);
            return false;
        };
        if !extent.is_block {
            return false;
        } else if extent.range.end - start < len {
            self.report_stray(operation, 0, (start, extent.range.end), space, describe);
        }
        let (stamp, mut race) = (Stamp::new(operation.id, 0, 0, 0, (kind, Scope::Wave)), None);
        let is_before = |old: &Stamp| operation.follows(old.operation());
        self.shadow.visit(start..extent.range.end.min(start + len), |lines, line, bytes| {
            let races = |old: &&Record| {
                let pair = [(kind, Scope::Wave), (old.stamp.kind(), old.stamp.scope())];
                old.bytes & bytes != 0
                    && kind.clashes_with(old.stamp.kind())
                    && !is_before(&old.stamp)
                    && !are_atomic(pair, Scope::Device, false)
            };
            let address =
                |old: &Record| lines.start + u64::from((old.bytes & bytes).trailing_zeros());
            race = race
                .or_else(|| line.records.iter().find(races).map(|old| (address(old), old.stamp)));
            if kind == Kind::Write {
                line.supersede(Record { bytes, stamp });
                line.defined |= bytes;
            } else {
                line.share(Record { bytes, stamp }, is_before);
                if extent.starts_undefined && bytes & !line.defined != 0 {
                    unwritten(lines, bytes & !line.defined);
                }
            }
        });
        if let Some((address, other)) = race {
            self.reporter.report((Rule::QueueRace, 0, 0, Some(other.offset() as u64)), || {
                let (what, side) = describe();
                let message = format!("{what} races with another queue at {address:#x}");
                Finding {
                    other: Some(self.other_side(&other)),
                    notes: vec![host::UNORDERED.into()],
                    allocation: self.heap.describe(address, &[]),
                    ..Finding::new(Rule::QueueRace, message, side)
                }
            });
        }
        extent.starts_undefined
    }
}
