//! The shadow of a page that has only seen plain reads and writes of adjacent bytes, in order.
//!
//! That is most pages. A record for each *run* of bytes takes far less time and room than one for
//! each line. Anything else spreads the page into lines, which find and describe what is wrong.

use wavesmith_semantics::set_bits;

use super::footprint::{LINE, for_each_line};
use super::shadow::{Line, PAGE_LINES, Record, Stamp};

/// Runs are compared so many at a time.
const GROUP: usize = 32;
const MAX_RUNS: usize = 4 * GROUP;

#[derive(Clone)]
struct Group {
    /// Offsets in the page. Unused places are empty, at 0.
    starts: [u16; GROUP],
    ends: [u16; GROUP],
    /// Rises from each run to the next that is added.
    ages: [u32; GROUP],
    stamps: [Stamp; GROUP],
    used: u32,
}

#[derive(Default)]
pub struct Runs {
    /// What holds for every line, beneath the runs.
    pub base: Line,
    groups: Vec<Group>,
    added: u32,
    /// The lines that some run has written whole.
    written: u64,
}

/// The lines from the one that holds `start` to the one that holds the byte before `end`.
#[inline(always)]
fn lines_of(start: u64, end: u64) -> u64 {
    let count = end.div_ceil(LINE).saturating_sub(start / LINE) as u32;
    u64::MAX.unbounded_shr(u64::BITS - count).unbounded_shl((start / LINE) as u32)
}

impl Group {
    #[inline(always)]
    fn overlapping(&self, start: u16, end: u16) -> u32 {
        let overlaps =
            |at: usize| u32::from((self.starts[at] < end) & (start < self.ends[at])) << at;
        (0..GROUP).map(overlaps).fold(0, |all, bit| all | bit)
    }
}

impl Runs {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// Adds a plain read or write, unless it may race, may read what is uninitialised although it
    /// `wants_defined` bytes, or finds no room.
    #[inline(always)]
    pub fn add(
        &mut self,
        [start, end]: [u16; 2],
        stamp: Stamp,
        wants_defined: bool,
        is_before: impl Fn(&Stamp) -> bool,
    ) -> bool {
        let is_write = stamp.kind().is_write();
        let is_rival =
            |old: &Record| stamp.kind().clashes_with(old.stamp.kind()) && !is_before(&old.stamp);
        if self.base.records.iter().any(is_rival) {
            return false;
        }
        let mut is_defined = !wants_defined
            || self.base.defined == u64::MAX
            || lines_of(start.into(), end.into()) & !self.written == 0;
        let (mut obsolete, mut is_known) = ([0; MAX_RUNS / GROUP], false);
        for (group, obsolete) in self.groups.iter().zip(&mut obsolete) {
            for at in set_bits(group.overlapping(start, end).into()).map(|at| at % GROUP) {
                let (old, old_start, old_end) =
                    (&group.stamps[at], group.starts[at], group.ends[at]);
                let (was_write, is_in_order) = (old.kind().is_write(), is_before(old));
                if (is_write || was_write) && !is_in_order {
                    return false;
                }
                let is_within_old = old_start <= start && end <= old_end;
                is_defined |= was_write && is_within_old;
                is_known |= !is_write && is_within_old && old.is_sibling_of(&stamp);
                let hides_old = start <= old_start && old_end <= end && (is_write || !was_write);
                *obsolete |= u32::from(is_in_order && hides_old) << at;
            }
        }
        if !is_defined || is_known {
            return is_defined;
        }
        for (group, obsolete) in self.groups.iter_mut().zip(obsolete) {
            group.used &= !obsolete;
            set_bits(obsolete.into()).for_each(|at| group.ends[at % GROUP] = 0);
        }
        let group = match self.groups.iter().position(|group| group.used != u32::MAX) {
            Some(place) => &mut self.groups[place],
            None if self.groups.len() * GROUP == MAX_RUNS => return false,
            None => Self::grow(&mut self.groups, stamp),
        };
        let at = group.used.trailing_ones() as usize % GROUP;
        (group.starts[at], group.ends[at], group.stamps[at]) = (start, end, stamp);
        (group.ages[at], group.used) = (self.added, group.used | 1 << at);
        self.added = self.added.wrapping_add(1);
        if is_write {
            self.written |=
                lines_of(u64::from(start).next_multiple_of(LINE), u64::from(end) / LINE * LINE);
        }
        true
    }

    #[inline(never)]
    fn grow(groups: &mut Vec<Group>, filler: Stamp) -> &mut Group {
        groups.reserve_exact(1);
        groups.push_mut(Group {
            starts: [0; _],
            ends: [0; _],
            ages: [0; _],
            stamps: [filler; _],
            used: 0,
        })
    }

    /// The same page, line by line.
    #[inline(never)]
    pub fn spread(&self) -> Box<[Line; PAGE_LINES as usize]> {
        let mut lines: Box<[Line]> = (0..PAGE_LINES).map(|_| self.base.copy()).collect();
        let places =
            self.groups.iter().flat_map(|it| set_bits(it.used.into()).map(move |at| (it, at)));
        let mut places = Vec::from_iter(places);
        places.sort_unstable_by_key(|(group, at)| group.ages[*at].wrapping_sub(self.added));
        for (group, at) in places {
            let stamp = group.stamps[at];
            for_each_line(group.starts[at].into()..group.ends[at].into(), |line, bytes| {
                let (line, record) = (&mut lines[line as usize], Record { bytes, stamp });
                if stamp.kind().is_write() {
                    line.supersede(record);
                    line.defined |= bytes;
                } else {
                    line.records.push(record);
                }
            });
        }
        lines.try_into().unwrap_or_else(|_| unreachable!("there is one for each line"))
    }
}
