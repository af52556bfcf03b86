//! The GPUs that we know, one table row each.

use std::fmt;
use std::str::FromStr;

/// How many lanes a wave has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum WaveSize {
    /// 32 lanes.
    Wave32,
    /// 64 lanes.
    Wave64,
}

impl WaveSize {
    /// The number of lanes.
    #[inline]
    pub const fn lanes(self) -> u32 {
        32 << self as u32
    }

    /// The number of SGPRs that hold one bit for each lane.
    pub const fn mask_dwords(self) -> u8 {
        1 << self as u8
    }
}

/// Instruction-set generations, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Generation {
    /// Vega and CDNA 1 to 4.
    Gfx9,
    /// RDNA 1 and 2.
    Gfx10,
    /// RDNA 3 and 3.5.
    Gfx11,
    /// RDNA 4.
    Gfx12,
    /// gfx1250, which extends the encodings of [`Generation::Gfx12`].
    Gfx1250,
}

/// A fact that holds on some targets only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Feature {
    /// Waves may have 32 lanes.
    Wave32,
    /// Waves may have 64 lanes.
    Wave64,
    /// There are accumulator registers (AGPRs).
    Accumulators,
    /// AGPRs are the part of the VGPR file from the descriptor's `accum_offset` on (gfx90a and
    /// later CDNA). Without this they are a file of their own.
    UnifiedAccumulators,
    /// VGPR tuples start at an even register.
    AlignedVgprs,
    /// The three work-item ids arrive in v0, ten bits each.
    PackedWorkItemIds,
    /// The hardware sets up FLAT_SCRATCH; no scratch SGPRs are passed.
    ArchitectedFlatScratch,
    /// Workgroup ids arrive in TTMP9 and TTMP7, and the wave's index in TTMP8.
    ArchitectedSgprs,
    /// Kernel arguments can be preloaded into user SGPRs.
    KernargPreload,
    /// `s_set_vgpr_msb` selects among four banks of 256 VGPRs.
    VgprBanks,
    /// Workgroups can be grouped in clusters.
    Clusters,
    /// The target id may carry an `xnack` setting.
    Xnack,
    /// The target id may carry a `sramecc` setting.
    SramEcc,
    /// The CDNA 3 instruction set, whose cache policy bits are `sc0`, `sc1` and `nt`.
    Cdna3,
    /// The CDNA 4 instruction set.
    Cdna4,
    /// The RDNA 2 instruction set.
    Rdna2,
    /// The VGPR file is half as large again as its generation's usual one.
    LargeVgprFile,
    /// Eight-bit floats are the FNUZ variants rather than OCP's.
    Fp8Fnuz,
    /// The name stands for a family of GPUs, and no GPU has it.
    Generic,
}

/// What the members of one family have in common.
#[derive(Clone, Copy)]
struct Family {
    generation: Generation,
    features: u64,
    lds_kib: u32,
    waves_per_simd: u32,
}

impl Family {
    const fn new(generation: Generation, waves_per_simd: u32, features: &[Feature]) -> Self {
        Self { generation, features: 0, lds_kib: 64, waves_per_simd }.with(features)
    }

    const fn with(mut self, mut features: &[Feature]) -> Self {
        while let [first, rest @ ..] = features {
            self.features |= 1 << *first as u32;
            features = rest;
        }
        self
    }
}

struct Row {
    name: &'static str,
    elf_machine: u8,
    version: (u32, u32, u32),
    /// The generic target whose code also runs here.
    generic: Option<&'static str>,
    family: Family,
}

#[rustfmt::skip]
static ROWS: &[Row] = {
    use Feature::*;
    use Generation::*;

    const VEGA: Family = Family::new(Gfx9, 10, &[Wave64, Xnack]);
    const CDNA1: Family = VEGA.with(&[SramEcc, Accumulators]);
    const CDNA2: Family = Family { waves_per_simd: 8, ..CDNA1 }
        .with(&[UnifiedAccumulators, AlignedVgprs, PackedWorkItemIds, KernargPreload]);
    const CDNA3: Family = CDNA2.with(&[Cdna3, ArchitectedFlatScratch]);
    const CDNA4: Family = Family { lds_kib: 160, ..CDNA3 }.with(&[Cdna4]);
    const RDNA1: Family = Family::new(Gfx10, 20, &[Wave32, Wave64, Xnack]);
    const RDNA2: Family = Family::new(Gfx10, 16, &[Wave32, Wave64, Rdna2]);
    const RDNA3: Family = Family { generation: Gfx11, ..RDNA2 }
        .with(&[PackedWorkItemIds, ArchitectedFlatScratch]);
    const RDNA4: Family = Family { generation: Gfx12, ..RDNA3 }
        .with(&[ArchitectedSgprs, LargeVgprFile]);
    const GFX125: Family = Family { lds_kib: 320, ..Family::new(Gfx1250, 16, &[]) }.with(&[
        Wave32, Rdna2, PackedWorkItemIds, ArchitectedFlatScratch, ArchitectedSgprs, AlignedVgprs,
        KernargPreload, VgprBanks, Clusters, Xnack, SramEcc,
    ]);

    const fn row(
        name: &'static str, elf_machine: u8, version: (u32, u32, u32),
        generic: Option<&'static str>, family: Family,
    ) -> Row {
        Row { name, elf_machine, version, generic, family }
    }

    &[
        row("gfx900",  0x2c, (9, 0, 0),  Some("gfx9-generic"),    VEGA),
        row("gfx902",  0x2d, (9, 0, 2),  Some("gfx9-generic"),    VEGA),
        row("gfx906",  0x2f, (9, 0, 6),  Some("gfx9-generic"),    VEGA.with(&[SramEcc])),
        row("gfx908",  0x30, (9, 0, 8),  None,                    CDNA1),
        row("gfx90a",  0x3f, (9, 0, 10), None,                    CDNA2),
        row("gfx90c",  0x32, (9, 0, 12), Some("gfx9-generic"),    VEGA),
        row("gfx942",  0x4c, (9, 4, 2),  Some("gfx9-4-generic"),  CDNA3.with(&[Fp8Fnuz])),
        row("gfx950",  0x4f, (9, 5, 0),  Some("gfx9-4-generic"),  CDNA4),
        row("gfx1010", 0x33, (10, 1, 0), Some("gfx10-1-generic"), RDNA1),
        row("gfx1011", 0x34, (10, 1, 1), Some("gfx10-1-generic"), RDNA1),
        row("gfx1012", 0x35, (10, 1, 2), Some("gfx10-1-generic"), RDNA1),
        row("gfx1030", 0x36, (10, 3, 0), Some("gfx10-3-generic"), RDNA2),
        row("gfx1031", 0x37, (10, 3, 1), Some("gfx10-3-generic"), RDNA2),
        row("gfx1032", 0x38, (10, 3, 2), Some("gfx10-3-generic"), RDNA2),
        row("gfx1033", 0x39, (10, 3, 3), Some("gfx10-3-generic"), RDNA2),
        row("gfx1034", 0x3e, (10, 3, 4), Some("gfx10-3-generic"), RDNA2),
        row("gfx1035", 0x3d, (10, 3, 5), Some("gfx10-3-generic"), RDNA2),
        row("gfx1036", 0x45, (10, 3, 6), Some("gfx10-3-generic"), RDNA2),
        row("gfx1100", 0x41, (11, 0, 0), Some("gfx11-generic"),   RDNA3.with(&[LargeVgprFile])),
        row("gfx1101", 0x46, (11, 0, 1), Some("gfx11-generic"),   RDNA3.with(&[LargeVgprFile])),
        row("gfx1102", 0x47, (11, 0, 2), Some("gfx11-generic"),   RDNA3),
        row("gfx1103", 0x44, (11, 0, 3), Some("gfx11-generic"),   RDNA3),
        row("gfx1150", 0x43, (11, 5, 0), Some("gfx11-generic"),   RDNA3),
        row("gfx1151", 0x4a, (11, 5, 1), Some("gfx11-generic"),   RDNA3.with(&[LargeVgprFile])),
        row("gfx1152", 0x55, (11, 5, 2), Some("gfx11-generic"),   RDNA3),
        row("gfx1153", 0x58, (11, 5, 3), Some("gfx11-generic"),   RDNA3),
        row("gfx1200", 0x48, (12, 0, 0), Some("gfx12-generic"),   RDNA4),
        row("gfx1201", 0x4e, (12, 0, 1), Some("gfx12-generic"),   RDNA4),
        row("gfx1250", 0x49, (12, 5, 0), None,                    GFX125),
        row("gfx9-generic",    0x51, (9, 0, 0),  None, VEGA.with(&[Generic])),
        row("gfx9-4-generic",  0x5f, (9, 4, 0),  None, CDNA3.with(&[Generic])),
        row("gfx10-1-generic", 0x52, (10, 1, 0), None, RDNA1.with(&[Generic])),
        row("gfx10-3-generic", 0x53, (10, 3, 0), None, RDNA2.with(&[Generic])),
        row("gfx11-generic",   0x54, (11, 0, 3), None, RDNA3.with(&[Generic])),
        row("gfx12-generic",   0x59, (12, 0, 0), None, RDNA4.with(&[Generic])),
    ]
};

/// A GPU instruction set, such as gfx942. Get one by parsing its name.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Target(u8);

impl Target {
    /// Every target, the generic ones last.
    pub fn all() -> impl ExactSizeIterator<Item = Self> + Clone {
        (0..ROWS.len() as u8).map(Self)
    }

    /// The target that `EF_AMDGPU_MACH`, the low byte of an ELF header's `e_flags`, names.
    pub fn from_elf_machine(machine: u8) -> Option<Self> {
        Self::all().find(|target| target.elf_machine() == machine)
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0.into()
    }

    #[inline]
    fn row(self) -> &'static Row {
        &ROWS[self.index()]
    }

    /// LLVM's name for the processor.
    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// The target's `EF_AMDGPU_MACH` value.
    pub fn elf_machine(self) -> u8 {
        self.row().elf_machine
    }

    /// Major version, minor version and stepping: (9, 0, 10) for gfx90a.
    pub fn version(self) -> (u32, u32, u32) {
        self.row().version
    }

    /// The generation of its encodings.
    #[inline]
    pub fn generation(self) -> Generation {
        self.row().family.generation
    }

    /// Whether `feature` holds here.
    #[inline]
    pub fn has(self, feature: Feature) -> bool {
        self.row().family.features >> feature as u32 & 1 != 0
    }

    /// Whether code built for `code_target` runs on this GPU.
    pub fn runs(self, code_target: Self) -> bool {
        self == code_target || self.row().generic == Some(code_target.name())
    }

    /// The wave size that compilers pick when not told.
    pub fn default_wave_size(self) -> WaveSize {
        if self.has(Feature::Wave32) { WaveSize::Wave32 } else { WaveSize::Wave64 }
    }

    /// Whether waves of this size exist here.
    pub fn supports(self, wave_size: WaveSize) -> bool {
        self.has(match wave_size {
            WaveSize::Wave32 => Feature::Wave32,
            WaveSize::Wave64 => Feature::Wave64,
        })
    }

    /// The most LDS that one workgroup can have, in bytes.
    pub fn lds_bytes(self) -> u32 {
        self.row().family.lds_kib * 1024
    }

    /// The most waves that one SIMD holds at a time.
    pub fn max_waves_per_simd(self) -> u32 {
        self.row().family.waves_per_simd
    }

    /// How many numbered SGPRs an instruction can name.
    #[inline]
    pub fn addressable_sgprs(self) -> u32 {
        if self.generation() == Generation::Gfx9 { 102 } else { 106 }
    }

    /// How many VGPRs a wave can use, AGPRs apart.
    pub fn addressable_vgprs(self) -> u32 {
        if self.has(Feature::VgprBanks) { 1024 } else { 256 }
    }

    /// The unit of a kernel descriptor's `GRANULATED_WORKITEM_VGPR_COUNT`.
    pub fn vgpr_granule(self, wave_size: WaveSize) -> u32 {
        if self.has(Feature::UnifiedAccumulators) {
            8
        } else if self.has(Feature::VgprBanks) {
            16
        } else {
            256 / wave_size.lanes()
        }
    }

    /// The unit in which the hardware gives VGPRs to a wave.
    pub fn vgpr_allocation_granule(self, wave_size: WaveSize) -> u32 {
        if self.has(Feature::Rdna2) {
            self.vgprs_per_simd(wave_size) / 64
        } else {
            self.vgpr_granule(wave_size)
        }
    }

    /// The VGPRs that the waves on one SIMD share.
    pub fn vgprs_per_simd(self, wave_size: WaveSize) -> u32 {
        match self.generation() {
            Generation::Gfx9 if self.has(Feature::UnifiedAccumulators) => 512,
            Generation::Gfx9 => 256,
            _ if self.has(Feature::LargeVgprFile) => 1536 * 32 / wave_size.lanes(),
            _ => 1024 * 32 / wave_size.lanes(),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that is no [`Target`]'s.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown target {name:?}; the targets are {}", known_names())]
pub struct UnknownTarget {
    /// The name as it was given.
    pub name: String,
}

fn known_names() -> String {
    Target::all().map(Target::name).collect::<Vec<_>>().join(", ")
}

impl FromStr for Target {
    type Err = UnknownTarget;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::all()
            .find(|target| target.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| UnknownTarget { name: name.to_owned() })
    }
}
