//! A kernel's accesses to global memory.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, MutexGuard};

use wavesmith_semantics::aperture;

use super::footprint::{LINE, Piece, Placed, for_each_line};
use super::model::{Kind, Scope};
use super::shadow::{CHUNK, Chunk, Line, Lines, PAGE, PAGE_LINES, Page, Record, Stamp};
use super::site::{Member, Visit};
use crate::check::group::Group;
use crate::check::report::{Finding, Rule};
use crate::check::undefined::Use;
use crate::lock;

/// What a workgroup's accesses have met lately, in one dispatch.
#[derive(Default)]
pub struct Recent {
    /// Addresses that may be used, and whether they start uninitialised.
    blocks: [(Range<u64>, bool); 8],
    next_block: usize,
    chunks: [Option<(u64, Arc<Chunk>)>; 32],
}

/// The signature of each thread's latest store. A hook runs first, so it may not have landed yet.
static STORING: Mutex<Vec<Arc<AtomicU64>>> = Mutex::new(Vec::new());

pub fn note_store(signature: u64) {
    thread_local! {
        static OWN: Arc<AtomicU64> = {
            let (own, mut all) = (Arc::<AtomicU64>::default(), lock(&STORING));
            all.retain(|it| Arc::strong_count(it) > 1);
            all.push(own.clone());
            own
        };
    }
    OWN.with(|own| own.store(signature, Release));
}

/// The bytes of an access.
#[derive(Clone, Copy)]
pub enum Bytes<'a> {
    Pieces(&'a Placed<'a>),
    /// For all of a site's members, before their offsets.
    Runs(&'a [Range<u64>]),
}

/// An access on its way into the shadow.
struct Touch {
    stamp: Stamp,
    entry: u64,
    dispatch: u32,
    is_plain_read: bool,
    /// All ones if what it reads may be uninitialised.
    wanted_defined: u64,
    /// The member, line and bytes of each such read.
    unwritten: Vec<(u32, u64, u64)>,
}

impl Touch {
    #[inline(always)]
    fn stamp_of(&self, member: &Member) -> Stamp {
        self.stamp.at(member.pc.wrapping_sub(self.entry) as i32)
    }
}

impl Group {
    /// The addresses around this one that may be used, and whether they start uninitialised.
    #[inline]
    pub fn find_block(&mut self, address: u64) -> Option<(Range<u64>, bool)> {
        let known = self.recent.blocks.iter().find(|block| block.0.contains(&address));
        known.cloned().or_else(|| {
            let block = self.run().find_block(address)?;
            self.recent.next_block = (self.recent.next_block + 1) % self.recent.blocks.len();
            self.recent.blocks[self.recent.next_block] = block.clone();
            Some(block)
        })
    }

    /// The place among the recent chunks of the one that holds a line.
    #[inline]
    fn find_chunk(&mut self, line: u64) -> usize {
        let number = line / (CHUNK / LINE);
        let slot =
            (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % self.recent.chunks.len();
        if self.recent.chunks[slot].as_ref().is_none_or(|known| known.0 != number) {
            self.recent.chunks[slot] = Some((number, self.run().checker.shadow.chunk(number)));
        }
        slot
    }

    #[inline(always)]
    fn chunk(&self, slot: usize) -> &Chunk {
        &self.recent.chunks[slot].as_ref().expect("it has just been found").1
    }

    /// What an access that spans so many bytes is taken for. One to a single word may be to a flag,
    /// though its instruction does not say so.
    #[inline]
    fn interpret(&mut self, visit: &Visit, span: u64) -> (Kind, Scope) {
        let (site, marks_stores) = (visit.site, self.run().model.marks_stores);
        let order = &mut self.waves[visit.wave].order;
        order.has_read_a_word |= span <= 8 && site.kind == Kind::Read && !site.access.scalar;
        match site.kind {
            Kind::Write if span <= 8 && order.has_just_fenced => (Kind::Echo, Scope::Device),
            Kind::Write if span <= 8 && !marks_stores && order.heard == Scope::Device => {
                (Kind::Write, Scope::Device)
            }
            kind => (kind, site.scope),
        }
    }

    /// Follows an access that touches some `bytes` of an `extent`.
    #[inline(always)]
    pub fn access_global(
        &mut self,
        visit: &mut Visit,
        (extent, bytes): (&Range<u64>, Bytes),
        starts_undefined: bool,
    ) {
        let (site, wave, first) = (visit.site, visit.wave, visit.member(0));
        let (kind, scope) = self.interpret(visit, extent.end - extent.start);
        let time = self.order_access(wave, site.kind, scope, (&site.stretch, first.receipts[1]));
        if extent.start < aperture::GWS {
            let run = self.run();
            let mut touch = Touch {
                stamp: Stamp::new(run.operation.id, self.index, wave, time, (kind, scope)),
                entry: run.operation.entry,
                dispatch: run.number,
                is_plain_read: kind == Kind::Read && scope == Scope::Wave,
                wanted_defined: if starts_undefined && !kind.is_write() { u64::MAX } else { 0 },
                unwritten: Vec::new(),
            };
            if kind == Kind::Write {
                note_store(touch.stamp_of(first).signature());
            }
            match bytes {
                Bytes::Pieces(placed) => self.touch_pieces(visit, placed, &mut touch),
                Bytes::Runs(runs) => self.touch_runs(visit, runs, &mut touch),
            }
            for (member, line, bytes) in touch.unwritten {
                self.read_unwritten(visit, member, line, bytes);
            }
        }
        if site.returns && site.scope != Scope::Wave {
            self.waves[wave].order.hear(site.scope);
        }
        if site.kind != Kind::Read {
            self.waves[wave].has_worked = true;
            if visit.undefined & visit.mask != 0 && self.run().is_checked {
                self.report_undefined(Use::Store, first.pc, wave, visit.undefined & visit.mask);
            }
        }
    }

    #[inline(always)]
    fn touch_runs(&mut self, visit: &Visit, runs: &[Range<u64>], touch: &mut Touch) {
        let is_plain = touch.stamp.scope() == Scope::Wave
            && matches!(touch.stamp.kind(), Kind::Read | Kind::Write)
            && visit.undefined == 0;
        for (index, member) in (0..).zip(&visit.site.members) {
            let (stamp, offset) = (touch.stamp_of(member), i64::from(member.offset));
            for run in runs {
                let [mut start, last] =
                    [run.start, run.end].map(|it| it.wrapping_add_signed(offset));
                while start < last {
                    let (end, slot) =
                        (last.min((start / PAGE + 1) * PAGE), self.find_chunk(start / LINE));
                    let (page, mut lines) = (self.chunk(slot).page(start / LINE), None);
                    let offsets = [start % PAGE, (end - 1) % PAGE + 1].map(|it| it as u16);
                    let is_before = |old: &Stamp| self.is_plainly_before(old, &stamp);
                    let is_added = is_plain
                        && !page.is_spread.load(Relaxed)
                        && match &mut **lines.insert(lock(&page.lines)) {
                            Lines::Runs(runs) => {
                                runs.add(offsets, stamp, touch.wanted_defined != 0, is_before)
                            }
                            Lines::Each(_) => false,
                        };
                    if !is_added {
                        self.touch_range(visit, touch, (page, &mut lines), index, start..end);
                    }
                    start = end;
                }
            }
        }
    }

    #[inline(never)]
    fn touch_range<'a>(
        &self,
        visit: &Visit,
        touch: &mut Touch,
        (page, lines): (&'a Page, &mut Option<MutexGuard<'a, Lines>>),
        member: u32,
        range: Range<u64>,
    ) {
        for_each_line(range.start as i64..range.end as i64, |line, bytes| {
            self.touch_line(visit, touch, (page, lines), (member, line as u64), bytes);
        });
    }

    #[inline(never)]
    fn touch_pieces(&mut self, visit: &Visit, placed: &Placed, touch: &mut Touch) {
        let mut rest = &placed.pieces[..];
        while let Some(first) = rest.first().map(|piece| piece.line(placed.first_line)) {
            let slot = self.find_chunk(first);
            let chunk = self.chunk(slot);
            let (mut page_number, mut page, mut lines) =
                (first / PAGE_LINES, chunk.page(first), None);
            while let [piece @ Piece { bytes, member, .. }, later @ ..] = rest {
                let line = piece.line(placed.first_line);
                if (line ^ first) >= CHUNK / LINE {
                    break;
                } else if line / PAGE_LINES != page_number {
                    (page_number, page, lines) = (line / PAGE_LINES, chunk.page(line), None);
                }
                self.touch_line(visit, touch, (page, &mut lines), (*member, line), *bytes);
                rest = later;
            }
        }
    }

    /// `lines` are those of the page, once they have been locked.
    #[inline(always)]
    fn touch_line<'a>(
        &self,
        visit: &Visit,
        touch: &mut Touch,
        (page, lines): (&'a Page, &mut Option<MutexGuard<'a, Lines>>),
        (member, line): (u32, u64),
        bytes: u64,
    ) {
        let quiet_for = &page.quiet_for[(line % PAGE_LINES) as usize];
        if touch.is_plain_read && quiet_for.load(Relaxed) == touch.dispatch {
            return;
        }
        let lines = page.each(lines.get_or_insert_with(|| lock(&page.lines)));
        let (state, stamp) =
            (&mut lines[(line % PAGE_LINES) as usize], touch.stamp_of(visit.member(member)));
        let is_alone = state.records.len() <= 3
            && state.records.iter().all(|old| self.is_plainly_before(&old.stamp, &stamp));
        let (has_raced, is_saturated) = if is_alone {
            state.supersede(Record { bytes, stamp });
            (false, false)
        } else {
            self.touch_shared(visit, (member, line), state, Record { bytes, stamp })
        };
        let unwritten = touch.wanted_defined & !state.defined;
        let is_quiet = is_saturated && touch.is_plain_read && unwritten == 0;
        quiet_for.store(if is_quiet { touch.dispatch } else { 0 }, Relaxed);
        if bytes & unwritten != 0 && !has_raced {
            touch.unwritten.push((member, line, bytes & unwritten));
        }
        if stamp.kind() != Kind::Read {
            state.defined |= bytes;
            // The runtime's copies take uninitialised data along. Anything else is reported.
            if visit.undefined != 0 && !self.run().is_checked {
                state.defined &= !visit.stored_undefined(visit.member(member), line);
            }
        }
    }

    /// Adds an access to a line that others may use at the same time. Says whether it races, and
    /// whether the dispatch's further reads there can show nothing new.
    #[inline(never)]
    fn touch_shared(
        &self,
        visit: &Visit,
        place: (u32, u64),
        state: &mut Line,
        mut new: Record,
    ) -> (bool, bool) {
        let (Record { bytes, stamp }, mut has_rival, mut is_settled) = (new, false, true);
        for old in state.records.iter().filter(|old| stamp.kind().clashes_with(old.stamp.kind())) {
            let is_before = self.is_plainly_before(&old.stamp, &stamp);
            has_rival |= old.bytes & bytes != 0 && !is_before;
            is_settled &= is_before && old.stamp.operation() != stamp.operation();
        }
        let has_raced = has_rival && self.look_for_race(visit, place, state, &mut new);
        if has_rival && !has_raced {
            self.recognise_flags(state, &mut new);
        }
        if stamp.kind().is_write() {
            state.supersede(new);
            return (has_raced, false);
        }
        let saturated = state.share(new, |old| self.is_plainly_before(old, &stamp));
        (has_raced, is_settled && saturated == u64::MAX)
    }

    /// A store that atomics may meet at any time is one itself, though its instruction may not say so.
    fn recognise_flags(&self, state: &mut Line, now: &mut Record) {
        for old in state.records.iter_mut().filter(|old| old.bytes & now.bytes != 0) {
            let is_concurrent = !self.is_plainly_before(&old.stamp, &now.stamp);
            if is_concurrent && old.stamp.kind().is_write() && !now.stamp.kind().is_write() {
                old.stamp = old.stamp.with_scope(now.stamp.scope());
            } else if is_concurrent && now.stamp.kind().is_write() {
                now.stamp = now.stamp.with_scope(old.stamp.scope());
            }
        }
    }

    #[cold]
    fn read_unwritten(&mut self, visit: &mut Visit, index: u32, line: u64, bytes: u64) {
        if visit.site.kind != Kind::Update {
            return visit.load_undefined(self, index, line, bytes);
        }
        let member = visit.member(index);
        self.run().report(Rule::Uninitialised, member.pc, None, || {
            let (lane, _) = visit.lanes_at(member, line, bytes).next().unwrap_or_default();
            let address = visit.address(member, lane);
            let message =
                format!("{} at {address:#x} computes with uninitialised memory", visit.describe());
            let finding =
                Finding::new(Rule::Uninitialised, message, visit.side(self, member, lane));
            Finding { allocation: self.run().describe(address), ..finding }
        });
    }

    #[inline(never)]
    fn look_for_race(
        &self,
        visit: &Visit,
        (index, line): (u32, u64),
        state: &Line,
        now: &mut Record,
    ) -> bool {
        let (run, member, stamp) = (self.run(), visit.member(index), now.stamp);
        let rivals = || {
            let clashes = |old: &&Record| {
                old.bytes & now.bytes != 0 && stamp.kind().clashes_with(old.stamp.kind())
            };
            let rivals = state
                .records
                .iter()
                .filter(clashes)
                .filter(|old| !self.is_plainly_before(&old.stamp, &stamp));
            rivals.filter_map(|old| Some((old, self.explain_race(&old.stamp, &stamp)?)))
        };
        // Several waves may write the same value, and each may then read it back.
        let is_echo = |old: &Record| {
            let may_be_under_way =
                || lock(&STORING).iter().any(|it| it.load(Acquire) == old.stamp.signature());
            let contents = |address| run.space.read_array(address).ok().map(|[byte]| byte);
            old.stamp.kind().is_write()
                && stamp.kind() == Kind::Write
                && old.stamp.operation() == stamp.operation()
                && (may_be_under_way()
                    || visit.keeps(member, line, old.bytes & now.bytes, contents))
        };
        let echoed = rivals().filter(|it| is_echo(it.0)).fold(0, |all, it| all | it.0.bytes);
        let Some((old, reason)) = rivals().find(|it| it.0.bytes & now.bytes & !echoed != 0) else {
            now.stamp = if echoed != 0 { stamp.as_echo() } else { stamp };
            return false;
        };
        let is_other_queue = old.stamp.operation() != stamp.operation();
        let rule = if is_other_queue { Rule::QueueRace } else { Rule::GlobalRace };
        run.report(rule, member.pc, Some(old.stamp.offset() as u64), || {
            let (lane, _) = visit
                .lanes_at(member, line, old.bytes & now.bytes & !echoed)
                .next()
                .unwrap_or_default();
            let address = visit.address(member, lane);
            let whom = match is_other_queue {
                true => "queue",
                false if old.stamp.workgroup() == stamp.workgroup() => "wave",
                false => "workgroup",
            };
            let message = format!("{} at {address:#x} races with another {whom}", visit.describe());
            Finding {
                other: Some(run.checker.other_side(&old.stamp)),
                notes: vec![reason.into()],
                allocation: run.describe(address),
                ..Finding::new(rule, message, visit.side(self, member, lane))
            }
        });
        true
    }
}
