//! Sleeping on an HSA signal. HIP would spin a whole core instead, which our workers need.

use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::{AtomicI64, AtomicU32};
use std::time::{Duration, Instant};

use rustix::thread::futex::{self, Flags, Timespec};

/// Longer than an empty kernel takes, so that short waits pay for no wake-up.
const SPIN: Duration = Duration::from_micros(40);
/// A store by a kernel or by another host thread wakes nobody, so sleepers look this often.
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

static SLEEPERS: AtomicU32 = AtomicU32::new(0);

/// Waits until `is_met` accepts the value or time runs out, and returns the last value seen.
pub fn wait(value: &AtomicI64, is_met: impl Fn(i64) -> bool, limit: Duration) -> i64 {
    let start = Instant::now();
    loop {
        let (seen, waited) = (value.load(Acquire), start.elapsed());
        if is_met(seen) || waited >= limit {
            return seen;
        }
        if waited < SPIN {
            // The worker that we wait for may want this very core.
            std::thread::yield_now();
            continue;
        }
        let nap = Timespec {
            tv_sec: 0,
            tv_nsec: (limit - waited).min(waited).min(LONGEST_SLEEP).as_nanos() as _,
        };
        // SAFETY: the low half of the value is an aligned word, which only the kernel reads.
        let word = unsafe { AtomicU32::from_ptr(value.as_ptr().cast()) };
        SLEEPERS.fetch_add(1, SeqCst);
        _ = futex::wait(word, Flags::PRIVATE, seen as u32, Some(&nap));
        SLEEPERS.fetch_sub(1, SeqCst);
    }
}

/// Wakes the threads that sleep on the value at this address. The signal may be gone already.
pub fn wake(address: u64) {
    if SLEEPERS.load(SeqCst) != 0 {
        // SAFETY: the kernel uses the address as a key, and does not touch it.
        unsafe {
            libc::syscall(
                libc::SYS_futex,
                address,
                libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG,
                i32::MAX,
            )
        };
    }
}
