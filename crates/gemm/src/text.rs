//! A kernel as an assembly file.

use std::fmt::{self, Write};

use wavesmith_isa::Feature;

use crate::options::join;
use crate::{ArgumentType, Kernel, StreamK};

impl Kernel {
    /// Commented assembly, which LLVM accepts too.
    pub fn assembly(&self) -> String {
        let mut text = String::new();
        self.write_assembly(&mut text).expect("a string takes any text");
        text
    }

    /// The code object.
    pub fn code_object(&self) -> Vec<u8> {
        match wavesmith_asm::assemble(&self.assembly(), &Default::default()) {
            Ok(assembled) => assembled.object,
            Err(errors) => panic!("the generated assembly is wrong: {errors}"),
        }
    }

    /// How each matrix that goes through LDS lies there, as steps from `x`, its dense offset.
    pub fn lds_layouts(&self) -> Vec<(String, String)> {
        let inputs = self.plan.shared().map(|(_, operand, shared)| (operand.name, &shared.layout));
        let output = self.plan.output.exchange.iter().map(|exchange| ("d", &exchange.layout));
        inputs
            .chain(output)
            .map(|(name, layout)| (name.to_uppercase(), layout.to_string()))
            .collect()
    }

    fn write_assembly(&self, out: &mut String) -> fmt::Result {
        let (name, target) = (&self.options().name, self.options().target);
        self.write_header(out)?;
        // Version 4 is the latest that every ROCm from 5.0 on loads. Generic targets need 6.
        let version = if target.has(Feature::Generic) { 6 } else { 4 };
        writeln!(out, "\t.amdgcn_target \"amdgcn-amd-amdhsa--{target}\"")?;
        writeln!(out, "\t.amdhsa_code_object_version {version}")?;
        writeln!(out, "\t.text\n\t.protected {name}\n\t.globl {name}\n\t.p2align 8")?;
        writeln!(out, "\t.type {name},@function\n{name}:")?;
        out.push_str(&self.function.to_assembly().expect("every instruction has an encoding"));
        writeln!(out, ".Lend:\n\t.size {name}, .Lend-{name}")?;
        // The instruction cache reads ahead, which must not run off the mapping.
        writeln!(out, "\t.p2alignl 7, {0:#x}\n\t.fill 256, 4, {0:#x}", self.filler())?;
        self.write_descriptor(out)?;
        self.write_metadata(out, version)
    }

    fn write_header(&self, out: &mut String) -> fmt::Result {
        let (options, shape) = (self.options(), &self.plan.shape);
        writeln!(out, "; D = alpha * A * B + beta * C\n;\n; wavesmith gemm {options}\n;")?;
        let [m, n, _] = shape.tile;
        let tiles = format!("ceil(m / {m}) * ceil(n / {n}) * batch");
        let grid = if options.stream_k == StreamK::None { &tiles } else { "`workgroups`" };
        writeln!(out, "; Launch {grid} workgroups of {} work-items.", shape.work_items())?;
        if options.stream_k != StreamK::None {
            let bytes = self.workspace_bytes_each();
            writeln!(
                out,
                "; `workspace` has {bytes} bytes for each, zeroed before the first launch."
            )?;
        }
        let arguments = self.arguments().iter().map(|it| format!("{} {}", it.ty.c_name(), it.name));
        writeln!(out, "; Arguments: {}", join(arguments, ", "))?;
        for (matrix, layout) in self.lds_layouts() {
            writeln!(out, "; {matrix} in LDS: {layout}")?;
        }
        writeln!(out)
    }

    pub(crate) fn kernarg_bytes(&self) -> u32 {
        self.arguments().last().map_or(0, |last| last.offset + last.ty.bytes())
    }

    fn write_descriptor(&self, out: &mut String) -> fmt::Result {
        let target = self.options().target;
        let settings = [
            ("group_segment_fixed_size", Some(self.lds_bytes())),
            ("kernarg_size", Some(self.kernarg_bytes())),
            ("user_sgpr_kernarg_segment_ptr", Some(1)),
            ("wavefront_size32", target.has(Feature::Wave32).then_some(1)),
            ("next_free_vgpr", Some(self.all_vgprs())),
            ("next_free_sgpr", Some(self.sgprs)),
            (
                "accum_offset",
                target.has(Feature::UnifiedAccumulators).then(|| self.vgprs.next_multiple_of(4)),
            ),
            ("float_denorm_mode_32", Some(3)),
        ];
        writeln!(out, "\n\t.rodata\n\t.p2align 6\n\t.amdhsa_kernel {}", self.options().name)?;
        for (name, value) in settings {
            value.map_or(Ok(()), |value| writeln!(out, "\t\t.amdhsa_{name} {value}"))?;
        }
        writeln!(out, "\t.end_amdhsa_kernel")
    }

    fn write_metadata(&self, out: &mut String, version: u32) -> fmt::Result {
        /// VCC, and on gfx9 the XNACK mask and the scratch base.
        const RESERVED_SGPRS: u32 = 6;
        let (name, target) = (&self.options().name, self.options().target);
        let items = self.plan.shape.work_items();
        writeln!(out, "\n\t.amdgpu_metadata\n---\namdhsa.version: [1, {}]", version.min(5) - 3)?;
        writeln!(out, "amdhsa.target: amdgcn-amd-amdhsa--{target}\namdhsa.kernels:")?;
        writeln!(out, "  - .name: !str {name}\n    .symbol: {name}.kd")?;
        writeln!(out, "    .reqd_workgroup_size: [{items}, 1, 1]")?;
        for (key, value) in [
            ("kernarg_segment_size", self.kernarg_bytes()),
            ("kernarg_segment_align", 8),
            ("group_segment_fixed_size", self.lds_bytes()),
            ("private_segment_fixed_size", 0),
            ("wavefront_size", self.plan.shape.lanes),
            ("max_flat_workgroup_size", items),
            ("sgpr_count", self.sgprs + RESERVED_SGPRS),
            ("vgpr_count", self.all_vgprs()),
            ("agpr_count", self.agprs),
        ] {
            writeln!(out, "    .{key}: {value}")?;
        }
        writeln!(out, "    .args:")?;
        for argument in self.arguments() {
            let (name, offset, size) = (&argument.name, argument.offset, argument.ty.bytes());
            let kind = match argument.ty {
                ArgumentType::Pointer => "global_buffer, .address_space: global".into(),
                ty => format!("by_value, .type_name: {}", ty.c_name()),
            };
            writeln!(
                out,
                "      - {{.name: !str {name}, .offset: {offset}, .size: {size}, .value_kind: {kind}}}"
            )?;
        }
        writeln!(out, "...\n\t.end_amdgpu_metadata")
    }
}
