//! What the machine tells the program that it lives in.

use wavesmith_isa::Target;

use crate::{DispatchStats, Fault};

/// Receives the machine's events. Calls come from worker threads, and must not wait for the GPU.
pub trait Host: Send + Sync {
    /// Raises an event: a signal's, once its mailbox is written, or one that a wave or an SDMA
    /// packet names.
    fn interrupt(&self, _event: u32) {}

    /// A completion signal's value, which is at this address, has changed.
    fn signalled(&self, _value_address: u64) {}

    /// A queue has stopped for good. Its pending signals stay as they are.
    fn fault(&self, _fault: &Fault) {}

    /// A dispatch has finished, and is about to be signalled. Only with [`Options::statistics`].
    ///
    /// [`Options::statistics`]: crate::Options::statistics
    fn dispatch_finished(&self, _stats: DispatchStats) {}

    /// Whether the kernel of this name is one that the runtime brings, to copy or fill.
    fn is_built_in(&self, _kernel: &str) -> bool {
        false
    }

    /// The instruction set of the kernel whose descriptor is at this address, if it is not the
    /// device's own. The answer is kept until code is unloaded.
    fn code_target(&self, _descriptor: u64) -> Option<Target> {
        None
    }
}

/// The clock of every timestamp: monotonic nanoseconds.
pub fn now() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
