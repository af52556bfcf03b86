//! A kernel's accesses to global memory.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};

use wavesmith_semantics::aperture;

use super::footprint::{LINE, Piece, Placed};
use super::model::{Kind, Scope};
use super::shadow::{CHUNK, Chunk, Line, PAGE_LINES, Record, Stamp};
use super::site::Visit;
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

    #[inline(never)]
    pub fn access_global(&mut self, visit: &mut Visit, placed: &Placed, starts_undefined: bool) {
        let (site, wave, first) = (visit.site, visit.wave, visit.member(0));
        let (kind, scope) = self.interpret(visit, placed.extent.end - placed.extent.start);
        let time = self.order_access(wave, site.kind, scope, (&site.stretch, first.receipts[1]));
        if placed.extent.start < aperture::GWS {
            let stamp = Stamp::new(self.run().operation.id, self.index, wave, time, (kind, scope));
            self.touch_lines(visit, placed, stamp, starts_undefined);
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

    #[inline]
    fn touch_lines(
        &mut self,
        visit: &mut Visit,
        placed: &Placed,
        stamp: Stamp,
        starts_undefined: bool,
    ) {
        let (kind, entry, number) = (stamp.kind(), self.run().operation.entry, self.run().number);
        let is_plain_read = kind == Kind::Read && stamp.scope() == Scope::Wave;
        let members = &visit.site.members[visit.members.clone()];
        let stamp_of =
            |member: u32| stamp.at(members[member as usize].pc.wrapping_sub(entry) as i32);
        if kind == Kind::Write {
            note_store(stamp_of(0).signature());
        }
        let wanted_defined = if starts_undefined && !kind.is_write() { u64::MAX } else { 0 };
        let (mut unwritten, mut rest) = (Vec::new(), &placed.pieces[..]);
        while let Some(first) = rest.first().map(|piece| piece.line(placed.first_line)) {
            let slot = self.find_chunk(first);
            let (_, chunk) = self.recent.chunks[slot].as_ref().expect("it has just been found");
            let (mut page_number, mut page, mut lines) =
                (first / PAGE_LINES, chunk.page(first), None);
            while let [piece @ Piece { bytes, member, .. }, later @ ..] = rest {
                let (line, bytes, member) = (piece.line(placed.first_line), *bytes, *member);
                if (line ^ first) >= CHUNK / LINE {
                    break;
                } else if line / PAGE_LINES != page_number {
                    (page_number, page, lines) = (line / PAGE_LINES, chunk.page(line), None);
                }
                let quiet_for = &page.quiet_for[(line % PAGE_LINES) as usize];
                rest = later;
                if is_plain_read && quiet_for.load(Relaxed) == number {
                    continue;
                }
                let lines = lines.get_or_insert_with(|| lock(&page.lines)).each();
                let state = &mut lines[(line % PAGE_LINES) as usize];
                let record = Record { bytes, stamp: stamp_of(member) };
                let is_alone = state.records.len() <= 3
                    && state.records.iter().all(|old| self.is_plainly_before(&old.stamp, &stamp));
                let (has_raced, is_saturated) = if is_alone {
                    state.supersede(record);
                    (false, false)
                } else {
                    self.touch_shared(visit, (member, line), state, record)
                };
                let is_quiet =
                    is_saturated && is_plain_read && wanted_defined & !state.defined == 0;
                quiet_for.store(if is_quiet { number } else { 0 }, Relaxed);
                if bytes & wanted_defined & !state.defined != 0 && !has_raced {
                    unwritten.push((member, line, bytes & !state.defined));
                }
                if kind != Kind::Read {
                    state.defined |= bytes;
                    // The runtime's copies take uninitialised data along. Anything else is reported.
                    if visit.undefined != 0 && !self.run().is_checked {
                        state.defined &= !visit.stored_undefined(visit.member(member), line);
                    }
                }
            }
        }
        for (member, line, bytes) in unwritten {
            self.read_unwritten(visit, member, line, bytes);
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
