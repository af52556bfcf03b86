//! Kernel descriptors, as "Code Object V3 Kernel Descriptor" in LLVM's AMDGPUUsage lays them out.

use wavesmith_isa::{Feature, Generation, Resources, Target, WaveSize};

/// A bit field of a [`KernelDescriptor`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// Its lowest bit, counted from the descriptor's start.
    pub first_bit: u16,
    /// How many bits it has. It lies within one dword.
    pub bits: u16,
}

macro_rules! fields {
    ($($byte:literal { $($name:ident $shift:literal $bits:literal,)* })*) => {$($(
        #[doc = concat!($bits, " bits from bit ", $shift, " of the dword at ", $byte, ".")]
        pub const $name: Field = Field { first_bit: $byte * 8 + $shift, bits: $bits };
    )*)*};
}

fields! {
    0 { GROUP_SEGMENT_FIXED_SIZE 0 32, }
    4 { PRIVATE_SEGMENT_FIXED_SIZE 0 32, }
    8 { KERNARG_SIZE 0 32, }
    44 { RSRC3 0 32, ACCUM_OFFSET 0 6, SHARED_VGPR_COUNT 0 4, INSTRUCTION_PREFETCH_GFX11 4 6,
        INSTRUCTION_PREFETCH 4 8,
        NAMED_BARRIER_COUNT 14 3,
        TG_SPLIT 16 1, DYNAMIC_VGPRS_GFX1250 17 1, }
    48 {
        RSRC1 0 32, GRANULATED_VGPR_COUNT 0 6, GRANULATED_SGPR_COUNT 6 4, FLOAT_MODE 12 8,
        FLOAT_ROUND_MODE_32 12 2,
        FLOAT_ROUND_MODE_16_64 14 2,
        FLOAT_DENORM_MODE_32 16 2,
        FLOAT_DENORM_MODE_16_64 18 2,
        ROUND_ROBIN_SCHEDULING 21 1,
        DX10_CLAMP 21 1, DEBUG_MODE 22 1, IEEE_MODE 23 1, FP16_OVERFLOW 26 1, WGP_MODE 29 1,
        MEMORY_ORDERED 30 1,
        FORWARD_PROGRESS 31 1,
    }
    52 {
        RSRC2 0 32, ENABLE_PRIVATE_SEGMENT 0 1, USER_SGPR_COUNT 1 5, USER_SGPR_COUNT_GFX1250 1 6,
        DYNAMIC_VGPRS_GFX12 6 1,
        SGPR_WORKGROUP_ID_X 7 1, SGPR_WORKGROUP_ID_Y 8 1, SGPR_WORKGROUP_ID_Z 9 1,
        SGPR_WORKGROUP_INFO 10 1, VGPR_WORKITEM_ID 11 2,
        EXCEPTION_INVALID_OPERATION 24 1,
        EXCEPTION_DENORMAL_SOURCE 25 1,
        EXCEPTION_DIVISION_BY_ZERO 26 1,
        EXCEPTION_OVERFLOW 27 1,
        EXCEPTION_UNDERFLOW 28 1,
        EXCEPTION_INEXACT 29 1,
        EXCEPTION_INTEGER_DIVISION_BY_ZERO 30 1,
    }
    56 {
        SGPR_PRIVATE_SEGMENT_BUFFER 0 1, SGPR_DISPATCH_PTR 1 1, SGPR_QUEUE_PTR 2 1,
        SGPR_KERNARG_SEGMENT_PTR 3 1, SGPR_DISPATCH_ID 4 1, SGPR_FLAT_SCRATCH_INIT 5 1,
        SGPR_PRIVATE_SEGMENT_SIZE 6 1, WAVEFRONT_SIZE32 10 1, USES_DYNAMIC_STACK 11 1,
        KERNARG_PRELOAD_LENGTH 16 7, KERNARG_PRELOAD_OFFSET 23 9,
    }
}

/// The 64 bytes that tell the hardware how to start a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KernelDescriptor([u32; 16]);

impl KernelDescriptor {
    /// Its size in bytes, which is also its alignment.
    pub const SIZE: usize = 64;

    /// Reads one. Any bytes will do.
    pub fn from_bytes(bytes: &[u8; Self::SIZE]) -> Self {
        Self(std::array::from_fn(|index| u32::from_le_bytes(bytes.as_chunks().0[index])))
    }

    /// Its bytes in memory.
    pub fn to_bytes(&self) -> [u8; Self::SIZE] {
        std::array::from_fn(|index| self.0[index / 4].to_le_bytes()[index % 4])
    }

    /// The value of a field.
    pub fn get(&self, field: Field) -> u32 {
        self.0[usize::from(field.first_bit / 32)] >> (field.first_bit % 32)
            & u32::MAX >> (32 - field.bits)
    }

    /// Whether a field is not zero.
    pub fn has(&self, field: Field) -> bool {
        self.get(field) != 0
    }

    /// Changes a field.
    ///
    /// # Panics
    /// If `value` does not fit.
    pub fn set(&mut self, field: Field, value: u32) {
        assert!(u64::from(value) >> field.bits == 0, "{value} does not fit in {field:?}");
        let change = self.get(field) ^ value;
        self.0[usize::from(field.first_bit / 32)] ^= change << (field.first_bit % 32);
    }

    /// The distance from the descriptor to the kernel's first instruction.
    pub fn entry_offset(&self) -> i64 {
        i64::from(self.0[5]) << 32 | i64::from(self.0[4])
    }

    /// Changes [`entry_offset`](Self::entry_offset).
    pub fn set_entry_offset(&mut self, offset: i64) {
        (self.0[4], self.0[5]) = (offset as u32, (offset >> 32) as u32);
    }

    /// The size of the kernel's waves.
    pub fn wave_size(&self, target: Target) -> WaveSize {
        let asks_for_32 = self.has(WAVEFRONT_SIZE32) && target.has(Feature::Wave32);
        if asks_for_32 || !target.has(Feature::Wave64) {
            WaveSize::Wave32
        } else {
            WaveSize::Wave64
        }
    }

    /// The VGPRs that it asks for. Where accumulators share their file, those count too.
    pub fn vgprs(&self, target: Target) -> u32 {
        (self.get(GRANULATED_VGPR_COUNT) + 1) * target.vgpr_granule(self.wave_size(target))
    }

    /// Where accumulators start among those, if they share their file.
    pub fn first_accumulator(&self) -> u32 {
        (self.get(ACCUM_OFFSET) + 1) * 4
    }

    /// The SGPRs that it asks for. Only gfx9 asks: later generations give every wave all.
    pub fn sgprs(&self, target: Target) -> Option<u32> {
        (target.generation() == Generation::Gfx9).then(|| 8 * (self.get(GRANULATED_SGPR_COUNT) + 1))
    }

    /// What workgroups of this size ask of the GPU. `sgprs` is the count in the kernel's metadata.
    pub fn resources(&self, target: Target, sgprs: Option<u32>, workgroup_size: u32) -> Resources {
        Resources {
            wave_size: self.wave_size(target),
            vgprs: self.vgprs(target),
            // The descriptor rounds the count up, by less than one of its units.
            sgprs: self.sgprs(target).map_or(0, |allocated| {
                sgprs.map_or(allocated, |sgprs| sgprs.clamp(allocated - 7, allocated))
            }),
            lds_bytes: self.get(GROUP_SEGMENT_FIXED_SIZE),
            workgroup_size,
            uses_wgp: self.has(WGP_MODE),
        }
    }

    /// How many SGPRs come before the ones that differ between waves.
    pub fn user_sgprs(&self, target: Target) -> u32 {
        let is_wide = target.generation() == Generation::Gfx1250;
        self.get(if is_wide { USER_SGPR_COUNT_GFX1250 } else { USER_SGPR_COUNT })
    }
}
