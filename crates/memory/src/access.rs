//! Guest accesses that survive bad addresses and vanished host memory.

use std::ptr;

use crate::{Span, guard};

/// A guest access that could not be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("address {address:#x} {cause}")]
pub struct AccessError {
    /// The first guest address that failed.
    pub address: u64,
    /// Why.
    pub cause: Cause,
}

/// Why an access failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    /// No region holds the address.
    #[error("is not mapped")]
    Unmapped,
    /// A store to a region that is not writable.
    #[error("is read-only")]
    ReadOnly,
    /// The region is mapped, but the host memory behind it is gone or protected.
    #[error("is mapped to host memory that was freed or protected")]
    Vanished,
    /// An atomic access that is not naturally aligned, or that straddles regions.
    #[error("is not aligned for an atomic access")]
    Misaligned,
}

fn permit(span: Option<Span>, address: u64, store: bool) -> Result<Span, AccessError> {
    match span {
        None => Err(AccessError { address, cause: Cause::Unmapped }),
        Some(span) if store && !span.writable => {
            Err(AccessError { address, cause: Cause::ReadOnly })
        }
        Some(span) => Ok(span),
    }
}

/// Runs `access` on the host address of `address`, and turns a host fault into an error.
///
/// # Safety
/// As for [`guard::catch`].
unsafe fn guarded<T>(
    span: Span,
    address: u64,
    access: impl FnOnce(*mut u8) -> T,
) -> Result<T, AccessError> {
    let host = span.host_address(address);
    // SAFETY: passed on to the caller.
    unsafe { guard::catch(|| access(host as *mut u8)) }.map_err(|fault| AccessError {
        address: address.wrapping_add(fault.host_address.saturating_sub(host) as u64),
        cause: Cause::Vanished,
    })
}

/// What a transfer does with the guest's bytes.
pub(crate) enum Transfer<'a> {
    Read(&'a mut [u8]),
    Write(&'a [u8]),
}

impl Transfer<'_> {
    /// Moves the bytes a span at a time. `find`'s spans must stay backed until this returns.
    pub fn run(
        mut self,
        address: u64,
        mut find: impl FnMut(u64) -> Option<Span>,
    ) -> Result<(), AccessError> {
        let (len, store) = match &self {
            Self::Read(bytes) => (bytes.len(), false),
            Self::Write(bytes) => (bytes.len(), true),
        };
        let mut done = 0;
        while done < len {
            let at = address + done as u64;
            let span = permit(find(at), at, store)?;
            let count = (span.end() - at).min((len - done) as u64) as usize;
            // SAFETY: `count` bytes lie inside both the span and the slice, and the closure holds
            // nothing to drop.
            unsafe {
                guarded(span, at, |host| match &mut self {
                    Self::Read(bytes) => ptr::copy(host, bytes.as_mut_ptr().add(done), count),
                    Self::Write(bytes) => ptr::copy(bytes.as_ptr().add(done), host, count),
                })
            }?;
            done += count;
        }
        Ok(())
    }
}

/// Applies `operation` to the atomic integer `A` at `address`. `span` must stay backed meanwhile.
pub(crate) fn atomic<A, T>(
    span: Option<Span>,
    address: u64,
    store: bool,
    operation: impl FnOnce(&A) -> T + Copy,
) -> Result<T, AccessError> {
    let span = permit(span, address, store)?;
    let size = size_of::<A>();
    if !span.host_address(address).is_multiple_of(size) || span.end() - address < size as u64 {
        return Err(AccessError { address, cause: Cause::Misaligned });
    }
    // SAFETY: the cell is aligned and inside the span, and a `Copy` closure has nothing to drop.
    unsafe { guarded(span, address, |host| operation(&*host.cast::<A>())) }
}
