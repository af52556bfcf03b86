//! Reads and atomics in LDS that have not been recorded byte by byte.
//!
//! Most are in an interval in which nothing writes near them. So LDS is divided into 64 *zones*, and
//! such an access is only set aside until the barrier, or until a rival comes into one of its zones.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use wavesmith_analysis::waits::{Backlog, Receipt};
use wavesmith_semantics::ir::Lanes;
use wavesmith_semantics::{aperture, set_bits};

use super::footprint::{Addresses, LINE, SIGNED, for_each_line};
use super::lds::Open;
use super::model::Kind;
use super::site::{Member, Site};
use crate::check::lanes;

const ZONES: u64 = 64;
/// Each resident workgroup may keep this many, which is about the size of its registers.
const MAX_ACCESSES: usize = 1024;
const SITES: usize = 256;

/// The place of a kind among read, write and update, and a mask for each place that it may race with.
type Places = (usize, [u64; 3]);

struct Access {
    addresses: Lanes,
    mask: u64,
    time: u32,
    /// If its block does not wait for it.
    open: Option<Receipt>,
    wave: u8,
    /// Its place in [`PutOff::sites`].
    site: u8,
}

#[derive(Default)]
pub struct PutOff {
    accesses: Vec<Access>,
    /// How many of those have been recorded since.
    recorded: usize,
    sites: Vec<Option<Arc<Site>>>,
    lds_bytes: u64,
    zone_log: u32,
    /// For each place, the zones of this interval's accesses: all of them, and those put off.
    used: [u64; 3],
    unrecorded: [u64; 3],
    /// The zones that are wholly initialised, and those that were not when last written or looked at.
    defined: u64,
    holed: u64,
}

#[inline(always)]
fn among_rivals(zones: &[u64; 3], rivals: [u64; 3]) -> u64 {
    (0..3).fold(0, |all, place| all | zones[place] & rivals[place])
}

impl PutOff {
    pub fn start(&mut self, lds_bytes: u32) {
        self.sites.resize(SITES, None);
        (self.lds_bytes, self.defined, self.holed) = (lds_bytes.into(), 0, 0);
        self.zone_log = self.lds_bytes.div_ceil(ZONES).max(LINE).next_power_of_two().ilog2();
    }

    pub fn next_interval(&mut self) {
        self.accesses.clear();
        (self.used, self.unrecorded, self.recorded) = Default::default();
    }

    /// Those of some offsets.
    #[inline(always)]
    fn zones(&self, start: u64, end: u64) -> u64 {
        let [first, last] = [start, end - 1].map(|it| it >> self.zone_log);
        u64::MAX << first & u64::MAX >> (ZONES - 1 - last)
    }

    /// Hears of an access that is about to be recorded. Says whether ours must be recorded first.
    #[inline(always)]
    pub fn note_recorded(&mut self, extent: &Range<u64>, (place, rivals): Places) -> bool {
        let zones = self.zones(extent.start - aperture::LDS, extent.end - aperture::LDS);
        self.used[place] |= zones;
        self.holed &= !(zones & rivals[0]);
        zones & among_rivals(&self.unrecorded, rivals) != 0
    }

    /// Hears that uninitialised data is stored.
    pub fn note_undefined(&mut self, extent: &Range<u64>) {
        self.defined &= !self.zones(extent.start - aperture::LDS, extent.end - aperture::LDS);
    }

    /// Sets an access aside, if that is safe. `defined` gives the initialised bytes of a line.
    #[inline(always)]
    pub fn add(
        &mut self,
        site: &Arc<Site>,
        (time, wave, mask, open): (u32, usize, u64, Option<Receipt>),
        addresses: &Lanes,
        (place, rivals): Places,
        defined: impl Fn(usize) -> u64,
    ) -> bool {
        let extremes = lanes::extremes(addresses, SIGNED, &lanes::spread(mask));
        let [least, greatest] = extremes.map(|it| i64::from((it ^ SIGNED) as i32));
        let (start, end) = (least + site.reach.start, greatest + site.reach.end);
        if start < 0 || end as u64 > self.lds_bytes || self.accesses.len() == MAX_ACCESSES {
            return false;
        }
        let (zones, slot) = (self.zones(start as u64, end as u64), site.id as usize % SITES);
        if zones & (self.holed | among_rivals(&self.used, rivals)) != 0
            || zones & !self.defined != 0 && !self.are_defined(zones, defined)
        {
            return false;
        }
        if self.sites[slot].as_ref().is_none_or(|known| !Arc::ptr_eq(known, site)) {
            if self.accesses.iter().any(|access| usize::from(access.site) == slot) {
                return false;
            }
            self.sites[slot] = Some(site.clone());
        }
        self.used[place] |= zones;
        self.unrecorded[place] |= zones;
        self.accesses.push(Access {
            addresses: *addresses,
            mask,
            time,
            open,
            wave: wave as u8,
            site: slot as u8,
        });
        true
    }

    #[inline(never)]
    fn are_defined(&mut self, zones: u64, defined: impl Fn(usize) -> u64) -> bool {
        for zone in set_bits(zones & !self.defined) {
            let [start, end] =
                [zone, zone + 1].map(|it| ((it as u64) << self.zone_log).min(self.lds_bytes));
            let mut holes = 0;
            for_each_line(start as i64..end as i64, |line, bytes| {
                holes |= bytes & !defined(line as usize)
            });
            if holes != 0 {
                self.holed |= 1 << zone;
                return false;
            }
            self.defined |= 1 << zone;
        }
        true
    }

    fn site_of(&self, access: &Access) -> &Site {
        self.sites[usize::from(access.site)].as_ref().expect("it stays while it has accesses")
    }

    /// Hands over each lane's bytes of each line, with the instruction, time, wave and kind.
    pub fn drain(&mut self, mut record: impl FnMut((u64, u32, usize, Kind), u64, u64)) {
        for access in &self.accesses[self.recorded..] {
            let site = self.site_of(access);
            site.may_be_put_off.store(false, Relaxed);
            for member in &site.members {
                let who = (member.pc, access.time, access.wave.into(), site.kind);
                access.for_each_line(site, member, |line, bytes| record(who, line, bytes));
            }
        }
        (self.unrecorded, self.recorded) = ([0; 3], self.accesses.len());
    }

    /// A wave's accesses that it has not waited for.
    pub fn unfinished(&self, wave: usize, backlog: &Backlog) -> Vec<Open> {
        let own = self.accesses.iter().filter(|access| usize::from(access.wave) == wave);
        let unfinished = own.filter_map(|access| {
            let receipt = access.open.filter(|&receipt| !backlog.has_finished(receipt))?;
            let (site, mut lines) = (self.site_of(access), Vec::new());
            // Recording it at once would be less work.
            site.may_be_put_off.store(false, Relaxed);
            access.for_each_line(site, &site.members[0], |line, bytes| lines.push((line, bytes)));
            Some(Open::of_lines(receipt, site.members[0].pc, site.kind, &lines))
        });
        unfinished.collect()
    }
}

impl Access {
    fn for_each_line(&self, site: &Site, member: &Member, mut each: impl FnMut(u64, u64)) {
        for lane in set_bits(self.mask) {
            let address = Addresses::within(aperture::LDS, &self.addresses).of(lane);
            let start = address as i64 + i64::from(member.offset);
            for_each_line(start..start + i64::from(site.access.bytes), |line, bytes| {
                each(line as u64, bytes)
            });
        }
    }
}
