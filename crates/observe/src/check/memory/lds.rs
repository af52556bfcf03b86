//! Races in LDS, and which of its bytes have been written.
//!
//! Accesses by different waves race if they lie in one *interval* between barriers. An access that
//! its wave has not waited for when it signals the barrier lies in the next interval too.

use std::ops::Range;
use std::sync::Arc;

use wavesmith_analysis::waits::{Backlog, Receipt};
use wavesmith_semantics::aperture;
use wavesmith_semantics::ir::Lanes;

use super::footprint::{LINE, Piece, Placed};
use super::model::{Kind, Scope};
use super::put_off::PutOff;
use super::site::{Site, Visit};
use crate::check::group::Group;
use crate::check::report::{Finding, Rule};

const FIRST_LINE: u64 = aperture::LDS / LINE;
const NO_ENTRY: u32 = u32::MAX;

/// A wave forgets its finished accesses when it has this many, and not only at barriers.
const MAX_OPEN: usize = 32;

/// One line, in the interval that it was last touched in.
#[derive(Clone, Default)]
#[repr(align(64))]
struct Cell {
    interval: u16,
    /// The wave that touched it last.
    wave: u8,
    /// The latest of its entries in the log.
    latest: u32,
    /// The bytes that this wave has read, written and updated since it came; and those before.
    own: [u64; 3],
    others: [u64; 3],
    defined: u64,
}

/// The place of a kind in [`Cell::own`], and a mask for each place that it may race with.
fn places(kind: Kind) -> (usize, [u64; 3]) {
    match kind {
        Kind::Read | Kind::Swap => (0, [0, !0, !0]),
        Kind::Write | Kind::Echo => (1, [!0; 3]),
        Kind::Update => (2, [!0, !0, 0]),
    }
}

/// An access that added to a cell. The log is read only when a cell suspects a race.
#[derive(Clone, Copy)]
struct Entry {
    bytes: u64,
    pc: u64,
    previous: u32,
    /// How many flags had been raised in the interval.
    time: u32,
    wave: u8,
    kind: Kind,
    is_carried_over: bool,
}

impl Entry {
    #[inline]
    fn new(pc: u64, time: u32, wave: usize, kind: Kind) -> Self {
        Self { bytes: 0, pc, previous: 0, time, wave: wave as u8, kind, is_carried_over: false }
    }

    /// A flag does not publish what its wave does again afterwards. So this takes its bytes from
    /// the wave's earlier entries, from `index` on, and says whether it needs a new place.
    #[inline(never)]
    fn renew(self, log: &mut [Entry], mut index: u32, mut is_new: bool) -> bool {
        let mut vacant = None;
        while let Some(old) = log.get_mut(index as usize).filter(|old| old.wave == self.wave) {
            if old.kind == self.kind && old.time < self.time {
                is_new |= old.bytes & self.bytes != 0;
                old.bytes &= !self.bytes;
            }
            vacant = (old.bytes == 0).then_some(index as usize).or(vacant);
            index = old.previous;
        }
        let Some(place) = vacant.filter(|_| is_new) else { return is_new };
        log[place] = Entry { previous: log[place].previous, ..self };
        false
    }
}

#[derive(Default)]
pub struct Lds {
    cells: Vec<Cell>,
    interval: u16,
    log: Vec<Entry>,
    /// How many flags have been raised in this interval, and what that count was after each wave's last.
    time: u32,
    published: Vec<u32>,
    put_off: PutOff,
}

/// An access that may not have finished.
pub struct Open {
    receipt: Receipt,
    pc: u64,
    kind: Kind,
    is_transfer: bool,
    first_line: u64,
    extent: Range<u64>,
    pieces: Arc<Vec<Piece>>,
    member: u32,
}

impl Open {
    /// From the bytes of each of its lines.
    pub fn of_lines(receipt: Receipt, pc: u64, kind: Kind, lines: &[(u64, u64)]) -> Self {
        let numbers = || lines.iter().map(|it| it.0);
        let extent = numbers().min().unwrap_or(FIRST_LINE) * LINE
            ..(numbers().max().unwrap_or(FIRST_LINE) + 1) * LINE;
        let pieces =
            lines.iter().map(|&(line, bytes)| Piece::new(bytes, (line - FIRST_LINE) as i32));
        let pieces = Arc::new(pieces.collect());
        Self {
            receipt,
            pc,
            kind,
            is_transfer: false,
            first_line: FIRST_LINE,
            extent,
            pieces,
            member: 0,
        }
    }

    fn lines(&self) -> impl Iterator<Item = (u64, u64)> {
        let own = self.pieces.iter().filter(|piece| piece.member == self.member);
        own.map(|piece| (piece.line(self.first_line), piece.bytes))
    }
}

/// One wave's open accesses.
#[derive(Default)]
pub struct Opened {
    all: Vec<Open>,
    has_transfers: bool,
    /// Its latest access that is open and has been put off. LDS serves a wave in order.
    put_off: Option<Receipt>,
}

impl Opened {
    pub fn clear(&mut self) {
        self.all.clear();
        (self.has_transfers, self.put_off) = (false, None);
    }

    pub fn forget_finished(&mut self, backlog: &Backlog) {
        self.all.retain(|open| !backlog.has_finished(open.receipt));
        self.has_transfers = self.all.iter().any(|open| open.is_transfer);
    }
}

impl Lds {
    pub fn start(&mut self, bytes: u32, waves: usize) {
        self.published.resize(waves, 0);
        self.put_off.start(bytes);
        self.cells.resize(u64::from(bytes).div_ceil(LINE) as usize, Cell::default());
        self.cells.iter_mut().for_each(|cell| cell.defined = 0);
        self.next_interval();
    }

    pub fn next_interval(&mut self) {
        self.log.clear();
        self.published.fill(0);
        self.time = 0;
        self.put_off.next_interval();
        self.interval = self.interval.checked_add(1).unwrap_or_else(|| {
            self.cells.iter_mut().for_each(|cell| cell.interval = 0);
            1
        });
    }

    pub fn carry_over(&mut self, wave: usize, opened: &Opened) {
        for open @ &Open { pc, kind, .. } in &opened.all {
            self.make_way(&open.extent, kind);
            let entry = Entry { is_carried_over: true, ..Entry::new(pc, self.time, wave, kind) };
            for (line, bytes) in open.lines() {
                self.touch(line, Entry { bytes, ..entry }, places(kind));
            }
        }
    }

    /// A wave is about to signal the barrier, so what it has put off may last into the next interval.
    #[inline]
    pub fn keep_unfinished(&self, wave: usize, opened: &mut Opened, backlog: &Backlog) {
        if opened.put_off.take().is_some_and(|latest| !backlog.has_finished(latest)) {
            opened.all.extend(self.put_off.unfinished(wave, backlog));
        }
    }

    pub fn publish(&mut self, wave: usize) {
        self.time += 1;
        self.published[wave] = self.time;
    }

    /// Prepares for an access to be recorded, after those that were put off and may race with it.
    #[inline]
    fn make_way(&mut self, extent: &Range<u64>, kind: Kind) {
        if self.put_off.note_recorded(extent, places(kind)) {
            self.catch_up();
        }
    }

    #[cold]
    fn catch_up(&mut self) {
        let mut put_off = std::mem::take(&mut self.put_off);
        put_off.drain(|(pc, time, wave, kind), line, bytes| {
            self.touch(line, Entry { bytes, ..Entry::new(pc, time, wave, kind) }, places(kind));
        });
        self.put_off = put_off;
    }

    /// Adds an access to a line. Returns its cell, and the bytes in which it may race.
    #[inline(always)]
    fn touch(
        &mut self,
        line: u64,
        entry: Entry,
        (place, rivals): (usize, [u64; 3]),
    ) -> (&mut Cell, u64) {
        let cell = &mut self.cells[(line - FIRST_LINE) as usize];
        if cell.interval != self.interval {
            *cell = Cell {
                interval: self.interval,
                wave: entry.wave,
                latest: NO_ENTRY,
                defined: cell.defined,
                ..Cell::default()
            };
        } else if cell.wave != entry.wave {
            cell.others = std::array::from_fn(|place| cell.others[place] | cell.own[place]);
            (cell.wave, cell.own) = (entry.wave, [0; 3]);
        }
        let mut is_new = entry.bytes & !cell.own[place] != 0;
        if entry.bytes & cell.own[place] != 0
            && self.published[usize::from(entry.wave)] != 0
            && matches!(entry.kind, Kind::Read | Kind::Write)
        {
            is_new = entry.renew(&mut self.log, cell.latest, is_new);
        }
        cell.own[place] |= entry.bytes;
        if is_new {
            let previous = std::mem::replace(&mut cell.latest, self.log.len() as u32);
            self.log.push(Entry { previous, ..entry });
        }
        let contested = (0..3).fold(0, |bytes, place| bytes | cell.others[place] & rivals[place]);
        (cell, contested & entry.bytes)
    }

    /// The entries of a line, latest first.
    fn history(&self, line: u64) -> impl Iterator<Item = &Entry> {
        let get = |index: u32| self.log.get(index as usize);
        std::iter::successors(get(self.cells[(line - FIRST_LINE) as usize].latest), move |it| {
            get(it.previous)
        })
    }
}

impl Group {
    #[inline(never)]
    pub fn access_lds(&mut self, visit: &mut Visit, placed: &Placed) {
        let (kind, wave) = (visit.site.kind, visit.wave);
        if self.waves[wave].opened.has_transfers {
            self.look_for_own_transfers(visit, placed);
        }
        self.lds.make_way(&placed.extent, kind);
        if visit.undefined != 0 {
            self.lds.put_off.note_undefined(&placed.extent);
        }
        let (places, members) = (places(kind), &visit.site.members[visit.members.clone()]);
        for piece @ &Piece { bytes, member, .. } in placed.pieces.iter() {
            let (line, pc) = (piece.line(placed.first_line), members[member as usize].pc);
            let entry = Entry { bytes, ..Entry::new(pc, self.lds.time, wave, kind) };
            let (cell, contested) = self.lds.touch(line, entry, places);
            let undefined = if kind == Kind::Write { 0 } else { bytes & !cell.defined };
            if matches!(kind, Kind::Write | Kind::Swap) {
                cell.defined |= bytes;
            }
            if visit.undefined != 0 {
                cell.defined &= !visit.stored_undefined(&members[member as usize], line);
            }
            // What a race reads is anyone's guess, and one finding is enough.
            let has_raced =
                contested != 0 && self.look_for_lds_race(visit, member, line, contested);
            if undefined != 0 && !has_raced {
                visit.load_undefined(self, member, line, undefined);
            }
        }
        self.keep_open(visit, placed);
        self.follow_lds_access(visit.site, wave);
    }

    /// Notes an access without looking at its bytes, if it can neither race with an earlier one nor
    /// meet uninitialised data.
    #[inline(always)]
    pub fn put_off(&mut self, site: &Arc<Site>, wave: usize, mask: u64, addresses: &Lanes) -> bool {
        let (me, Lds { put_off, cells, time, .. }) = (&mut self.waves[wave], &mut self.lds);
        let open = site.members[0].is_open.then(|| me.backlog.receipt(site.members[0].receipts[0]));
        let defined = |line: usize| cells[line].defined;
        let is_put_off = !(me.has_signalled || me.opened.has_transfers)
            && put_off.add(site, (*time, wave, mask, open), addresses, places(site.kind), defined);
        if is_put_off {
            me.opened.put_off = open.or(me.opened.put_off);
            self.follow_lds_access(site, wave);
        }
        is_put_off
    }

    #[inline]
    fn follow_lds_access(&mut self, site: &Site, wave: usize) {
        self.waves[wave].has_worked |= site.kind != Kind::Read;
        if matches!(site.kind, Kind::Update | Kind::Swap) {
            self.publish(wave, Scope::Workgroup);
            if site.returns {
                self.waves[wave].order.hear(Scope::Workgroup);
            }
        }
    }

    #[inline]
    fn keep_open(&mut self, visit: &Visit, placed: &Placed) {
        let (wave, site) = (&mut self.waves[visit.wave], visit.site);
        for (index, member) in (0..).zip(&site.members[visit.members.clone()]) {
            if member.is_open || site.is_transfer || wave.has_signalled {
                wave.opened.has_transfers |= site.is_transfer;
                wave.opened.all.push(Open {
                    receipt: wave.backlog.receipt(member.receipts[0]),
                    pc: member.pc,
                    kind: site.kind,
                    is_transfer: site.is_transfer,
                    first_line: placed.first_line,
                    extent: placed.extent.clone(),
                    pieces: placed.pieces.clone(),
                    member: index,
                });
                if wave.opened.all.len().is_multiple_of(MAX_OPEN) && !wave.has_signalled {
                    wave.opened.forget_finished(&wave.backlog);
                }
            }
        }
    }

    #[cold]
    fn look_for_lds_race(&self, visit: &Visit, index: u32, line: u64, mut contested: u64) -> bool {
        let (kind, member, me) = (visit.site.kind, visit.member(index), &self.waves[visit.wave]);
        let is_own = |entry: &Entry| usize::from(entry.wave) == visit.wave;
        let writes = || self.lds.history(line).filter(|it| it.kind == Kind::Write);
        // Several waves may write the same value, and each may then read it back.
        if kind == Kind::Read {
            contested &= !writes().filter(|it| is_own(it)).fold(0, |all, it| all | it.bytes);
        } else if kind == Kind::Write {
            let rewritten =
                contested & writes().filter(|it| !is_own(it)).fold(0, |all, it| all | it.bytes);
            let contents = |address| visit.lds.get((address - aperture::LDS) as usize).copied();
            if rewritten != 0 && visit.keeps(member, line, rewritten, contents) {
                contested &= !rewritten;
            }
        }
        let is_published = |entry: &Entry| {
            me.order.has_heard_in_interval
                && entry.time < self.lds.published[usize::from(entry.wave)]
        };
        let is_atomic = |kind| matches!(kind, Kind::Update | Kind::Swap);
        let Some(rival) = self.lds.history(line).find(|entry| {
            entry.bytes & contested != 0
                && !is_own(entry)
                && kind.clashes_with(entry.kind)
                && !(is_atomic(kind) && is_atomic(entry.kind))
                && !is_published(entry)
        }) else {
            return false;
        };
        self.run().report(Rule::LdsRace, member.pc, Some(rival.pc), || {
            let (lane, _) = visit.lanes_at(member, line, rival.bytes & contested).next().unwrap_or_default();
            let offset = visit.address(member, lane) - aperture::LDS;
            let message = format!("{} at LDS offset {offset} races with another wave", visit.describe());
            let other = (format!("the other {}", rival.kind.noun()), self.side(rival.pc, rival.wave.into(), None));
            let note = match rival.is_carried_over {
                true => "a barrier lies between them, but the other wave signalled it before it had waited for its access",
                false => "no barrier lies between them",
            };
            let finding = Finding::new(Rule::LdsRace, message, visit.side(self, member, lane));
            Finding { other: Some(other), notes: vec![note.into()], ..finding }
        });
        true
    }

    /// A copy between LDS and memory is not in order even with its own wave's LDS instructions.
    fn look_for_own_transfers(&self, visit: &Visit, placed: &Placed) {
        let (wave, site) = (&self.waves[visit.wave], visit.site);
        let is_rival = |open: &&Open| {
            open.is_transfer
                && open.extent.start < placed.extent.end
                && placed.extent.start < open.extent.end
                && open.kind.clashes_with(site.kind)
                && !(site.is_transfer && open.kind == site.kind)
                && !wave.backlog.has_finished_after(&site.stretch, open.receipt)
        };
        for open in wave.opened.all.iter().filter(is_rival) {
            let shares = |piece: &&Piece| {
                open.lines().any(|(line, bytes)| {
                    line == piece.line(placed.first_line) && bytes & piece.bytes != 0
                })
            };
            let Some(piece) = placed.pieces.iter().find(shares) else { continue };
            let pc = visit.member(piece.member).pc;
            self.run().report(Rule::MissingWait, pc, Some(open.pc), || {
                let message = format!(
                    "{} meets a copy between LDS and memory that has not been waited for",
                    visit.describe()
                );
                let other = Some(("the copy".into(), self.side(open.pc, visit.wave, None)));
                Finding {
                    other,
                    ..Finding::new(Rule::MissingWait, message, self.side(pc, visit.wave, None))
                }
            });
        }
    }
}
