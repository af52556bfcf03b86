//! Turns host faults on guest memory into values.
//!
//! Each thread keeps a stack of guards. The handler for SIGSEGV and SIGBUS walks it from the
//! innermost out, and passes a signal that no guard takes on to the program's own handler.

mod handler;

use std::arch::naked_asm;
use std::cell::Cell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr;

pub use handler::{exchange_program_action, install};

/// A SIGSEGV or SIGBUS inside [`catch`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("host fault at {host_address:#x}")]
pub struct HostFault {
    /// The address that the host could not reach.
    pub host_address: usize,
}

/// Where [`enter`] resumes after a fault. The offsets are known to its assembly.
#[derive(Default)]
#[repr(C)]
struct Landing {
    rsp: Cell<usize>,
    rip: Cell<usize>,
    fault_address: Cell<usize>,
}

enum Guard<'a> {
    Catch(&'a Landing),
    Redirect(&'a dyn Fn(usize, usize) -> Option<usize>),
}

struct Frame<'a> {
    guard: Guard<'a>,
    outer: *const Frame<'static>,
}

thread_local! {
    static INNERMOST: Cell<*const Frame<'static>> = const { Cell::new(ptr::null()) };
}

#[inline(always)]
fn with_guard<T>(guard: Guard, body: impl FnOnce() -> T) -> T {
    struct Restore<'a>(&'a Cell<*const Frame<'static>>, *const Frame<'static>);
    impl Drop for Restore<'_> {
        #[inline(always)]
        fn drop(&mut self) {
            signal_fence();
            self.0.set(self.1);
        }
    }
    INNERMOST.with(|innermost| {
        let frame = Frame { guard, outer: innermost.get() };
        let _restore = Restore(innermost, frame.outer);
        innermost.set(ptr::from_ref(&frame).cast());
        signal_fence();
        body()
    })
}

#[inline(always)]
fn signal_fence() {
    std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
}

/// Runs `body`, and returns an error if it faults on the host. It nests, and makes no system call.
///
/// [`install`] must have run, as it has once an address space exists. MXCSR stays as it was at
/// the fault.
///
/// # Safety
/// A fault abandons `body` and all that it called, so they must hold nothing to drop or unlock.
#[inline]
pub unsafe fn catch<T, F: FnOnce() -> T>(body: F) -> Result<T, HostFault> {
    struct Call<T, F> {
        body: ManuallyDrop<F>,
        result: MaybeUninit<T>,
    }
    unsafe extern "sysv64-unwind" fn run<T, F: FnOnce() -> T>(call: *mut ()) {
        // SAFETY: `call` is the `Call` below, and this runs once.
        let (call, body) = unsafe {
            let call = &mut *call.cast::<Call<T, F>>();
            let body = ManuallyDrop::take(&mut call.body);
            (call, body)
        };
        call.result.write(body());
    }
    let mut call = Call { body: ManuallyDrop::new(body), result: MaybeUninit::uninit() };
    let landing = Landing::default();
    // SAFETY: `run` gets the argument that it expects.
    let finished = with_guard(Guard::Catch(&landing), || unsafe {
        enter(ptr::from_mut(&mut call).cast(), run::<T, F>, &landing)
    });
    if finished {
        // SAFETY: `run` reached its end.
        Ok(unsafe { call.result.assume_init() })
    } else {
        Err(HostFault { host_address: landing.fault_address.get() })
    }
}

/// Runs `body`. A host fault inside it first asks `redirect` with the faulting instruction's
/// address and the one that it could not reach, and on `Some` resumes at the answer with every register intact.
///
/// `redirect` runs in a signal handler, so it must not allocate or wait for its own thread.
#[inline]
pub fn with_redirect<T>(
    redirect: &dyn Fn(usize, usize) -> Option<usize>,
    body: impl FnOnce() -> T,
) -> T {
    with_guard(Guard::Redirect(redirect), body)
}

/// Calls `function(argument)` and returns true. The handler makes it return false instead, by
/// resuming at `landing`, from where the callee-saved registers are restored.
#[unsafe(naked)]
unsafe extern "sysv64-unwind" fn enter(
    argument: *mut (),
    function: unsafe extern "sysv64-unwind" fn(*mut ()),
    landing: &Landing,
) -> bool {
    naked_asm!(
        ".cfi_startproc",
        "sub rsp, 56",
        ".cfi_adjust_cfa_offset 56",
        "mov [rsp], rbx",
        "mov [rsp + 8], rbp",
        "mov [rsp + 16], r12",
        "mov [rsp + 24], r13",
        "mov [rsp + 32], r14",
        "mov [rsp + 40], r15",
        "lea rax, [rip + 2f]",
        "mov [rdx], rsp",
        "mov [rdx + 8], rax",
        "call rsi",
        "mov eax, 1",
        "jmp 3f",
        "2:",
        "cld",
        "mov rbx, [rsp]",
        "mov rbp, [rsp + 8]",
        "mov r12, [rsp + 16]",
        "mov r13, [rsp + 24]",
        "mov r14, [rsp + 32]",
        "mov r15, [rsp + 40]",
        "xor eax, eax",
        "3:",
        "add rsp, 56",
        ".cfi_adjust_cfa_offset -56",
        "ret",
        ".cfi_endproc",
    )
}
