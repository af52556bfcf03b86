//! A small machine that the test steps, with kernels given as instruction words.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use wavesmith_isa::Generation;
use wavesmith_machine::config::MachineConfig;
use wavesmith_machine::packet::{Command, Launch, Packet};
use wavesmith_machine::runtime::{Runtime, Stream};
use wavesmith_machine::{
    DispatchInfo, DispatchObserver, EngineKind, Instrument, Observer, Options, Precision, Reg,
    Workgroup, WorkgroupId, signal,
};
use wavesmith_memory::{AddressSpace, MissPolicy};
use wavesmith_object::KernelDescriptor;
use wavesmith_object::descriptor::{self as field, Field};

pub const KERNEL: u64 = 0x1000;
pub const S_NOP: u32 = 0xbf80_0000;
pub const CDNA: [&str; 2] = ["cdna3", "cdna4"];
pub const RDNA: [&str; 5] = ["rdna1", "rdna2", "rdna3", "rdna3_5", "rdna4"];

/// The engines that this host can run.
pub fn engines() -> impl Iterator<Item = EngineKind> {
    EngineKind::ALL.into_iter().skip(1).filter(|kind| kind.is_available())
}

/// A configuration with one shader engine.
pub fn config(arch: &str, cus: u32, slots: u32, lds_kib: u32) -> Value {
    let setting = |key, value: u32| json!({"key": key, "value": value.to_string()});
    let limits = [
        setting("num_wf_slots", slots),
        setting("sgprs_per_wf", 104),
        setting("vgprs_per_wf", 256),
        setting("lds_size_kb", lds_kib),
    ];
    let units = json!({"name": format!("cu[0:{cus}]"), "type": "compute_unit", "config": limits});
    let range = json!([{"var_name": "n", "start": 0, "end": cus}]);
    json!({"max_ticks": 10000, "num_threads": 1, "vm": {"arch": arch}, "topology": {
        "root": {"name": "soc", "type": "soc", "children": [
            {"name": "vram", "type": "gpu_memory"},
            {"name": "die", "type": "xcd", "children": [
                {"name": "l2", "type": "l2_cache"},
                {"name": "cp", "type": "command_processor"},
                {"name": "se0", "type": "shader_engine", "children": [units]}]}]},
        "links": [
            {"pattern": "die.cp.req_[n] -> die.se0.cu[n].cpl", "for_ranges": range},
            {"src": "die.se0.cu0.req", "dst": "die.l2.cpl_0", "latency": 1, "weight": 10}]}})
}

type Setup = Box<dyn Fn(&mut Workgroup) + Send>;

#[derive(Default)]
struct Recorder {
    setup: Mutex<Option<Setup>>,
    finished: Mutex<Vec<(WorkgroupId, Workgroup)>>,
}

impl Instrument for Recorder {}

impl Observer for Recorder {
    fn dispatch_started(self: Arc<Self>, _: &DispatchInfo) -> Option<Arc<dyn DispatchObserver>> {
        Some(self)
    }
}

impl DispatchObserver for Recorder {
    fn workgroup_started(&self, _: WorkgroupId, workgroup: &mut Workgroup) {
        self.setup.lock().unwrap().iter().for_each(|setup| setup(workgroup));
    }

    fn workgroup_finished(&self, id: WorkgroupId, workgroup: &mut Workgroup) {
        self.finished.lock().unwrap().push((id, workgroup.clone()));
    }
}

/// What a rig is made of.
#[derive(Clone)]
pub struct Plan {
    pub arch: &'static str,
    pub cus: u32,
    pub slots: u32,
    pub lds_kib: u32,
    pub engine: EngineKind,
    pub precision: Precision,
    pub space: AddressSpace,
}

impl Plan {
    pub fn new(arch: &'static str) -> Self {
        let (engine, space) = (EngineKind::Auto, AddressSpace::new(MissPolicy::Sparse));
        Self { arch, cus: 1, slots: 10, lds_kib: 64, engine, precision: Precision::Exact, space }
    }

    /// A rig whose steps are single instructions.
    pub fn stepping(arch: &'static str) -> Self {
        Self { precision: Precision::Step, ..Self::new(arch) }
    }

    pub fn build(self) -> Rig {
        let json = config(self.arch, self.cus, self.slots, self.lds_kib).to_string();
        let device = json.parse::<MachineConfig>().unwrap().device;
        let recorder = Arc::new(Recorder::default());
        let (engine, precision, observers) =
            (self.engine, self.precision, vec![recorder.clone() as _]);
        let options =
            Options { engine, precision, observers, statistics: true, ..Options::default() };
        let mut runtime = Runtime::stepped_in(self.space, device, &options).unwrap();
        Rig { stream: runtime.create_stream().unwrap(), runtime, recorder }
    }
}

pub struct Rig {
    pub runtime: Runtime,
    pub stream: Stream,
    recorder: Arc<Recorder>,
}

/// Stores a descriptor with `code` and `s_endpgm` after it. `fields` are ORed into the default,
/// which gives s[0:1] = 0 and s2 = the workgroup's id, and waves of the target's usual size.
pub fn write_kernel(runtime: &Runtime, address: u64, code: &[u32], fields: &[(Field, u32)]) {
    let target = runtime.device().target;
    let mut descriptor = KernelDescriptor::default();
    descriptor.set_entry_offset(KernelDescriptor::SIZE as i64);
    let defaults = [
        (field::GRANULATED_VGPR_COUNT, 7),
        (field::ACCUM_OFFSET, if target.generation() == Generation::Gfx9 { 7 } else { 0 }),
        (field::USER_SGPR_COUNT, 2),
        (field::SGPR_WORKGROUP_ID_X, 1),
        (field::WAVEFRONT_SIZE32, (target.default_wave_size().lanes() == 32).into()),
    ];
    for &(field, value) in defaults.iter().chain(fields) {
        descriptor.set(field, descriptor.get(field) | value);
    }
    let end = if target.generation() < Generation::Gfx11 { 0xbf81_0000 } else { 0xbfb0_0000u32 };
    let words = code.iter().chain([&end]).flat_map(|word| word.to_le_bytes());
    runtime
        .space()
        .write(address, &descriptor.to_bytes().into_iter().chain(words).collect::<Vec<_>>())
        .unwrap();
    runtime.space().code_changed();
}

/// A one-dimensional launch of the kernel at [`KERNEL`], in work-items.
pub fn launch(grid: u32, workgroup: u16) -> Launch {
    Launch::new(KERNEL, [grid, 1, 1], [workgroup, 1, 1])
}

/// A register's value in the first wave.
pub fn scalar(workgroup: &Workgroup, reg: Reg) -> u32 {
    workgroup.wave(0).register(reg)[0]
}

/// A VGPR's value in each lane of the first wave.
pub fn vector(workgroup: &Workgroup, index: usize) -> Vec<u32> {
    workgroup.wave(0).register(Reg::vgpr(index)).to_vec()
}

impl Rig {
    pub fn new(arch: &'static str) -> Self {
        Plan::new(arch).build()
    }

    pub fn space(&self) -> &AddressSpace {
        self.runtime.space()
    }

    pub fn kernel(self, code: &[u32], fields: &[(Field, u32)]) -> Self {
        write_kernel(&self.runtime, KERNEL, code, fields);
        self
    }

    /// Has `setup` change each workgroup before it runs.
    pub fn setup(self, setup: impl Fn(&mut Workgroup) + Send + 'static) -> Self {
        *self.recorder.setup.lock().unwrap() = Some(Box::new(setup));
        self
    }

    pub fn submit(&self, command: Command, completion: u64) {
        self.stream.submit(self.runtime.machine(), &Packet { command, completion }).unwrap();
    }

    pub fn submit_bytes(&self, bytes: [u8; 64]) {
        self.stream.submit_bytes(self.runtime.machine(), &bytes).unwrap();
    }

    pub fn step(&self) -> bool {
        self.runtime.machine().step()
    }

    /// Steps until nothing moves, and returns the workgroups that finished or the queue's error.
    pub fn settle(&self) -> Result<Vec<Workgroup>, String> {
        assert!((0..10_000).any(|_| !self.step()), "the machine does not come to rest");
        let finished = std::mem::take(&mut *self.recorder.finished.lock().unwrap());
        match self.runtime.fault() {
            Some(fault) => {
                assert!(
                    finished.is_empty() && self.resident().is_empty(),
                    "waves ran before {fault}"
                );
                Err(fault.to_string())
            }
            None => Ok(finished.into_iter().map(|(_, workgroup)| workgroup).collect()),
        }
    }

    pub fn try_run(&self, launch: Launch) -> Result<Vec<Workgroup>, String> {
        self.submit(Command::Dispatch(launch), 0);
        self.settle()
    }

    pub fn run(&self, launch: Launch) -> Vec<Workgroup> {
        self.try_run(launch).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Checks that the queue stops at its first packet, with an error that holds these texts.
    #[track_caller]
    pub fn expect_error(&self, texts: &[&str]) {
        let error = self.settle().err().expect("the queue went on");
        assert!(texts.iter().all(|text| error.contains(text)), "{texts:?} not in {error:?}");
        assert_eq!(self.read_index(), 0);
    }

    #[track_caller]
    pub fn refuses(&self, launch: Launch, texts: &[&str]) {
        self.submit(Command::Dispatch(launch), 0);
        self.expect_error(texts);
    }

    /// The workgroups that are in mid-run.
    pub fn resident(&self) -> Vec<Workgroup> {
        let mut resident = Vec::new();
        self.runtime.machine().for_each_workgroup(|_, workgroup| resident.push(workgroup.clone()));
        resident
    }

    pub fn read_index(&self) -> u64 {
        self.stream.read_index(self.runtime.machine()).unwrap()
    }

    pub fn set_signal(&self, signal: u64, value: i64) {
        self.space().store_u64(signal + signal::VALUE, value as u64).unwrap();
    }

    pub fn signal(&self, signal: u64) -> i64 {
        self.space().load_u64(signal + signal::VALUE).unwrap() as i64
    }
}
