//! Building kernels with LLVM, and running them.

use std::fs;
use std::process::Command;

use wavesmith_machine::runtime::{Config, Runtime, Value};
use wavesmith_machine::{Device, EngineKind};
use wavesmith_object::CodeObject;
use wavesmith_rewrite::{Options, Patch, Placement, Rewritten, Stepping, rewrite, verify};

/// The VGPRs that a test kernel loads at its start and stores at its end, from v4 on.
const VGPRS: usize = 96;
pub const BUFFER_BYTES: usize = VGPRS * 4 * 32;

/// Runs a tool on one file, and gives what it writes to `out` or else prints. It must not warn.
fn run_tool(command: &str, name: &str, input: &[u8]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), input).unwrap();
    let mut words = command.split(' ');
    let mut tool = Command::new(words.next().unwrap());
    let output =
        tool.args(words).arg(name).current_dir(&folder).output().expect("LLVM 22 is installed");
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && complaints.is_empty(), "{command}: {complaints}");
    fs::read(folder.path().join("out")).unwrap_or(output.stdout)
}

/// Assembles and links. A `|` ends a line.
pub fn link(source: &str) -> Vec<u8> {
    let command = "clang-22 -target amdgcn-amd-amdhsa -mcpu=gfx1250 -nostdlib -o out";
    run_tool(command, "in.s", source.replace('|', "\n").as_bytes())
}

pub fn disassembly(object: &[u8]) -> String {
    String::from_utf8(run_tool("llvm-objdump-22 -d", "in", object)).unwrap()
}

pub fn headers(object: &[u8]) -> String {
    String::from_utf8(run_tool("llvm-readelf-22 --all --wide", "in", object)).unwrap()
}

/// A kernel `k` of one wave, around some code.
///
/// The code finds the buffer's address in `s[2:3]`, the lane times 16 in v1 and the buffer's
/// contents in v4 to v99. Those registers are stored back afterwards. LDS starts as a copy too.
#[derive(Clone)]
pub struct Kernel {
    pub code: String,
    /// Follows the kernel in its section.
    pub after: String,
    pub vgprs: u32,
    pub sgprs: u32,
    pub workgroup: u32,
}

impl Kernel {
    pub fn new(code: &str) -> Self {
        Self { code: code.into(), after: String::new(), vgprs: 100, sgprs: 24, workgroup: 32 }
    }

    pub fn link(&self) -> Vec<u8> {
        let Self { code, after, vgprs, sgprs, workgroup } = self;
        let each = |line: fn(String, usize) -> String| -> String {
            let quad = |index: usize| format!("v[{}:{}]", 4 + 4 * index, 7 + 4 * index);
            (0..VGPRS / 4).map(|index| line(quad(index), 512 * index)).collect()
        };
        let loads = each(|quad, at| format!("global_load_b128 {quad}, v1, s[2:3] offset:{at}|"));
        let fills = each(|quad, at| format!("ds_store_b128 v1, {quad} offset:{at}|"));
        let stores = each(|quad, at| format!("global_store_b128 v1, {quad}, s[2:3] offset:{at}|"));
        link(&format!(
            ".globl k|.p2align 8|.type k,@function|k:
            s_load_b64 s[2:3], s[0:1], 0|v_lshlrev_b32 v1, 4, v0|s_wait_kmcnt 0
            {loads} s_wait_loadcnt 0|{fills}
            {code}
            s_wait_idle|{stores} s_endpgm|.size k, .-k
            {after}
            .rodata|.p2align 6|.amdhsa_kernel k
            .amdhsa_next_free_vgpr {vgprs}|.amdhsa_next_free_sgpr {sgprs}
            .amdhsa_user_sgpr_kernarg_segment_ptr 1|.amdhsa_kernarg_size 8
            .amdhsa_group_segment_fixed_size 300000|.amdhsa_inst_pref_size 9|.end_amdhsa_kernel
            .amdgpu_metadata\n{{amdhsa.version: [1, 2], amdhsa.kernels: [{{.name: k, .symbol: k.kd,
            .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer}}], .gfx1250_revision: B0,
            .kernarg_segment_size: 8, .kernarg_segment_align: 8, .group_segment_fixed_size: 300000,
            .private_segment_fixed_size: 0, .wavefront_size: 32, .sgpr_count: {sgprs},
            .vgpr_count: {vgprs}, .max_flat_workgroup_size: {workgroup}}}]}}\n.end_amdgpu_metadata"
        ))
    }
}

/// Bytes that are small numbers with few digits in every 8-bit format, so that sums are exact.
pub fn tame_bytes() -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..BUFFER_BYTES).map(|_| rng.u8(..) & 0x87 | 0x38).collect()
}

pub fn random_bytes() -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(2);
    (0..BUFFER_BYTES).map(|_| rng.u8(..)).collect()
}

/// Launches `k`, and gives the buffer afterwards, or the fault.
pub fn run(object: &[u8], stepping: Stepping, input: &[u8]) -> Result<Vec<u8>, String> {
    let device = Device { stepping, .."gfx1250".parse().unwrap() };
    let options = wavesmith_machine::Options {
        threads: Some(std::num::NonZeroUsize::MIN),
        engine: EngineKind::Interpreter,
        ..Default::default()
    };
    let mut runtime = Runtime::new(device, &options).unwrap();
    let module = runtime.load(&CodeObject::parse(object).unwrap()).unwrap();
    let buffer = runtime.upload(input).unwrap();
    let config = Config::new([1; 3], [32, 1, 1]);
    let launch = runtime.prepare(&module, "k", &config, &[Value::pointer(buffer)]).unwrap();
    runtime.run(&launch, None).map_err(|fault| fault.to_string())?;
    let mut output = input.to_vec();
    runtime.space().read(buffer, &mut output).unwrap();
    Ok(output)
}

/// A kernel and its rewrite, which is verified, idempotent and readable by LLVM.
pub struct Case {
    pub original: Vec<u8>,
    pub rewritten: Rewritten,
}

impl Case {
    #[track_caller]
    pub fn with(kernel: &Kernel, options: &Options) -> Self {
        let original = kernel.link();
        let rewritten = rewrite(&original, options).unwrap_or_else(|error| panic!("{error}"));
        verify(&original, &rewritten, 8).unwrap_or_else(|error| panic!("{error}"));
        assert!(rewrite(&rewritten.bytes, options).unwrap().bytes == rewritten.bytes);
        headers(&rewritten.bytes);
        Self { original, rewritten }
    }

    #[track_caller]
    pub fn of(kernel: &Kernel) -> Self {
        Self::with(kernel, &Options::default())
    }

    #[track_caller]
    pub fn new(code: &str) -> Self {
        Self::of(&Kernel::new(code))
    }

    #[track_caller]
    pub fn patches(self, expected: &[Patch]) -> Self {
        let patches: Vec<_> = self.rewritten.sites.iter().map(|site| site.patch).collect();
        assert_eq!(patches, expected);
        self
    }

    pub fn placements(&self) -> Vec<Placement> {
        self.rewritten.sites.iter().map(|site| site.placement).collect()
    }

    /// The rewritten kernel on A0 stores what the original does on B0.
    #[track_caller]
    pub fn agrees_on(self, input: &[u8]) -> Self {
        let expected = run(&self.original, Stepping::B0, input).unwrap();
        let output = run(&self.rewritten.bytes, Stepping::A0, input).unwrap();
        let wrong = output.iter().zip(&expected).position(|(new, old)| new != old);
        assert_eq!(
            wrong.map(|byte| (4 + byte / 512 * 4 + byte / 4 % 4, byte / 16 % 32)),
            None,
            "(VGPR, lane)"
        );
        assert!(output != input, "the kernel must show its work");
        self
    }

    #[track_caller]
    pub fn agrees(self) -> Self {
        self.agrees_on(&tame_bytes())
    }

    /// The original faults on A0, for this reason.
    #[track_caller]
    pub fn cures(self, erratum: &str) -> Self {
        let fault = run(&self.original, Stepping::A0, &tame_bytes()).map(drop).unwrap_err();
        assert!(fault.contains("gfx1250 A0") && fault.contains(erratum), "{fault}");
        self
    }

    /// LLVM shows these instructions in a row.
    #[track_caller]
    pub fn shows(self, instructions: &[&str]) -> Self {
        let text = disassembly(&self.rewritten.bytes);
        assert!(!text.contains(".long") && !text.contains("Invalid"), "{text}");
        let lines: Vec<&str> = text.lines().map(str::trim).collect();
        let matches =
            |run: &[&str]| run.iter().zip(instructions).all(|(line, it)| line.starts_with(it));
        assert!(lines.windows(instructions.len()).any(matches), "{instructions:?} in\n{text}");
        self
    }
}

/// Why a kernel cannot be rewritten.
#[track_caller]
pub fn refusal(kernel: &Kernel) -> String {
    rewrite(&kernel.link(), &Options::default()).map(drop).unwrap_err().to_string()
}
