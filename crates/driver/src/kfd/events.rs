//! KFD's event ioctls.

use std::time::Duration;

use super::abi::*;
use super::memory::handle;
use crate::driver::Driver;
use crate::ioctl::{Call, INVALID, Result};
use crate::lock;

/// Far more than the events that can exist, since a list may name one many times.
const MAX_AWAITED: u32 = 1 << 20;

pub fn create(driver: &Driver, request: &mut CreateEvent) -> Result {
    let is_signal = matches!(request.event_type, EVENT_SIGNAL | EVENT_DEBUG);
    // The runtime may name an allocation of its own to hold the mailboxes.
    if is_signal || request.event_page_offset != 0 {
        let mailboxes = driver.events.place_mailboxes(|| match request.event_page_offset {
            0 => Ok(driver.file.allocate(8 * u64::from(SIGNAL_EVENT_LIMIT))?),
            named => lock(&driver.memory).buffer(handle(named)?)?.pages().cloned(),
        })?;
        request.event_page_offset = if is_signal { mailboxes.offset().ok_or(INVALID)? } else { 0 };
    }
    let id = driver.events.create(is_signal, request.auto_reset != 0)?;
    (request.event_id, request.event_trigger_data, request.event_slot_index) = (id, id, id);
    Ok(())
}

pub fn set(driver: &Driver, id: u32) -> Result {
    // The host has changed a signal, for which a barrier packet may be waiting.
    driver.machine.wake();
    if id < SIGNAL_EVENT_LIMIT { driver.events.set(id) } else { Err(INVALID) }
}

pub fn wait(driver: &Driver, call: &Call, request: &mut WaitEvents) -> Result {
    request.wait_result = WAIT_RESULT_FAIL;
    let mut events: Vec<EventData> =
        call.user.read_vec(request.events_ptr, request.num_events, MAX_AWAITED)?;
    let limit = match request.timeout {
        WAIT_FOREVER => Duration::MAX,
        milliseconds => Duration::from_millis(milliseconds.into()),
    };
    driver.machine.wake();
    let happened = driver.events.wait(&mut events, request.wait_for_all != 0, limit)?;
    call.user.write(request.events_ptr, &events)?;
    request.wait_result = if happened { WAIT_RESULT_COMPLETE } else { WAIT_RESULT_TIMEOUT };
    Ok(())
}
