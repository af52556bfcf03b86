//! Hooks on ROCm's own functions. The driver works without them, but less pleasantly.

use std::ffi::c_void;
use std::mem::transmute;
use std::sync::atomic::AtomicI64;
use std::time::Duration;

use super::Original;
use super::loader::rewrite;
use crate::{RUNTIME_LIBRARY, code_check, disguise, loaded, process, report, session, signal_wait};

const HIP_LIBRARY: &str = "libamdhip64";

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

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_signal_wait_scacquire(
    signal: *const Signal,
    condition: u32,
    operand: i64,
    nanoseconds: u64,
    wait_state: u32,
) -> i64 {
    type Function = unsafe extern "C" fn(*const Signal, u32, i64, u64, u32) -> i64;
    static ORIGINAL: Original = Original::new("hsa_signal_wait_scacquire\0");
    const KIND_USER: i64 = 1;
    const STATE_BLOCKED: u32 = 0;
    const CONDITIONS: [fn(&i64, &i64) -> bool; 4] = [i64::eq, i64::ne, i64::lt, i64::ge];

    // SAFETY: the caller passes a live signal.
    if let (Some(driver), Some(signal)) = (process::driver(), unsafe { signal.as_ref() }) {
        driver.machine().await_signal(std::ptr::from_ref(signal).addr() as u64);
        driver.machine().wake();
        let sleeps_by_itself = wait_state == STATE_BLOCKED && signal.event_mailbox != 0;
        if let Some(holds) = CONDITIONS.get(condition as usize)
            && signal.kind == KIND_USER
            && !sleeps_by_itself
        {
            let limit = Duration::from_nanos(nanoseconds);
            return signal_wait::wait(&signal.value, |value| holds(&value, &operand), limit);
        }
    }
    // SAFETY: the original has this signature, and the caller keeps its contract.
    unsafe {
        let original = transmute::<*mut c_void, Function>(ORIGINAL.address_in(RUNTIME_LIBRARY));
        original(signal, condition, operand, nanoseconds, wait_state)
    }
}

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
