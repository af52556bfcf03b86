//! Hooks that tell `--check` when the host submits work, and what it has waited for by then.

use std::ffi::c_void;

use wavesmith_machine::{packet, signal};
use wavesmith_observe::check::Stack;

use super::runtime_hook;
use crate::{RUNTIME_LIBRARY, process};

/// The start of `hsa_queue_t`.
#[repr(C)]
struct Queue {
    kind_and_features: u64,
    ring: u64,
    doorbell: u64,
    packets: u32,
}

fn value_of(signal: u64) -> u64 {
    signal.wrapping_add(signal::VALUE)
}

/// The host has looked at a signal.
pub fn note_read(signal: u64) {
    process::checker().inspect(|checker| checker.queues.host_read(value_of(signal)));
}

fn note_copy(to: u64, bytes: u64, signal: u64) {
    if let Some(checker) = process::checker() {
        checker.queues.copying(
            to..to.saturating_add(bytes),
            value_of(signal),
            checker.now(),
            Stack::capture(),
        );
    }
}

macro_rules! reserving {
    ($($name:ident)*) => {$(
        runtime_hook!(RUNTIME_LIBRARY, fn $name(queue: *const Queue, count: u64) -> u64 = |original| {
            let first = original(queue, count);
            if let Some(checker) = process::checker() {
                let (ring, size) = ((*queue).ring, u64::from((*queue).packets));
                let packets = (0..count.min(size)).map(|n| ring + first.wrapping_add(n) % size * packet::SIZE);
                checker.queues.reserving(packets, checker.now(), Stack::capture());
            }
            first
        });
    )*};
}
reserving!(hsa_queue_add_write_index_relaxed hsa_queue_add_write_index_screlease hsa_queue_add_write_index_scacq_screl);

macro_rules! reading {
    ($($name:ident($($argument:ident: $type:ty),*))*) => {$(
        runtime_hook!(RUNTIME_LIBRARY, fn $name(signal: u64 $(, $argument: $type)*) -> i64 = |original| {
            let value = original(signal $(, $argument)*);
            note_read(signal);
            value
        });
    )*};
}
reading! {
    hsa_signal_load_relaxed()
    hsa_signal_load_scacquire()
    hsa_signal_wait_relaxed(condition: u32, operand: i64, time: u64, state: u32)
}

macro_rules! writing {
    ($($name:ident)*) => {$(
        runtime_hook!(RUNTIME_LIBRARY, fn $name(signal: u64, value: i64) -> () = |original| {
            process::checker().inspect(|checker| checker.queues.host_writing(value_of(signal)));
            original(signal, value)
        });
    )*};
}
writing!(hsa_signal_store_relaxed hsa_signal_store_screlease hsa_signal_subtract_relaxed hsa_signal_subtract_screlease);

runtime_hook!(RUNTIME_LIBRARY, fn hsa_amd_signal_async_handler(signal: u64, condition: u32, value: i64, handler: *mut c_void, argument: *mut c_void) -> u32 = |original| {
    process::checker().inspect(|checker| checker.queues.host_watching(value_of(signal)));
    original(signal, condition, value, handler, argument)
});

runtime_hook!(RUNTIME_LIBRARY, fn hsa_amd_signal_wait_any(count: u32, signals: *mut u64, conditions: *mut u32, values: *mut i64, time: u64, state: u32, seen: *mut i64) -> u32 = |original| {
    let index = original(count, signals, conditions, values, time, state, seen);
    (index < count).then(|| note_read(*signals.add(index as usize)));
    index
});

runtime_hook!(RUNTIME_LIBRARY, fn hsa_amd_memory_async_copy(to: u64, to_agent: u64, from: u64, from_agent: u64, bytes: u64, count: u32, waits: *const u64, signal: u64) -> u32 = |original| {
    note_copy(to, bytes, signal);
    original(to, to_agent, from, from_agent, bytes, count, waits, signal)
});

runtime_hook!(RUNTIME_LIBRARY, fn hsa_amd_memory_async_copy_on_engine(to: u64, to_agent: u64, from: u64, from_agent: u64, bytes: u64, count: u32, waits: *const u64, signal: u64, engine: u32, is_forced: bool) -> u32 = |original| {
    note_copy(to, bytes, signal);
    original(to, to_agent, from, from_agent, bytes, count, waits, signal, engine, is_forced)
});
