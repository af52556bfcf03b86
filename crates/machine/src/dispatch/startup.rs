//! The registers that a wave starts with.
//!
//! See "Initial Kernel Execution State" in LLVM's AMDGPUUsage, and section 3.5.3 of the RDNA 4
//! manual for the trap temporaries. Memory-bound kernels spend much of their time here, so all that
//! a dispatch's workgroups share is worked out once.

use std::array::from_fn;
use std::sync::Arc;

use arrayvec::ArrayVec;
use wavesmith_engine::{EachWave, Shape, Workgroup};
use wavesmith_isa::{Feature, Generation, Target};
use wavesmith_memory::View;
use wavesmith_object::KernelDescriptor;
use wavesmith_object::descriptor as field;
use wavesmith_semantics::ir::FIRST_ARGUMENT;
use wavesmith_semantics::region::{self, Fact, Premises};
use wavesmith_semantics::{Mode, Reg, aperture};

use super::grid::{Grid, Place};
use super::{LaunchError, Origin};
use crate::packet::Launch;

/// User SGPRs are copied in blocks of this many; most kernels need one.
const BLOCK: usize = 16;
/// A kernel that preloads arguments opens with code for firmware that cannot.
const PRELOAD_PROLOGUE_BYTES: u64 = 256;

/// The user SGPRs that a kernel can ask for, in their order, and how many each takes.
const USER_SGPRS: [(field::Field, usize); 7] = [
    (field::SGPR_PRIVATE_SEGMENT_BUFFER, 4),
    (field::SGPR_DISPATCH_PTR, 2),
    (field::SGPR_QUEUE_PTR, 2),
    (field::SGPR_KERNARG_SEGMENT_PTR, 2),
    (field::SGPR_DISPATCH_ID, 2),
    (field::SGPR_FLAT_SCRATCH_INIT, 2),
    (field::SGPR_PRIVATE_SEGMENT_SIZE, 1),
];

const GRID_YZ: Reg = Reg::ttmp(7);
const WAVE_INFO: Reg = Reg::ttmp(8);
const GRID_X: Reg = Reg::ttmp(9);

/// What tells one wave of a workgroup from the others.
struct WaveStart {
    exec: u64,
    scalars: ArrayVec<(Reg, u32), 2>,
}

/// The waves of a workgroup of one size.
#[derive(Default)]
struct Layout {
    waves: Vec<WaveStart>,
    /// The first vector registers of each wave in turn.
    work_item_ids: Vec<u32>,
}

pub(crate) struct Startup {
    /// How many of the first SGPRs and VGPRs it sets.
    pub initialised: [usize; 2],
    pc: u64,
    mode: Mode,
    /// The dwords of work-item ids that a wave has.
    id_words: usize,
    /// The user SGPRs, and zeroes for the system ones after them.
    sgprs: ArrayVec<[u32; BLOCK], 5>,
    /// The SGPR of each workgroup id that the kernel asks for.
    id_sgprs: [Option<Reg>; 3],
    ids_in_ttmps: bool,
    /// The part of [`Reg::CLUSTER_INFO`] that all workgroups share, where the target has it.
    cluster_sizes: Option<u32>,
    /// Along each axis, the id of the workgroups that the grid's edge cuts short.
    partial: [u32; 3],
    /// Indexed by a bit for each axis along which the workgroup is cut short.
    layouts: [Layout; 8],
}

fn initial_mode(descriptor: &KernelDescriptor, target: Target) -> Mode {
    let bit = |field, place: u32| descriptor.get(field) << place;
    let mut mode = bit(field::FLOAT_MODE, 0) | bit(field::FP16_OVERFLOW, 23);
    if target.generation() < Generation::Gfx12 {
        mode |= bit(field::DX10_CLAMP, 8) | bit(field::IEEE_MODE, 9) | bit(field::DEBUG_MODE, 11);
    }
    Mode(mode.into())
}

fn preloaded_dwords(descriptor: &KernelDescriptor, target: Target) -> u32 {
    let has_preload = target.has(Feature::KernargPreload);
    if has_preload { descriptor.get(field::KERNARG_PRELOAD_LENGTH) } else { 0 }
}

pub(super) fn user_sgprs(
    launch: &Launch,
    origin: &Origin,
    descriptor: &KernelDescriptor,
    shape: &Shape,
    view: &mut View,
) -> Result<ArrayVec<u32, 64>, LaunchError> {
    let pair = |value: u64| [value as u32, (value >> 32) as u32];
    let (target, lanes) = (shape.context.target, shape.context.wave_size.lanes() as usize);
    let values: [&[u32]; USER_SGPRS.len()] = [
        &aperture::scratch_descriptor(lanes),
        &pair(origin.packet_address),
        &pair(origin.queue_address),
        &pair(launch.kernarg),
        &pair(origin.packet_index),
        &[0, 0],
        &[shape.scratch_bytes],
    ];
    let enabled =
        USER_SGPRS.into_iter().zip(values).filter(|((field, _), _)| descriptor.has(*field));
    let mut sgprs: ArrayVec<u32, 64> = enabled.flat_map(|(_, value)| value).copied().collect();

    let (count, preloaded) = (descriptor.user_sgprs(target), preloaded_dwords(descriptor, target));
    if preloaded > 0 && sgprs.len() as u32 + preloaded > count {
        return Err(LaunchError::Preload(preloaded));
    }
    for dword in (descriptor.get(field::KERNARG_PRELOAD_OFFSET)..).take(preloaded as usize) {
        let bytes = view.read_array(launch.kernarg.wrapping_add(4 * u64::from(dword)));
        let unreadable = |error| LaunchError::Unreadable { what: "arguments", error };
        sgprs.push(u32::from_le_bytes(bytes.map_err(unreadable)?));
    }
    Ok(sgprs)
}

/// The user SGPRs that hold an [argument](wavesmith_semantics::ir::Op::Argument), with its number.
fn argument_sgprs(descriptor: &KernelDescriptor, target: Target) -> Vec<(usize, usize)> {
    let (mut found, mut next) = (Vec::new(), 0);
    for (field, count) in USER_SGPRS.into_iter().filter(|(field, _)| descriptor.has(*field)) {
        if field == field::SGPR_KERNARG_SEGMENT_PTR {
            found.extend((next..).zip(0..FIRST_ARGUMENT));
        }
        next += count;
    }
    let first = FIRST_ARGUMENT + descriptor.get(field::KERNARG_PRELOAD_OFFSET) as usize;
    found.extend((next..).zip(first..).take(preloaded_dwords(descriptor, target) as usize));
    found.retain(|&(sgpr, _)| sgpr < descriptor.user_sgprs(target) as usize);
    found
}

/// Lays out the work-items of a workgroup, x fastest, with no gaps even if it is cut short.
struct LayoutPlan {
    lanes: usize,
    /// How many of x, y and z the kernel asks for.
    axes: usize,
    packed: bool,
    info_sgpr: Option<Reg>,
    /// The part of [`WAVE_INFO`] that all waves share, where the target has it.
    wave_info: Option<u32>,
}

impl LayoutPlan {
    fn id_vgprs(&self) -> usize {
        if self.packed { 1 } else { self.axes }
    }

    fn layout(&self, size: [u32; 3]) -> Layout {
        let (items, lanes) = (size.iter().product::<u32>() as usize, self.lanes);
        let count = items.div_ceil(lanes);
        let mut packed = Vec::with_capacity(count * lanes);
        let asked_for = (1 << (10 * self.axes)) - 1;
        for row in (0..size[2]).flat_map(|z| (0..size[1]).map(move |y| z << 20 | y << 10)) {
            packed.extend((0..size[0]).map(|x| (row | x) & asked_for));
        }
        packed.resize(count * lanes, 0);
        let unpack = |wave: &[u32]| {
            let axis = |axis| wave.iter().map(move |id| id >> (10 * axis) & 0x3ff);
            (0..self.axes).flat_map(axis).collect::<Vec<_>>()
        };
        let is_one_register = self.id_vgprs() == 1;
        let work_item_ids =
            if is_one_register { packed } else { packed.chunks(lanes).flat_map(unpack).collect() };

        let wave = |index: usize| {
            let active = (items - index * lanes).min(lanes);
            let info = u32::from(index == 0) << 31 | (index as u32) << 20 | count as u32;
            let scalars = [
                self.info_sgpr.map(|sgpr| (sgpr, info)),
                self.wave_info.map(|shared| (WAVE_INFO, shared | (index as u32) << 25)),
            ];
            WaveStart {
                exec: u64::MAX >> (64 - active),
                scalars: scalars.into_iter().flatten().collect(),
            }
        };
        Layout { waves: (0..count).map(wave).collect(), work_item_ids }
    }
}

impl Startup {
    pub fn new(
        launch: &Launch,
        entry: u64,
        origin: &Origin,
        descriptor: &KernelDescriptor,
        shape: &Shape,
        user: &[u32],
    ) -> Self {
        let (target, lanes) = (shape.context.target, shape.context.wave_size.lanes() as usize);
        let ids_in_ttmps = target.has(Feature::ArchitectedSgprs);
        let wants_id =
            [field::SGPR_WORKGROUP_ID_X, field::SGPR_WORKGROUP_ID_Y, field::SGPR_WORKGROUP_ID_Z]
                .map(|field| descriptor.has(field));

        let mut used = descriptor.user_sgprs(target) as usize;
        let mut next_sgpr = || {
            used += 1;
            Reg::sgpr(used - 1)
        };
        let id_sgprs = wants_id.map(|wants| (wants && !ids_in_ttmps).then(&mut next_sgpr));
        let info_sgpr = descriptor.has(field::SGPR_WORKGROUP_INFO).then(&mut next_sgpr);
        if descriptor.has(field::ENABLE_PRIVATE_SEGMENT) {
            // The wave's offset into scratch, which is 0 as each wave has its own.
            next_sgpr();
        }
        let block = |first| from_fn(|index| user.get(first + index).copied().unwrap_or(0));

        let has_yz = u32::from(wants_id[1] || wants_id[2]);
        let plan = LayoutPlan {
            lanes,
            axes: descriptor.get(field::VGPR_WORKITEM_ID).min(2) as usize + 1,
            packed: target.has(Feature::PackedWorkItemIds),
            info_sgpr,
            wave_info: ids_in_ttmps.then_some(has_yz << 30 | origin.slot & 0x1ff_ffff),
        };
        let whole = launch.workgroup.map(u32::from);
        let rest: [u32; 3] = from_fn(|axis| launch.grid[axis] % whole[axis]);
        let layout = |cut: usize| {
            let size = from_fn(|axis| if cut >> axis & 1 == 0 { whole[axis] } else { rest[axis] });
            if size.contains(&0) { Layout::default() } else { plan.layout(size) }
        };

        let [x, y, z] = launch.cluster.unwrap_or([1; 3]).map(u32::from);
        let cluster_sizes = (x - 1) << 12 | (y - 1) << 16 | (z - 1) << 20 | (x * y * z - 1) << 24;
        let has_prologue =
            preloaded_dwords(descriptor, target) > 0 && target.generation() == Generation::Gfx9;
        Self {
            initialised: [used, plan.id_vgprs()],
            pc: entry.wrapping_add(if has_prologue { PRELOAD_PROLOGUE_BYTES } else { 0 }),
            mode: initial_mode(descriptor, target),
            id_words: plan.id_vgprs() * lanes,
            sgprs: (0..used).step_by(BLOCK).map(block).collect(),
            id_sgprs,
            ids_in_ttmps,
            cluster_sizes: target.has(Feature::Clusters).then_some(cluster_sizes),
            partial: from_fn(|axis| launch.grid[axis] / whole[axis]),
            layouts: from_fn(layout),
        }
    }

    /// Makes `workgroup` the one at `place`.
    ///
    /// `last_layout` is what the previous call on this workgroup and dispatch left there, if any.
    pub fn start(
        &self,
        workgroup: &mut Workgroup,
        grid: &Grid,
        place: &Place,
        last_layout: &mut Option<usize>,
    ) {
        let (layout, ids) = self.identify(grid, place);
        let is_set = last_layout.replace(layout) == Some(layout) && workgroup.has_kept_registers();
        let count = self.layouts[layout].waves.len();
        workgroup.start(count);
        if !is_set {
            self.set_common_registers(layout, workgroup.waves_mut());
        }
        for index in 0..count {
            let mut wave = workgroup.wave_mut(index);
            wave.set_pc(self.pc);
            wave.set_mode(self.mode);
            ids.into_iter().for_each(|(reg, id)| wave.scalars_mut()[reg.index()] = id);
        }
    }

    /// The layout of the workgroup at `place`, and the registers that tell it from others.
    #[inline]
    pub fn identify(&self, grid: &Grid, place: &Place) -> (usize, [(Reg, u32); 3]) {
        let id = grid.id(place);
        let layout = (0..3).map(|axis| usize::from(id[axis] == self.partial[axis]) << axis).sum();
        if !self.ids_in_ttmps {
            // An id that the kernel does not ask for becomes a write that changes nothing.
            let set = |axis: usize| {
                self.id_sgprs[axis].map_or((Reg::SIGNALLED, 0), |reg| (reg, id[axis]))
            };
            return (layout, from_fn(set));
        }
        let [x, y, z] = if self.cluster_sizes.is_some() { place.cluster } else { id };
        let member = place.member[0] | place.member[1] << 4 | place.member[2] << 8;
        let cluster_info = self.cluster_sizes.map_or(0, |sizes| sizes | member);
        (layout, [(GRID_X, x), (GRID_YZ, z << 16 | y), (Reg::CLUSTER_INFO, cluster_info)])
    }

    /// Where the waves of a whole workgroup start, and what is known of each one's registers, given so
    /// many [arguments](wavesmith_semantics::ir::Op::Argument).
    pub fn premises(
        &self,
        descriptor: &KernelDescriptor,
        shape: &Shape,
        arguments: usize,
    ) -> (region::Place, Vec<Premises>) {
        let (layout, lanes) = (&self.layouts[0], shape.context.wave_size.lanes() as usize);
        let held = argument_sgprs(descriptor, shape.context.target).into_iter();
        let held = held.filter(|&(_, argument)| argument < arguments);
        let shared =
            held.map(|(sgpr, argument)| (Reg::sgpr(sgpr), Fact::Argument(argument as u16)));
        let shared = Vec::from_iter(shared.chain([(Reg::SIGNALLED, Fact::Constant(0))]));
        let premises = |(start, ids): (&WaveStart, &[u32])| {
            let exec = |half: usize| {
                (Reg::EXEC.plus(half), Fact::Constant((start.exec >> (32 * half)) as u32))
            };
            let id = |(index, ids): (usize, &[u32])| {
                (Reg::vgpr(index), Fact::Lanes(Arc::new(from_fn(|lane| ids[lane % lanes]))))
            };
            let own = (0..lanes / 32).map(exec).chain(ids.chunks(lanes).enumerate().map(id));
            own.chain(shared.iter().cloned()).collect()
        };
        let waves = layout.waves.iter().zip(layout.work_item_ids.chunks(self.id_words));
        (region::Place { pc: self.pc, mode: self.mode }, waves.map(premises).collect())
    }

    /// Sets the registers that are the same in all workgroups with one layout.
    #[inline]
    pub fn set_common_registers(&self, layout: usize, waves: EachWave<'_>) {
        let Layout { waves: starts, work_item_ids } = &self.layouts[layout];
        // Pieces of a fixed size are copied without a call. Most kernels need just the first.
        let ids = work_item_ids.as_chunks::<32>().0.chunks(self.id_words / 32);
        let (first_sgprs, more_sgprs) = self.sgprs.split_first().unwrap_or((&[0; _], &[]));
        for ((mut wave, start), ids) in waves.zip(starts).zip(ids) {
            wave.set_exec(start.exec);
            let scalars = wave.scalars_mut();
            let blocks = scalars.as_chunks_mut().0;
            blocks[0] = *first_sgprs;
            if !more_sgprs.is_empty() {
                blocks[1..][..more_sgprs.len()].copy_from_slice(more_sgprs);
            }
            scalars[Reg::SIGNALLED.index()] = 0;
            for &(reg, value) in &start.scalars {
                scalars[reg.index()] = value;
            }
            match (wave.vectors_mut().as_chunks_mut().0, ids) {
                ([to, ..], [from]) => *to = *from,
                (to, _) => to[..ids.len()].copy_from_slice(ids),
            }
        }
    }
}
