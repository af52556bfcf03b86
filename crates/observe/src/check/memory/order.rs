//! Which of a dispatch's accesses to global memory come before which.
//!
//! Within a workgroup, barriers order them. Otherwise the first wave must have *released* its
//! access: waited for it, written it back where the target needs that, and then raised a flag. The
//! second must have *acquired*: read a flag, and then invalidated its caches. Which flag it read is
//! not followed, so the state does not grow with the square of the grid.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use wavesmith_analysis::waits::{Backlog, Receipt};

use super::model::{Kind, Model, Scope, are_atomic};
use super::shadow::Stamp;
use crate::check::group::Group;
use crate::check::host::UNORDERED;
use crate::lock;

/// Some of a wave's accesses: for each sort, those before a time.
#[derive(Clone, Copy, Default)]
pub struct Cover {
    /// Reads and atomics, which act at once.
    reads: u32,
    /// Stores that go past the caches.
    coherent_writes: u32,
    plain_writes: u32,
}

impl Cover {
    const ALL: Self = Self { reads: u32::MAX, coherent_writes: u32::MAX, plain_writes: u32::MAX };

    #[inline]
    fn has(&self, stamp: &Stamp) -> bool {
        let limit = match (stamp.kind().is_write(), stamp.scope()) {
            (false, _) => self.reads,
            (true, Scope::Device) => self.coherent_writes,
            (true, _) => self.plain_writes,
        };
        stamp.time() < limit
    }
}

/// What the workgroups of a dispatch have released, for each of their waves.
#[derive(Default)]
pub struct Releases(Mutex<FxHashMap<u32, Arc<Mutex<Vec<Cover>>>>>);

impl Releases {
    pub fn clear(&self) {
        *lock(&self.0) = FxHashMap::default();
    }
}

#[derive(Clone, Copy, Default)]
pub struct WaveOrder {
    /// Goes up whenever its later accesses may be ordered differently from its earlier ones.
    pub time: u32,
    /// Its latest store, unless that is known to have finished.
    unfinished: Option<Receipt>,
    /// The times before which its stores have finished, and have been written back.
    settled: u32,
    written_back: u32,
    /// What the others see once they pass the barrier that it has signalled, and the last one.
    signalled: Cover,
    past_barrier: Cover,
    /// The time at which it last raised a flag for its workgroup.
    published: u32,
    /// The widest scope in which it has read a flag, and whether it has read any since its barrier.
    pub heard: Scope,
    pub has_heard_in_interval: bool,
    /// Whether it has read a single word with a plain load, as older code reads its flags.
    pub has_read_a_word: bool,
    has_acquired: bool,
    /// Whether it has stored nothing since a full fence, after which such code raises a flag.
    pub has_just_fenced: bool,
    /// Whether it has accessed memory, or finished a store, since it last raised a flag for all.
    has_news: bool,
    has_settled_news: bool,
}

impl WaveOrder {
    /// Notices that its stores have finished.
    #[inline]
    fn catch_up(&mut self, backlog: &Backlog, stretch: &Backlog) {
        if self.unfinished.take_if(|store| backlog.has_finished_after(stretch, *store)).is_some() {
            self.time += 1;
            (self.settled, self.has_settled_news) = (self.time, true);
        }
    }

    pub fn signal(&mut self, backlog: &Backlog, waits_for_stores: bool) {
        self.catch_up(backlog, &Backlog::UNKNOWN);
        self.time += 1;
        let writes =
            if waits_for_stores && self.unfinished.is_some() { self.settled } else { self.time };
        self.signalled = Cover { reads: self.time, coherent_writes: writes, plain_writes: writes };
    }

    pub fn end(&mut self) {
        self.signalled = Cover::ALL;
    }

    pub fn hear(&mut self, scope: Scope) {
        (self.heard, self.has_heard_in_interval) = (self.heard.max(scope), true);
    }

    pub fn invalidate(&mut self) {
        if self.has_read_a_word {
            self.hear(Scope::Device);
        }
        self.has_acquired |= self.heard == Scope::Device;
        self.has_just_fenced = true;
    }
}

#[derive(Default)]
pub struct GroupOrder {
    released: Option<Arc<Mutex<Vec<Cover>>>>,
}

impl Group {
    /// Passes on to all waves what each had done and learnt before a barrier.
    pub fn share_order(&mut self) {
        let all = || self.waves.iter().map(|wave| &wave.order);
        let heard = all().map(|it| it.heard).max().unwrap_or_default();
        let has_acquired = all().any(|it| it.has_acquired);
        let has_news = all().any(|it| it.has_news);
        let has_settled_news = all().any(|it| it.has_settled_news || it.unfinished.is_some());
        for order in self.waves.iter_mut().map(|wave| &mut wave.order) {
            let (past_barrier, has_heard_in_interval) = (order.signalled, false);
            *order = WaveOrder {
                past_barrier,
                heard,
                has_acquired,
                has_heard_in_interval,
                has_news,
                has_settled_news,
                ..*order
            };
        }
    }

    pub fn write_back(&mut self, index: usize, stretch: &Backlog, receipt: Receipt) {
        // The waves of a workgroup share the cache.
        for order in self.waves.iter_mut().map(|wave| &mut wave.order) {
            order.written_back = order.written_back.max(order.past_barrier.plain_writes);
        }
        let wave = &mut self.waves[index];
        wave.order.catch_up(&wave.backlog, stretch);
        wave.order.time += 1;
        (wave.order.written_back, wave.order.has_news) = (wave.order.time, true);
        wave.order.unfinished = Some(wave.backlog.receipt(receipt));
    }

    /// Follows a wave through an access to global memory, and returns the time of that.
    #[inline]
    pub fn order_access(
        &mut self,
        index: usize,
        kind: Kind,
        scope: Scope,
        (stretch, receipt): (&Backlog, Receipt),
    ) -> u32 {
        let (marks_stores, wave) = (self.run().model.marks_stores, &mut self.waves[index]);
        wave.order.catch_up(&wave.backlog, stretch);
        if kind != Kind::Read && scope != Scope::Wave {
            self.publish(index, scope);
        } else if kind == Kind::Write && !marks_stores && wave.order.has_settled_news {
            self.publish(index, Scope::Device);
        }
        let wave = &mut self.waves[index];
        if kind == Kind::Write {
            wave.order.unfinished = Some(wave.backlog.receipt(receipt));
            wave.order.has_just_fenced = false;
        }
        wave.order.has_news |= matches!(kind, Kind::Read | Kind::Write);
        wave.order.time
    }

    /// A wave raises a flag.
    pub fn publish(&mut self, index: usize, scope: Scope) {
        self.lds.publish(index);
        let order = &mut self.waves[index].order;
        order.time += 1;
        order.published = order.time;
        let is_first = self.order.released.is_none();
        if scope != Scope::Device || !(order.has_news || order.has_settled_news || is_first) {
            return;
        }
        (order.has_news, order.has_settled_news) = (false, false);
        let run = self.run.as_ref().expect("it has been started");
        let released = self.order.released.get_or_insert_with(|| {
            let covers = Arc::new(Mutex::new(vec![Cover::default(); self.waves.len()]));
            lock(&run.releases.0).insert(self.index, covers.clone());
            covers
        });
        for (number, (cover, wave)) in lock(released).iter_mut().zip(&self.waves).enumerate() {
            let WaveOrder { past_barrier, settled, written_back, .. } = wave.order;
            let finished = past_barrier.plain_writes.max(if number == index { settled } else { 0 });
            let plain =
                if run.model.needs_write_back { finished.min(written_back) } else { finished };
            cover.reads =
                cover.reads.max(if number == index { wave.order.time } else { past_barrier.reads });
            cover.coherent_writes = cover.coherent_writes.max(finished);
            cover.plain_writes = cover.plain_writes.max(plain);
        }
    }

    /// Whether an earlier access comes before `now`, by a barrier or by the order of queues.
    #[inline(always)]
    pub fn is_plainly_before(&self, earlier: &Stamp, now: &Stamp) -> bool {
        if earlier.operation() != now.operation() {
            return self.run().operation.follows(earlier.operation());
        }
        earlier.workgroup() == now.workgroup()
            && (earlier.wave() == now.wave()
                || self.waves[earlier.wave()].order.past_barrier.has(earlier))
    }

    /// Why two accesses race that clash and are not plainly in order, unless they do not.
    #[inline]
    pub fn explain_race(&self, earlier: &Stamp, now: &Stamp) -> Option<&'static str> {
        let (run, me) = (self.run(), &self.waves[now.wave()].order);
        let pair = [earlier, now].map(|it| (it.kind(), it.scope()));
        let sees_past_caches =
            me.has_acquired || now.kind() != Kind::Read || now.scope() == Scope::Device;
        let has_acquired = me.heard == Scope::Device && sees_past_caches;
        if earlier.operation() != now.operation() {
            let may_be_in_order = are_atomic(pair, Scope::Device, false) || has_acquired;
            return (!may_be_in_order).then_some(UNORDERED);
        }
        if !run.is_checked {
            return None;
        }
        if earlier.workgroup() == now.workgroup() {
            let other = &self.waves[earlier.wave()].order;
            if are_atomic(pair, Scope::Workgroup, false)
                || me.has_heard_in_interval && earlier.time() < other.published
            {
                return None;
            }
            return Some(match earlier.time() < other.past_barrier.reads {
                true => {
                    "a barrier lies between them, but the other wave signalled it before it had waited for its store"
                }
                false => "no barrier lies between them",
            });
        }
        if are_atomic(pair, Scope::Device, run.model.marks_stores) {
            return None;
        }
        match (me.heard, self.is_released(earlier, &run.model)) {
            _ if are_atomic(pair, Scope::Workgroup, true) => {
                Some("they are atomic only within a workgroup")
            }
            (Scope::Device, true) if has_acquired => None,
            (Scope::Device, true) => Some(
                "this wave has read a flag, but has no acquire fence for the device after that",
            ),
            (Scope::Device, false) => Some(
                "the other wave has not followed its access with a release fence for the device, and a flag",
            ),
            _ => Some("nothing orders the two workgroups"),
        }
    }

    #[cold]
    fn is_released(&self, earlier: &Stamp, model: &Model) -> bool {
        // Where any store may be a flag, and needs no fence after a read, those are not followed.
        if !model.marks_stores && !earlier.kind().is_write() {
            return true;
        }
        let covers = lock(&self.run().releases.0).get(&earlier.workgroup()).cloned();
        // An atomic is often the very flag.
        matches!(earlier.kind(), Kind::Update | Kind::Swap)
            || covers.is_some_and(|covers| lock(&covers)[earlier.wave()].has(earlier))
    }
}
