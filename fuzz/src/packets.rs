//! Rings of AQL, PM4 and SDMA packets.
//!
//! An input is a byte for the GPU, one for the kind of queue, and then the contents of guest memory.
//! That starts with the ring, and has a small kernel unless the input reaches that far.

use wavesmith_isa::{Generation, Target};
use wavesmith_machine::packet::{Command, Launch, Packet};
use wavesmith_machine::{EngineKind, Options, Precision, QueueDescriptor, QueueKind};
use wavesmith_object::KernelDescriptor;

use crate::sandbox::{DATA, DATA_BYTES, Sandbox};
use crate::{GPUS, gpu};

const RING_BYTES: u64 = 0x400;
const KERNEL: u64 = 0x500;
const CODE: u64 = 0x600;
const INDICES: u64 = 0x2000_0000;
/// Each kind, with the bytes that its indices count.
const KINDS: [(QueueKind, u64); 3] =
    [(QueueKind::Aql, 64), (QueueKind::Pm4, 4), (QueueKind::Sdma, 1)];

pub fn end_of_program(target: Target) -> [u8; 4] {
    if target.generation() < Generation::Gfx11 { 0xbf81_0000u32 } else { 0xbfb0_0000 }.to_le_bytes()
}

fn descriptor() -> [u8; KernelDescriptor::SIZE] {
    let mut descriptor = KernelDescriptor::default();
    descriptor.set_entry_offset((CODE - KERNEL) as i64);
    descriptor.to_bytes()
}

pub fn run(bytes: &[u8]) -> bool {
    let [target, kind, memory @ ..] = bytes else { return false };
    let (target, (kind, unit)) = (gpu(*target), KINDS[usize::from(*kind) % KINDS.len()]);
    let options = Options {
        engine: EngineKind::Interpreter,
        precision: Precision::Step,
        ..Options::default()
    };
    let sandbox = Sandbox::new(target, &options);
    let (runtime, space) = (&sandbox.runtime, sandbox.runtime.space());
    let memory = &memory[..memory.len().min(DATA_BYTES as usize)];
    for (address, bytes) in
        [(KERNEL, &descriptor()[..]), (CODE, &end_of_program(target)), (DATA, memory)]
    {
        space.write(address, bytes).expect("it is mapped");
    }
    space.allocate(INDICES, 16, true).expect("it is small");
    space
        .store_u64(INDICES + 8, (memory.len() as u64).min(RING_BYTES) / unit)
        .expect("it is mapped");
    let (read_pointer, write_pointer) = (INDICES, INDICES + 8);
    let queue = QueueDescriptor {
        kind,
        ring: DATA,
        ring_bytes: RING_BYTES,
        read_pointer,
        write_pointer,
        doorbell: None,
    };
    runtime.machine().create_queue(runtime.device(), queue).expect("the ring is sound");
    sandbox.run(12)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let launch = Launch { kernarg: 0x800, ..Launch::new(KERNEL, [200, 2, 1], [64, 1, 1]) };
    let commands = [
        Command::Dispatch(launch),
        Command::Dispatch(Launch { cluster: Some([2, 1, 1]), grid: [256, 1, 1], ..launch }),
        Command::BarrierAnd([0x900, 0, 0, 0, 0]),
        Command::BarrierOr([0x900, 0x940, 0, 0, 0]),
        Command::BarrierValue { signal: 0x900, value: 0, mask: -1, condition: 0 },
        Command::Pm4 { address: 0x20, dwords: 0 },
    ];
    let mut aql = commands.map(|command| Packet { command, completion: 0x980 }.encode()).concat();
    aql.resize(RING_BYTES as usize, 1);
    aql.resize(KERNEL as usize, 0);
    aql.extend(descriptor());
    let pm4 = |opcode: u32, body: &[u32]| {
        [&[3 << 30 | (body.len() as u32 - 1) << 16 | opcode << 8], body].concat()
    };
    let pm4 = [
        pm4(0x76, &[0x204, 0, 0, 0, 64, 1, 1]),
        pm4(0x76, &[0x20c, CODE as u32 >> 8, 0]),
        pm4(0x76, &[0x212, 0, 0]),
        pm4(0x15, &[2, 1, 1, 1]),
        pm4(0x37, &[5 << 8, 0x900, 0, 7]),
        pm4(0x3c, &[0x13, 0x900, 0, 7, 0xff, 0]),
        pm4(0x49, &[0, 2 << 29 | 2 << 24, 0x908, 0, 1, 2, 0]),
        pm4(0x3f, &[0, 0, 8]),
        pm4(0x16, &[0x900, 0, 1]),
    ];
    let sdma: [&[u32]; _] = [
        &[1, 0xff, 0, 0, 0, 0x1000, 0],
        &[0x401, 0, 0, 0, 15 << 16, 255, 0x1000, 0, 0, 15 << 16, 255, 3 << 16 | 7, 1],
        &[2, 0x900, 0, 1, 5, 6],
        &[5, 0x900, 0, 1],
        &[8 | 0xb << 28, 0x900, 0, 1, 0xff, 0],
        &[10 | 47 << 25, 0x908, 0, 1, 0, 0, 0, 0],
        &[11 | 2 << 30, 0x1f00, 0, 0x55, 0x100],
        &[0x20d, 0x910, 0],
    ];
    let bytes = |words: Vec<u32>| Vec::from_iter(words.into_iter().flat_map(u32::to_le_bytes));
    let rings = [aql, bytes(pm4.concat()), bytes(sdma.concat())];
    let with =
        |gpu: u8| (0..).zip(&rings).map(move |(kind, ring)| [&[gpu, kind], &ring[..]].concat());
    (0..GPUS.len() as u8).flat_map(with).collect()
}
