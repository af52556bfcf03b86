//! A machine that its caller steps.

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use wavesmith_isa::Feature;
use wavesmith_machine::config::{MachineConfig, Program, ProgramDispatch};
use wavesmith_machine::packet::{Command, Launch, Packet};
use wavesmith_machine::runtime::{self, Config, Module, Runtime, Stream, Value};
use wavesmith_machine::{Checkpoint, Device, Options, Precision};
use wavesmith_memory::{AddressSpace, MissPolicy};
use wavesmith_object::{
    CodeObject, KernelDescriptor, code_objects, descriptor, map_file, targets_in,
};
use wavesmith_output::OutputFile;

use crate::status::*;

#[derive(Serialize, Deserialize)]
struct Settings {
    device: Device,
    /// Bare machine code has no other way to get memory.
    is_sparse: bool,
    is_clocked: bool,
    max_steps: u64,
}

/// What a checkpoint needs besides the machine.
#[derive(Serialize, Deserialize)]
struct Saved {
    settings: Settings,
    stream: Stream,
    /// Each loaded code object's address and file.
    objects: Vec<(u64, ByteBuf)>,
}

pub(super) struct Standalone {
    pub runtime: Runtime,
    modules: Vec<Module>,
    saved: Saved,
}

pub(super) fn checked<T>(result: std::result::Result<T, runtime::Error>) -> Result<T> {
    use runtime::Error::*;
    result.or_else(|error| match error {
        Object(_) | Target { .. } => fail(ROCJITSU_STATUS_INVALID_CODE_OBJECT, error),
        Memory(..) | QueueFull => fail(ROCJITSU_STATUS_OUT_OF_RESOURCES, error),
        Access(_) | NoKernel(_) | Arguments(_) => fail(ROCJITSU_STATUS_INVALID_ARGUMENT, error),
        _ => fail(ROCJITSU_STATUS_ERROR, error),
    })
}

impl Settings {
    fn runtime(&self) -> Result<Runtime> {
        let precision = if self.is_clocked { Precision::Step } else { Precision::Live };
        let policy = if self.is_sparse { MissPolicy::Sparse } else { MissPolicy::Fault };
        let options = Options { precision, ..Options::default() };
        checked(Runtime::stepped_in(AddressSpace::new(policy), self.device.clone(), &options))
    }
}

impl Standalone {
    pub fn new(config: &MachineConfig) -> Result<Self> {
        let &MachineConfig { is_clocked, max_steps, .. } = config;
        let is_sparse = !config.programs.is_empty();
        let settings = Settings { device: config.device.clone(), is_sparse, is_clocked, max_steps };
        let mut runtime = settings.runtime()?;
        let saved =
            Saved { settings, stream: checked(runtime.create_stream())?, objects: Vec::new() };
        let mut standalone = Self { runtime, modules: Vec::new(), saved };
        config.programs.iter().try_for_each(|program| standalone.start(program))?;
        Ok(standalone)
    }

    fn start(&mut self, program: &Program) -> Result {
        let path = &program.binary_path;
        let file = map_file(path).map_err(|error| format!("{}: {error}", path.display()));
        let file = file.or_status(ROCJITSU_STATUS_INVALID_FILE)?;
        self.runtime.space().write(program.base_addr, &file).or_status(ROCJITSU_STATUS_ERROR)?;
        for dispatch in &program.dispatches {
            let launch = self.describe(dispatch)?;
            self.submit(launch)?;
        }
        Ok(())
    }

    /// Gives bare code a descriptor, with s[0:1] = 0 and the workgroup's id after them.
    fn describe(&mut self, dispatch: &ProgramDispatch) -> Result<Launch> {
        let target = self.runtime.device().target;
        let wave_size = target.default_wave_size();
        let vgprs = if dispatch.vgprs_per_wf == 0 { 256 } else { dispatch.vgprs_per_wf.into() };
        let granules = u32::div_ceil(vgprs, target.vgpr_granule(wave_size));
        let size = u32::from(dispatch.wfs_per_workgroup) * wave_size.lanes();
        let Some(grid) = dispatch.workgroup_count.checked_mul(size).filter(|_| granules <= 64)
        else {
            return fail(
                ROCJITSU_STATUS_INVALID_ARGUMENT,
                "a dispatch has too many work-items or VGPRs",
            );
        };
        let address = checked(self.runtime.allocate(KernelDescriptor::SIZE as u64))?;
        let mut kernel = KernelDescriptor::default();
        kernel.set_entry_offset(dispatch.kernel_entry_pc.wrapping_sub(address) as i64);
        kernel.set(descriptor::GRANULATED_VGPR_COUNT, granules - 1);
        kernel.set(descriptor::USER_SGPR_COUNT, 2);
        kernel.set(descriptor::SGPR_WORKGROUP_ID_X, 1);
        kernel.set(descriptor::WAVEFRONT_SIZE32, (wave_size.lanes() == 32).into());
        if target.has(Feature::UnifiedAccumulators) {
            kernel.set(descriptor::ACCUM_OFFSET, 63);
        }
        self.runtime.space().write(address, &kernel.to_bytes()).or_status(ROCJITSU_STATUS_ERROR)?;
        let lds_bytes = self.runtime.device().lds_bytes;
        Ok(Launch { lds_bytes, ..Launch::new(address, [grid, 1, 1], [size as u16, 1, 1]) })
    }

    fn submit(&self, launch: Launch) -> Result {
        let packet = Packet { command: Command::Dispatch(launch), completion: 0 };
        checked(self.saved.stream.submit(self.runtime.machine(), &packet))
    }

    /// Loads the code objects in `file` that are for this GPU.
    pub fn load(&mut self, file: &[u8]) -> Result {
        let invalid = ROCJITSU_STATUS_INVALID_CODE_OBJECT;
        let (device, held) = (self.runtime.device(), targets_in(file).or_status(invalid)?);
        let chosen = device.best_code(&held).or_status(invalid)?;
        for entry in code_objects(file, |id| id == chosen).or_status(invalid)? {
            let module =
                checked(self.runtime.load(&CodeObject::parse(&entry.bytes).or_status(invalid)?))?;
            self.saved.objects.push((module.base, entry.bytes.into_owned().into()));
            self.modules.push(module);
        }
        Ok(())
    }

    pub fn launch(&mut self, name: &str, config: &Config, values: &[Value]) -> Result {
        let module =
            self.modules.iter().rfind(|module| module.kernels.iter().any(|k| k.name == name));
        let module = checked(module.ok_or_else(|| runtime::Error::NoKernel(name.into())))?;
        let launch = checked(self.runtime.prepare(module, name, config, values))?;
        self.submit(launch)
    }

    pub fn step(&self) -> Result<bool> {
        let moved = self.runtime.machine().step();
        self.runtime.fault().map_or(Ok(moved), |fault| fail(ROCJITSU_STATUS_ERROR, fault))
    }

    pub fn max_steps(&self) -> u64 {
        Some(self.saved.settings.max_steps).filter(|&steps| steps > 0).unwrap_or(u64::MAX)
    }

    pub fn save(&self, path: &Path) -> Result {
        let save = || -> std::result::Result<(), Box<dyn std::error::Error>> {
            let mut checkpoint = self.runtime.machine().checkpoint()?;
            checkpoint.attachment = rmp_serde::to_vec(&self.saved)?;
            let mut file = OutputFile::create(path).map_err(|error| format!("{error:#}"))?;
            checkpoint.write(BufWriter::new(&mut file))?;
            Ok(file.commit().map_err(|error| format!("{error:#}"))?)
        };
        save().or_status(ROCJITSU_STATUS_ERROR)
    }

    pub fn restore(path: &Path) -> Result<Self> {
        let invalid = ROCJITSU_STATUS_INVALID_FILE;
        let checkpoint = Checkpoint::read(BufReader::new(File::open(path).or_status(invalid)?))
            .or_status(invalid)?;
        let saved: Saved = rmp_serde::from_slice(&checkpoint.attachment).or_status(invalid)?;
        let mut runtime = saved.settings.runtime()?;
        checked(runtime.restore(&checkpoint))?;
        let module = |(base, bytes): &(u64, ByteBuf)| Module::at(*base, &CodeObject::parse(bytes)?);
        let modules = checked(saved.objects.iter().map(module).collect())?;
        Ok(Self { runtime, modules, saved })
    }
}
