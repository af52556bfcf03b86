//! What a wave cannot do by itself, and asks the engine for.

use crate::Reg;

macro_rules! services {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What is asked for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Service {
            $($(#[$doc])* $name,)*
        }

        const SERVICES: &[Service] = &[$(Service::$name),*];
    };
}

services! {
    /// Signals a named barrier or the cluster's.
    Signal,
    /// Likewise, and sets SCC if that is the barrier's first signal.
    SignalFirst,
    /// Waits for the named barrier that the wave has joined, or for the cluster's.
    Wait,
    /// Sets a named barrier's members, and forgets its signals.
    Initialise,
    /// Listens to a named barrier.
    Join,
    /// Stops listening and takes one from the members. Sets SCC if none is left.
    Leave,
    /// Gives a barrier's counts.
    BarrierState,
    /// Waits to be woken.
    Sleep,
    /// Wakes the waves that have joined a named barrier, or all for the workgroup's.
    Wake,
    /// Gives the wave's place in its workgroup.
    WaveNumber,
    /// Asks for so many VGPRs, and sets SCC if the wave may have them.
    Allocate,
    /// Makes code that has changed in memory take effect.
    InvalidateCode,
}

/// The contents of [`Reg::REQUEST`] at a [`Stop::Request`](crate::ir::Stop::Request).
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// What is asked for.
    pub service: Service,
    /// A count, or a barrier's number with a count of members in the byte above.
    pub argument: u16,
    /// The scalar register for the answer.
    pub destination: Reg,
}

impl Request {
    /// The number of the workgroup's barrier.
    pub const WORKGROUP: i8 = -1;
    /// The number of the cluster's barrier.
    pub const CLUSTER: i8 = -3;

    /// Where the argument lies in the register.
    pub(crate) const ARGUMENT_OFFSET: u64 = 16;

    /// The register's contents, with no argument.
    pub(crate) fn encode(service: Service, destination: Reg) -> u32 {
        service as u32 | (destination.index() as u32) << 8
    }

    /// Reads what lifted code has left in the register.
    pub fn decode(word: u32) -> Request {
        Request {
            service: SERVICES[word as usize & 0xff],
            argument: (word >> Self::ARGUMENT_OFFSET) as u16,
            destination: Reg::sgpr(0).plus(word as usize >> 8 & 0xff),
        }
    }

    /// The barrier that it is about.
    pub fn barrier(self) -> i8 {
        self.argument as i8
    }

    /// The barrier's new count of members, or zero to keep it.
    pub fn members(self) -> u8 {
        (self.argument >> 8) as u8
    }
}
