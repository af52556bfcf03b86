//! What a machine says about its first GPU.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use wavesmith_driver::Gpus;

use super::rj_vm_t;
use crate::status::*;

/// A GPU, in the terms of KFD's topology. Fields that are not modelled are 0.
#[repr(C)]
pub struct rj_vm_gpu_info_t {
    present: u32,
    gpu_id: u32,
    gfx_target_version: u32,
    vendor_id: u32,
    device_id: u32,
    family_id: u32,
    unique_id: u64,
    location_id: u32,
    domain: u32,
    hive_id: u64,
    drm_render_minor: u32,
    revision_id: u32,
    pci_revision_id: u32,
    simd_count: u32,
    max_waves_per_simd: u32,
    num_shader_engines: u32,
    num_shader_arrays_per_engine: u32,
    num_cu_per_sh: u32,
    simd_per_cu: u32,
    wave_front_size: u32,
    num_xcc: u32,
    max_slots_scratch_cu: u32,
    local_mem_size: u64,
    vram_type: u32,
    lds_size_kb: u32,
    mem_width: u32,
    mem_clk_max: u32,
    l1_size_kb: u32,
    l1_line_size: u32,
    l1_assoc: u32,
    l2_size_kb: u32,
    l2_line_size: u32,
    l2_assoc: u32,
    num_sdma_engines: u32,
    num_sdma_xgmi_engines: u32,
    num_cp_queues: u32,
    max_engine_clk_fcompute: u32,
    capability: u32,
    capability2: u32,
    debug_prop: u64,
    fw_version: u32,
    sdma_fw_version: u32,
    marketing_name: [c_char; 128],
}

fn describe(vm: &rj_vm_t) -> rj_vm_gpu_info_t {
    let (device, gpus) = (&vm.device, Gpus::new(vm.device.clone(), 1));
    let name = &device.product.as_bytes()[..device.product.floor_char_boundary(127)];
    rj_vm_gpu_info_t {
        present: 1,
        gpu_id: gpus.gpu_id(0),
        gfx_target_version: device.gfx_target_version(),
        vendor_id: 0x1002,
        device_id: device.pci_device.into(),
        drm_render_minor: vm.served().map_or(&gpus, |served| &served.gpus).render_minor(0),
        pci_revision_id: device.pci_revision.into(),
        simd_count: device.compute_units * device.simds_per_cu,
        max_waves_per_simd: device.waves_per_cu / device.simds_per_cu,
        num_shader_engines: device.engines_per_xcc,
        num_shader_arrays_per_engine: device.arrays_per_engine,
        num_cu_per_sh: device.cus_per_array(),
        simd_per_cu: device.simds_per_cu,
        wave_front_size: device.target.default_wave_size().lanes(),
        num_xcc: device.xccs,
        local_mem_size: device.vram_bytes,
        lds_size_kb: device.lds_bytes >> 10,
        l1_size_kb: device.l1_bytes >> 10,
        l2_size_kb: device.l2_bytes >> 10,
        max_engine_clk_fcompute: device.clock_mhz,
        marketing_name: std::array::from_fn(|at| name.get(at).map_or(0, |&byte| byte as c_char)),
        // SAFETY: every field is a number.
        ..unsafe { std::mem::zeroed() }
    }
}

fn answer<T>(
    vm: Option<&rj_vm_t>,
    place: Option<&mut MaybeUninit<T>>,
    get: impl FnOnce(&rj_vm_t) -> Result<T>,
) -> rj_status_t {
    call(|| {
        required(place)?.write(get(required(vm)?)?);
        Ok(())
    })
}

/// Describes the GPU.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_gpu_info(
    vm: Option<&rj_vm_t>,
    info: Option<&mut MaybeUninit<rj_vm_gpu_info_t>>,
) -> rj_status_t {
    answer(vm, info, |vm| Ok(describe(vm)))
}

/// KFD's id for the GPU.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_gpu_id(
    vm: Option<&rj_vm_t>,
    gpu_id: Option<&mut MaybeUninit<u32>>,
) -> rj_status_t {
    answer(vm, gpu_id, |vm| Ok(describe(vm).gpu_id))
}

/// In local mode, the folder that stands for `/sys/class/kfd/kfd/topology`.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_topology_path(
    vm: Option<&rj_vm_t>,
    path: Option<&mut MaybeUninit<*const c_char>>,
) -> rj_status_t {
    answer(vm, path, |vm| Ok(vm.served()?.sysfs_paths()?[0]))
}

/// In local mode, the folder that stands for `/sys/class/drm`.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_drm_path(
    vm: Option<&rj_vm_t>,
    path: Option<&mut MaybeUninit<*const c_char>>,
) -> rj_status_t {
    answer(vm, path, |vm| Ok(vm.served()?.sysfs_paths()?[1]))
}
