//! The ioctls of `/dev/kfd`, after the kernel's `linux/kfd_ioctl.h`. Trailing fields that we
//! neither read nor write are left out.

use crate::ioctl::{numbers, structures};
use crate::pages::PagesName;

numbers! {
    GET_VERSION = 0x01,
    CREATE_QUEUE = 0x02,
    DESTROY_QUEUE = 0x03,
    SET_MEMORY_POLICY = 0x04,
    GET_CLOCK_COUNTERS = 0x05,
    GET_PROCESS_APERTURES = 0x06,
    UPDATE_QUEUE = 0x07,
    CREATE_EVENT = 0x08,
    DESTROY_EVENT = 0x09,
    SET_EVENT = 0x0a,
    RESET_EVENT = 0x0b,
    WAIT_EVENTS = 0x0c,
    SET_SCRATCH_BACKING_VA = 0x11,
    GET_TILE_CONFIG = 0x12,
    SET_TRAP_HANDLER = 0x13,
    GET_PROCESS_APERTURES_NEW = 0x14,
    ACQUIRE_VM = 0x15,
    ALLOC_MEMORY_OF_GPU = 0x16,
    FREE_MEMORY_OF_GPU = 0x17,
    MAP_MEMORY_TO_GPU = 0x18,
    UNMAP_MEMORY_FROM_GPU = 0x19,
    SET_CU_MASK = 0x1a,
    GET_QUEUE_WAVE_STATE = 0x1b,
    GET_DMABUF_INFO = 0x1c,
    IMPORT_DMABUF = 0x1d,
    ALLOC_QUEUE_GWS = 0x1e,
    SMI_EVENTS = 0x1f,
    SVM = 0x20,
    SET_XNACK_MODE = 0x21,
    CRIU_OP = 0x22,
    AVAILABLE_MEMORY = 0x23,
    EXPORT_DMABUF = 0x24,
    RUNTIME_ENABLE = 0x25,
    DBG_TRAP = 0x26,
    CREATE_PROCESS = 0x27,
    // These are in AMD's own kernel module only.
    IPC_IMPORT_HANDLE = 0x80,
    IPC_EXPORT_HANDLE = 0x81,
    DBG_TRAP_DEPRECATED = 0x82,
    CROSS_MEMORY_COPY = 0x83,
    RLC_SPM = 0x84,
    PC_SAMPLE = 0x85,
    PROFILER = 0x86,
    AIS_OP = 0x87,
}

pub const QUEUE_TYPE_COMPUTE: u32 = 0;
pub const QUEUE_TYPE_SDMA: u32 = 1;
pub const QUEUE_TYPE_COMPUTE_AQL: u32 = 2;
pub const QUEUE_TYPE_SDMA_XGMI: u32 = 3;
pub const QUEUE_TYPE_SDMA_BY_ENG_ID: u32 = 4;

pub const EVENT_SIGNAL: u32 = 0;
pub const EVENT_DEBUG: u32 = 5;
pub const SIGNAL_EVENT_LIMIT: u32 = 4096;
pub const WAIT_FOREVER: u32 = u32::MAX;
pub const WAIT_RESULT_COMPLETE: u32 = 0;
pub const WAIT_RESULT_TIMEOUT: u32 = 1;
pub const WAIT_RESULT_FAIL: u32 = 2;

pub const MEM_VRAM: u32 = 1 << 0;
pub const MEM_GTT: u32 = 1 << 1;
pub const MEM_USERPTR: u32 = 1 << 2;
pub const MEM_DOORBELL: u32 = 1 << 3;
pub const MEM_MMIO_REMAP: u32 = 1 << 4;
pub const MEM_AQL_QUEUE: u32 = 1 << 27;
pub const MEM_WRITABLE: u32 = 1 << 31;

pub const SVM_SET_ATTRIBUTES: u32 = 0;
pub const SVM_GET_ATTRIBUTES: u32 = 1;
pub const SVM_PREFERRED_LOCATION: u32 = 0;
pub const SVM_PREFETCH_LOCATION: u32 = 1;
pub const SVM_ACCESS: u32 = 2;
pub const SVM_ACCESS_IN_PLACE: u32 = 3;
pub const SVM_NO_ACCESS: u32 = 4;
pub const SVM_SET_FLAGS: u32 = 5;
pub const SVM_CLEAR_FLAGS: u32 = 6;
pub const SVM_GRANULARITY: u32 = 7;
pub const SVM_LOCATION_UNDEFINED: u32 = u32::MAX;
pub const SVM_FLAG_HOST_ACCESS: u32 = 1 << 0;
pub const SVM_FLAG_COHERENT: u32 = 1 << 1;
pub const SVM_FLAG_GPU_READ_ONLY: u32 = 1 << 3;

structures! {
    Version { major: u32, minor: u32 }
    /// The start of every argument that names a queue or an event first.
    Id { id: u32 }
    CreateQueue {
        ring_base_address: u64, write_pointer_address: u64, read_pointer_address: u64,
        doorbell_offset: u64, ring_size: u32, gpu_id: u32, queue_type: u32, queue_percentage: u32,
        queue_priority: u32, queue_id: u32,
    }
    UpdateQueue {
        ring_base_address: u64, queue_id: u32, ring_size: u32, queue_percentage: u32,
        queue_priority: u32,
    }
    AllocQueueGws { queue_id: u32, num_gws: u32, first_gws: u32 }
    ClockCounters { gpu: u64, cpu: u64, system: u64, system_frequency: u64 }
    Apertures {
        lds_base: u64, lds_limit: u64, scratch_base: u64, scratch_limit: u64, gpuvm_base: u64,
        gpuvm_limit: u64, gpu_id: u32, pad: u32,
    }
    GetApertures { apertures_ptr: u64, num_of_nodes: u32, pad: u32 }
    CreateEvent {
        event_page_offset: u64, event_trigger_data: u32, event_type: u32, auto_reset: u32,
        node_id: u32, event_id: u32, event_slot_index: u32,
    }
    /// The first four words are a union, of which only signal events' member is used.
    EventData { last_event_age: u64, exception: [u64; 3], extension: u64, event_id: u32, pad: u32 }
    WaitEvents { events_ptr: u64, num_events: u32, wait_for_all: u32, timeout: u32, wait_result: u32 }
    TileConfig {
        tile_config_ptr: u64, macro_tile_config_ptr: u64, num_tile_configs: u32,
        num_macro_tile_configs: u32, gpu_id: u32, gb_addr_config: u32, num_banks: u32, num_ranks: u32,
    }
    AcquireVm { drm_fd: u32, gpu_id: u32 }
    AllocMemory { va_addr: u64, size: u64, handle: u64, mmap_offset: u64, gpu_id: u32, flags: u32 }
    FreeMemory { handle: u64 }
    MapMemory { handle: u64, device_ids_array_ptr: u64, n_devices: u32, n_success: u32 }
    AvailableMemory { available: u64, gpu_id: u32, pad: u32 }
    DmabufInfo {
        size: u64, metadata_ptr: u64, metadata_size: u32, gpu_id: u32, flags: u32, dmabuf_fd: i32,
    }
    ImportDmabuf { va_addr: u64, handle: u64, gpu_id: u32, dmabuf_fd: i32 }
    ExportDmabuf { handle: u64, flags: u32, dmabuf_fd: i32 }
    IpcExport { handle: u64, share_handle: PagesName }
    IpcImport { handle: u64, va_addr: u64, mmap_offset: u64, share_handle: PagesName, gpu_id: u32, flags: u32 }
    /// The attributes follow it.
    Svm { start: u64, size: u64, operation: u32, attributes: u32 }
    SvmAttribute { kind: u32, value: u32 }
    RuntimeEnable { r_debug: u64, mode_mask: u32, capabilities_mask: u32 }
    XnackMode { enabled: i32 }
}
