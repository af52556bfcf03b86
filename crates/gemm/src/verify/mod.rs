//! Running a kernel on the emulator, to check its results and the model of its LDS addresses.

mod data;
mod reference;

use std::collections::BTreeMap;

pub use data::Codec;
use wavesmith_isa::{Encoding, Field, Role, decode};
use wavesmith_machine::packet::{Command, Launch, Packet};
use wavesmith_machine::runtime::{self, Config, Module, Runtime, Value};
use wavesmith_machine::{Device, EngineKind, Precision, Reg, Workgroup};
use wavesmith_object::CodeObject;

use self::data::Extent;
use self::reference::Reference;
use crate::arguments::matrix_arguments;
use crate::emit::tail::RAGGED_RESERVE;
use crate::error::require;
use crate::{ArgumentType, Kernel, LdsInstruction, Limit, Problem};

/// The reference holds each element as a double, and does each multiplication in turn.
const MAX_ELEMENTS: u128 = 1 << 28;
const MAX_PRODUCTS: u128 = 1 << 37;
/// Up to here, sums of the made-up elements stay exact.
const MAX_DEPTH: u32 = 1 << 18;

/// Why a kernel was not found to be right.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages explain the variants and their fields")]
pub enum VerifyError {
    #[error(transparent)]
    Problem(#[from] Limit),
    #[error(transparent)]
    Run(#[from] runtime::Error),
    #[error(
        "{wrong} elements of D are wrong; the first, in row {row} and column {column} of batch \
         {batch}, is {found} instead of {expected}"
    )]
    Wrong { wrong: u64, batch: usize, row: usize, column: usize, expected: f64, found: f64 },
    #[error("byte {0} from the start of D lies between its columns, and was overwritten")]
    Overwritten(usize),
    #[error("StreamK's workspace is not ready for another launch")]
    Workspace,
    #[error(
        "work-item {work_item} uses LDS address {found} at offset {offset:#x}, where the model has \
         {modelled:?}"
    )]
    Address { offset: u32, work_item: usize, modelled: Option<u32>, found: u32 },
    #[error("a wave never reached the LDS instruction at offset {0:#x}")]
    NotReached(u32),
}

/// A launch that is ready to run.
struct Prepared {
    module: Module,
    launch: Launch,
    d: u64,
    workspace: u64,
}

impl Kernel {
    /// Runs `object`, which holds this kernel, on made-up matrices, and compares D with a plain
    /// product. Each buffer has its exact size, so a stray access is an error too.
    pub fn verify(
        &self,
        object: &[u8],
        problem: &Problem,
        options: &wavesmith_machine::Options,
    ) -> Result<(), VerifyError> {
        check_size(problem)?;
        let geometry = self.geometry(problem)?;
        if geometry.workgroups == 0 {
            return Ok(());
        }
        let reference = Reference::new(self.options(), problem);
        let mut runtime = Runtime::assisted(Device::for_target(self.options().target), options)?;
        let prepared = self.prepare(&mut runtime, object, problem, &reference)?;
        runtime.run(&prepared.launch, None)?;
        let mut d = reference.d.blank();
        runtime.space().read(prepared.d, &mut d).map_err(runtime::Error::from)?;
        reference.check(d)?;
        let slot_bytes = crate::emit::stream_k::slot_bytes(&self.plan) as usize;
        for flag in
            (prepared.workspace..).take(geometry.workspace_bytes as usize).step_by(slot_bytes)
        {
            if runtime.space().load_u32(flag).map_err(runtime::Error::from)? != 0 {
                return Err(VerifyError::Workspace);
            }
        }
        Ok(())
    }

    /// Steps a workgroup through every LDS instruction of `object`, and compares the address of each
    /// work-item with the [`lds_report`](Self::lds_report).
    pub fn verify_lds_model(&self, object: &[u8]) -> Result<(), VerifyError> {
        // That is both halves of the main loop, and all of the tail.
        let [m, n, k] = self.plan.shape.tile;
        let size = [m, n, 2 * k + (RAGGED_RESERVE + 1).next_multiple_of(k) - 1];
        let problem = Problem { workgroups: Some(1), ..Problem::new(size) };
        let (engine, precision) = (EngineKind::Interpreter, Precision::Step);
        let options = wavesmith_machine::Options { engine, precision, ..Default::default() };
        let mut runtime = Runtime::stepped(Device::for_target(self.options().target), &options)?;
        let reference = Reference::new(self.options(), &problem);
        let Prepared { module, launch, .. } =
            self.prepare(&mut runtime, object, &problem, &reference)?;
        let entry = launch.kernel.wrapping_add_signed(module.kernels[0].descriptor.entry_offset());

        let report = self.lds_report();
        let mut watch = Watch::new(self, &runtime, entry, &report.instructions)?;
        let (stream, completion) = (runtime.create_stream()?, runtime.create_signal(1)?);
        stream.submit(
            runtime.machine(),
            &Packet { command: Command::Dispatch(launch), completion },
        )?;
        while runtime.machine().step() {
            let mut outcome = Ok(());
            runtime.machine().for_each_workgroup(|_, workgroup| outcome = watch.look(workgroup));
            outcome?;
        }
        runtime.wait(completion, None)?;
        let all_waves = u64::MAX >> (64 - self.plan.shape.wave_count());
        let missed = watch.places.values().find(|place| place.waves_seen != all_waves);
        missed.map_or(Ok(()), |place| Err(VerifyError::NotReached(place.offset)))
    }

    fn prepare(
        &self,
        runtime: &mut Runtime,
        object: &[u8],
        problem: &Problem,
        reference: &Reference,
    ) -> Result<Prepared, VerifyError> {
        let geometry = self.geometry(problem)?;
        let module = runtime.load(&CodeObject::parse(object).map_err(runtime::Error::from)?)?;
        let workspace = runtime.allocate(geometry.workspace_bytes.max(1))?;
        let [m, n, k] = problem.size.map(u64::from);
        let [scale_a, scale_b] = problem.single_scales.map(u64::from);
        let (batch, workgroups) = (problem.batch.into(), geometry.workgroups.into());
        let names = ["m", "n", "k", "batch", "scale_a", "scale_b", "workspace", "workgroups"];
        let numbers = [m, n, k, batch, scale_a, scale_b, workspace, workgroups];
        let mut numbers: BTreeMap<_, _> =
            names.map(String::from).into_iter().zip(numbers).collect();

        let mut upload = |name, extent: Extent, bytes: &[u8]| {
            let address = if bytes.is_empty() { 0 } else { runtime.upload(bytes)? };
            let values = [address, extent.leading as u64, extent.stride as u64];
            numbers.extend(matrix_arguments(name).into_iter().zip(values));
            Ok::<_, runtime::Error>(address)
        };
        let ([a, b], [scale_a, scale_b]) = (&reference.factors, &reference.scales);
        let inputs = [Some(a), Some(b), Some(&reference.c), scale_a.as_ref(), scale_b.as_ref()];
        for (name, matrices) in ["a", "b", "c", "scale_a", "scale_b"].into_iter().zip(inputs) {
            matrices.map(|it| upload(name, it.extent, &it.bytes)).transpose()?;
        }
        let d = upload("d", reference.d, &reference.d.blank())?;

        let value = |argument: &crate::Argument| {
            let factor = if argument.name == "alpha" { reference.alpha } else { reference.beta };
            match argument.ty {
                ArgumentType::F64 => Value::Float(factor.to_le_bytes().into()),
                ArgumentType::F32 => Value::Float((factor as f32).to_le_bytes().into()),
                ArgumentType::I32 => Value::Integer((factor as i32).to_le_bytes().into()),
                ty => Value::Integer(
                    numbers[&argument.name].to_le_bytes()[..ty.bytes() as usize].into(),
                ),
            }
        };
        let values: Vec<_> = self.arguments().iter().map(value).collect();
        let config =
            Config::new([geometry.workgroups, 1, 1], [geometry.workgroup_size as u16, 1, 1]);
        let launch = runtime.prepare(&module, &self.options().name, &config, &values)?;
        Ok(Prepared { module, launch, d, workspace })
    }
}

fn check_size(problem: &Problem) -> Result<(), Limit> {
    let [m, n, k] = problem.size.map(|size| u128::from(size) + u128::from(problem.slack));
    let batch = u128::from(problem.batch);
    require!(
        batch * (m * k + n * k + m * n) <= MAX_ELEMENTS
            && batch * m * n * k <= MAX_PRODUCTS
            && problem.size[2] <= MAX_DEPTH,
        "a verification can have 2^28 elements in A, B and C, 2^37 multiplications, and a K of 2^18"
    );
    let are_finite = [problem.alpha, problem.beta].iter().all(|&it| (it as f32).is_finite());
    require!(are_finite, "a verification needs an alpha and a beta that are finite in f32");
    Ok(())
}

/// An LDS instruction as it was decoded from the loaded code.
struct Place<'a> {
    offset: u32,
    address: Reg,
    immediate: u32,
    model: Option<&'a LdsInstruction>,
    waves_seen: u64,
}

/// The LDS instructions of a kernel, by their addresses.
struct Watch<'a> {
    places: BTreeMap<u64, Place<'a>>,
    waves: usize,
}

impl<'a> Watch<'a> {
    fn new(
        kernel: &Kernel,
        runtime: &Runtime,
        entry: u64,
        models: &'a [LdsInstruction],
    ) -> Result<Self, VerifyError> {
        let target = kernel.options().target;
        let mut code = vec![0; kernel.code_bytes() as usize];
        runtime.space().read(entry, &mut code).map_err(runtime::Error::from)?;
        let (mut places, mut offset) = (BTreeMap::new(), 0);
        while let Ok(instruction) =
            decode(target, target.default_wave_size(), &code[offset as usize..])
        {
            let address = instruction.operand(Role::Vaddr).and_then(|operand| operand.register());
            if let Some(address) = address.filter(|_| instruction.encoding() == Encoding::Ds) {
                let place = Place {
                    offset,
                    address: Reg::vgpr(address.index.into()),
                    immediate: instruction.field(Field::Offset).unwrap_or(0) as u32,
                    model: models.iter().find(|model| model.offset == offset),
                    waves_seen: 0,
                };
                places.insert(entry + u64::from(offset), place);
            }
            offset += instruction.size() as u32;
        }
        let stray =
            models.iter().find(|model| !places.contains_key(&(entry + u64::from(model.offset))));
        stray.map_or(Ok(()), |model| Err(VerifyError::NotReached(model.offset)))?;
        Ok(Self { places, waves: kernel.plan.shape.wave_count() as usize })
    }

    /// Compares the addresses of each wave that is about to access LDS.
    fn look(&mut self, workgroup: &Workgroup) -> Result<(), VerifyError> {
        for index in 0..self.waves {
            let wave = workgroup.wave(index);
            let Some(place) = self.places.get_mut(&wave.pc()) else { continue };
            let lanes = wave.register(place.address);
            for (work_item, address) in (index * lanes.len()..).zip(lanes) {
                let found = address.wrapping_add(place.immediate);
                let modelled = place.model.map(|model| model.base + model.addresses[work_item]);
                if modelled != Some(found) {
                    return Err(VerifyError::Address {
                        offset: place.offset,
                        work_item,
                        modelled,
                        found,
                    });
                }
            }
            place.waves_seen |= 1 << index;
        }
        Ok(())
    }
}
