//! The sizes of one product, and the launch that computes it.

use serde::Serialize;

use crate::emit::stream_k;
use crate::error::require;
use crate::{Kernel, Limit, StreamK};

/// Offsets within a tile are signed dwords.
const MAX_TILE_SPAN: u64 = 1 << 31;

/// The values of a kernel's arguments, apart from the matrices.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// M, N and K.
    pub size: [u32; 3],
    /// How many products there are.
    pub batch: u32,
    /// The factor of `A * B`. Integer kernels get it rounded away from zero.
    pub alpha: f64,
    /// Likewise, the factor of C.
    pub beta: f64,
    /// The E8M0 codes of A's and B's single scales.
    pub single_scales: [u8; 2],
    /// How many elements each leading dimension, and each stride, has beyond what it needs.
    pub slack: u32,
    /// The workgroups of a StreamK launch; by default one for each compute unit.
    pub workgroups: Option<u32>,
    /// The seed of the matrices that a verification makes up.
    pub seed: u64,
}

impl Problem {
    /// One product of dense matrices.
    pub fn new(size: [u32; 3]) -> Self {
        let single_scales = [128, 125];
        Self {
            size,
            batch: 1,
            alpha: 2.0,
            beta: 0.5,
            single_scales,
            slack: 0,
            workgroups: None,
            seed: 0,
        }
    }

    /// The leading dimension for lines of `length` elements. Lines start on whole bytes.
    pub(crate) fn leading(&self, length: u32, bits: u32) -> u64 {
        let unit = 8 >> bits.trailing_zeros().min(3);
        (u64::from(length) + u64::from(self.slack)).max(1).next_multiple_of(unit)
    }
}

/// How to launch a kernel. Both the grid and the workgroup have one dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Geometry {
    /// The workgroups in the grid.
    pub workgroups: u32,
    /// The work-items in each.
    pub workgroup_size: u32,
    /// The size of StreamK's workspace, which must be zero before the first launch.
    pub workspace_bytes: u64,
}

impl Kernel {
    /// The launch for a problem, if the kernel's arithmetic has room for it.
    pub fn geometry(&self, problem: &Problem) -> Result<Geometry, Limit> {
        let (plan, options) = (&self.plan, self.options());
        let (tile, workgroup_size) = (plan.shape.tile, plan.shape.work_items());
        require!(problem.size.iter().all(|&size| size <= 1 << 30), "a size can be at most 2^30");
        let [m, _, k] = problem.size;
        let factors = plan.operands[..2].iter().map(|it| {
            let length = if it.tile.is_k_contiguous { k } else { problem.size[it.side] };
            (length, it.tile.bits, it.tile.lines())
        });
        for (length, bits, lines) in
            factors.chain(options.results.map(|it| (m, it.bits(), tile[1])))
        {
            let span = problem.leading(length, bits) * u64::from(bits) / 8 * u64::from(lines);
            require!(
                span < MAX_TILE_SPAN,
                "a tile would span {span} bytes, and must stay below 2 GiB"
            );
        }
        let [across, down, steps] =
            [0, 1, 2].map(|at| u128::from(problem.size[at].div_ceil(tile[at])));
        let tiles = across * down * u128::from(problem.batch);
        let is_streamed = options.stream_k != StreamK::None;
        let workgroups = match problem.workgroups {
            _ if !is_streamed || tiles == 0 => tiles,
            Some(workgroups) => workgroups.into(),
            None => wavesmith_machine::Device::for_target(options.target).compute_units.into(),
        };
        require!(workgroups > 0 || tiles == 0, "StreamK needs at least one workgroup");
        require!(
            workgroups * u128::from(workgroup_size) < 1 << 32,
            "{workgroups} workgroups have more than the 2^32 work-items of a grid"
        );
        require!(
            !is_streamed || tiles * steps.max(1) < 1 << 31,
            "StreamK can share out fewer than 2^31 steps"
        );
        let slots = if is_streamed { workgroups as u64 } else { 0 };
        Ok(Geometry {
            workgroups: workgroups as u32,
            workgroup_size,
            workspace_bytes: slots * self.workspace_bytes_each(),
        })
    }

    /// The bytes of StreamK's workspace for each workgroup.
    pub(crate) fn workspace_bytes_each(&self) -> u64 {
        u64::from(self.plan.shape.wave_count()) * u64::from(stream_k::slot_bytes(&self.plan))
    }
}
