//! The targets and kernels in a file, with their arguments, resources and occupancy.

use std::collections::HashMap;
use std::io::{self, Write};

use anyhow::{Context, Result};
use serde::Serialize;
use wavesmith_isa::{Feature, Target};
use wavesmith_machine::Device;
use wavesmith_object::metadata::KernelMetadata;
use wavesmith_object::{
    CodeObject, Entry, Kernel, SymbolKind, demangle, descriptor, is_spelt, targets_in,
};

use crate::Console;
use crate::input::Input;

/// The largest workgroup, which a kernel without metadata may be given.
const MAX_WORKGROUP_SIZE: u32 = 1024;

/// What to report.
#[derive(clap::Args)]
pub struct InfoOptions {
    /// List only the code for this target, product or family
    #[arg(long)]
    gpu: Option<Device>,

    /// List only this kernel, by symbol or by its name in the source
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
}

/// What a file holds.
#[derive(Serialize)]
pub struct FileReport {
    /// All that the file has code for, whether listed or not.
    targets: Vec<String>,
    objects: Vec<ObjectReport>,
}

#[derive(Serialize)]
struct ObjectReport {
    number: usize,
    target: String,
    version: u8,
    bytes: usize,
    kernels: Vec<KernelReport>,
}

#[derive(Serialize)]
struct KernelReport {
    name: String,
    symbol: String,
    code_bytes: Option<u64>,
    wave_size: u32,
    max_workgroup_size: u32,
    /// What the compiler counted; absent without metadata.
    vgprs: Option<u32>,
    agprs: Option<u32>,
    sgprs: Option<u32>,
    vgpr_spills: Option<u32>,
    sgpr_spills: Option<u32>,
    /// What the descriptor makes the hardware set aside.
    allocated_vgprs: u32,
    lds_bytes: u32,
    scratch_bytes: u32,
    uses_dynamic_stack: bool,
    occupancy: OccupancyReport,
    kernarg_bytes: u32,
    arguments: Vec<ArgumentReport>,
}

#[derive(Serialize)]
struct OccupancyReport {
    waves_per_simd: u32,
    max_waves_per_simd: u32,
    limited_by: &'static str,
}

#[derive(Serialize)]
struct ArgumentReport {
    offset: u32,
    size: u32,
    kind: String,
    #[serde(rename = "type")]
    type_name: Option<String>,
    name: Option<String>,
}

impl KernelReport {
    fn new(
        kernel: &Kernel,
        metadata: Option<&KernelMetadata>,
        code_bytes: Option<u64>,
        target: Target,
    ) -> Self {
        let settings = &kernel.descriptor;
        let required_size = metadata
            .and_then(|metadata| metadata.required_workgroup_size)
            .map(|size| size.into_iter().fold(1, u32::saturating_mul));
        let workgroup_size = required_size
            .or(metadata.and_then(|metadata| metadata.max_workgroup_size))
            .unwrap_or(MAX_WORKGROUP_SIZE);
        let resources = settings.resources(target, metadata.map(|it| it.sgprs), workgroup_size);
        let occupancy = target.occupancy(&resources);
        let arguments =
            metadata.iter().flat_map(|metadata| metadata.arguments.iter().flatten()).cloned();
        Self {
            name: demangle(&kernel.name),
            symbol: kernel.name.clone(),
            code_bytes,
            wave_size: resources.wave_size.lanes(),
            max_workgroup_size: workgroup_size,
            vgprs: metadata.map(|metadata| metadata.vgprs),
            agprs: metadata
                .filter(|_| target.has(Feature::Accumulators))
                .map(|metadata| metadata.agprs),
            sgprs: metadata.map(|metadata| metadata.sgprs),
            vgpr_spills: metadata.map(|metadata| metadata.vgpr_spills),
            sgpr_spills: metadata.map(|metadata| metadata.sgpr_spills),
            allocated_vgprs: resources
                .vgprs
                .next_multiple_of(target.vgpr_allocation_granule(resources.wave_size)),
            lds_bytes: resources.lds_bytes,
            scratch_bytes: settings.get(descriptor::PRIVATE_SEGMENT_FIXED_SIZE),
            uses_dynamic_stack: settings.has(descriptor::USES_DYNAMIC_STACK),
            occupancy: OccupancyReport {
                waves_per_simd: occupancy.waves_per_simd,
                max_waves_per_simd: target.max_waves_per_simd(),
                limited_by: occupancy.limit.name(),
            },
            kernarg_bytes: metadata
                .map_or(settings.get(descriptor::KERNARG_SIZE), |metadata| metadata.kernarg_bytes),
            arguments: arguments
                .map(|argument| ArgumentReport {
                    offset: argument.offset,
                    size: argument.size,
                    kind: argument.kind,
                    type_name: argument.type_name,
                    name: argument.name,
                })
                .collect(),
        }
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let count = |count: Option<u32>, what| count.map(|count| format!("{count} {what}"));
        let spills = |count: Option<u32>, what| {
            count.filter(|&count| count != 0).map(|count| format!("{count} {what} spilled"))
        };
        let registers = [
            count(self.vgprs, "VGPRs"),
            count(self.agprs.filter(|&count| count != 0), "AGPRs"),
            count(self.sgprs, "SGPRs"),
            count(Some(self.allocated_vgprs), "VGPRs allocated"),
            spills(self.vgpr_spills, "VGPRs"),
            spills(self.sgpr_spills, "SGPRs"),
        ];
        let OccupancyReport { waves_per_simd, max_waves_per_simd, limited_by } = self.occupancy;
        writeln!(out, "\n  {}", self.name.escape_debug())?;
        if self.name != self.symbol {
            writeln!(out, "    symbol     {}", self.symbol.escape_debug())?;
        }
        if let Some(bytes) = self.code_bytes {
            writeln!(out, "    code       {bytes} bytes")?;
        }
        writeln!(
            out,
            "    workgroup  up to {} work-items, wave{}",
            self.max_workgroup_size, self.wave_size
        )?;
        writeln!(
            out,
            "    registers  {}",
            registers.into_iter().flatten().collect::<Vec<_>>().join(", ")
        )?;
        writeln!(out, "    LDS        {} bytes", self.lds_bytes)?;
        let stack = if self.uses_dynamic_stack { ", and a stack of unknown depth" } else { "" };
        writeln!(out, "    scratch    {} bytes per lane{stack}", self.scratch_bytes)?;
        writeln!(
            out,
            "    occupancy  {waves_per_simd} of {max_waves_per_simd} waves per SIMD, limited by {limited_by}"
        )?;
        writeln!(out, "    arguments  {} bytes", self.kernarg_bytes)?;
        for ArgumentReport { offset, size, kind, type_name, name } in &self.arguments {
            let declaration = [type_name, name]
                .into_iter()
                .flatten()
                .map(|text| text.escape_debug().to_string())
                .collect::<Vec<_>>()
                .join(" ");
            let line = format!(
                "{offset:>10} +{size:<4} {:<26} {declaration}",
                kind.escape_debug().to_string()
            );
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

impl FileReport {
    /// Writes it as text.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "targets: {}", self.targets.join(", "))?;
        for ObjectReport { number, target, version, bytes, kernels } in &self.objects {
            let plural = if kernels.len() == 1 { "" } else { "s" };
            writeln!(
                out,
                "\ncode object {number}: {target}, version {version}, {bytes} bytes, {} kernel{plural}",
                kernels.len()
            )?;
            kernels.iter().try_for_each(|kernel| kernel.write(out))?;
        }
        Ok(())
    }
}

impl InfoOptions {
    /// Reports on `input`.
    pub fn describe(&self, input: Input, console: &dyn Console) -> Result<FileReport> {
        let input = input.into_code(self.gpu.as_ref().map(|gpu| gpu.target), console)?;
        self.report(&input).with_context(|| input.name())
    }

    fn report(&self, input: &Input) -> Result<FileReport> {
        let entries = input.objects(self.gpu.as_ref().map(|gpu| gpu.target))?;
        let mut objects = (1..)
            .zip(&entries)
            .map(|(number, entry)| self.object_report(number, entry))
            .collect::<Result<Vec<_>>>()?;
        if let Some(name) = &self.kernel {
            objects.retain(|object| !object.kernels.is_empty());
            anyhow::ensure!(!objects.is_empty(), "it has no kernel {name:?}");
        }
        Ok(FileReport {
            targets: targets_in(input)?.iter().map(ToString::to_string).collect(),
            objects,
        })
    }

    fn object_report(&self, number: usize, entry: &Entry) -> Result<ObjectReport> {
        let object = CodeObject::parse(&entry.bytes)?;
        let (metadata, symbols) = (object.metadata()?, object.symbols()?);
        let described: HashMap<_, _> = metadata
            .kernels
            .iter()
            .map(|kernel| (kernel.symbol.trim_end_matches(".kd"), kernel))
            .collect();
        let functions =
            symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Function && symbol.size != 0);
        let sizes: HashMap<_, _> =
            functions.map(|symbol| (symbol.name.as_str(), symbol.size)).collect();
        let kernels = object.kernels()?;
        let wanted = kernels
            .iter()
            .filter(|kernel| self.kernel.as_ref().is_none_or(|name| is_spelt(&kernel.name, name)));
        let report = |kernel: &Kernel| {
            KernelReport::new(
                kernel,
                described.get(&*kernel.name).copied(),
                sizes.get(&*kernel.name).copied(),
                object.target(),
            )
        };
        Ok(ObjectReport {
            number,
            target: object.target_id().to_string(),
            version: object.version(),
            bytes: entry.bytes.len(),
            kernels: wanted.map(report).collect(),
        })
    }
}
