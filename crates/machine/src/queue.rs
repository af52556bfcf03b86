//! A queue of any kind, and when it needs looking at.

use std::fmt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard};

use serde::{Deserialize, Serialize};
use wavesmith_memory::{AccessError, AddressSpace, View};

use crate::aql::AqlQueue;
use crate::dispatch::{Dispatch, Launcher};
use crate::machine::{Shared, lock};
use crate::packet::{self, Packet};
use crate::pm4::Pm4;
use crate::sdma::SdmaQueue;
use crate::{Device, Error, Fault, FaultKind, LaunchError, QueueEvent};

/// Names a queue of a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct QueueId(pub u32);

impl fmt::Display for QueueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "queue {}", self.0)
    }
}

/// The language of a queue's packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueKind {
    /// Kernels and barriers. Its indices count packets.
    Aql,
    /// The command processor's own packets. Its indices count dwords, and its read index is 32 bits
    /// that wrap with the ring.
    Pm4,
    /// Copies. Its indices count bytes.
    Sdma,
}

/// Where a queue lives in guest memory.
#[derive(Clone, Copy, Debug)]
pub struct QueueDescriptor {
    /// The language of its packets.
    pub kind: QueueKind,
    /// The address of its ring.
    pub ring: u64,
    /// The ring's size, a power of two.
    pub ring_bytes: u64,
    /// The address of the 64-bit index that we advance.
    pub read_pointer: u64,
    /// The address of the 64-bit index that the producer advances.
    pub write_pointer: u64,
    /// A word that the producer changes to announce packets. Creating the queue sets it to all
    /// ones. Without one, the write index is watched instead.
    pub doorbell: Option<&'static AtomicU64>,
}

/// Why a queue cannot go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QueueError {
    /// The ring, a signal or something else that a packet names is out of reach.
    #[error(transparent)]
    Access(#[from] AccessError),
    /// A packet is malformed, or of a kind that we do not model.
    #[error("{0}")]
    Packet(String),
    /// A dispatch can never run.
    #[error("cannot launch {kernel}: {error}")]
    Launch {
        /// The kernel's name.
        kernel: String,
        /// Why.
        error: LaunchError,
    },
}

enum Processor {
    Aql(Box<AqlQueue>),
    Pm4(Box<Pm4>),
    Sdma(SdmaQueue),
    /// The queue has faulted or been destroyed.
    Stopped,
}

struct State {
    processor: Processor,
    launcher: Launcher,
    /// The write index as of the last ring of the doorbell.
    write_index: u64,
    enabled: bool,
}

impl State {
    fn aql(&self) -> Option<&AqlQueue> {
        if let Processor::Aql(aql) = &self.processor { Some(aql) } else { None }
    }

    /// False if it had stopped before.
    fn stop(&mut self) -> bool {
        if let Some(dispatch) = std::mem::take(&mut self.launcher).running() {
            dispatch.cancel();
            dispatch.observers.iter().for_each(|observer| observer.abandoned());
        }
        !matches!(std::mem::replace(&mut self.processor, Processor::Stopped), Processor::Stopped)
    }

    fn dispatch(&self) -> Option<&Arc<Dispatch>> {
        self.launcher.running()
    }
}

/// What a packet processor works with.
pub(crate) struct Context<'a> {
    pub queue: &'a Queue,
    pub shared: &'a Shared,
    pub view: &'a mut View,
    /// Set once anything has happened.
    pub has_moved: bool,
}

impl Context<'_> {
    pub fn tell(&self, event: QueueEvent) {
        self.shared.tell(self.queue.id, event);
    }
}

/// What a queue is in the middle of.
#[derive(Default)]
pub(crate) struct Activity {
    /// How far it has got in its ring.
    pub read_index: u64,
    pub packet: Option<Packet>,
    pub dispatch: Option<Arc<Dispatch>>,
    /// The address that a PM4 ring waits on.
    pub awaited: Option<u64>,
}

/// The atomics let idle workers pass over a quiet queue without writing to shared memory.
pub(crate) struct Queue {
    pub id: QueueId,
    pub device: Device,
    pub descriptor: QueueDescriptor,
    state: Mutex<State>,
    doorbell_seen: AtomicU64,
    /// Whether it waits for memory to change, rather than for its doorbell or its dispatch.
    watching: AtomicBool,
    /// Whether its dispatch may have work for another thread.
    offering: AtomicBool,
    running: AtomicBool,
    /// Under a schedule, the index below which its packets may no longer be put off.
    pub due: AtomicU64,
}

impl Queue {
    pub fn new(
        id: QueueId,
        device: &Device,
        descriptor: QueueDescriptor,
        space: &AddressSpace,
    ) -> Result<Self, Error> {
        let QueueDescriptor { ring, ring_bytes, .. } = descriptor;
        let is_sound = ring_bytes.is_power_of_two() && ring_bytes >= packet::SIZE;
        if !is_sound || ring.checked_add(ring_bytes).is_none() {
            return Err(Error::Ring { ring, ring_bytes });
        }
        let processor = match descriptor.kind {
            QueueKind::Aql => {
                Processor::Aql(Box::new(AqlQueue::new(space.load_u64(descriptor.read_pointer)?)))
            }
            QueueKind::Pm4 => Processor::Pm4(Box::new(Pm4::with_ring(ring, ring_bytes))),
            QueueKind::Sdma => Processor::Sdma(SdmaQueue::new(device.target)),
        };
        if let Some(doorbell) = descriptor.doorbell {
            doorbell.store(u64::MAX, Release);
        }
        Ok(Self {
            id,
            device: device.clone(),
            descriptor,
            state: Mutex::new(State {
                processor,
                launcher: Launcher::default(),
                write_index: 0,
                enabled: true,
            }),
            doorbell_seen: u64::MAX.into(),
            watching: descriptor.doorbell.is_none().into(),
            offering: false.into(),
            running: false.into(),
            due: 0.into(),
        })
    }

    /// Advances the queue if it may be able to, unless another thread is at it.
    pub fn poll(&self, view: &mut View, shared: &Shared) -> bool {
        let seen = self.doorbell_seen.load(Relaxed);
        let rang = || self.descriptor.doorbell.is_some_and(|bell| bell.load(Relaxed) != seen);
        !self.running.load(Relaxed)
            && (self.watching.load(Relaxed) || rang())
            && self.state.try_lock().is_ok_and(|state| self.advance_locked(state, view, shared))
    }

    /// Advances the queue, whose dispatch has finished.
    pub fn advance(&self, view: &mut View, shared: &Shared) {
        self.advance_locked(lock(&self.state), view, shared);
    }

    fn advance_locked(
        &self,
        mut state: MutexGuard<State>,
        view: &mut View,
        shared: &Shared,
    ) -> bool {
        let result = self.process(&mut state, view, shared);
        let packet = state.aql().map(AqlQueue::read_index);
        if result.is_err() {
            state.stop();
        }
        self.publish(&state);
        drop(state);
        result.unwrap_or_else(|error| {
            shared.host.fault(&Fault { queue: self.id, kind: FaultKind::Packet { packet, error } });
            true
        })
    }

    fn process(
        &self,
        state: &mut State,
        view: &mut View,
        shared: &Shared,
    ) -> Result<bool, QueueError> {
        let bell = self.descriptor.doorbell.map(|doorbell| doorbell.load(Acquire));
        let rang = bell.is_none_or(|bell| self.doorbell_seen.swap(bell, Relaxed) != bell);
        if matches!(state.processor, Processor::Stopped) {
            return Ok(false);
        }
        view.refresh();
        if rang {
            state.write_index = view.load_u64(self.descriptor.write_pointer)?;
            // Memory that was remapped before that write must not be seen as it was.
            view.refresh();
        }
        let limit = if state.enabled { state.write_index } else { 0 };
        let mut cx = Context { queue: self, shared, view, has_moved: false };
        match &mut state.processor {
            Processor::Aql(aql) => aql.advance(limit, &mut state.launcher, &mut cx)?,
            Processor::Pm4(pm4) => pm4.advance(limit, &mut state.launcher, &mut cx)?,
            Processor::Sdma(sdma) if state.enabled => {
                let tell = |event| shared.tell(self.id, event);
                return sdma.advance(&self.descriptor, limit, cx.view, &*shared.host, &tell);
            }
            Processor::Sdma(_) | Processor::Stopped => {}
        }
        Ok(cx.has_moved)
    }

    fn publish(&self, state: &State) {
        let watching = match &state.processor {
            Processor::Aql(aql) => {
                self.descriptor.doorbell.is_none() || aql.read_index() < state.write_index
            }
            Processor::Pm4(_) | Processor::Sdma(_) => true,
            Processor::Stopped => false,
        };
        self.watching.store(watching, Relaxed);
        self.running.store(state.dispatch().is_some(), Relaxed);
        self.offering.store(state.dispatch().is_some_and(|d| d.has_work()), Relaxed);
    }

    /// Its dispatch, if that has work for another thread.
    pub fn offer(&self) -> Option<Arc<Dispatch>> {
        if !self.offering.load(Relaxed) {
            return None;
        }
        let state = self.state.try_lock().ok()?;
        let dispatch = state.dispatch().filter(|dispatch| dispatch.has_work()).cloned();
        self.offering.store(dispatch.is_some(), Relaxed);
        dispatch
    }

    pub fn renew_offer(&self) {
        self.publish(&lock(&self.state));
    }

    pub fn activity(&self) -> Activity {
        let state = lock(&self.state);
        let (read_index, packet, awaited) = match &state.processor {
            Processor::Aql(aql) => (aql.read_index(), aql.packet(), None),
            Processor::Pm4(pm4) => (pm4.read_index(), None, pm4.awaited()),
            Processor::Sdma(_) | Processor::Stopped => return Activity::default(),
        };
        Activity { read_index, packet, awaited, dispatch: state.dispatch().cloned() }
    }

    /// Goes on with the packet that was in progress at a checkpoint.
    pub fn resume(&self, packet: Packet) {
        if let Processor::Aql(aql) = &mut lock(&self.state).processor {
            aql.begin(packet);
        }
    }

    /// Whether guest memory and its [`Activity`] are all the state that it has.
    pub fn is_savable(&self) -> bool {
        self.descriptor.doorbell.is_none()
            && lock(&self.state).aql().is_some_and(|aql| !aql.has_pm4_state())
    }

    pub fn is_enabled(&self) -> bool {
        lock(&self.state).enabled
    }

    pub fn set_enabled(&self, enabled: bool) {
        lock(&self.state).enabled = enabled;
    }

    /// Abandons its dispatch, and never touches its ring again. False if it had stopped before.
    pub fn stop(&self) -> bool {
        let mut state = lock(&self.state);
        let was_running = state.stop();
        self.publish(&state);
        was_running
    }
}
