//! The queries of `AMDGPU_INFO`.

use bytemuck::bytes_of;
use rustix::io::Errno;
use wavesmith_machine::Device;

use super::abi::*;
use crate::driver::Driver;
use crate::ioctl::{Call, Error, INVALID, Result};
use crate::lock;
use crate::memory::GPU_ADDRESSES;
use crate::pages::PAGE;

const MAX_ANSWER_BYTES: u32 = 4096;

pub fn answer(driver: &Driver, gpu: u32, call: &Call, request: &mut Info) -> Result {
    if request.return_size > MAX_ANSWER_BYTES {
        return Err(INVALID);
    }
    let reply = |known: &[u8]| {
        let mut bytes = known.to_vec();
        bytes.resize(request.return_size as usize, 0);
        call.user.write(request.return_pointer, &bytes)
    };
    let device = &driver.gpus.device;
    let total = device.vram_bytes;
    let usage = || total - lock(&driver.memory).free_vram(gpu);
    match request.query {
        INFO_ACCEL_WORKING => reply(bytes_of(&1u32)),
        INFO_DEV_INFO => reply(bytes_of(&describe(device))),
        INFO_TIMESTAMP => reply(bytes_of(&wavesmith_machine::now())),
        INFO_VRAM_USAGE => reply(bytes_of(&usage())),
        INFO_MEMORY => {
            let vram = HeapInfo { total, usable: total, usage: usage(), max_allocation: total };
            reply(bytes_of(&[vram, vram]))
        }
        // There are no graphics or media engines, no tiling registers and no video BIOS.
        INFO_HW_IP_COUNT | INFO_READ_MMR_REG | INFO_VBIOS => reply(&[]),
        // As on a GPU without power management.
        INFO_SENSOR => Err(Errno::NOENT.into()),
        query => Err(Error::Unmodelled(format!("query {query:#x}"))),
    }
}

fn describe(device: &Device) -> DeviceInfo {
    DeviceInfo {
        device_id: device.pci_device.into(),
        pci_rev: device.pci_revision.into(),
        family: match device.target.version() {
            (..=9, ..) => FAMILY_AI,
            (10, ..) => FAMILY_NV,
            (11, 0, _) => FAMILY_GC_11_0_0,
            (11, ..) => FAMILY_GC_11_5_0,
            _ => FAMILY_GC_12_0_0,
        },
        num_shader_engines: device.engines_per_xcc,
        num_shader_arrays_per_engine: device.arrays_per_engine,
        // In kHz.
        gpu_counter_freq: 100_000,
        max_engine_clock: u64::from(device.clock_mhz) * 1000,
        cu_active_number: device.compute_units,
        virtual_address_offset: GPU_ADDRESSES.start,
        virtual_address_max: GPU_ADDRESSES.end,
        virtual_address_alignment: PAGE as u32,
        pte_fragment_size: 2 << 20,
        gart_page_size: PAGE as u32,
        ..DeviceInfo::default()
    }
}
