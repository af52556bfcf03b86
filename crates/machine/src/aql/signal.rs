//! Signals, as ROCr's `amd_signal_t` lays them out.

use wavesmith_memory::{AccessError, View};

use crate::{Host, now};

/// The bytes that a signal takes, which is also its alignment.
pub const SIZE: u64 = 64;
/// The offset of its value.
pub const VALUE: u64 = 8;
/// The offset of the address that gets the event's id, or of 0 if it has no event.
pub const MAILBOX: u64 = 16;
/// The offset of that id.
pub const EVENT: u64 = 24;
/// The offset of the time when its packet started.
pub const START_TIME: u64 = 32;
/// The offset of the time when its packet ended.
pub const END_TIME: u64 = 40;

pub(crate) fn value(view: &mut View, signal: u64) -> Result<i64, AccessError> {
    Ok(view.load_u64(signal.wrapping_add(VALUE))? as i64)
}

/// Marks the end of a packet that began at the time `started`.
pub(crate) fn complete(
    view: &mut View,
    host: &dyn Host,
    signal: u64,
    started: u64,
) -> Result<(), AccessError> {
    let field = |offset| signal.wrapping_add(offset);
    // A waiter may reuse the signal as soon as its value changes, so that comes last.
    let (mailbox, event) = (view.load_u64(field(MAILBOX))?, view.load_u32(field(EVENT))?);
    view.store_u64(field(START_TIME), started)?;
    view.store_u64(field(END_TIME), now())?;
    view.fetch_add_u64(field(VALUE), 1u64.wrapping_neg())?;
    host.signalled(field(VALUE));
    if mailbox != 0 {
        view.store_u64(mailbox, event.into())?;
        host.interrupt(event);
    }
    Ok(())
}
