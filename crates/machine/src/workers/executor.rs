//! Everything that one worker thread owns, and one round of its work.

use std::sync::Arc;

use wavesmith_engine::{Engine, Worker};
use wavesmith_memory::{AddressSpace, View};

use super::job::{Job, Tools};
use crate::dispatch::Dispatch;
use crate::machine::Shared;
use crate::queue::Queue;
use crate::{Fault, FaultKind, now};

/// Work shorter than this is over before another thread could wake up to help.
const WORTH_SHARING_NANOS: u64 = 30_000;

/// What a round came to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Activity {
    /// There was nothing to do.
    None,
    /// Workgroups ran, and all yielded.
    Waited,
    /// Packets or workgroups completed.
    Worked,
    /// It took part in a dispatch that is long enough for several threads.
    Shared,
}

pub(crate) struct Executor {
    pub jobs: Vec<Job>,
    tools: Tools,
    /// For rings and signals.
    view: View,
    queues: Vec<Arc<Queue>>,
    queues_version: u64,
}

fn is_worth_sharing(dispatch: &Dispatch) -> bool {
    let expected = dispatch.expected_nanos.map(|n| n.saturating_mul(dispatch.grid.workgroups()));
    dispatch.grid.workgroups() > 1
        && (expected.is_none_or(|nanos| nanos > WORTH_SHARING_NANOS)
            || now() - dispatch.started > WORTH_SHARING_NANOS)
}

impl Executor {
    pub fn new(engine: Arc<Engine>, space: &AddressSpace) -> Self {
        let tools = Tools { worker: Worker::new(engine, space.view()), spares: Vec::new() };
        Self { jobs: Vec::new(), tools, view: space.view(), queues: Vec::new(), queues_version: 0 }
    }

    /// Advances the queues, and takes a share of their dispatches. Says whether a queue moved.
    pub fn poll(&mut self, shared: &Shared) -> bool {
        shared.queues.update(&mut self.queues, &mut self.queues_version);
        let mut moved = false;
        for queue in &self.queues {
            moved |= queue.poll(&mut self.view, shared);
            if !self.jobs.iter().any(|job| Arc::ptr_eq(&job.queue, queue))
                && let Some(dispatch) = queue.offer()
            {
                // An idle thread gets new work first.
                if self.jobs.is_empty() || !shared.sleep.rouse_idle() {
                    self.jobs.push(Job::new(queue.clone(), dispatch));
                }
            }
        }
        moved
    }

    /// Gives a turn to each dispatch that it has a share of.
    pub fn run(&mut self, shared: &Shared) -> Activity {
        let mut activity = Activity::None;
        let Self { jobs, tools, view, .. } = self;
        jobs.retain_mut(|job| {
            // The memory of an abandoned dispatch may be another's by now.
            if job.dispatch.is_cancelled() {
                return false;
            }
            let finished = job.totals.workgroups;
            let is_shared = shared.threads > 1 && is_worth_sharing(&job.dispatch);
            if is_shared {
                shared.sleep.rouse(job.dispatch.unclaimed().saturating_sub(1));
            }
            if let Err(fault) = job.turn(tools, shared) {
                if job.queue.stop() {
                    shared.host.fault(&Fault { queue: job.queue.id, kind: FaultKind::Wave(fault) });
                }
                activity = activity.max(Activity::Worked);
                return false;
            }
            activity = activity.max(match job.totals.workgroups - finished {
                0 => Activity::Waited,
                _ if is_shared => Activity::Shared,
                _ => Activity::Worked,
            });
            let is_over = job.is_over();
            if is_over && job.contribute(shared, view) {
                job.queue.advance(view, shared);
            }
            !is_over && !job.dispatch.is_cancelled()
        });
        activity
    }

    /// Lets go of guest memory, which may be unmapped while the thread sleeps.
    pub fn release(&mut self) {
        self.tools.worker.release();
        self.view.release();
    }

    pub fn has_queues(&self) -> bool {
        !self.queues.is_empty()
    }
}
