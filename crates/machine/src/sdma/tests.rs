use std::sync::Mutex;

use wavesmith_memory::AddressSpace;

use super::*;
use crate::QueueKind;

const RING: QueueDescriptor = QueueDescriptor {
    kind: QueueKind::Sdma,
    ring: 0x1000,
    ring_bytes: 128,
    read_pointer: 0x1800,
    write_pointer: 0x1808,
    doorbell: None,
};
/// Two regions in a row, the first of which holds its own offsets.
const DATA: u32 = 0x10000;
const BLANK: u32 = DATA + 0x100;

#[derive(Default)]
struct Interrupts(Mutex<Vec<u32>>);

impl Host for Interrupts {
    fn interrupt(&self, event: u32) {
        self.0.lock().unwrap().push(event);
    }
}

struct Rig {
    space: AddressSpace,
    queue: SdmaQueue,
    write_index: u64,
    interrupts: Interrupts,
}

impl Rig {
    fn new(target: &str) -> Self {
        let space = AddressSpace::default();
        for (start, len) in [(RING.ring, 0x1000), (DATA.into(), 0x100), (BLANK.into(), 0x100)] {
            space.allocate(start, len, true).unwrap();
        }
        space.write(DATA.into(), &Vec::from_iter(0..=255)).unwrap();
        Self {
            space,
            queue: SdmaQueue::new(target.parse().unwrap()),
            write_index: 0,
            interrupts: Interrupts::default(),
        }
    }

    fn submit(&mut self, words: &[u32]) -> Result<bool, QueueError> {
        for &word in words {
            self.space.store_u32(RING.ring + self.write_index % RING.ring_bytes, word).unwrap();
            self.write_index += 4;
        }
        self.queue.advance(
            &RING,
            self.write_index,
            &mut self.space.view(),
            &self.interrupts,
            &|_| (),
        )
    }

    fn bytes<const N: usize>(&self, address: u32) -> [u8; N] {
        self.space.read_array(address.into()).unwrap()
    }
}

#[test]
fn copies_and_fills_cross_regions_and_the_rings_end() {
    let mut rig = Rig::new("gfx942");
    rig.submit(&[0; 29]).unwrap();
    rig.submit(&[1, 4, 0, DATA + 7, 0, BLANK - 2, 0]).unwrap();
    assert_eq!(rig.bytes(BLANK - 3), [253, 7, 8, 9, 10, 11, 0]);
    rig.submit(&[2 << 30 | 11, BLANK - 4, 0, 0x04030201, 4]).unwrap();
    assert_eq!(rig.bytes(BLANK - 5), [251, 1, 2, 3, 4, 1, 2, 3, 4, 0]);
    assert_eq!(rig.space.load_u64(RING.read_pointer), Ok(4 * (29 + 7 + 5)));
    rig.submit(&[2, BLANK - 4, 0, 1, 9, 8]).unwrap();
    assert_eq!(rig.bytes(BLANK - 5), [251, 9, 0, 0, 0, 8, 0, 0, 0, 0]);
}

#[test]
fn boxes_follow_each_generations_layout() {
    for (target, pitch_low) in [("gfx1100", 13), ("gfx1201", 16)] {
        // Two-byte elements: 1 x 2 x 2 of them, from (1, 1, 0) of rows of 8 in slices of 32.
        let mut rig = Rig::new(target);
        let (from, to) = ([DATA, 0, 1 << 16 | 1, 7 << pitch_low, 31], [BLANK, 0, 0, 0, 1]);
        rig.submit(&[&[1 << 29 | 4 << 8 | 1], &from[..], &to[..], &[1 << 16, 1]].concat()).unwrap();
        assert_eq!(rig.bytes(BLANK), [18, 19, 34, 35, 82, 83, 98, 99, 0], "{target}");
    }
}

#[test]
fn a_poll_holds_back_the_signal_behind_it() {
    let mut rig = Rig::new("gfx90a");
    let until_equal = [1 << 31 | 3 << 28 | 8, BLANK, 0, 5, 0xff, 0];
    let decrement = [47 << 25 | 10, BLANK + 8, 0, !0, !0, 0, 0, 0];
    assert_eq!(rig.submit(&[&until_equal[..], &decrement, &[6, 77]].concat()), Ok(false));
    assert_eq!(rig.bytes(BLANK + 8), [0; 8]);
    rig.space.store_u32(BLANK.into(), 0x105).unwrap();
    assert_eq!(rig.submit(&[]), Ok(true));
    assert_eq!(rig.bytes(BLANK + 8), [0xff; 8]);
    assert_eq!(*rig.interrupts.0.lock().unwrap(), [77]);
}

#[test]
fn bad_packets_are_named() {
    for (words, message) in [
        (&[9, 0][..], "SDMA operation 9"),
        (&[1, 4, 0], "only 12 bytes"),
        (&[1, 0x100, 0, DATA, 0, BLANK, 0], "0x10200 is not mapped"),
    ] {
        let error = Rig::new("gfx942").submit(words).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
