//! The waits that are rarer than a workgroup's plain barrier: named barriers, the cluster's, and
//! sleeping until woken (CDNA 5 ISA, 5.6).

use bytemuck::{Pod, Zeroable};
use wavesmith_semantics::set_bits;

/// The most named barriers that a workgroup can have.
pub(crate) const MAX_NAMED: usize = 16;

/// What a wave waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    Named,
    Cluster,
    Wakeup,
}

/// A named barrier.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Counts {
    pub members: u8,
    pub signals: u8,
}

/// A workgroup's state, which starts as zeros. Sets of waves are bits.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Barriers {
    /// By [`Wait`], the waves that are held up.
    waiting: [u64; 3],
    /// The waves whose named barrier has completed since they last waited for it.
    notified: u64,
    /// The waves that have been woken since they last slept.
    pub woken: u64,
    /// How often the workgroup has signalled its cluster's barrier, and how often all have.
    pub cluster_signals: u64,
    pub cluster_phases: u64,
    /// How many of those phases each wave has waited for.
    phases_seen: [u64; 64],
    /// The waves that listen to each named barrier.
    pub listeners: [u64; MAX_NAMED],
    pub named: [Counts; MAX_NAMED],
}

impl Barriers {
    /// The named barrier that a wave listens to.
    pub fn joined(&self, wave: usize) -> Option<usize> {
        self.listeners.iter().position(|waves| waves >> wave & 1 != 0)
    }

    pub fn join(&mut self, wave: usize, barrier: Option<usize>) {
        for (index, waves) in self.listeners.iter_mut().enumerate() {
            *waves = *waves & !(1 << wave) | u64::from(barrier == Some(index)) << wave;
        }
    }

    /// Completes a named barrier if it has enough signals.
    pub fn check(&mut self, barrier: usize) {
        let Counts { members, signals } = &mut self.named[barrier];
        if (1..=*signals).contains(members) {
            *signals = 0;
            self.notified |= self.listeners[barrier];
        }
    }

    /// Uses up what a wave waits for, or notes that it is held up. Says whether it may go on.
    pub fn wait(&mut self, wave: usize, wait: Wait) -> bool {
        let take = |waves: &mut u64| std::mem::replace(waves, *waves & !(1 << wave)) >> wave & 1;
        let passes = match wait {
            Wait::Named => take(&mut self.notified),
            Wait::Wakeup => take(&mut self.woken),
            Wait::Cluster => {
                let passes = u64::from(self.phases_seen[wave] < self.cluster_phases);
                self.phases_seen[wave] += passes;
                passes
            }
        };
        let waiting = &mut self.waiting[wait as usize];
        *waiting = *waiting & !(1 << wave) | (passes ^ 1) << wave;
        passes != 0
    }

    /// The waves that wait.
    pub fn held_up(&self) -> u64 {
        self.waiting.iter().fold(0, |all, waves| all | waves)
    }

    /// The waves that were held up and may go on now.
    pub fn release(&mut self) -> u64 {
        let mut released = 0;
        for wait in [Wait::Named, Wait::Cluster, Wait::Wakeup] {
            for wave in set_bits(self.waiting[wait as usize]) {
                released |= u64::from(self.wait(wave, wait)) << wave;
            }
        }
        released
    }

    /// Whether a wave waits for a phase that only other workgroups have yet to signal.
    pub fn waits_for_others(&self) -> bool {
        set_bits(self.waiting[Wait::Cluster as usize])
            .any(|wave| self.phases_seen[wave] < self.cluster_signals)
    }
}
