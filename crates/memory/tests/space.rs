//! Mapping, unmapping, and what views see of it.

use std::sync::Arc;

use rustix::mm::{MprotectFlags, mprotect};
use wavesmith_memory::{AccessError, AddressSpace, Cause, Span};

#[test]
fn overlapping_maps_and_unmaps_agree_with_a_table_of_bytes() {
    let (space, mut random) = (AddressSpace::default(), fastrand::Rng::with_seed(7));
    let (mut view, mut model) = (space.view(), [None; 96]);
    for round in 1..2000 {
        let (start, len) = (random.usize(..64), random.usize(..32));
        let (host, maps) = (round << 20, random.bool());
        if maps {
            let span = Span { start: start as u64, len: len as u64, host, writable: false };
            // SAFETY: nothing is accessed.
            unsafe { space.map(span, None) };
        } else {
            space.unmap(start as u64, len as u64);
        }
        (0..len).for_each(|offset| model[start + offset] = maps.then_some(host + offset));
        assert!(view.refresh() && !view.refresh());
        for (address, &expected) in (0..).zip(&model) {
            assert_eq!(view.find(address).map(|span| span.host_address(address)), expected);
        }
    }
}

#[test]
fn a_view_keeps_what_it_has_seen_until_it_refreshes_or_releases() {
    let space = AddressSpace::default();
    let (mut busy, mut idle) = (space.view(), space.view());
    let memory = Arc::downgrade(&space.allocate(0x1000, 8, true).unwrap());
    space.store_u64(0x1000, 5).unwrap();
    assert_eq!((busy.load_u64(0x1000), idle.load_u64(0x1000)), (Ok(5), Ok(5)));
    idle.release();
    space.unmap(0x1000, 8);
    assert_eq!(busy.load_u64(0x1000), Ok(5));
    assert!(busy.refresh() && memory.strong_count() == 0 && busy.find(0x1000).is_none());
}

#[test]
fn accesses_cross_regions_and_name_the_first_bad_byte() {
    let space = AddressSpace::default();
    let error = |address, cause| Err(AccessError { address, cause });
    space.allocate(0x1000, 0x1000, true).unwrap();
    let second = space.allocate(0x2000, 6, true).unwrap();
    space.write(0x1ffc, b"straddle").unwrap();
    assert_eq!(space.view().read_array(0x1ffc), Ok(*b"straddle"));
    assert_eq!(space.write(0x2000, &[0; 7]), error(0x2006, Cause::Unmapped));
    assert_eq!(space.store_u32(0x2004, 0), error(0x2004, Cause::Misaligned));
    assert_eq!(space.read(u64::MAX - 1, &mut [0; 8]), error(u64::MAX - 1, Cause::Unmapped));
    space.make_read_only(0x1004, 4);
    assert_eq!(space.write(0x1000, &[0; 16]), error(0x1004, Cause::ReadOnly));

    // SAFETY: only guarded accesses reach this page.
    unsafe { mprotect(second.address() as _, 4096, MprotectFlags::empty()) }.unwrap();
    assert_eq!(space.read(0x1fff, &mut [0; 2]), error(0x2000, Cause::Vanished));
    assert_eq!(space.store_u32(0x2000, 1), error(0x2000, Cause::Vanished));
}

#[test]
fn only_losing_a_mapping_can_change_code() {
    let space = AddressSpace::default();
    space.allocate(0x1000, 16, true).unwrap();
    space.unmap(0x5000, 16);
    assert_eq!(space.code_epoch(), 0);
    space.allocate(0x1008, 16, true).unwrap();
    space.unmap(0x1000, 1);
    assert_eq!(space.code_epoch(), 2);
}
