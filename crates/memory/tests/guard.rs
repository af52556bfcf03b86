//! Host faults inside and outside guards.

use std::arch::asm;
use std::cell::Cell;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use wavesmith_memory::guard::{self, HostFault};

/// Loads from the null page, which no process maps.
fn fault_at(address: usize) -> u32 {
    let value;
    // SAFETY: the load faults, and every caller is ready for that.
    unsafe { asm!("mov {:e}, [{}]", out(reg) value, in(reg) address) };
    value
}

#[test]
fn catches_nest() {
    guard::install();
    // SAFETY: the closures hold nothing to drop.
    let outer = unsafe {
        guard::catch(|| {
            assert_eq!(guard::catch(|| 7), Ok(7));
            assert_eq!(guard::catch(|| fault_at(8)), Err(HostFault { host_address: 8 }));
            fault_at(16)
        })
    };
    assert_eq!(outer, Err(HostFault { host_address: 16 }));
}

#[test]
fn panics_pass_through() {
    // SAFETY: nothing faults.
    let result = std::panic::catch_unwind(|| unsafe { guard::catch(|| panic!("inside")) });
    assert!(result.is_err());
}

#[test]
fn a_redirect_resumes_with_registers_intact() {
    guard::install();
    let labels = Cell::new([0usize; 2]);
    let redirect = |rip, address| (rip == labels.get()[0] && address == 8).then(|| labels.get()[1]);
    let kept = guard::with_redirect(&redirect, || {
        let kept: u64;
        // SAFETY: the load faults, and the redirect skips it.
        unsafe {
            asm!(
                "lea {kept}, [rip + 2f]", "mov [{labels}], {kept}",
                "lea {kept}, [rip + 3f]", "mov [{labels} + 8], {kept}",
                "mov {kept}, 42",
                "2:", "mov {kept}, [8]", "xor {kept}, {kept}",
                "3:",
                kept = out(reg) kept, labels = in(reg) labels.as_ptr(),
            );
        }
        kept
    });
    assert_eq!(kept, 42);
    // SAFETY: the closures hold nothing to drop.
    let declined = unsafe { guard::catch(|| guard::with_redirect(&|_, _| None, || fault_at(8))) };
    assert_eq!(declined, Err(HostFault { host_address: 8 }));
}

/// Runs `body` in a copy of this process that runs only the test `name`.
fn in_child(name: &str, body: fn()) -> ExitStatus {
    if std::env::var_os("GUARD_TEST_CHILD").is_some() {
        body();
        std::process::exit(0);
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", name]).env("GUARD_TEST_CHILD", "1").output().unwrap().status
}

#[test]
fn an_unguarded_fault_reaches_the_programs_handler() {
    extern "C" fn exit_42(_: i32) {
        // SAFETY: `_exit` is async-signal-safe.
        unsafe { libc::_exit(42) }
    }
    let status = in_child("an_unguarded_fault_reaches_the_programs_handler", || {
        guard::install();
        let mut action = guard::exchange_program_action(libc::SIGSEGV, None).unwrap();
        action.sa_sigaction = exit_42 as *const () as usize;
        guard::exchange_program_action(libc::SIGSEGV, Some(&action));
        // SAFETY: the closure holds nothing to drop.
        assert!(unsafe { guard::catch(|| fault_at(8)) }.is_err());
        fault_at(8);
    });
    assert_eq!(status.code(), Some(42));
}

#[test]
fn an_unguarded_fault_still_kills() {
    let status = in_child("an_unguarded_fault_still_kills", || {
        guard::install();
        fault_at(8);
    });
    assert_eq!(status.signal(), Some(libc::SIGSEGV));
}
