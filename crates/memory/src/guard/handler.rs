//! The handler for SIGSEGV and SIGBUS, and the program's own actions behind it.

use std::ffi::{c_int, c_void};
use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize};
use std::{mem, ptr};

use libc::{REG_RIP, REG_RSP, SIG_DFL, SIG_IGN, sigaction, siginfo_t, ucontext_t};

use super::{Guard, INNERMOST};

unsafe extern "C" {
    /// glibc's own name for `sigaction`, which interposers (ours too) leave alone.
    fn __sigaction(signal: c_int, new: *const sigaction, old: *mut sigaction) -> c_int;
}

/// What the program asked to happen on a signal. Atomic fields let handlers read and change it.
struct ProgramAction {
    signal: c_int,
    handler: AtomicUsize,
    flags: AtomicI32,
    mask: AtomicU64,
}

static ACTIONS: [ProgramAction; 2] =
    [ProgramAction::new(libc::SIGSEGV), ProgramAction::new(libc::SIGBUS)];
static INSTALLED: Once = Once::new();

fn default_action() -> sigaction {
    // SAFETY: all zeroes are SIG_DFL with no flags and an empty mask.
    unsafe { mem::zeroed() }
}

impl ProgramAction {
    const fn new(signal: c_int) -> Self {
        let (flags, mask) = (AtomicI32::new(0), AtomicU64::new(0));
        Self { signal, handler: AtomicUsize::new(SIG_DFL), flags, mask }
    }

    fn of(signal: c_int) -> Option<&'static Self> {
        ACTIONS.iter().find(|action| action.signal == signal)
    }

    fn get(&self) -> sigaction {
        let mut action = default_action();
        action.sa_sigaction = self.handler.load(SeqCst);
        action.sa_flags = self.flags.load(SeqCst);
        // SAFETY: Linux's 64 signals are the first word of the set.
        unsafe { ptr::from_mut(&mut action.sa_mask).cast::<u64>().write(self.mask.load(SeqCst)) };
        action
    }

    fn set(&self, action: &sigaction) {
        // SAFETY: as in `get`.
        self.mask.store(unsafe { ptr::from_ref(&action.sa_mask).cast::<u64>().read() }, SeqCst);
        self.flags.store(action.sa_flags, SeqCst);
        self.handler.store(action.sa_sigaction, SeqCst);
    }
}

/// Takes over SIGSEGV and SIGBUS, once. Their present actions become the program's.
pub fn install() {
    INSTALLED.call_once(|| {
        let mut ours = default_action();
        ours.sa_sigaction = on_signal as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER;
        for action in &ACTIONS {
            let mut old = default_action();
            // SAFETY: both pointers are valid, and `on_signal` has the SA_SIGINFO signature.
            unsafe { __sigaction(action.signal, &ours, &mut old) };
            action.set(&old);
        }
    });
}

/// For a `sigaction` hook: if we handle `signal`, records `new` as the program's action and returns
/// its previous one. `None` means that the call should go on to libc. Safe in a signal handler.
pub fn exchange_program_action(signal: c_int, new: Option<&sigaction>) -> Option<sigaction> {
    let action = ProgramAction::of(signal).filter(|_| INSTALLED.is_completed())?;
    let old = action.get();
    if let Some(new) = new {
        action.set(new);
    }
    Some(old)
}

unsafe extern "C" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `info` and `context`.
    unsafe {
        // `kill` and its kin give codes up to 0, and are nobody's fault.
        let is_fault = (*info).si_code > 0;
        if !(is_fault && recover((*info).si_addr() as usize, &mut *context.cast())) {
            forward(signal, is_fault, info, context);
        }
    }
}

/// Points `context` at wherever this thread's guards want to resume, if any does.
fn recover(address: usize, context: &mut ucontext_t) -> bool {
    let registers = &mut context.uc_mcontext.gregs;
    let mut next = INNERMOST.get();
    // SAFETY: frames live on this thread's stack for as long as they are linked.
    while let Some(frame) = unsafe { next.as_ref() } {
        match frame.guard {
            Guard::Redirect(redirect) => {
                if let Some(rip) = redirect(registers[REG_RIP as usize] as usize, address) {
                    registers[REG_RIP as usize] = rip as i64;
                    return true;
                }
            }
            Guard::Catch(landing) => {
                landing.fault_address.set(address);
                registers[REG_RSP as usize] = landing.rsp.get() as i64;
                registers[REG_RIP as usize] = landing.rip.get() as i64;
                return true;
            }
        }
        next = frame.outer;
    }
    false
}

/// Does what the kernel would have done with the program's action.
unsafe fn forward(signal: c_int, is_fault: bool, info: *mut siginfo_t, context: *mut c_void) {
    let Some(program) = ProgramAction::of(signal) else { return };
    let mut action = program.get();
    // SAFETY: these calls are async-signal-safe, and the program installed its handler for them.
    // A handler of one argument ignores the other two.
    unsafe {
        match action.sa_sigaction {
            SIG_IGN if !is_fault => {}
            SIG_DFL | SIG_IGN => {
                __sigaction(signal, &default_action(), ptr::null_mut());
                // A fault happens again by itself, with its true address.
                if !is_fault {
                    libc::raise(signal);
                }
            }
            handler => {
                if action.sa_flags & libc::SA_RESETHAND != 0 {
                    program.set(&default_action());
                }
                if action.sa_flags & libc::SA_NODEFER == 0 {
                    libc::sigaddset(&mut action.sa_mask, signal);
                }
                libc::pthread_sigmask(libc::SIG_BLOCK, &action.sa_mask, ptr::null_mut());
                let handler: unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void) =
                    mem::transmute(handler);
                handler(signal, info, context);
            }
        }
    }
}
