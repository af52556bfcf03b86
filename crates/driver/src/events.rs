//! KFD events: what a host thread sleeps on until the GPU, or another thread, wakes it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use rustix::io::Errno;

use crate::ioctl::{INVALID, Result};
use crate::kfd::abi::{EventData, SIGNAL_EVENT_LIMIT};
use crate::lock;
use crate::pages::Pages;

/// Events that have no mailbox take their ids from here on.
const FIRST_SYSTEM_EVENT: u32 = 1 << 31;
const NO_EVENT: u32 = u32::MAX;
const EMPTY_MAILBOX: u64 = u64::MAX;

/// ROCr's event thread can keep passing a stale age, and then spins on waits that end at once. It
/// would take a core from the workers, so a thread that gets the same answer this often naps first.
const PATIENCE: u32 = 8;
const NAP: Duration = Duration::from_millis(1);

/// Notes a wait that ends at once, and returns whether this thread is spinning on it. The `answer`
/// is the sum of [`Event::set_at`] over the events that ended it, which any news changes.
fn is_spinning(answer: u64) -> bool {
    thread_local!(static LAST: Cell<(u64, u32)> = const { Cell::new((0, 0)) });
    let (earlier, times) = LAST.get();
    let times = if earlier == answer { times.saturating_add(1) } else { 1 };
    LAST.set((answer, times));
    times > PATIENCE
}

#[derive(Default)]
pub struct Events(Mutex<State>);

#[derive(Default)]
struct State {
    events: BTreeMap<u32, Event>,
    /// A word for each signal event, which the GPU writes before it interrupts.
    mailboxes: Option<Arc<Pages>>,
    waiters: BTreeMap<u64, Waiter>,
    waits_begun: u64,
    times_set: u64,
    /// How many threads nap, and what wakes them when any event is set.
    nappers: u32,
    news: Arc<Condvar>,
}

struct Event {
    auto_reset: bool,
    signalled: bool,
    /// Starts at 1 and rises each time the event is set, so a waiter can tell that it missed one.
    age: u64,
    /// How many times any event had been set when this one last was. Ids and ages recur.
    set_at: u64,
}

struct Waiter {
    /// The events awaited, and whether each has happened.
    awaited: Vec<(u32, bool)>,
    wakeup: Arc<Condvar>,
}

impl Events {
    /// Says where the mailboxes are. The first call decides.
    pub fn place_mailboxes(
        &self,
        pages: impl FnOnce() -> Result<Arc<Pages>>,
    ) -> Result<Arc<Pages>> {
        let mut state = lock(&self.0);
        if let Some(placed) = &state.mailboxes {
            return Ok(placed.clone());
        }
        let pages = pages()?;
        for mailbox in pages.words().get(..SIGNAL_EVENT_LIMIT as usize).ok_or(INVALID)? {
            mailbox.store(EMPTY_MAILBOX, std::sync::atomic::Ordering::Relaxed);
        }
        Ok(state.mailboxes.insert(pages).clone())
    }

    /// Returns the new event's id, which for a signal event is also the index of its mailbox.
    pub fn create(&self, is_signal: bool, auto_reset: bool) -> Result<u32> {
        let mut state = lock(&self.0);
        let ids = if is_signal { 1..SIGNAL_EVENT_LIMIT } else { FIRST_SYSTEM_EVENT..NO_EVENT };
        let mut taken = state.events.range(ids.clone()).map(|(&id, _)| id);
        let id = ids.into_iter().find(|&id| taken.next() != Some(id)).ok_or(Errno::NOSPC)?;
        state.take_mail(id);
        state.events.insert(id, Event { auto_reset, signalled: false, age: 1, set_at: 0 });
        Ok(id)
    }

    pub fn destroy(&self, id: u32) -> Result {
        let mut state = lock(&self.0);
        state.events.remove(&id).ok_or(INVALID)?;
        state.wake_waiters(id);
        Ok(())
    }

    pub fn set(&self, id: u32) -> Result {
        lock(&self.0).set(id)
    }

    pub fn reset(&self, id: u32) -> Result {
        lock(&self.0).events.get_mut(&id).ok_or(INVALID)?.signalled = false;
        Ok(())
    }

    pub fn fail_waits(&self) {
        for waiter in lock(&self.0).waiters.values_mut() {
            waiter.awaited.fill((NO_EVENT, true));
            waiter.wakeup.notify_one();
        }
    }

    /// An interrupt may carry only some bits of the id, so the mailboxes have the last word.
    pub fn interrupt(&self, id: u32) {
        let mut state = lock(&self.0);
        if state.take_mail(id) && state.set(id).is_ok() {
            return;
        }
        let signals = state.events.range(..SIGNAL_EVENT_LIMIT).map(|(&id, _)| id);
        for id in signals.filter(|&id| state.take_mail(id)).collect::<Vec<_>>() {
            _ = state.set(id);
        }
    }

    /// Waits for one or all of the events, and updates their ages. False means that time ran out.
    pub fn wait(&self, events: &mut [EventData], all: bool, limit: Duration) -> Result<bool> {
        let mut state = lock(&self.0);
        let mut awaited = Vec::with_capacity(events.len());
        for data in &*events {
            let event = state.events.get_mut(&data.event_id).ok_or(INVALID)?;
            let missed = data.knows_age() && data.last_event_age != event.age;
            awaited.push((data.event_id, event.signalled || missed));
            event.signalled &= !event.auto_reset;
        }
        let is_over = |waiter: &Waiter| {
            let happened = waiter.awaited.iter().filter(|(_, happened)| *happened).count();
            happened == waiter.awaited.len() || happened > 0 && !all
        };
        let (key, wakeup) = (state.waits_begun, Arc::new(Condvar::new()));
        let waiter = Waiter { awaited, wakeup: wakeup.clone() };
        state.waits_begun += 1;
        let happened = waiter.awaited.iter().filter(|(_, happened)| *happened);
        let answer = happened.map(|(id, _)| state.events[id].set_at);
        let naps = is_over(&waiter) && is_spinning(answer.sum());
        state.waiters.insert(key, waiter);
        if naps {
            state.nappers += 1;
            let news = state.news.clone();
            let woken = news.wait_timeout(state, limit.min(NAP));
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
            state.nappers -= 1;
        }
        let waited =
            wakeup.wait_timeout_while(state, limit, |state| !is_over(&state.waiters[&key]));
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let waiter = state.waiters.remove(&key).expect("only its own thread removes a waiter");
        if !is_over(&waiter) {
            return Ok(false);
        }
        for (data, (id, happened)) in events.iter_mut().zip(waiter.awaited) {
            let event = state.events.get(&id).ok_or(Errno::IO)?;
            if happened && data.knows_age() {
                data.last_event_age = event.age;
            }
        }
        Ok(true)
    }
}

impl EventData {
    /// Older runtimes leave the age at 0.
    fn knows_age(&self) -> bool {
        self.event_id < SIGNAL_EVENT_LIMIT && self.last_event_age != 0
    }
}

impl State {
    fn set(&mut self, id: u32) -> Result {
        if self.nappers > 0 {
            self.news.notify_all();
        }
        let consumed = self.wake_waiters(id);
        let event = self.events.get_mut(&id).ok_or(INVALID)?;
        event.signalled = !(event.auto_reset && consumed);
        event.age += 1;
        self.times_set += 1;
        event.set_at = self.times_set;
        Ok(())
    }

    /// Returns whether anybody was still waiting for the event.
    fn wake_waiters(&mut self, id: u32) -> bool {
        let mut woken = false;
        for waiter in self.waiters.values_mut() {
            for (_, happened) in waiter.awaited.iter_mut().filter(|entry| **entry == (id, false)) {
                (*happened, woken) = (true, true);
                waiter.wakeup.notify_one();
            }
        }
        woken
    }

    /// Empties an event's mailbox, and returns whether the GPU had written to it.
    fn take_mail(&self, id: u32) -> bool {
        use std::sync::atomic::Ordering::{Acquire, SeqCst};
        let mailboxes = self.mailboxes.as_deref().filter(|_| id < SIGNAL_EVENT_LIMIT);
        mailboxes.map(|pages| &pages.words()[id as usize]).is_some_and(|mailbox| {
            mailbox.load(Acquire) != EMPTY_MAILBOX
                && mailbox.swap(EMPTY_MAILBOX, SeqCst) != EMPTY_MAILBOX
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;
    use crate::pages::DeviceFile;

    fn poll(events: &Events, event_id: u32, last_event_age: u64) -> Option<u64> {
        let mut data = [EventData { event_id, last_event_age, ..EventData::default() }];
        events.wait(&mut data, true, Duration::ZERO).unwrap().then_some(data[0].last_event_age)
    }

    #[test]
    fn an_auto_reset_event_wakes_one_wait_and_a_manual_one_all_until_reset() {
        let events = Events::default();
        let [automatic, manual] = [true, false].map(|auto| events.create(true, auto).unwrap());
        assert_eq!(poll(&events, automatic, 0), None);
        events.set(automatic).unwrap();
        events.set(manual).unwrap();
        assert_eq!([poll(&events, automatic, 0), poll(&events, automatic, 0)], [Some(0), None]);
        assert_eq!([poll(&events, manual, 0), poll(&events, manual, 0)], [Some(0), Some(0)]);
        events.reset(manual).unwrap();
        assert_eq!(poll(&events, manual, 0), None);
    }

    #[test]
    fn ages_let_a_second_waiter_see_a_consumed_event() {
        let events = Events::default();
        let id = events.create(true, true).unwrap();
        events.set(id).unwrap();
        assert_eq!([1, 1, 2].map(|age| poll(&events, id, age)), [Some(2), Some(2), None]);
    }

    #[test]
    fn only_a_thread_that_repeats_its_own_answer_is_spinning() {
        assert!(!(0..100).any(is_spinning));
        assert!(!(0..PATIENCE).any(|_| is_spinning(2)));
        assert!(is_spinning(2));
        assert!(!std::thread::spawn(|| is_spinning(2)).join().unwrap());
        assert!(!is_spinning(3));
    }

    #[test]
    fn an_interrupt_with_a_truncated_id_finds_its_mailbox() {
        let events = Events::default();
        let file = DeviceFile::new().unwrap();
        let mailboxes = events.place_mailboxes(|| Ok(file.allocate(32768)?)).unwrap();
        while events.create(true, true).unwrap() < 0x105 {}
        mailboxes.words()[0x105].store(0x105, SeqCst);
        events.interrupt(0x05);
        assert_eq!([poll(&events, 0x05, 0), poll(&events, 0x105, 0)], [None, Some(0)]);
    }

    #[test]
    fn waiting_for_all_outlasts_the_first_event() {
        let events = Events::default();
        let ids = [(); 2].map(|()| events.create(true, false).unwrap());
        let mut data = ids.map(|event_id| EventData { event_id, ..EventData::default() });
        events.set(ids[0]).unwrap();
        assert_eq!(events.wait(&mut data, false, Duration::ZERO), Ok(true));
        assert_eq!(events.wait(&mut data, true, Duration::ZERO), Ok(false));
        std::thread::scope(|scope| {
            scope.spawn(|| events.set(ids[1]));
            assert_eq!(events.wait(&mut data, true, Duration::MAX), Ok(true));
        });
    }
}
