//! Streams of instructions, on every engine, and specialised and checked too.
//!
//! An input is a byte for the GPU, one for the launch, two that seed the registers, and the code.

use std::sync::Arc;

use fastrand::Rng;
use wavesmith_isa::{MAX_INSTRUCTION_SIZE, Target, WaveSize, decode};
use wavesmith_machine::packet::{Command, Launch, Packet};
use wavesmith_machine::{
    DispatchInfo, DispatchObserver, EngineKind, Instrument, Observer, Options, Reg, Workgroup,
    WorkgroupId,
};
use wavesmith_object::{KernelDescriptor, descriptor as field};
use wavesmith_observe::{Inspect, Observers};

use crate::packets::end_of_program;
use crate::sandbox::{DATA_BYTES, Sandbox};
use crate::{GPUS, gpu, text};

const MAX_INSTRUCTIONS: usize = 48;
const VGPRS: usize = 32;

/// Gives registers values that are mostly addresses, some of them at the very end of memory.
struct Filler(u64);

impl Instrument for Filler {}

impl Observer for Filler {
    fn dispatch_started(self: Arc<Self>, _: &DispatchInfo) -> Option<Arc<dyn DispatchObserver>> {
        Some(self)
    }
}

impl DispatchObserver for Filler {
    fn workgroup_started(&self, id: WorkgroupId, workgroup: &mut Workgroup) {
        let mut rng = Rng::with_seed(self.0);
        for wave in 0..workgroup.shape().waves {
            for (index, reg) in (0..VGPRS).flat_map(|it| [(it, Reg::sgpr(it)), (it, Reg::vgpr(it))])
            {
                let (first, step) = match rng.u8(0..8) {
                    0 => (rng.u32(..), rng.u32(..)),
                    _ if index % 2 == 1 => (0, 0),
                    1 => (DATA_BYTES as u32 - rng.u32(0..300), rng.u32(0..5)),
                    _ => (4 * rng.u32(0..256), [0, 4, 8, 16][rng.usize(0..4)]),
                };
                // Later workgroups leave the memory that guards have learnt to expect.
                let first = first.wrapping_add(step.min(4) * 16 * id.position[0]);
                for (lane, value) in (0..).zip(workgroup.wave_mut(wave).register_mut(reg)) {
                    *value = first.wrapping_add(step.wrapping_mul(lane));
                }
            }
        }
    }
}

/// The instructions in `bytes`, without what does not decode, so that most of a mutant still runs.
fn decodable(target: Target, wave_size: WaveSize, mut bytes: &[u8]) -> Vec<u8> {
    let (mut code, mut count) = (Vec::new(), 0);
    while bytes.len() >= 4 && count < MAX_INSTRUCTIONS {
        let size = decode(target, wave_size, &bytes[..bytes.len().min(MAX_INSTRUCTION_SIZE)])
            .map(|it| it.size());
        code.extend(&bytes[..*size.as_ref().unwrap_or(&0)]);
        (bytes, count) = (&bytes[size.unwrap_or(4)..], count + 1);
    }
    [&code[..], &end_of_program(target)].concat()
}

fn descriptor(target: Target, wave_size: WaveSize) -> KernelDescriptor {
    let mut descriptor = KernelDescriptor::default();
    descriptor.set_entry_offset(KernelDescriptor::SIZE as i64);
    let fields = [
        (field::GRANULATED_VGPR_COUNT, 15),
        (field::ACCUM_OFFSET, if target.supports(WaveSize::Wave32) { 0 } else { 15 }),
        (field::USER_SGPR_COUNT, 2),
        (field::SGPR_KERNARG_SEGMENT_PTR, 1),
        (field::SGPR_WORKGROUP_ID_X, 1),
        (field::KERNARG_SIZE, 64),
        (field::WAVEFRONT_SIZE32, (wave_size == WaveSize::Wave32).into()),
    ];
    fields.into_iter().for_each(|(field, value)| descriptor.set(field, value));
    descriptor
}

pub fn run(bytes: &[u8]) -> bool {
    let &[target, choices, low, high, ref code @ ..] = bytes else { return false };
    let (target, is_set) = (gpu(target), |bit: u8| choices >> bit & 1 != 0);
    let wave_size = if is_set(0) && target.supports(WaveSize::Wave64) {
        WaveSize::Wave64
    } else {
        target.default_wave_size()
    };
    let kernel =
        [&descriptor(target, wave_size).to_bytes()[..], &decodable(target, wave_size, code)]
            .concat();
    let items = [64, 96][usize::from(is_set(1))];
    let engines = EngineKind::ALL.into_iter().filter(|engine| engine.is_available());
    let run_on = |engine| {
        // Specialised code needs registers that start as the hardware's do.
        let (is_specialised, mut observers) = (is_set(2), Vec::<Arc<dyn Observer>>::new());
        if !is_specialised {
            observers.push(Arc::new(Filler(u16::from_le_bytes([low, high]).into())));
        }
        let inspect = Inspect { profile: is_set(3) && is_set(4), ..Inspect::default() };
        let observe = wavesmith_observe::Options {
            check: is_set(3) && is_set(5),
            inspect,
            ..Default::default()
        };
        observers.extend(Observers::new(&observe, Arc::new(drop)).all());
        let options = Options {
            engine,
            observers,
            specialise_after: is_specialised.then_some(0),
            ..Options::default()
        };
        let mut sandbox = Sandbox::new(target, &options);
        let runtime = &mut sandbox.runtime;
        let address = runtime.upload(&kernel).expect("it is small");
        let launch = Launch::new(address, [7 * u32::from(items), 1, 1], [items, 1, 1]);
        let command = Command::Dispatch(Launch {
            kernarg: 0x100,
            lds_bytes: 0x800,
            scratch_bytes: 0x100,
            ..launch
        });
        let stream = runtime.create_stream().expect("it is small");
        stream.submit(runtime.machine(), &Packet { command, completion: 0 }).expect("it is empty");
        // A loop that never ends takes a million instructions a round, so it gets only one.
        let mut is_looping = false;
        (0..8).all(|_| {
            let is_sound = is_looping || sandbox.run(1);
            sandbox.runtime.machine().for_each_workgroup(|_, _| is_looping = true);
            is_sound
        })
    };
    engines.map(run_on).fold(true, |all, it| all & it)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (mut seeds, mut rng) = (Vec::new(), Rng::with_seed(1));
    for byte in 0..GPUS.len() as u8 {
        let mut instructions = text::every_instruction(gpu(byte));
        rng.shuffle(&mut instructions);
        for group in instructions.chunks(3).step_by(4) {
            let mut seed = vec![byte, rng.u8(..) & !1, rng.u8(..), 0];
            group.iter().for_each(|instruction| instruction.encode(&mut seed));
            seeds.push(seed);
        }
    }
    // Stretches of real kernels have addresses that depend on the work-item.
    for (byte, source) in text::kernels() {
        let options = wavesmith_asm::Options { target: Some(gpu(byte)), ..Default::default() };
        let object = wavesmith_asm::assemble(&source, &options).expect("it is sound").object;
        let object = wavesmith_object::CodeObject::parse(&object).expect("it is sound");
        let sections = object.sections().expect("it is sound");
        let code = sections.iter().find(|section| section.name == b".text").expect("it has code");
        seeds.extend(
            code.bytes.chunks(128).map(|code| [&[byte, rng.u8(..) & !1, 0, 0], code].concat()),
        );
    }
    seeds
}
