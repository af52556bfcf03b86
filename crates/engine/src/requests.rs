//! Serves what waves ask for, and lets those go on that were held up by it.

use bytemuck::Zeroable;
use wavesmith_isa::Feature;
use wavesmith_memory::AddressSpace;
use wavesmith_semantics::ir::Stop;
use wavesmith_semantics::{Reg, Request, Service, set_bits};

use crate::barriers::{Barriers, Counts, MAX_NAMED, Wait};
use crate::worker::Waves;
use crate::{Fault, Shape, Workgroup};

impl Waves<'_> {
    /// Gives `Jump` if the wave goes straight on, and `Request` if it is held up.
    #[cold]
    pub fn serve(&mut self, wave: usize, shape: &Shape, space: &AddressSpace) -> Stop {
        if !std::mem::replace(&mut self.turns.has_requested, true) {
            *self.barriers = Barriers::zeroed();
        }
        let request = Request::decode(self.words(wave)[Reg::REQUEST.index()]);
        let (register, answer) = match request.service {
            Service::InvalidateCode => {
                space.code_changed();
                return Stop::Yield;
            }
            Service::WaveNumber => (request.destination, Some(wave as u32)),
            Service::Allocate => {
                let fits = request.argument <= shape.context.registers.count;
                (Reg::SCC, shape.has_dynamic_vgprs.then_some(fits.into()))
            }
            Service::BarrierState => (request.destination, Some(self.state(request, shape))),
            _ => (Reg::SCC, self.synchronise(wave, request, shape).map(u32::from)),
        };
        if let Some(answer) = answer {
            // To an observer, a shadow that differs means that the register is uninitialised.
            for register in [register].into_iter().chain(register.shadow(0)) {
                self.words(wave)[register.index()] = answer;
            }
        }
        if self.turns.ready >> wave & 1 != 0 { Stop::Jump } else { Stop::Request }
    }

    /// A workgroup of one wave has no named barriers.
    fn named_barriers(&mut self, shape: &Shape) -> usize {
        let is_alone = self.words(0)[Reg::ALONE.index()] != 0;
        if is_alone { 0 } else { shape.named_barriers.min(MAX_NAMED) }
    }

    /// The place of the barrier that a request names, if the workgroup has such a named one.
    fn named(&mut self, request: Request, shape: &Shape) -> Option<usize> {
        usize::try_from(request.barrier())
            .ok()?
            .checked_sub(1)
            .filter(|&index| index < self.named_barriers(shape))
    }

    /// Gives the new SCC, if there is one. Barriers that do not exist are ignored.
    fn synchronise(&mut self, wave: usize, request: Request, shape: &Shape) -> Option<bool> {
        let is_clusters = request.barrier() == Request::CLUSTER
            && shape.context.target.has(Feature::Clusters)
            && self.words(wave)[Reg::CLUSTER_INFO.index()] >> 24 & 15 != 0;
        let (named, joined) = (self.named(request, shape), self.barriers.joined(wave));
        let barriers = &mut *self.barriers;
        match (request.service, named) {
            (Service::Signal | Service::SignalFirst, _) if is_clusters => {
                barriers.cluster_signals += 1;
                // Any workgroup may be the first. Here it is always the first of the cluster.
                let is_first = self.words(wave)[Reg::CLUSTER_INFO.index()] & 0xfff == 0;
                return (request.service == Service::SignalFirst).then_some(is_first);
            }
            (Service::Signal | Service::SignalFirst | Service::Initialise, Some(index)) => {
                let Counts { members, signals } = barriers.named[index];
                barriers.named[index] = Counts {
                    members: if request.members() == 0 { members } else { request.members() },
                    signals: if request.service == Service::Initialise {
                        0
                    } else {
                        signals.wrapping_add(1) % 128
                    },
                };
                barriers.check(index);
                return (request.service == Service::SignalFirst).then_some(signals == 0);
            }
            (Service::Join, _) if named.is_some() || request.barrier() == 0 => {
                barriers.join(wave, named);
            }
            (Service::Leave, _) => {
                let Some(index) = joined else { return Some(false) };
                barriers.join(wave, None);
                barriers.named[index].members = barriers.named[index].members.wrapping_sub(1) % 128;
                barriers.check(index);
                return Some(barriers.named[index].members == 0);
            }
            (Service::Wake, Some(index)) => {
                barriers.woken |= barriers.listeners[index] & !(1 << wave)
            }
            (Service::Wake, _) if request.barrier() == Request::WORKGROUP => {
                barriers.woken |= !(1 << wave);
            }
            (Service::Wait, _) if is_clusters => self.wait(wave, Wait::Cluster),
            (Service::Wait, _) if request.barrier() >= 0 && joined.is_some() => {
                self.wait(wave, Wait::Named);
            }
            (Service::Sleep, _) => self.wait(wave, Wait::Wakeup),
            _ => {}
        }
        None
    }

    fn wait(&mut self, wave: usize, wait: Wait) {
        if !self.barriers.wait(wave, wait) {
            self.turns.ready ^= 1 << wave;
            self.turns.held_up |= 1 << wave;
        }
    }

    /// The result of `s_get_barrier_state`.
    fn state(&mut self, request: Request, shape: &Shape) -> u32 {
        let counts = match self.named(request, shape) {
            Some(index) => Some(self.barriers.named[index]),
            None if request.barrier() == Request::WORKGROUP => {
                let waves = self.turns.ready | self.turns.held_up | self.turns.at_barrier;
                let members = waves.count_ones() as u8;
                let signals = (self.turns.at_barrier & !self.turns.passed | self.signalled())
                    .count_ones() as u8;
                Some(Counts { members, signals: signals % members })
            }
            None => None,
        };
        let own = counts.map_or(0, |Counts { members, signals }| {
            u32::from(signals) << 16 | u32::from(members) << 4 | 1
        });
        (self.named_barriers(shape) as u32 / 4) << 24 | own
    }

    /// The waves that have signalled this phase of the workgroup's barrier, and do not wait yet.
    fn signalled(&mut self) -> u64 {
        let candidates = set_bits((self.turns.ready | self.turns.held_up) & !self.turns.passed);
        candidates.map(|wave| u64::from(self.words(wave)[Reg::SIGNALLED.index()] & 1) << wave).sum()
    }

    /// Ends a round in which some wave has neither ended nor arrived at the workgroup's barrier.
    /// Says whether the workgroup should run on, before any other.
    #[cold]
    pub fn end_unusual_round(&mut self) -> Result<bool, Box<Fault>> {
        let (has_yielded, elsewhere) =
            (self.turns.ready != 0, self.turns.ready | self.turns.held_up);
        let mut released = self.turns.at_barrier & self.turns.passed;
        if released == 0 && self.turns.at_barrier != 0 && self.signalled() == elsewhere {
            // The waves that have only signalled may be waiting for those that wait.
            (released, self.turns.passed) = (self.turns.at_barrier, elsewhere);
        }
        if self.turns.held_up != 0 {
            released |= self.barriers.release();
        }
        let turns = &mut *self.turns;
        turns.passed &= elsewhere;
        turns.at_barrier &= !released;
        turns.held_up &= !released;
        turns.ready |= released;
        if turns.ready != 0 || turns.held_up == 0 {
            return Ok(!has_yielded);
        }
        match self.barriers.waits_for_others() {
            true => Ok(false),
            false => Err(self.deadlock(Vec::new())),
        }
    }
}

impl Workgroup {
    /// How often it has signalled its cluster's barrier.
    pub fn cluster_signals(&self) -> u64 {
        if self.turns.has_requested { self.barriers.cluster_signals } else { 0 }
    }

    /// Tells it how often all the workgroups of its cluster that have not ended have signalled.
    /// Says whether that is news.
    pub fn set_cluster_phases(&mut self, phases: u64) -> bool {
        self.turns.has_requested
            && std::mem::replace(&mut self.barriers.cluster_phases, phases) != phases
    }
}
