//! Hooks that keep a program's handlers for SIGSEGV and SIGBUS behind ours, which turns a host
//! fault on guest memory into a GPU fault.

use std::ffi::c_int;

use libc::sighandler_t;
use wavesmith_memory::guard::exchange_program_action;

use super::hook;

hook!(fn sigaction(number: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int = |original| {
    match exchange_program_action(number, new.as_ref()) {
        None => original(number, new, old),
        Some(previous) => {
            if !old.is_null() {
                old.write(previous);
            }
            0
        }
    }
});

hook!(fn signal(number: c_int, handler: sighandler_t) -> sighandler_t = |original| {
    let new = libc::sigaction { sa_sigaction: handler, sa_flags: libc::SA_RESTART, ..std::mem::zeroed() };
    exchange_program_action(number, Some(&new)).map_or_else(|| original(number, handler), |old| old.sa_sigaction)
});
