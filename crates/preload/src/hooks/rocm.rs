//! Hooks on ROCm's own functions. The driver works without them, but less pleasantly.

use std::ffi::c_void;
use std::sync::atomic::AtomicI64;
use std::time::Duration;

use super::{original, runtime_hook};
use crate::{RUNTIME_LIBRARY, code_check, disguise, process, session, signal_wait};

pub(super) const HIP_LIBRARY: &str = "libamdhip64";

/// The start of `amd_signal_t`, to which an `hsa_signal_t` points.
#[repr(C)]
struct Signal {
    kind: i64,
    value: AtomicI64,
    event_mailbox: u64,
}

/// Waits for a signal, unless the runtime would sleep by itself.
fn sleep_on(
    signal: &Signal,
    condition: u32,
    operand: i64,
    nanoseconds: u64,
    state: u32,
) -> Option<i64> {
    const KIND_USER: i64 = 1;
    const STATE_BLOCKED: u32 = 0;
    const CONDITIONS: [fn(&i64, &i64) -> bool; 4] = [i64::eq, i64::ne, i64::lt, i64::ge];

    process::driver()?.machine().wake();
    let sleeps_by_itself = state == STATE_BLOCKED && signal.event_mailbox != 0;
    let holds = CONDITIONS
        .get(condition as usize)
        .filter(|_| signal.kind == KIND_USER && !sleeps_by_itself)?;
    let limit = Duration::from_nanos(nanoseconds);
    Some(signal_wait::wait(&signal.value, |value| holds(&value, &operand), limit))
}

runtime_hook!(RUNTIME_LIBRARY, fn hsa_signal_wait_scacquire(signal: *const Signal, condition: u32, operand: i64, time: u64, state: u32) -> i64 = |original| {
    let value = signal.as_ref().and_then(|signal| sleep_on(signal, condition, operand, time, state));
    let value = value.unwrap_or_else(|| original(signal, condition, operand, time, state));
    super::order::note_read(signal.addr() as u64);
    value
});

/// What Clang emits for each offload bundle.
#[repr(C)]
struct FatBinary {
    magic: u32,
    version: u32,
    bundle: usize,
    unused: usize,
}

/// A constructor calls this for each bundle in a program or library.
#[unsafe(no_mangle)]
unsafe extern "C" fn __hipRegisterFatBinary(mut binary: &FatBinary) -> *mut c_void {
    if binary.magic == u32::from_be_bytes(*b"HIPF")
        && let Some(config) = session::config()
    {
        match config.disguise_here().and_then(|_| disguise::relabel_embedded(binary.bundle)) {
            Some(copy) => {
                let bundle = copy.leak().as_ptr() as usize;
                binary = Box::leak(Box::new(FatBinary { bundle, ..*binary }));
            }
            None => code_check::check_bundle(&config.gpus_here(), binary.bundle),
        }
    }
    let original = original!(HIP_LIBRARY, __hipRegisterFatBinary(&FatBinary) -> *mut c_void);
    // SAFETY: the caller keeps the original's contract.
    unsafe { original(binary) }
}

// ROCm 7 frees all memory here without waiting for kernels. On a GPU, short ones win that race.
runtime_hook!(HIP_LIBRARY, fn hipDeviceReset() -> u32 = |reset| {
    if process::driver().is_some() {
        synchronize()();
    }
    reset()
});

fn synchronize() -> unsafe extern "C" fn() -> u32 {
    original!(HIP_LIBRARY, hipDeviceSynchronize() -> u32)
}
