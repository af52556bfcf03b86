//! Checks 1 to 18: address spaces, and symbols in them.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use wavesmith_memory::MemoryType::{Coherent, ReadWrite, Uncached};
use wavesmith_memory::{AddressSpace, HostMemory, MemoryType, MissPolicy, Span, Vmids};
use wavesmith_object::LoadedImage;

use crate::rig::{Plan, S_NOP, launch};

const PAGE: u64 = 4096;
const BASE: u64 = 0x4000_0000;
const BYTE: u64 = BASE + 0x123;
const USER_LIMIT: u64 = 0x8000_0000_0000;

fn sparse() -> AddressSpace {
    AddressSpace::new(MissPolicy::Sparse)
}

fn passthrough() -> AddressSpace {
    AddressSpace::new(MissPolicy::Passthrough)
}

fn pages(count: u64) -> Arc<HostMemory> {
    Arc::new(HostMemory::zeroed((count * PAGE) as usize).unwrap())
}

/// Maps `count` pages of `memory`, from its page `first`.
fn map(space: &AddressSpace, start: u64, memory: &Arc<HostMemory>, first: u64, count: u64) {
    let host = memory.address() + (first * PAGE) as usize;
    // SAFETY: the backing keeps the pages alive, and the tests reach them only by raw pointers.
    unsafe {
        space.map(Span { start, len: count * PAGE, host, writable: true }, Some(memory.clone()))
    };
}

fn host_bytes(memory: &HostMemory, offset: usize, len: usize) -> *mut [u8] {
    std::ptr::slice_from_raw_parts_mut((memory.address() + offset) as *mut u8, len)
}

/// Maps a page at [`BASE`] that has `byte` at [`BYTE`], and returns that byte's host address.
fn map_marked(space: &AddressSpace, byte: u8, memory_type: MemoryType) -> usize {
    let page = pages(1);
    // SAFETY: nothing else has the page yet.
    unsafe { (*host_bytes(&page, 0x123, 1))[0] = byte };
    map(space, BASE, &page, 0, 1);
    space.set_memory_type(BASE, PAGE, memory_type);
    page.address() + 0x123
}

fn look(space: &AddressSpace) -> (Option<usize>, u8, MemoryType) {
    (space.translate(BYTE), space.read_array::<1>(BYTE).unwrap()[0], space.memory_type(BYTE))
}

#[test]
fn words_read_back() {
    let space = sparse();
    space.store_u32(0x1000, 0xdead_beef).unwrap();
    space.store_u64(0x2000, 0x0123_4567_89ab_cdef).unwrap();
    assert_eq!(space.load_u32(0x1000), Ok(0xdead_beef));
    assert_eq!(space.load_u64(0x2000), Ok(0x0123_4567_89ab_cdef));
}

#[test]
fn an_image_at_zero_reads_back() {
    let space = sparse();
    space.write(0, &[S_NOP, 0xbf81_0000].map(u32::to_le_bytes).concat()).unwrap();
    assert_eq!([0, 4].map(|address| space.load_u32(address)), [Ok(S_NOP), Ok(0xbf81_0000)]);
}

#[test]
fn sparse_pages_persist_and_start_as_zero() {
    let space = sparse();
    space.store_u32(0, 42).unwrap();
    space.store_u32(0x10_0000, 99).unwrap();
    assert_eq!(
        [0, 0x10_0000, 0x5_0000].map(|address| space.load_u32(address).unwrap()),
        [42, 99, 0]
    );
}

#[test]
fn contiguous_pages_are_one_range() {
    let (space, memory) = (sparse(), pages(3));
    map(&space, 0x10_0000, &memory, 0, 3);
    let span = space.region(0x10_1123).unwrap().span;
    assert_eq!((span.host, span.len), (memory.address(), 12288));
}

#[test]
fn scattered_pages_are_ranges_of_their_own() {
    let (space, memory) = (sparse(), pages(3));
    map(&space, 0x20_0000, &memory, 0, 1);
    map(&space, 0x20_1000, &memory, 2, 1);
    let ranges =
        [0x20_0000, 0x20_1000].map(|at| space.region(at).map(|r| (r.span.host, r.span.len)));
    assert_eq!(ranges, [Some((memory.address(), PAGE)), Some((memory.address() + 8192, PAGE))]);
}

#[test]
fn unregistering_a_vmid_takes_its_pages() {
    let vmids = Vmids::new(MissPolicy::Sparse);
    vmids.register(7, sparse());
    let host = map_marked(&vmids.space(7), 0x5a, Uncached);
    assert_eq!(look(&vmids.space(7)), (Some(host), 0x5a, Uncached));
    vmids.unregister(7);
    assert_eq!(look(&vmids.space(7)), (None, 0, ReadWrite));
}

#[test]
fn registering_a_vmid_again_takes_effect_at_once() {
    let vmids = Vmids::new(MissPolicy::Sparse);
    for (byte, memory_type) in [(0x11, Uncached), (0x22, Coherent)] {
        let space = sparse();
        let host = map_marked(&space, byte, memory_type);
        vmids.register(7, space);
        assert_eq!(look(&vmids.space(7)), (Some(host), byte, memory_type));
    }
}

#[test]
fn repointing_and_retyping_take_effect_at_once() {
    let space = sparse();
    let mut view = space.view();
    for byte in [0x11, 0x22] {
        let host = map_marked(&space, byte, Uncached);
        assert_eq!(look(&space), (Some(host), byte, Uncached));
        assert!(view.refresh());
        assert_eq!(view.read_array(BYTE), Ok([byte]));
    }
    space.set_memory_type(BASE, PAGE, Coherent);
    assert_eq!(space.memory_type(BYTE), Coherent);
}

#[test]
fn a_space_rebuilt_in_place_inherits_nothing() {
    let mut slot = Box::new(None);
    for (byte, memory_type) in [(0x11, Uncached), (0x22, Coherent)] {
        *slot = None;
        let space = slot.insert(sparse());
        let host = map_marked(space, byte, memory_type);
        assert_eq!(look(space), (Some(host), byte, memory_type));
        assert_eq!(space.view().read_array(BYTE), Ok([byte]));
    }
}

#[test]
fn an_atomic_on_client_memory_holds_off_mapping() {
    let (space, page) = (passthrough(), pages(1));
    let (start, mapped) = (page.address() as u64, AtomicBool::new(false));
    thread::scope(|scope| {
        let increment = |value| {
            scope.spawn(|| {
                map(&space, start, &page, 0, 1);
                mapped.store(true, SeqCst);
            });
            thread::sleep(Duration::from_millis(50));
            assert!(!mapped.load(SeqCst));
            value + 1
        };
        space.update_u32(start + 64, increment).unwrap();
    });
    assert!(mapped.load(SeqCst));
    space.update_u32(start + 64, |value| value + 1).unwrap();
    // SAFETY: nothing else is running.
    assert_eq!(unsafe { &*host_bytes(&page, 64, 4) }, [2, 0, 0, 0]);
}

#[test]
fn readers_survive_remapping() {
    const PREFIX: u32 = 0xa5a5_0000;
    /// Spoils its word when it is freed, as an allocator might.
    struct Word(AtomicU32);
    impl Drop for Word {
        fn drop(&mut self) {
            self.0.store(0xdead_dead, SeqCst);
        }
    }
    let (space, stop, started) = (sparse(), AtomicBool::new(false), Barrier::new(5));
    let map_word = |value| {
        let word = Arc::new(Word(AtomicU32::new(value)));
        let span = Span { start: BASE, len: 4, host: word.0.as_ptr() as usize, writable: true };
        // SAFETY: the backing keeps the word alive, and it is atomic.
        unsafe { space.map(span, Some(word)) };
    };
    map_word(PREFIX);
    thread::scope(|scope| {
        for reader in 0..4 {
            let (space, stop, started) = (&space, &stop, &started);
            scope.spawn(move || {
                let mut view = space.view();
                let first = view.load_u32(BASE);
                started.wait();
                assert_eq!(first, Ok(PREFIX));
                while !stop.load(SeqCst) {
                    view.refresh();
                    let value = if reader < 2 { view.load_u32(BASE) } else { space.load_u32(BASE) };
                    assert!(value.is_ok_and(|value| value == 0 || value & 0xffff_0000 == PREFIX));
                    thread::yield_now();
                }
            });
        }
        started.wait();
        for round in 0..2000 {
            map_word(PREFIX | round);
            thread::yield_now();
            space.unmap(BASE, 4);
        }
        stop.store(true, SeqCst);
    });
}

#[test]
fn passthrough_ends_with_user_space() {
    let vmids = Vmids::new(MissPolicy::Passthrough);
    vmids.register(7, passthrough());
    for space in [vmids.space(7), vmids.space(8)] {
        assert_eq!(space.translate(0x4000), Some(0x4000));
        assert_eq!(
            [0, 0x123, 0x1123].map(|offset| space.translate(USER_LIMIT + offset)),
            [None; 3]
        );
    }
}

#[test]
fn passthrough_backs_the_null_page_itself() {
    let space = passthrough();
    space.store_u32(0, 0xc001_d00d).unwrap();
    assert_eq!(space.load_u32(0), Ok(0xc001_d00d));
}

#[test]
fn a_page_with_no_host_memory_still_holds_data() {
    let space = passthrough();
    space.make_sparse(0x4000, PAGE).unwrap();
    space.store_u32(0x4000, 0x1234_5678).unwrap();
    assert_eq!((space.translate(0x4000), space.load_u32(0x4000)), (None, Ok(0x1234_5678)));
}

#[test]
fn blocks_reach_client_memory_across_pages() {
    let (space, memory) = (passthrough(), pages(2));
    let pattern: Vec<u8> = (0..8192).map(|i| (17 * i + 3) as u8).collect();
    // SAFETY: nothing else has the pages.
    unsafe { &mut *host_bytes(&memory, 0, 8192) }.copy_from_slice(&pattern);
    let address = memory.address() as u64 + 4088;
    assert_eq!(space.read_array::<32>(address).unwrap(), pattern[4088..][..32]);
    let replacement: Vec<u8> = (0xa0..0xc0).collect();
    space.write(address, &replacement).unwrap();
    // SAFETY: the write is over.
    assert_eq!(unsafe { &*host_bytes(&memory, 4088, 32) }, replacement);
}

#[test]
fn a_scalar_store_stays_in_its_vmid() {
    let vmids = Vmids::new(MissPolicy::Sparse);
    let [seven, eight] = [7, 8].map(|vmid| {
        vmids.register(vmid, sparse());
        map(&vmids.space(vmid), 0x4_0000, &pages(1), 0, 1);
        Plan { space: vmids.space(vmid), ..Plan::new("cdna3") }.build()
    });
    // s4 = 0x40000, s6 = the value, s_store_dword s6, s[4:5], 0
    let store = [0xbe84_00ff, 0x4_0000, 0xbe86_00ff, 0xa5a5_a5a5, 0xc042_0182, 0];
    // s_dcache_wb, buffer_wbl2
    let write_back = [0xc084_0000, 0, 0xe0a0_0000, 0];
    for (rig, code) in [(seven, &store[..]), (eight, &write_back)] {
        rig.kernel(code, &[]).run(launch(64, 64));
        assert_eq!(
            [7, 8].map(|vmid| vmids.space(vmid).load_u32(0x4_0000)),
            [Ok(0xa5a5_a5a5), Ok(0)]
        );
    }
}

/// The kernel at +0x800 of a loaded image that has only a dynamic segment.
fn kernel_name(string_table_bytes: u64) -> Option<String> {
    const IMAGE: u64 = 0x54_0020_0000;
    let space = AddressSpace::default();
    map(&space, IMAGE, &pages(1), 0, 1);
    let put = |offset, words: &[u64]| {
        space
            .write(IMAGE + offset, &words.iter().flat_map(|w| w.to_le_bytes()).collect::<Vec<_>>())
            .unwrap();
    };
    put(0, &[0x4000_0002_464c_457f, 0, 0x1_00e0_0003, 0, 64, 0, 0x0038_0040_0000_0000, 1]);
    put(64, &[2, 0, 0x100, 0, 0, 80]);
    put(0x100, &[6, 0x200, 5, 0x300, 10, string_table_bytes, 4, 0x380]);
    put(0x218, &[1, 0x800]);
    put(0x380, &[2 << 32]);
    space.write(IMAGE + 0x301, b"vmid_kernel.kd").unwrap();
    let image =
        LoadedImage::find(IMAGE + 0x800, |at, bytes| space.read(at, bytes).is_ok()).unwrap();
    image.kernel(IMAGE + 0x800).map(str::to_owned)
}

#[test]
fn a_loaded_kernel_is_named_from_its_dynamic_symbols() {
    assert_eq!(kernel_name(16).unwrap(), "vmid_kernel");
}

#[test]
fn a_name_with_no_terminator_is_no_name() {
    assert_eq!(kernel_name(15), None);
}
