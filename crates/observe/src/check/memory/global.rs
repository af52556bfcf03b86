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

    #[inline]
    pub fn access_global(&mut self, visit: &mut Visit, placed: &Placed, starts_undefined: bool) {
        let (site, wave, first) = (visit.site, visit.wave, visit.member(0));
        let time =
            self.order_access(wave, site.kind, site.scope, (&site.stretch, first.receipts[1]));
        if placed.extent.start < aperture::GWS {
            let stamp = Stamp::new(
                self.run().operation.id,
                self.index,
                wave,
                time,
                (site.kind, site.scope),
            );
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
        let (kind, entry) = (stamp.kind(), self.run().operation.entry);
        let (number, is_plain_read) =
            (self.run().number, kind == Kind::Read && stamp.scope() == Scope::Wave);
        let stamp_of =
            |visit: &Visit, member| stamp.at(visit.member(member).pc.wrapping_sub(entry) as i32);
        if kind == Kind::Write {
            note_store(stamp_of(visit, 0).signature());
        }
        let page_of = |piece: &Piece| piece.line(placed.first_line) / PAGE_LINES;
        let mut unwritten = Vec::new();
        for pieces in placed.pieces.chunk_by(|a, b| page_of(a) == page_of(b)) {
            let slot = self.find_chunk(pieces[0].line(placed.first_line));
            let (_, chunk) = self.recent.chunks[slot].as_ref().expect("it has just been found");
            let (page, mut lines) = (chunk.page(pieces[0].line(placed.first_line)), None);
            for piece @ &Piece { bytes, member, .. } in pieces {
                let line = piece.line(placed.first_line);
                let quiet_for = &page.quiet_for[(line % PAGE_LINES) as usize];
                if is_plain_read && quiet_for.load(Relaxed) == number {
                    continue;
                }
                let state = &mut lines.get_or_insert_with(|| lock(&page.lines)).each()
                    [(line % PAGE_LINES) as usize];
                let mut record = Record { bytes, stamp: stamp_of(visit, member) };
                let is_rival = |old: &Record| {
                    old.bytes & bytes != 0
                        && kind.clashes_with(old.stamp.kind())
                        && !self.is_plainly_before(&old.stamp, &stamp)
                };
                let mut has_raced = false;
                if state.records.iter().any(is_rival) {
                    has_raced = self.look_for_race(visit, (member, line), state, &mut record);
                    if !has_raced {
                        self.recognise_flags(state, &mut record);
                    }
                }
                if kind != Kind::Write
                    && starts_undefined
                    && bytes & !state.defined != 0
                    && !has_raced
                {
                    unwritten.push((member, line, bytes & !state.defined));
                }
                let mut is_quiet = false;
                if kind == Kind::Write {
                    state.overwrite(record);
                } else {
                    let saturated = state.share(record, |old| self.is_plainly_before(old, &stamp));
                    let is_settled = |old: &Record| {
                        old.stamp.kind() == Kind::Read
                            || old.stamp.operation() != stamp.operation()
                                && self.is_plainly_before(&old.stamp, &stamp)
                    };
                    is_quiet = saturated == u64::MAX
                        && is_plain_read
                        && (!starts_undefined || state.defined == u64::MAX)
                        && state.records.iter().all(is_settled);
                }
                if kind != Kind::Read {
                    state.defined |= bytes;
                    // The runtime's copies take uninitialised data along. Anything else is reported.
                    if visit.undefined != 0 && !self.run().is_checked {
                        state.defined &= !visit.stored_undefined(visit.member(member), line);
                    }
                }
                quiet_for.store(if is_quiet { number } else { 0 }, Relaxed);
            }
        }
        for (member, line, bytes) in unwritten {
            self.read_unwritten(visit, member, line, bytes);
        }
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
