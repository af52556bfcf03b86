//! The hook in front of an access: finds the memory that it goes to, and tests its bounds.

use std::hint::black_box;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use arrayvec::ArrayVec;
use wavesmith_analysis::waits::{Backlog, Receipt};
use wavesmith_semantics::ir::{Access, Hook, HookCall, Lanes, MAX_LANES, Space};
use wavesmith_semantics::{aperture, set_bits};

use super::footprint::{Addresses, Footprints, Request, reach};
use super::global::Bytes;
use super::model::{Kind, Scope};
use crate::check::group::Group;
use crate::check::lanes::{self, vectorised};
use crate::check::report::{Finding, Rule, Side};

/// An LDS address that is this far outside is meant to be dropped, unless it is just below zero.
const FAR: Range<u32> = 1 << 20..(1u32 << 16).wrapping_neg();

/// An access in more stretches than this goes by its footprint.
const MAX_RUNS: usize = 8;

/// One of the accesses of a site.
#[derive(Clone, Copy)]
pub struct Member {
    pub pc: u64,
    pub offset: i32,
    /// Its receipts within its block: for LDS, and for other memory.
    pub receipts: [Receipt; 2],
    /// Whether its block goes on to a barrier, or ends, without having waited for it.
    pub is_open: bool,
}

/// Takes the lanes, the base, the lanes with uninitialised data and, if it counts drops, EXEC; then
/// `low`, `high` if that varies, and a store's data with how that differs from its twin. Gives how
/// each loaded dword differs from its twin. A scalar load has one output, with a lane for each.
pub struct Site {
    pub id: u32,
    pub access: Access,
    pub kind: Kind,
    pub scope: Scope,
    /// Whether it is one side of a copy between LDS and memory.
    pub is_transfer: bool,
    /// Whether the wave learns what was in memory.
    pub returns: bool,
    /// Whether the active lanes that do not take part have failed a buffer's range check.
    pub counts_drops: bool,
    pub has_high: bool,
    /// What its block has issued and waited for in front of it.
    pub stretch: Backlog,
    pub members: Vec<Member>,
    /// Whether its accesses to LDS need be recorded only if another comes near. That stops being
    /// worth it once one has.
    pub may_be_put_off: AtomicBool,
    /// The [`reach`] of its members.
    pub reach: Range<i64>,
}

impl Site {
    /// Makes it a hook, once it has all its members.
    pub fn finish(mut self) -> SiteHook {
        self.reach = reach(&self.members, self.access.bytes);
        let is_plain = self.access.space == Space::Lds && !self.is_transfer && !self.has_high;
        let has_one_receipt =
            self.members.len() == 1 || !self.members.iter().any(|member| member.is_open);
        self.may_be_put_off =
            (is_plain && has_one_receipt && matches!(self.kind, Kind::Read | Kind::Update)).into();
        SiteHook(Arc::new(self))
    }

    pub fn next_id() -> u32 {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        NEXT.fetch_add(1, Relaxed)
    }
}

/// Some lanes and members of a site, as one wave runs them.
pub struct Visit<'a> {
    pub site: &'a Site,
    pub wave: usize,
    pub mask: u64,
    pub members: Range<usize>,
    pub addresses: Addresses<'a>,
    /// The lanes that store uninitialised data.
    pub undefined: u64,
    pub data: &'a [Lanes],
    pub differences: &'a [Lanes],
    pub outputs: &'a mut [Lanes],
    pub lds: &'a [u8],
}

/// Addresses that an access may use.
struct Area {
    space: Space,
    bounds: Range<u64>,
    starts_undefined: bool,
}

/// A workgroup may need a site for longer than its translation lasts.
pub struct SiteHook(pub Arc<Site>);

impl Hook for SiteHook {
    fn run(&self, mut call: HookCall<'_>) {
        vectorised(
            #[inline(always)]
            || self.0.visit(&mut call),
        )
    }
}

impl Site {
    #[inline(always)]
    fn visit(self: &Arc<Self>, call: &mut HookCall<'_>) {
        let HookCall { wave, scalars, vectors, ref mut outputs, lds, ref mut attachments } = *call;
        let (group, mask) = (attachments.get::<Group>(), scalars[0]);
        // One at a time, they are a few stores and no call.
        outputs.iter_mut().for_each(|output| *black_box(output) = [0; _]);
        if self.counts_drops {
            group.dropped_lanes += u64::from((scalars[3] & !mask).count_ones());
        }
        if mask == 0 {
            return;
        }
        let (low, rest) = vectors.split_first().unwrap_or((&[0; _], &[]));
        let (high, rest) = rest.split_at(self.has_high.into());
        let (data, differences) = rest.split_at(rest.len() / 2);
        let addresses = match self.access.space {
            Space::Lds => Addresses::within(aperture::LDS, low),
            Space::Scratch => Addresses::within(aperture::SCRATCH, low),
            Space::Global | Space::Flat => {
                let (base, scale) = (scalars[1], self.access.scale);
                Addresses { base, low, high: high.first(), scale, bias: 0 }
            }
        };
        let (members, undefined) = (0..self.members.len(), scalars[2]);
        if self.may_be_put_off.load(Relaxed)
            && undefined == 0
            && group.put_off(self, wave, mask, low)
        {
            return;
        }
        let mut visit = Visit {
            site: self,
            wave,
            mask,
            members,
            addresses,
            undefined,
            data,
            differences,
            outputs,
            lds,
        };
        if !visit.try_whole(group) {
            visit.piecemeal(group);
        }
    }
}

impl<'a> Visit<'a> {
    /// The member that a piece of the footprint names.
    #[inline]
    pub fn member(&self, index: u32) -> &'a Member {
        &self.site.members[self.members.start + index as usize]
    }

    #[inline]
    pub fn address(&self, member: &Member, lane: usize) -> u64 {
        self.addresses.of(lane).wrapping_add_signed(member.offset.into())
    }

    fn first_lane(&self) -> usize {
        self.mask.trailing_zeros() as usize
    }

    pub fn bytes(&self) -> u64 {
        self.site.access.bytes.into()
    }

    /// The memory that an address is meant for, whether or not it lies within.
    #[inline]
    pub fn space_of(&self, address: u64) -> Space {
        // Slightly negative offsets miss the apertures.
        match (self.site.access.space, address.wrapping_add(1 << 16) & !u64::from(u32::MAX)) {
            (Space::Flat, aperture::LDS) => Space::Lds,
            (Space::Flat, aperture::SCRATCH) => Space::Scratch,
            (Space::Flat, _) => Space::Global,
            (space, _) => space,
        }
    }

    #[inline(always)]
    fn area(&self, group: &mut Group, address: u64) -> Option<Area> {
        let space = self.space_of(address);
        let (bounds, starts_undefined) = match space {
            Space::Lds => (aperture::LDS..aperture::LDS + u64::from(group.run().lds_bytes), true),
            Space::Scratch => {
                (aperture::SCRATCH..aperture::SCRATCH + u64::from(group.run().scratch_bytes), true)
            }
            _ => group.find_block(address)?,
        };
        Some(Area { space, bounds, starts_undefined })
    }

    /// Checks the access, unless it does not lie within one area.
    #[inline(always)]
    fn try_whole(&mut self, group: &mut Group) -> bool {
        let address = self.address(self.member(0), self.first_lane());
        let Some(Area { space, mut bounds, starts_undefined }) = self.area(group, address) else {
            return false;
        };
        if self.site.access.scalar && address.is_multiple_of(self.bytes()) {
            // Compilers widen an aligned scalar load past the end of its object.
            bounds.end = bounds.end.max(address + self.bytes());
        }
        if space == Space::Global && self.members.len() == self.site.members.len() {
            let mut runs = ArrayVec::new();
            if let Some(extent) = self.find_runs(&mut runs) {
                let is_within = bounds.start <= extent.start && extent.end <= bounds.end;
                if is_within {
                    group.access_global(self, (&extent, Bytes::Runs(&runs)), starts_undefined);
                }
                return is_within;
            }
        }
        self.try_footprint(group, &Area { space, bounds, starts_undefined })
    }

    /// Lists the stretches of adjacent bytes, if they are few, and gives the extent of all members.
    #[inline(always)]
    fn find_runs(&self, runs: &mut ArrayVec<Range<u64>, MAX_RUNS>) -> Option<Range<u64>> {
        let (Addresses { low, high, scale, .. }, mask) = (&self.addresses, self.mask);
        let breaks = lanes::breaks(low, u32::from(self.site.access.bytes) >> scale);
        let breaks = high.map_or(breaks, |high| breaks | lanes::breaks(high, 0));
        let firsts = mask & (breaks | !(mask << 1));
        if firsts.count_ones() as usize > MAX_RUNS {
            return None;
        }
        let (lasts, mut least, mut greatest) =
            (mask & (firsts | !mask) >> 1 | mask & 1 << 63, u64::MAX, 0);
        for (first, last) in set_bits(firsts).zip(set_bits(lasts)) {
            let [start, last] = [first, last].map(|lane| self.addresses.of(lane % MAX_LANES));
            // An index may have wrapped round.
            let end =
                last.checked_add(self.bytes()).filter(|_| last.wrapping_sub(start) < 1 << 16)?;
            (least, greatest) = (least.min(start), greatest.max(last));
            runs.push(start..end);
        }
        let reach = &self.site.reach;
        Some(least.checked_add_signed(reach.start)?..greatest.checked_add_signed(reach.end)?)
    }

    #[inline(always)]
    fn try_footprint(&mut self, group: &mut Group, area: &Area) -> bool {
        let addresses = self.addresses;
        let request = Request {
            key: (self.site.id, self.members.start),
            members: &self.site.members[self.members.clone()],
            bytes: self.site.access.bytes,
            mask: self.mask,
            addresses: &addresses,
        };
        let mut footprints = Footprints::take();
        let placed = footprints.place(&request, &area.bounds);
        match (&placed, area.space) {
            (None, _) => {}
            (Some(placed), Space::Lds) => group.access_lds(self, placed),
            (Some(placed), Space::Scratch) => group.access_scratch(self, placed),
            (Some(placed), _) => group.access_global(
                self,
                (&placed.extent, Bytes::Pieces(placed)),
                area.starts_undefined,
            ),
        }
        let is_within = placed.is_some();
        footprints.give_back();
        is_within
    }

    /// Sorts the lanes of each member by their areas.
    #[cold]
    fn piecemeal(&mut self, group: &mut Group) {
        let (all_lanes, site) = (self.mask, self.site);
        for (index, member) in site.members.iter().enumerate() {
            let mut left = all_lanes;
            while left != 0 {
                let first = left.trailing_zeros() as usize;
                let area = self.area(group, self.address(member, first));
                let is_inside = |&lane: &usize| {
                    let start = self.address(member, lane);
                    let holds = |bounds: &Range<u64>| {
                        bounds.contains(&start) && bounds.end - start >= self.bytes()
                    };
                    area.as_ref().is_some_and(|area| holds(&area.bounds))
                        && self.addresses.high_of(lane) == self.addresses.high_of(first)
                };
                if is_inside(&first) {
                    let inside =
                        set_bits(left).filter(is_inside).fold(0, |all, lane| all | 1 << lane);
                    (self.members, self.mask) = (index..index + 1, inside);
                    self.try_whole(group);
                    left &= !inside;
                } else {
                    self.stray(group, member, first, area);
                    left &= left - 1;
                }
            }
        }
    }

    fn stray(&self, group: &mut Group, member: &Member, lane: usize, area: Option<Area>) {
        let address = self.address(member, lane);
        let (rule, memory, size) = match area {
            Some(Area { space: Space::Lds, .. }) if FAR.contains(&(address as u32)) => {
                return group.dropped_lanes += 1;
            }
            Some(Area { space: Space::Lds, .. }) => {
                (Rule::LdsOverrun, "LDS", group.run().lds_bytes)
            }
            Some(Area { space: Space::Scratch, .. }) => {
                (Rule::ScratchOverrun, "scratch", group.run().scratch_bytes)
            }
            area => {
                let first_outside = area.map_or(address, |area| area.bounds.end);
                let describe = || (self.describe(), self.side(group, member, lane));
                return group.run().report_stray(member.pc, address, first_outside, describe);
            }
        };
        group.run().report(rule, member.pc, None, || {
            let (what, offset) = (self.describe(), address as i32);
            let message = format!("{what} at {memory} offset {offset}, but there are {size} bytes");
            Finding::new(rule, message, self.side(group, member, lane))
        });
    }

    /// Such as `a read of 4 bytes`.
    pub fn describe(&self) -> String {
        let (noun, bytes) = (self.site.kind.noun(), self.bytes());
        let article = if noun.starts_with('a') { "an" } else { "a" };
        format!("{article} {noun} of {bytes} byte{}", if bytes == 1 { "" } else { "s" })
    }

    pub fn side(&self, group: &Group, member: &Member, lane: usize) -> Side {
        group.side(member.pc, self.wave, (!self.site.access.scalar).then_some(lane))
    }
}
