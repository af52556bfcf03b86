//! What the checker knows of one running workgroup, and its barriers.

use std::sync::Arc;

use wavesmith_analysis::waits::{Backlog, Receipt};
use wavesmith_semantics::ir::Lanes;

use super::code::State;
use super::dispatch::Run;
use super::memory::global::Recent;
use super::memory::lds::{Lds, Opened};
use super::memory::model::Scope;
use super::memory::order::{GroupOrder, WaveOrder};
use super::report::{Finding, Rule, Side};
use super::undefined::Origins;

#[derive(Default)]
pub struct Wave {
    pub state: State,
    /// Its memory instructions as of the start of its block, and as of the end.
    pub backlog: Backlog,
    backlog_at_end: Backlog,
    /// The barrier that its block ends at.
    barrier: Option<u64>,
    /// Whether it is between its signal of the barrier and the end of its wait.
    pub has_signalled: bool,
    /// Whether it has written LDS or memory since its last barrier.
    pub has_worked: bool,
    pub opened: Opened,
    pub order: WaveOrder,
    pub origins: Origins,
    /// How each dword of its scratch differs from its twin, as far as any has been used.
    pub scratch: Vec<Lanes>,
}

#[derive(Default)]
pub struct Group {
    pub run: Option<Arc<Run>>,
    id: [u32; 3],
    /// Its place in the grid.
    pub index: u32,
    pub waves: Vec<Wave>,
    pub lds: Lds,
    pub order: GroupOrder,
    pub recent: Recent,
    /// Where each wave waited, the first time that they did not all wait at one instruction.
    first_parting: Option<Vec<Option<u64>>>,
    pub dropped_lanes: u64,
}

impl Group {
    pub fn start(&mut self, run: &Arc<Run>, id: [u32; 3], waves: usize) {
        if !self.run.as_ref().is_some_and(|known| Arc::ptr_eq(known, run)) {
            (self.run, self.recent) = (Some(run.clone()), Recent::default());
        }
        (self.id, self.index, self.first_parting) = (id, run.operation.index_of(id), None);
        self.waves.resize_with(waves, Wave::default);
        for wave in &mut self.waves {
            (wave.state, wave.backlog_at_end, wave.order) = Default::default();
            (wave.barrier, wave.has_signalled, wave.has_worked) = Default::default();
            wave.opened.clear();
            wave.origins.clear();
            wave.scratch.clear();
        }
        self.lds.start(run.lds_bytes, waves);
        self.order = GroupOrder::default();
    }

    #[inline]
    pub fn run(&self) -> &Run {
        self.run.as_ref().expect("only a workgroup that was started has hooks")
    }

    /// An instruction of one of its waves, for a finding.
    pub fn side(&self, pc: u64, wave: usize, lane: Option<usize>) -> Side {
        Side { workgroup: Some(self.id), wave: Some(wave), lane, ..self.run().operation.side(pc) }
    }

    /// Takes a wave into a block, and returns what is in flight in front of it.
    #[inline]
    pub fn enter_block(&mut self, index: usize, stretch: &Backlog, barrier: Option<u64>) -> State {
        // A wave goes on from a barrier only once all the others have arrived or ended.
        if self.waves[index].barrier.is_some() {
            self.pass_barrier();
        }
        let wave = &mut self.waves[index];
        (wave.backlog, wave.barrier) = (wave.backlog_at_end, barrier);
        wave.backlog_at_end = wave.backlog.then(stretch);
        wave.state
    }

    /// A wave tells the others that it has arrived, after a stretch of its block.
    pub fn signal(&mut self, index: usize, stretch: &Backlog) {
        let waits_for_stores = self.run().model.barriers_need_waits;
        let wave = &mut self.waves[index];
        let backlog = wave.backlog.then(stretch);
        self.lds.keep_unfinished(index, &mut wave.opened, &backlog);
        wave.signal(backlog, waits_for_stores);
    }

    /// A wave signals a barrier whose members we do not follow. That counts as a flag with fences.
    pub fn meet(&mut self, index: usize, stretch: &Backlog) {
        self.write_back(index, stretch, Receipt::default());
        self.publish(index, Scope::Device);
        self.waves[index].order.hear(Scope::Device);
        self.waves[index].order.invalidate();
    }

    #[inline(never)]
    fn pass_barrier(&mut self) {
        let first = self.waves[0].barrier;
        if self.waves.iter().any(|wave| wave.barrier != first) {
            self.look_for_absentees();
        }
        let waits_for_stores = self.run().model.barriers_need_waits;
        for (index, wave) in self.waves.iter_mut().enumerate() {
            self.lds.keep_unfinished(index, &mut wave.opened, &wave.backlog_at_end);
        }
        self.lds.next_interval();
        for (index, wave) in self.waves.iter_mut().enumerate() {
            if wave.barrier.take().is_none() {
                wave.opened.clear();
                wave.order.end();
            } else if !wave.has_signalled {
                wave.signal(wave.backlog_at_end, waits_for_stores);
            }
            (wave.has_signalled, wave.has_worked) = (false, false);
            self.lds.carry_over(index, &wave.opened);
        }
        self.share_order();
    }

    /// Hardware lets a barrier go without the waves that have ended. That is sound for those that
    /// had nothing to do, so only one that has worked since its last barrier is reported.
    #[cold]
    fn look_for_absentees(&mut self) {
        let now = Vec::from_iter(self.waves.iter().map(|wave| wave.barrier));
        let waiter = now.iter().position(Option::is_some).expect("one wave goes on");
        let is_parting = now.iter().flatten().any(|&pc| Some(pc) != now[waiter]);
        let absent = self.waves.iter().position(|wave| wave.barrier.is_none() && wave.has_worked);
        if let Some(absent) = absent {
            // If the two were out of step before, the extra barrier is the one at which that began.
            let parting = self.first_parting.as_ref().filter(|it| it[waiter] != it[absent]);
            let pc = parting.unwrap_or(&now)[waiter].expect("it has been at every barrier");
            self.run().report(Rule::Barrier, pc, None, || {
                let message =
                    format!("wave {waiter} waits at a barrier that wave {absent} never reaches");
                Finding::new(Rule::Barrier, message, self.side(pc, waiter, None))
            });
        }
        if is_parting {
            self.first_parting.get_or_insert(now);
        }
    }
}

impl Wave {
    fn signal(&mut self, backlog: Backlog, waits_for_stores: bool) {
        self.opened.forget_finished(&backlog);
        self.order.signal(&backlog, waits_for_stores);
        self.has_signalled = true;
    }
}
