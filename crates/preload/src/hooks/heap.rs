//! Hooks on the runtimes' allocators, which learn each allocation's exact size and its caller.
//!
//! Under `--check` they also leave a gap after each, and keep freed memory from reuse for a while.
//! Under `--poison` they fill device memory.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use wavesmith_observe::check::{Heap, Stack};

use super::rocm::HIP_LIBRARY;
use super::{original, runtime_hook};
use crate::{RUNTIME_LIBRARY, lock, process, report, session};

const SUCCESS: u32 = 0;
const INVALID_ALLOCATION: u32 = 0x1003;

/// The most bytes, and allocations, that are kept from reuse.
const QUARANTINE: (u64, usize) = (256 << 20, 4096);

/// Freed allocations with their sizes, oldest first, and the sum of those.
static HELD: Mutex<(VecDeque<(u64, u64)>, u64)> = Mutex::new((VecDeque::new(), 0));

fn heap() -> Option<&'static Heap> {
    Some(&process::observers()?.heap)
}

fn is_checking() -> bool {
    session::config().is_some_and(|config| config.observe.check)
}

fn is_poisoning() -> bool {
    session::config().is_some_and(|config| config.observe.inspect.poison)
}

fn poison(address: u64, bytes: u64) {
    if let Some(driver) = process::driver()
        && wavesmith_observe::poison(driver.machine().space(), address, bytes).is_err()
    {
        report::warn("--poison cannot fill an allocation that no GPU has mapped".into());
    }
}

/// Enough to catch an index that is off by some rows.
fn gap_after(bytes: u64) -> u64 {
    if is_checking() && (1..1 << 48).contains(&bytes) {
        (bytes / 8).clamp(4096, 1 << 20)
    } else {
        0
    }
}

/// # Safety
/// `pool` must be one of the runtime's.
unsafe fn is_device_pool(pool: u64) -> bool {
    const ACCESSIBLE_BY_ALL: u32 = 15;
    let get = original!(RUNTIME_LIBRARY, hsa_amd_memory_pool_get_info(u64, u32, *mut u64) -> u32);
    let mut is_accessible = 0;
    // SAFETY: the attribute is one byte.
    unsafe { get(pool, ACCESSIBLE_BY_ALL, &mut is_accessible) == SUCCESS && is_accessible == 0 }
}

/// Gives back the oldest freed allocations until no more than `limit` are held.
fn release_down_to((bytes, count): (u64, usize)) {
    let free = original!(RUNTIME_LIBRARY, hsa_amd_memory_pool_free(u64) -> u32);
    let (held, total) = &mut *lock(&HELD);
    while let Some((address, size)) =
        (*total > bytes || held.len() > count).then(|| held.pop_front()).flatten()
    {
        *total -= size;
        heap().inspect(|heap| heap.released(address));
        // SAFETY: the program has freed it, and we have not.
        unsafe { free(address) };
    }
}

fn free(address: u64, original: impl FnOnce() -> u32) -> u32 {
    let Some(heap) = heap() else { return original() };
    match heap.freed(address, Stack::capture()) {
        None if heap.is_held(address) => INVALID_ALLOCATION,
        Some(size) if is_checking() && size <= QUARANTINE.0 => {
            let mut held = lock(&HELD);
            held.0.push_back((address, size));
            held.1 += size;
            drop(held);
            release_down_to(QUARANTINE);
            SUCCESS
        }
        _ => {
            heap.released(address);
            original()
        }
    }
}

runtime_hook!(RUNTIME_LIBRARY, fn hsa_amd_memory_pool_allocate(pool: u64, bytes: u64, flags: u32, result: *mut u64) -> u32 = |original| {
    let gap = gap_after(bytes);
    let mut status = original(pool, bytes + gap, flags, result);
    if status != SUCCESS && is_checking() {
        release_down_to((0, 0));
        status = original(pool, bytes + gap, flags, result);
    }
    if let Some(heap) = heap().filter(|_| status == SUCCESS) {
        heap.allocated(*result, bytes, gap, is_checking() && is_device_pool(pool), Stack::capture());
    }
    if status == SUCCESS && is_poisoning() && is_device_pool(pool) {
        poison(*result, bytes);
    }
    status
});

runtime_hook!(RUNTIME_LIBRARY, fn hsa_amd_memory_pool_free(address: u64) -> u32 = |original| {
    free(address, || original(address))
});

runtime_hook!(RUNTIME_LIBRARY, fn hsa_memory_free(address: u64) -> u32 = |original| {
    free(address, || original(address))
});

// The last shutdown frees everything, out of sight.
runtime_hook!(RUNTIME_LIBRARY, fn hsa_shut_down() -> u32 = |original| {
    release_down_to((0, 0));
    heap().inspect(|heap| heap.clear());
    original()
});

// The runtime wants the size that it allocated.
runtime_hook!(RUNTIME_LIBRARY, fn hsa_amd_ipc_memory_create(address: u64, bytes: u64, handle: *mut c_void) -> u32 = |original| {
    heap().inspect(|heap| heap.assume_written(address..address.saturating_add(1)));
    original(address, bytes + heap().map_or(0, |heap| heap.gap_after(address, bytes)), handle)
});

// It may copy on the host.
runtime_hook!(RUNTIME_LIBRARY, fn hsa_memory_copy(to: u64, from: u64, bytes: u64) -> u32 = |original| {
    heap().inspect(|heap| heap.assume_written(to..to.saturating_add(bytes)));
    original(to, from, bytes)
});

/// Whether a graph has been given stream-ordered memory. It uses that whenever it is launched.
static GRAPHS_ALLOCATE: AtomicBool = AtomicBool::new(false);

/// HIP's stream-ordered allocator carves up memory that it maps itself.
///
/// # Safety
/// `stream` must be one of HIP's, and `allocate` must write `result` if it succeeds.
unsafe fn allocate_in_stream(
    result: *mut u64,
    bytes: u64,
    stream: *mut c_void,
    allocate: impl FnOnce(u64) -> u32,
) -> u32 {
    if !is_checking() {
        return allocate(bytes);
    }
    let get = original!(HIP_LIBRARY, hipStreamIsCapturing(*mut c_void, *mut u32) -> u32);
    let mut capture = 0;
    // SAFETY: passed on to the caller.
    if unsafe { get(stream, &mut capture) } == SUCCESS
        && capture != 0
        && !GRAPHS_ALLOCATE.swap(true, Relaxed)
    {
        heap().inspect(|heap| heap.forget_declared());
    }
    let gap = if GRAPHS_ALLOCATE.load(Relaxed) { 0 } else { gap_after(bytes) };
    let status = allocate(bytes + gap);
    if let Some(heap) = heap().filter(|_| status == SUCCESS && gap != 0) {
        // SAFETY: passed on to the caller.
        heap.declare(unsafe { *result }, bytes, gap, Stack::capture());
    }
    status
}

runtime_hook!(HIP_LIBRARY, fn hipMallocAsync(result: *mut u64, bytes: u64, stream: *mut c_void) -> u32 = |original| {
    allocate_in_stream(result, bytes, stream, |bytes| original(result, bytes, stream))
});

runtime_hook!(HIP_LIBRARY, fn hipMallocFromPoolAsync(result: *mut u64, bytes: u64, pool: *mut c_void, stream: *mut c_void) -> u32 = |original| {
    allocate_in_stream(result, bytes, stream, |bytes| original(result, bytes, pool, stream))
});

runtime_hook!(HIP_LIBRARY, fn hipFreeAsync(address: u64, stream: *mut c_void) -> u32 = |original| {
    wavesmith_block_freed(address);
    original(address, stream)
});

/// For a program's own pools, which declare it as a weak symbol.
#[unsafe(no_mangle)]
extern "C" fn wavesmith_block_allocated(address: u64, bytes: u64) {
    heap().inspect(|heap| heap.declare(address, bytes, 0, Stack::capture()));
}

#[unsafe(no_mangle)]
extern "C" fn wavesmith_block_freed(address: u64) {
    heap().inspect(|heap| heap.withdraw(address, Stack::capture));
}
