//! Accesses to the address space, through host pointers.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use wavesmith_memory::{AccessError, Cause, View, guard};
use wavesmith_semantics::set_bits;

use super::{Action, Data, narrow, widen};
use crate::FaultKind;

/// The right to touch guest memory, which exists only while host faults are caught.
pub struct Global {
    /// The address of the access under way.
    address: Cell<u64>,
}

/// Runs `body` for each lane of `mask`, until one fails. `body` may be abandoned within
/// [`Global::access`], so it should hold nothing to drop there.
#[inline(always)]
pub fn for_each_lane(
    mask: u64,
    mut body: impl FnMut(usize, &Global) -> Result<(), FaultKind>,
) -> Result<(), (usize, FaultKind)> {
    let (lane, global) = (Cell::new(0), Global { address: Cell::new(0) });
    // SAFETY: only `Global::access` can fault, and neither it nor this loop owns anything.
    let caught = unsafe {
        guard::catch(|| {
            set_bits(mask).try_for_each(|next| {
                lane.set(next);
                body(next, &global)
            })
        })
    };
    let vanished =
        |_| Err(AccessError { address: global.address.get(), cause: Cause::Vanished }.into());
    caught.unwrap_or_else(vanished).map_err(|kind| (lane.get(), kind))
}

impl Global {
    /// Accesses `N` bytes. Other cores see all of an aligned access or none of it.
    #[inline(always)]
    pub fn access<const N: usize>(
        &self,
        view: &mut View,
        address: u64,
        action: Action,
        data: &mut Data<N>,
    ) -> Result<(), AccessError> {
        let error = |cause| Err(AccessError { address, cause });
        let Some(span) = view.find(address) else { return error(Cause::Unmapped) };
        if action != Action::Load && !span.writable {
            return error(Cause::ReadOnly);
        }
        let host = span.host_address(address) as *mut [u8; N];
        let straddles = span.end() - address < N as u64;
        self.address.set(address);
        std::sync::atomic::compiler_fence(SeqCst);
        match action {
            Action::Load if straddles => return view.read(address, &mut data[0]),
            Action::Store if straddles => return view.write(address, &data[0]),
            // SAFETY: the bytes lie in a span, which the view keeps backed or the guard catches.
            Action::Load => data[0] = unsafe { host.read() },
            // SAFETY: likewise, and the span is writable.
            Action::Store => unsafe { host.write(data[0]) },
            Action::Update(..) if straddles || !host.addr().is_multiple_of(N) => {
                return error(Cause::Misaligned);
            }
            Action::Update(atomic, _) => {
                let update = |old: u64| atomic.apply(old, widen(&data[0]), widen(&data[1]));
                let (Ok(old) | Err(old)) = if N == 8 {
                    // SAFETY: likewise, and the cell is aligned.
                    let cell = unsafe { AtomicU64::from_ptr(host.cast()) };
                    cell.fetch_update(SeqCst, SeqCst, |old| Some(update(old)))
                } else {
                    // SAFETY: likewise; an atomic has 4 or 8 bytes.
                    let cell = unsafe { AtomicU32::from_ptr(host.cast()) };
                    let old =
                        cell.fetch_update(SeqCst, SeqCst, |old| Some(update(old.into()) as u32));
                    old.map(u64::from).map_err(u64::from)
                };
                data[0] = narrow(old);
            }
        }
        Ok(())
    }
}
