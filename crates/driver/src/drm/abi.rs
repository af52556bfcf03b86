//! The ioctls of a render node, after the kernel's `drm/drm.h` and `drm/amdgpu_drm.h`. Trailing
//! fields that we neither read nor write are left out.

use crate::ioctl::{numbers, structures};

numbers! {
    VERSION = 0x00,
    GET_CLIENT = 0x05,
    GEM_CLOSE = 0x09,
    GET_CAP = 0x0c,
    PRIME_HANDLE_TO_FD = 0x2d,
    PRIME_FD_TO_HANDLE = 0x2e,
    AMDGPU_GEM_CREATE = 0x40,
    AMDGPU_GEM_MMAP = 0x41,
    AMDGPU_CTX = 0x42,
    AMDGPU_BO_LIST = 0x43,
    AMDGPU_CS = 0x44,
    AMDGPU_INFO = 0x45,
    AMDGPU_GEM_METADATA = 0x46,
    AMDGPU_GEM_WAIT_IDLE = 0x47,
    AMDGPU_GEM_VA = 0x48,
    AMDGPU_GEM_OP = 0x50,
    AMDGPU_GEM_USERPTR = 0x51,
}

pub const INFO_ACCEL_WORKING: u32 = 0x00;
pub const INFO_HW_IP_COUNT: u32 = 0x03;
pub const INFO_TIMESTAMP: u32 = 0x05;
pub const INFO_VRAM_USAGE: u32 = 0x10;
pub const INFO_READ_MMR_REG: u32 = 0x15;
pub const INFO_DEV_INFO: u32 = 0x16;
pub const INFO_MEMORY: u32 = 0x19;
pub const INFO_VBIOS: u32 = 0x1b;
pub const INFO_SENSOR: u32 = 0x1d;

pub const FAMILY_AI: u32 = 141;
pub const FAMILY_NV: u32 = 143;
pub const FAMILY_GC_11_0_0: u32 = 145;
pub const FAMILY_GC_11_5_0: u32 = 150;
pub const FAMILY_GC_12_0_0: u32 = 152;

pub const METADATA_SET: u32 = 1;
pub const METADATA_GET: u32 = 2;
pub const GEM_OP_GET_CREATE_INFO: u32 = 0;
pub const DOMAIN_GTT: u64 = 2;
pub const DOMAIN_VRAM: u64 = 4;

pub const VA_OP_MAP: u32 = 1;
pub const VA_OP_UNMAP: u32 = 2;
pub const VM_PAGE_READABLE: u32 = 1 << 1;
pub const VM_PAGE_WRITEABLE: u32 = 1 << 2;

structures! {
    Text { len: u64, pointer: u64 }
    Version { major: u32, minor: u32, patch: u32, pad: u32, name: Text, date: Text, description: Text }
    Client { index: u32, authenticated: u32, pid: u64 }
    GemClose { handle: u32 }
    PrimeHandle { handle: u32, flags: u32, fd: i32 }
    /// A handle goes in, and an offset comes out in its place.
    GemMmap { handle_or_offset: u64 }
    /// Flags, tiling, a length and up to 256 bytes, none of which means anything to the driver.
    GemMetadata { handle: u32, operation: u32, head: [u64; 3], rest: [u64; 32] }
    GemOp { handle: u32, operation: u32, value: u64 }
    GemCreateInfo { size: u64, alignment: u64, domains: u64, domain_flags: u64 }
    GemVa {
        handle: u32, pad: u32, operation: u32, flags: u32, va_address: u64, offset_in_bo: u64,
        map_size: u64,
    }
    Info { return_pointer: u64, return_size: u32, query: u32 }
    HeapInfo { total: u64, usable: u64, usage: u64, max_allocation: u64 }
    DeviceInfo {
        device_id: u32, chip_rev: u32, external_rev: u32, pci_rev: u32, family: u32,
        num_shader_engines: u32, num_shader_arrays_per_engine: u32, gpu_counter_freq: u32,
        max_engine_clock: u64, max_memory_clock: u64, cu_active_number: u32, cu_ao_mask: u32,
        cu_bitmap: [u32; 16], enabled_rb_pipes_mask: u32, num_rb_pipes: u32,
        num_hw_gfx_contexts: u32, pcie_gen: u32, ids_flags: u64, virtual_address_offset: u64,
        virtual_address_max: u64, virtual_address_alignment: u32, pte_fragment_size: u32,
        gart_page_size: u32, ce_ram_size: u32,
    }
}
