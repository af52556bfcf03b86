//! What a workgroup needs, and how many of them a device holds at once.

use wavesmith_engine::{Precision, Shape};
use wavesmith_isa::{Feature, Generation, Target};
use wavesmith_memory::AccessError;
use wavesmith_object::KernelDescriptor;
use wavesmith_object::descriptor as field;
use wavesmith_semantics::{Context, Stepping, VectorRegisters};

use crate::Device;
use crate::device::has_workgroup_processors;
use crate::packet::Launch;

const MAX_WORKGROUP_SIZE: u64 = 1024;
const MAX_CLUSTER_SIZE: u64 = 16;
const MAX_SCRATCH_BYTES: u32 = 256 << 10;
/// The least stack for a kernel that recurses or calls through pointers. Untouched, it is free.
const MIN_STACK_BYTES: u32 = 16 << 10;
/// A wave that may ask for VGPRs has these from the start.
const MAX_DYNAMIC_VGPRS: u32 = 256;
const LDS_GRANULE: u64 = 256;

/// Why a dispatch can never run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages explain the variants and their fields")]
pub enum LaunchError {
    #[error("reading its {what}: {error}")]
    Unreadable { what: &'static str, error: AccessError },
    #[error("a grid of {grid:?} work-items in workgroups of {workgroup:?} is empty")]
    Empty { grid: [u32; 3], workgroup: [u16; 3] },
    #[error("a grid of {grid:?} work-items has more workgroups than {target} can number")]
    GridTooLarge { grid: [u32; 3], target: Target },
    #[error("a workgroup of {0} work-items is above the limit of {MAX_WORKGROUP_SIZE}")]
    WorkgroupTooLarge(u64),
    #[error("a cluster of {0} workgroups is above the limit of {MAX_CLUSTER_SIZE}")]
    ClusterTooLarge(u64),
    #[error("{0} bytes of scratch for each work-item are above the limit of {MAX_SCRATCH_BYTES}")]
    Scratch(u32),
    #[error(
        "{asked} bytes of LDS ({aligned} once aligned) are above the limit of {limit} in {mode} mode"
    )]
    Lds { asked: u32, aligned: u64, limit: u64, mode: &'static str },
    #[error("it preloads {0} dwords of arguments, for which there are no user SGPRs")]
    Preload(u32),
    #[error("its waves have {asked} VGPRs, above the device's limit of {limit}")]
    Vgprs { asked: u32, limit: u32 },
    #[error("it is in WGP mode, which needs two compute units")]
    NoWorkgroupProcessor,
    #[error("a workgroup has {waves} waves of {vgprs} VGPRs, but a {mode} holds {room} such waves")]
    Waves { waves: u64, vgprs: u32, room: u64, mode: &'static str },
    #[error("a cluster has {size} workgroups, but the device holds {room} at once")]
    Cluster { size: u64, room: u64 },
}

/// The VGPRs that the hardware allocates, which can be more than the descriptor asks for.
fn allocated_vgprs(descriptor: &KernelDescriptor, target: Target) -> u32 {
    let granule = target.vgpr_allocation_granule(descriptor.wave_size(target));
    descriptor.vgprs(target).next_multiple_of(granule)
}

fn has_dynamic_vgprs(descriptor: &KernelDescriptor, target: Target) -> bool {
    match target.generation() {
        Generation::Gfx12 => descriptor.has(field::DYNAMIC_VGPRS_GFX12),
        Generation::Gfx1250 => descriptor.has(field::DYNAMIC_VGPRS_GFX1250),
        _ => false,
    }
}

fn vector_registers(descriptor: &KernelDescriptor, target: Target) -> VectorRegisters {
    let least = if has_dynamic_vgprs(descriptor, target) { MAX_DYNAMIC_VGPRS } else { 0 };
    let allocated = allocated_vgprs(descriptor, target).max(least);
    let plain = allocated.min(target.addressable_vgprs());
    let (count, first_accumulator) = if target.has(Feature::UnifiedAccumulators) {
        (allocated, allocated.min(descriptor.first_accumulator()))
    } else if target.has(Feature::Accumulators) {
        (2 * plain, plain)
    } else {
        (plain, plain)
    };
    VectorRegisters { count: count as u16, first_accumulator: first_accumulator as u16 }
}

pub(super) fn shape(
    launch: &Launch,
    descriptor: &KernelDescriptor,
    target: Target,
    stepping: Stepping,
    precision: Precision,
) -> Result<Shape, LaunchError> {
    let &Launch { grid, workgroup, .. } = launch;
    let items: u64 = workgroup.map(u64::from).iter().product();
    if items == 0 || grid.contains(&0) {
        return Err(LaunchError::Empty { grid, workgroup });
    }
    if items > MAX_WORKGROUP_SIZE {
        return Err(LaunchError::WorkgroupTooLarge(items));
    }
    let stack = if descriptor.has(field::USES_DYNAMIC_STACK) { MIN_STACK_BYTES } else { 0 };
    let least_scratch = descriptor.get(field::PRIVATE_SEGMENT_FIXED_SIZE).saturating_add(stack);
    let scratch_bytes = launch.scratch_bytes.max(least_scratch);
    if scratch_bytes > MAX_SCRATCH_BYTES {
        return Err(LaunchError::Scratch(scratch_bytes));
    }
    let wave_size = descriptor.wave_size(target);
    Ok(Shape {
        context: Context {
            target,
            wave_size,
            registers: vector_registers(descriptor, target),
            stepping,
            exact_matrices: false,
        },
        precision,
        waves: items.div_ceil(wave_size.lanes().into()) as usize,
        lds_bytes: launch.lds_bytes.max(descriptor.get(field::GROUP_SEGMENT_FIXED_SIZE)),
        scratch_bytes: scratch_bytes.next_multiple_of(4),
        named_barriers: match target.generation() {
            Generation::Gfx1250 => descriptor.get(field::NAMED_BARRIER_COUNT) as usize * 4,
            // LLVM has them on gfx12 too, whose descriptor does not count them.
            _ => 16,
        },
        has_dynamic_vgprs: has_dynamic_vgprs(descriptor, target),
    })
}

/// Rounds `shape`'s LDS up as the hardware does, and returns how many such workgroups fit at once.
pub(super) fn fit(
    shape: &mut Shape,
    launch: &Launch,
    descriptor: &KernelDescriptor,
    device: &Device,
) -> Result<u64, LaunchError> {
    let Context { target, wave_size, .. } = shape.context;
    let device = device.for_code(target);
    let is_paired = has_workgroup_processors(target) && descriptor.has(field::WGP_MODE);
    let (mode, cus) = if is_paired { ("WGP", 2) } else { ("CU", 1) };
    let units = u64::from(device.compute_units) / cus;
    if units == 0 {
        return Err(LaunchError::NoWorkgroupProcessor);
    }

    let (asked, limit) = (shape.lds_bytes, u64::from(device.lds_bytes) * cus);
    let aligned = u64::from(asked).next_multiple_of(LDS_GRANULE);
    if aligned > limit {
        return Err(LaunchError::Lds { asked, aligned, limit, mode });
    }
    shape.lds_bytes = aligned as u32;

    if let Some(limit) = device.vgprs_per_wave.filter(|&limit| descriptor.vgprs(target) > limit) {
        return Err(LaunchError::Vgprs { asked: descriptor.vgprs(target), limit });
    }
    let (waves, vgprs) = (shape.waves as u64, allocated_vgprs(descriptor, target));
    let by_registers = target.vgprs_per_simd(wave_size) / vgprs * device.simds_per_cu;
    let room = u64::from(by_registers.min(device.waves_per_cu)) * cus;
    if waves > room {
        return Err(LaunchError::Waves { waves, vgprs, room, mode });
    }

    let room = units * (room / waves).min(limit.checked_div(aligned).unwrap_or(u64::MAX));
    match launch.cluster.unwrap_or([1; 3]).map(u64::from).iter().product() {
        size if size > MAX_CLUSTER_SIZE => Err(LaunchError::ClusterTooLarge(size)),
        size if size > room => Err(LaunchError::Cluster { size, room }),
        size => Ok(room / size * size),
    }
}
