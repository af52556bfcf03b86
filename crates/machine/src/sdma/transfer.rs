//! Moving bytes within guest memory.

use wavesmith_memory::{AccessError, Cause, Span, View, guard};

/// Copies straight from one piece of host memory to another.
pub fn copy(
    view: &mut View,
    mut from: u64,
    mut to: u64,
    mut bytes: u64,
) -> Result<(), AccessError> {
    while bytes > 0 {
        let (source, target) = (find(view, from)?, find(view, to)?);
        if !target.writable {
            return Err(AccessError { address: to, cause: Cause::ReadOnly });
        }
        let count = bytes.min(source.end() - from).min(target.end() - to);
        let (reads, writes) = (source.host_address(from), target.host_address(to));
        // SAFETY: both ranges lie in spans that the view keeps backed, and there is nothing to drop.
        unsafe {
            guard::catch(|| std::ptr::copy(reads as *const u8, writes as *mut u8, count as usize))
        }
        .map_err(|fault| {
            let (guest, host) = if (reads..reads + count as usize).contains(&fault.host_address) {
                (from, reads)
            } else {
                (to, writes)
            };
            AccessError {
                address: guest + fault.host_address.saturating_sub(host) as u64,
                cause: Cause::Vanished,
            }
        })?;
        (from, to, bytes) = (from + count, to + count, bytes - count);
    }
    Ok(())
}

pub fn fill(view: &mut View, to: u64, pattern: u32, bytes: u64) -> Result<(), AccessError> {
    let block = pattern.to_le_bytes().repeat(4096);
    for done in (0..bytes).step_by(block.len()) {
        view.write(to + done, &block[..block.len().min((bytes - done) as usize)])?;
    }
    Ok(())
}

fn find(view: &mut View, address: u64) -> Result<Span, AccessError> {
    view.find(address).ok_or(AccessError { address, cause: Cause::Unmapped })
}
