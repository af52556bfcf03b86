//! `/dev/kfd`.

pub mod abi;
mod events;
mod memory;

use rustix::io::Errno;
use wavesmith_machine::aperture;

use self::abi::*;
use crate::Gpus;
use crate::driver::Driver;
use crate::ioctl::{Call, Error, INVALID, Result};
use crate::lock;
use crate::memory::GPU_ADDRESSES;
use crate::pages::PAGE;

/// 1.14 brought event ages, and ROCr wants 1.15 for its virtual-memory API.
const VERSION: Version = Version { major: 1, minor: 15 };

pub fn ioctl(driver: &Driver, call: &Call) -> Result {
    let Driver { gpus, machine, .. } = driver;
    let queues = || lock(&driver.queues);
    match call.request.number() {
        GET_VERSION => call.answer(|version| *version = VERSION),
        GET_CLOCK_COUNTERS => call.answer(|counters| {
            let now = wavesmith_machine::now();
            *counters =
                ClockCounters { gpu: now, cpu: now, system: now, system_frequency: 1_000_000_000 };
        }),
        GET_PROCESS_APERTURES_NEW => call.with(|request| get_apertures(gpus, call, request)),
        ACQUIRE_VM => call.with(|request: &mut AcquireVm| driver.gpu(request.gpu_id).map(drop)),
        SET_XNACK_MODE => call.with(|mode: &mut XnackMode| {
            if mode.enabled >= 0 && (mode.enabled != 0) != gpus.device.xnack {
                return Err(Errno::PERM.into());
            }
            mode.enabled = gpus.device.xnack.into();
            Ok(())
        }),
        // Tables of tiling modes ended with gfx8.
        GET_TILE_CONFIG => call.answer(|tiling: &mut TileConfig| {
            *tiling = TileConfig { gpu_id: tiling.gpu_id, ..TileConfig::default() };
        }),
        // Memory is always coherent, scratch is the machine's own, and the machine reports traps.
        SET_MEMORY_POLICY | SET_SCRATCH_BACKING_VA | SET_TRAP_HANDLER => Ok(()),
        // There is no debugger to announce the runtime to.
        RUNTIME_ENABLE => call.answer(|request: &mut RuntimeEnable| request.capabilities_mask = 0),

        ALLOC_MEMORY_OF_GPU => call.with(|request| memory::allocate(driver, request)),
        FREE_MEMORY_OF_GPU => call.with(|request| memory::free(driver, request)),
        MAP_MEMORY_TO_GPU => call.with(|request| memory::map(driver, call, request)),
        UNMAP_MEMORY_FROM_GPU => call.with(|request| memory::unmap(driver, call, request)),
        AVAILABLE_MEMORY => call.with(|request| memory::available(driver, request)),
        EXPORT_DMABUF => call.with(|request| memory::export(driver, request)),
        IMPORT_DMABUF => call.with(|request| memory::import(driver, request)),
        GET_DMABUF_INFO => call.with(|request| memory::describe(driver, request)),
        IPC_EXPORT_HANDLE => call.with(|request| memory::export_ipc(driver, request)),
        IPC_IMPORT_HANDLE => call.with(|request| memory::import_ipc(driver, request)),
        SVM => call.with(|request| memory::svm(driver, call, request)),

        CREATE_QUEUE => call.with(|request: &mut CreateQueue| {
            queues().create(machine, &gpus.device, driver.gpu(request.gpu_id)?, request)
        }),
        UPDATE_QUEUE => call.with(|request| queues().update(machine, request)),
        DESTROY_QUEUE => call.with(|queue: &mut Id| queues().destroy(machine, queue.id)),
        // The mask only places waves, which no result depends on.
        SET_CU_MASK => call.with(|queue: &mut Id| queues().check(queue.id)),
        ALLOC_QUEUE_GWS => call.with(|request: &mut AllocQueueGws| {
            request.first_gws = 0;
            queues().check(request.queue_id)?;
            // The counters of the global wave sync are a page of guest memory.
            if machine.space().region(aperture::GWS).is_none() {
                machine.space().allocate(aperture::GWS, PAGE, true).map_err(|_| Errno::NOMEM)?;
            }
            Ok(())
        }),

        CREATE_EVENT => call.with(|request| events::create(driver, request)),
        DESTROY_EVENT => call.with(|event: &mut Id| driver.events.destroy(event.id)),
        SET_EVENT => call.with(|event: &mut Id| events::set(driver, event.id)),
        RESET_EVENT => call.with(|event: &mut Id| driver.events.reset(event.id)),
        WAIT_EVENTS => call.with(|request| events::wait(driver, call, request)),

        // ROCm 5 asks at every start, and takes this as the answer of a mainline kernel.
        DBG_TRAP_DEPRECATED => Err(Errno::NOTTY.into()),
        _ => Err(Error::Unmodelled("it".into())),
    }
}

impl Driver {
    fn gpu(&self, gpu_id: u32) -> Result<u32> {
        self.gpus.with_id(gpu_id).ok_or(INVALID)
    }
}

/// With room for no nodes, the caller is asking how many there are.
fn get_apertures(gpus: &Gpus, call: &Call, request: &mut GetApertures) -> Result {
    let describe = |gpu| Apertures {
        lds_base: aperture::LDS,
        lds_limit: aperture::LDS | u64::from(u32::MAX),
        scratch_base: aperture::SCRATCH,
        scratch_limit: aperture::SCRATCH | u64::from(u32::MAX),
        gpuvm_base: GPU_ADDRESSES.start,
        gpuvm_limit: GPU_ADDRESSES.end - 1,
        gpu_id: gpus.gpu_id(gpu),
        pad: 0,
    };
    let apertures: Vec<_> = (0..gpus.count.min(request.num_of_nodes)).map(describe).collect();
    request.num_of_nodes = if apertures.is_empty() { gpus.count } else { apertures.len() as u32 };
    call.user.write(request.apertures_ptr, &apertures)
}
