//! Hooks on ROCm's own functions. The driver works without them, but less pleasantly.

use std::ffi::c_void;
use std::mem::transmute;
use std::sync::atomic::AtomicI64;
use std::time::Duration;

use super::Original;
use super::loader::rewrite;
use crate::{RUNTIME_LIBRARY, code_check, disguise, loaded, process, report, session, signal_wait};

pub(super) const HIP_LIBRARY: &str = "libamdhip64";

/// A function of one of ROCm's libraries, whether or not we hide it.
macro_rules! original {
    ($library:expr, $name:ident($($type:ty),*) -> $result:ty) => {{
        static ORIGINAL: super::Original = super::Original::new(concat!(stringify!($name), "\0"));
        type Function = unsafe extern "C" fn($($type),*) -> $result;
        // SAFETY: the function has this signature.
        unsafe { std::mem::transmute::<*mut std::ffi::c_void, Function>(ORIGINAL.address_in($library)) }
    }};
}

/// Defines a hook on such a function, in whose body `$original` is the one that it hides.
macro_rules! runtime_hook {
    ($library:expr, fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = |$original:ident| $body:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            let $original = super::rocm::original!($library, $name($($type),*) -> $result);
            // SAFETY: the caller keeps the original's contract.
            unsafe { $body }
        }
    };
}
pub(super) use {original, runtime_hook};

impl Original {
    /// Also finds a library that was opened with `RTLD_LOCAL`, as Python's modules are.
    pub(super) fn address_in(&self, library: &str) -> *mut c_void {
        // SAFETY: the names are C strings. The library is loaded already, and stays so.
        self.address_or(|name| unsafe {
            let mut address = libc::dlsym(libc::RTLD_NEXT, name.as_ptr());
            if address.is_null()
                && let Some(path) = loaded::library(library)
            {
                let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
                address =
                    if handle.is_null() { handle } else { libc::dlsym(handle, name.as_ptr()) };
            }
            if address.is_null() {
                report::fail(format!("{name:?} was called, but {library} is not loaded"));
            }
            address
        })
    }
}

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
    type Function = unsafe extern "C" fn(&FatBinary) -> *mut c_void;
    static ORIGINAL: Original = Original::new("__hipRegisterFatBinary\0");

    if binary.magic == u32::from_be_bytes(*b"HIPF")
        && let Some(config) = session::config()
    {
        let prepare = |code: Vec<u8>| if config.rewrite { rewrite(&code) } else { code };
        match config.disguised.then(|| disguise::relabel(binary.bundle, prepare)).flatten() {
            Some(copy) => {
                let bundle = copy.leak().as_ptr() as usize;
                binary = Box::leak(Box::new(FatBinary { bundle, ..*binary }));
            }
            None => code_check::check_bundle(&config.gpus_here(), binary.bundle),
        }
    }
    // SAFETY: the original has this signature, and the caller keeps its contract.
    unsafe { transmute::<*mut c_void, Function>(ORIGINAL.address_in(HIP_LIBRARY))(binary) }
}

/// ROCm 7 frees all memory here without waiting for kernels. On a GPU, short ones win that race.
#[unsafe(no_mangle)]
extern "C" fn hipDeviceReset() -> u32 {
    type Function = extern "C" fn() -> u32;
    static SYNCHRONIZE: Original = Original::new("hipDeviceSynchronize\0");
    static ORIGINAL: Original = Original::new("hipDeviceReset\0");

    // SAFETY: both functions have this signature.
    let call =
        |it: &Original| unsafe { transmute::<*mut c_void, Function>(it.address_in(HIP_LIBRARY))() };
    if process::driver().is_some() {
        call(&SYNCHRONIZE);
    }
    call(&ORIGINAL)
}
