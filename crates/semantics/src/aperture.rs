//! Where LDS and scratch appear among flat addresses.

/// The first flat address of the workgroup's LDS. The aperture spans 4 GiB.
pub const LDS: u64 = 1 << 48;

/// The first flat address of a lane's own scratch. The aperture spans 4 GiB.
pub const SCRATCH: u64 = 2 << 48;

/// The page of guest memory that holds the counters of the `ds_gws_*` instructions. Whoever grants
/// a queue the global wave sync maps it.
pub const GWS: u64 = 3 << 48;

/// The buffer descriptor through which kernels before gfx942 and gfx11 reach scratch.
///
/// Its base, 2^47, lies above every host address, so that word 1 tells it from all other
/// descriptors. It asks for what the hardware's does: dwords swizzled by lane, with no size limit.
pub const fn scratch_descriptor(lanes: usize) -> [u32; 4] {
    const SWIZZLE: u32 = 1 << 31;
    const ADD_LANE_ID: u32 = 1 << 23;
    let index_stride = lanes.ilog2() - 3;
    [0, SWIZZLE | 0x8000, u32::MAX, ADD_LANE_ID | index_stride << 21]
}
