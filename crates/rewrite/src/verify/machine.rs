//! One wave in one code object, run from one address to another.

use std::sync::Arc;

use wavesmith_engine::{Engine, EngineKind, Outcome, Precision, Shape, Worker, Workgroup};
use wavesmith_memory::{AddressSpace, MissPolicy};
use wavesmith_object::CodeObject;
use wavesmith_semantics::{Context, Mode, Reg, VectorRegisters};

use crate::program::{WAVE_SIZE, target};
use crate::{Result, Stepping};

pub const LANES: usize = 32;
/// The address and size of the only memory besides the code.
pub const DATA: u64 = 0x7000_0000_0000;
pub const DATA_BYTES: usize = 64 << 10;
/// The scalar registers up to SCC, which are all that code can see.
pub const SCALARS: usize = Reg::SCC.index() + 1;

/// Long jumps carry into the high half of an address here.
const LOAD_ADDRESS: u64 = 0x1_ffff_0000;
const MOST_STEPS: usize = 10_000;

/// All that a wave can see or change.
#[derive(Clone)]
pub struct State {
    pub scalars: [u32; SCALARS],
    pub mode: u32,
    pub vgprs: Vec<[u32; LANES]>,
    pub lds: Vec<u8>,
    pub data: Vec<u8>,
}

impl State {
    pub fn exec(&self) -> u32 {
        self.scalars[Reg::EXEC.index()]
    }
}

pub struct Machine {
    stepping: Stepping,
    space: AddressSpace,
    worker: Worker,
    group: Option<Workgroup>,
}

impl Machine {
    pub fn new(object: &CodeObject, stepping: Stepping) -> Result<Self> {
        let (space, segments) = (AddressSpace::new(MissPolicy::Fault), object.segments()?);
        let size = segments.iter().map(|segment| segment.address + segment.size).max().unwrap_or(0);
        for (start, size) in [(LOAD_ADDRESS, size.max(1)), (DATA, DATA_BYTES as u64)] {
            space.allocate(start, size, true).map_err(wavesmith_object::Error::from)?;
        }
        // Each instruction runs only a few times.
        let engine = Engine::new(EngineKind::Interpreter).expect("every host can interpret");
        let worker = Worker::new(Arc::new(engine), space.view());
        let machine = Self { stepping, space, worker, group: None };
        segments.iter().for_each(|segment| machine.write(segment.address, segment.bytes));
        Ok(machine)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) {
        self.space.write(LOAD_ADDRESS + address, bytes).expect("the whole image is mapped");
    }

    pub fn read(&self, address: u64, len: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.space.read(LOAD_ADDRESS + address, &mut bytes).ok().map(|()| bytes)
    }

    /// Takes `state` from the one address to the other, or says why the wave never gets there.
    pub fn run(
        &mut self,
        state: &mut State,
        from: u64,
        to: u64,
    ) -> std::result::Result<(), String> {
        let count = state.vgprs.len() as u16;
        let registers = VectorRegisters { count, first_accumulator: count };
        let shape = Shape {
            context: Context {
                target: target(),
                wave_size: WAVE_SIZE,
                registers,
                stepping: self.stepping,
                exact_matrices: false,
            },
            precision: Precision::Step,
            waves: 1,
            lds_bytes: state.lds.len() as u32,
            scratch_bytes: 0,
            named_barriers: 0,
            has_dynamic_vgprs: false,
        };
        self.group.take_if(|group| *group.shape() != shape);
        let group = self.group.get_or_insert_with(|| Workgroup::new(shape));
        group.start(1);
        group.lds_mut().copy_from_slice(&state.lds);
        self.space.write(DATA, &state.data).expect("the data is mapped");
        let mut wave = group.wave_mut(0);
        wave.scalars_mut()[..SCALARS].copy_from_slice(&state.scalars);
        for (index, lanes) in state.vgprs.iter().enumerate() {
            wave.register_mut(Reg::vgpr(index)).copy_from_slice(lanes);
        }
        wave.set_mode(Mode(state.mode.into()));
        wave.set_pc(LOAD_ADDRESS + from);

        let mut steps = 0..MOST_STEPS;
        while group.wave(0).pc() != LOAD_ADDRESS + to {
            steps.next().ok_or("the wave does not come back")?;
            let at = |pc: u64| pc.wrapping_sub(LOAD_ADDRESS);
            match self.worker.run(group) {
                Ok(Outcome::Finished) => return Err("the wave ends".into()),
                Ok(_) => {}
                Err(fault) => {
                    return Err(format!("the wave faults at {:#x}: {fault}", at(fault.pc)));
                }
            }
        }

        let wave = group.wave(0);
        state.scalars.copy_from_slice(&wave.scalars()[..SCALARS]);
        for (index, lanes) in state.vgprs.iter_mut().enumerate() {
            lanes.copy_from_slice(wave.register(Reg::vgpr(index)));
        }
        state.mode = wave.mode().0 as u32;
        state.lds.copy_from_slice(group.lds());
        self.space.read(DATA, &mut state.data).expect("the data is mapped");
        Ok(())
    }
}
