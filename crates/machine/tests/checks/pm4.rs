//! PM4 rings and indirect buffers.

use wavesmith_machine::packet::Command;
use wavesmith_machine::{QueueDescriptor, QueueKind, Reg};

use crate::rig::{Rig, scalar};

const RING: u64 = 0x1_0000;
const RING_DWORDS: u64 = 64;
const READ: u64 = 0x1_1000;
const WRITE: u64 = 0x1_1008;
const BUFFER: u32 = 0x2_0000;
const CODE: u32 = 0x3_0000;
const FLAG: u32 = 0x4_0000;

fn packet(opcode: u32, body: &[u32]) -> Vec<u32> {
    [&[3 << 30 | (body.len() as u32 - 1) << 16 | opcode << 8], body].concat()
}

fn store(rig: &Rig, address: u32, words: &[u32]) {
    (u64::from(address)..)
        .step_by(4)
        .zip(words)
        .for_each(|(at, &word)| rig.space().store_u32(at, word).unwrap());
}

fn with_ring(arch: &'static str) -> Rig {
    let rig = Rig::new(arch);
    let (kind, ring_bytes) = (QueueKind::Pm4, 4 * RING_DWORDS);
    let ring = QueueDescriptor {
        kind,
        ring: RING,
        ring_bytes,
        read_pointer: READ,
        write_pointer: WRITE,
        doorbell: None,
    };
    rig.runtime.machine().create_queue(rig.runtime.device(), ring).unwrap();
    rig
}

fn push(rig: &Rig, words: &[u32]) {
    for &word in words {
        let index = rig.space().fetch_add_u64(WRITE, 1).unwrap();
        rig.space().store_u32(RING + 4 * (index % RING_DWORDS), word).unwrap();
    }
}

fn release(value: u32) -> Vec<u32> {
    packet(0x49, &[0x514, 1 << 29, FLAG, 0, value, 0, 0])
}

/// Three workgroups of 40 work-items in waves of 32, the last cut to 5, with 1 KiB of LDS.
fn dispatch() -> Vec<u32> {
    [
        packet(0x76, &[0x20c, CODE >> 8, 0]),
        packet(0x76, &[0x212, 1, 2 << 15 | 1 << 7 | 2 << 1]),
        packet(0x76, &[0x207, 5 << 16 | 40, 1, 1]),
        packet(0x76, &[0x240, 11, 22, 33]),
        packet(0x15, &[3, 1, 1, 1 << 15 | 0b111]),
        packet(0x46, &[0x407]),
    ]
    .concat()
}

#[test]
fn registers_describe_a_dispatch_in_a_ring_or_in_an_aql_packet() {
    for through_aql in [false, true] {
        let (rig, packets) = (with_ring("rdna3"), [dispatch(), release(9)].concat());
        store(&rig, CODE, &[0xbfb0_0000]);
        store(&rig, BUFFER, &packets);
        if through_aql {
            rig.submit(Command::Pm4 { address: BUFFER.into(), dwords: packets.len() as u32 }, 0);
        } else {
            push(&rig, &packets);
        }
        let finished = rig.settle().unwrap();
        let sgprs = |index: usize| [0, 1, 2].map(|sgpr| scalar(&finished[index], Reg::sgpr(sgpr)));
        assert_eq!([0, 1, 2].map(sgprs), [[11, 22, 0], [11, 22, 1], [11, 22, 2]]);
        assert_eq!((finished[1].wave(1).exec(), finished[2].wave(0).exec()), (0xff, 0x1f));
        assert_eq!((finished[0].lds().len(), rig.space().load_u32(FLAG.into())), (1024, Ok(9)));
    }
}

#[test]
fn a_ring_waits_calls_buffers_and_wraps() {
    let rig = with_ring("cdna3");
    let skipped = [packet(0x23, &[2 << 24 | 8]), release(999)].concat();
    for round in 1..=20 {
        let buffer = [packet(0x37, &[5 << 8, FLAG, 0, round]), skipped.clone()].concat();
        store(&rig, BUFFER, &buffer);
        push(&rig, &packet(0x3c, &[1 << 4 | 5, FLAG + 4, 0, round, u32::MAX, 4]));
        push(&rig, &packet(0x3f, &[BUFFER, 0, 1 << 23 | buffer.len() as u32]));
        rig.settle().unwrap();
        assert_eq!(rig.space().load_u32(FLAG.into()), Ok(round - 1));
        assert!(
            rig.runtime.machine().waves().to_string().contains("waits for the word at 0x40004")
        );
        store(&rig, FLAG + 4, &[round]);
        rig.settle().unwrap();
        assert_eq!(rig.space().load_u32(FLAG.into()), Ok(round));
        assert_eq!(rig.space().load_u32(READ), Ok(round * 11 % RING_DWORDS as u32));
    }
}

#[test]
fn malformed_packets_are_errors() {
    let calls_itself = packet(0x3f, &[BUFFER, 0, 4]);
    for (words, text) in [
        (release(1)[..5].to_vec(), "8 dwords, but 5 are left"),
        (packet(0x15, &[1, 1]), "PM4 opcode 0x15"),
        (packet(0x76, &[0x27f, 0, 0]), "register 0x27f"),
        (packet(0x15, &[1, 1, 1, 1]), "is empty"),
        (packet(0x3c, &[3, 0x1234, 0, 0, 0, 4]), "waiting on a register"),
        (vec![0], "packet type 0"),
        (calls_itself.clone(), "nested too deeply"),
    ] {
        let rig = with_ring("rdna4");
        store(&rig, BUFFER, &calls_itself);
        push(&rig, &words);
        rig.expect_error(&[text]);
    }
}
