//! How many waves of a kernel fit on a SIMD at once.

use crate::{Feature, Generation, Target, WaveSize};

/// What a kernel asks of the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resources {
    /// The size of its waves.
    pub wave_size: WaveSize,
    /// The vector registers of a wave, with the accumulators where they share the file.
    pub vgprs: u32,
    /// The scalar registers of a wave, with VCC and the like.
    pub sgprs: u32,
    /// The LDS of a workgroup.
    pub lds_bytes: u32,
    /// The work-items of a workgroup.
    pub workgroup_size: u32,
    /// Whether a workgroup may spread over the two compute units of a workgroup processor.
    pub uses_wgp: bool,
}

/// What keeps more waves from fitting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// A SIMD has no more slots for waves.
    WaveSlots,
    /// The vector register file is full.
    Vgprs,
    /// The scalar register file is full.
    Sgprs,
    /// The LDS is full.
    Lds,
    /// Another whole workgroup does not fit, or would have no barrier.
    WorkgroupSize,
}

impl Limit {
    /// What a report calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::WaveSlots => "wave slots",
            Self::Vgprs => "VGPRs",
            Self::Sgprs => "SGPRs",
            Self::Lds => "LDS",
            Self::WorkgroupSize => "workgroup size",
        }
    }
}

/// The most waves that a SIMD can hold, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occupancy {
    /// The number of waves.
    pub waves_per_simd: u32,
    /// What limits it, or one of several things that do.
    pub limit: Limit,
}

impl Target {
    /// The occupancy of a kernel, as LLVM estimates it.
    pub fn occupancy(self, resources: &Resources) -> Occupancy {
        let Resources { wave_size, vgprs, sgprs, lds_bytes, workgroup_size, uses_wgp } = *resources;
        let slots = self.max_waves_per_simd();
        let by_vgprs = self.vgprs_per_simd(wave_size)
            / vgprs.clamp(1, 1 << 16).next_multiple_of(self.vgpr_allocation_granule(wave_size));
        let by_sgprs = match sgprs {
            _ if self.generation() > Generation::Gfx9 => slots,
            ..=80 => 10,
            81..=88 => 9,
            89..=100 => 8,
            _ => 7,
        };

        // The waves of a workgroup share the LDS and the barriers of a group of SIMDs.
        let has_wgp = self.generation() > Generation::Gfx9 && !self.has(Feature::Clusters);
        let units = 1 + u32::from(has_wgp && uses_wgp);
        let simds = if has_wgp { 2 * units } else { 4 };
        let waves = workgroup_size.div_ceil(wave_size.lanes()).max(1);
        let by_size = (slots * simds / waves).min(if waves == 1 { u32::MAX } else { 16 * units });
        let by_lds = (self.lds_bytes() * units).checked_div(lds_bytes).unwrap_or(u32::MAX);
        let per_simd = |workgroups: u32| workgroups.saturating_mul(waves).div_ceil(simds);

        // Compilers ask for as many registers as the other limits leave, so those come first.
        let limits = [
            (slots, Limit::WaveSlots),
            (per_simd(by_size), Limit::WorkgroupSize),
            (per_simd(by_lds), Limit::Lds),
            (by_vgprs, Limit::Vgprs),
            (by_sgprs, Limit::Sgprs),
        ];
        let (waves_per_simd, limit) =
            limits.into_iter().min_by_key(|limit| limit.0).expect("there are limits");
        Occupancy { waves_per_simd, limit }
    }
}
