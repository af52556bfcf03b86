//! Creating and running machines.

mod device;
mod info;
mod kernels;
mod served;
mod standalone;

use std::mem::MaybeUninit;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, PoisonError};

use served::Served;
use standalone::Standalone;
use wavesmith_machine::Device;
use wavesmith_machine::config::MachineConfig;

use crate::handle::{Count, counted, create};
use crate::status::*;

/// One of `RJ_VM_MODE_*`.
pub type rj_vm_mode_t = u32;
/// The machine moves only in `rj_vm_step` and `rj_vm_run`, on the caller's thread.
pub const RJ_VM_MODE_DEFAULT: rj_vm_mode_t = 0;
/// The machine has its own threads, and serves this process through the KFD interface.
pub const RJ_VM_MODE_LOCAL: rj_vm_mode_t = 1;
/// Serving other processes is not supported.
pub const RJ_VM_MODE_DAEMON: rj_vm_mode_t = 2;

enum Kind {
    Standalone(Box<Mutex<Standalone>>),
    Served(Box<Served>),
}

/// A machine. Any thread may use it.
pub struct rj_vm_t {
    count: Count,
    device: Device,
    kind: Kind,
    exit_requested: AtomicBool,
}

counted!(rj_vm_t, "rj_vm");

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl rj_vm_t {
    fn new(device: Device, kind: Kind) -> Self {
        Self { count: Count::new(0), device, kind, exit_requested: false.into() }
    }

    fn from_json(json: &str, mode: rj_vm_mode_t, if_invalid: rj_status_t) -> Result<Self> {
        let config: MachineConfig = json.parse().or_status(if_invalid)?;
        let kind = match mode {
            RJ_VM_MODE_DEFAULT => Kind::Standalone(Box::new(Standalone::new(&config)?.into())),
            RJ_VM_MODE_LOCAL => Kind::Served(Box::new(Served::new(&config)?)),
            RJ_VM_MODE_DAEMON => {
                return fail(ROCJITSU_STATUS_UNSUPPORTED, "there is no daemon mode");
            }
            _ => return fail(ROCJITSU_STATUS_INVALID_ARGUMENT, format!("there is no mode {mode}")),
        };
        Ok(Self::new(config.device, kind))
    }

    fn standalone(&self) -> Result<MutexGuard<'_, Standalone>> {
        match &self.kind {
            Kind::Standalone(standalone) => Ok(lock(standalone)),
            Kind::Served(_) => fail(ROCJITSU_STATUS_UNSUPPORTED, "this needs RJ_VM_MODE_DEFAULT"),
        }
    }

    fn served(&self) -> Result<&Served> {
        match &self.kind {
            Kind::Served(served) => Ok(served),
            Kind::Standalone(_) => fail(ROCJITSU_STATUS_UNSUPPORTED, "this needs RJ_VM_MODE_LOCAL"),
        }
    }
}

/// Creates a machine from a JSON file.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_create(
    json_path: rj_string_t,
    mode: rj_vm_mode_t,
    vm: Option<&mut MaybeUninit<*mut rj_vm_t>>,
) -> rj_status_t {
    call(|| {
        create(vm, || {
            let file = wavesmith_object::map_file(json_path.path()?)
                .or_status(ROCJITSU_STATUS_INVALID_FILE)?;
            let json = str::from_utf8(&file).or_status(ROCJITSU_STATUS_INVALID_FILE)?;
            rj_vm_t::from_json(json, mode, ROCJITSU_STATUS_INVALID_FILE)
        })
    })
}

/// Creates a machine from JSON.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_create_from_string(
    json: rj_string_t,
    mode: rj_vm_mode_t,
    vm: Option<&mut MaybeUninit<*mut rj_vm_t>>,
) -> rj_status_t {
    call(|| create(vm, || rj_vm_t::from_json(json.text()?, mode, ROCJITSU_STATUS_INVALID_ARGUMENT)))
}

/// Succeeds if the configuration asks for no plugins or checks, since rocjitsu's cannot be loaded.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_load_plugins(
    vm: Option<&rj_vm_t>,
    config_json: rj_string_t,
    _plugin_dir: rj_string_t,
) -> rj_status_t {
    call(|| {
        required(vm)?;
        let config: MachineConfig = config_json.text()?.parse().or_status(ROCJITSU_STATUS_ERROR)?;
        config.warnings.first().map_or(Ok(()), |cause| fail(ROCJITSU_STATUS_UNSUPPORTED, cause))
    })
}

/// Takes one step: each queue's next workgroup starts, and those in mid-run get a turn. With
/// `"exec_mode": "clocked"` a turn is one instruction. `active`, if not null, becomes 0 once
/// nothing can move. A fault in the guest is `ROCJITSU_STATUS_ERROR`.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_step(
    vm: Option<&rj_vm_t>,
    active: Option<&mut MaybeUninit<i32>>,
) -> rj_status_t {
    call(|| {
        let moved = required(vm)?.standalone()?.step();
        offer(active, matches!(moved, Ok(true)).into());
        moved.map(drop)
    })
}

/// Steps until nothing can move, `max_ticks` is reached or an exit is requested. In local mode it
/// waits for that request, or for a fault. `ticks_executed` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_run(
    vm: Option<&rj_vm_t>,
    ticks_executed: Option<&mut MaybeUninit<u64>>,
) -> rj_status_t {
    call(|| {
        let (vm, mut unwanted) = (required(vm)?, MaybeUninit::uninit());
        let ticks = ticks_executed.unwrap_or(&mut unwanted).write(0);
        if let Kind::Served(served) = &vm.kind {
            return served.wait_for_exit(&vm.exit_requested);
        }
        let limit = vm.standalone()?.max_steps();
        while *ticks < limit && !vm.exit_requested.swap(false, SeqCst) && vm.standalone()?.step()? {
            *ticks += 1;
        }
        Ok(())
    })
}

/// Makes the present or the next `rj_vm_run` return.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_request_exit(vm: Option<&rj_vm_t>, _reason: rj_string_t) {
    let Some(vm) = vm else { return };
    vm.exit_requested.store(true, SeqCst);
    if let Kind::Served(served) = &vm.kind {
        served.notify();
    }
}

/// Saves memory, queues and waves, in the default mode. The file appears whole or not at all.
/// There is no clock to record `_tick` for.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_save_checkpoint(
    vm: Option<&rj_vm_t>,
    path: rj_string_t,
    _tick: u64,
) -> rj_status_t {
    call(|| required(vm)?.standalone()?.save(path.path()?))
}

/// Creates a machine that goes on from a checkpoint, which this version must have saved.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_restore_checkpoint(
    path: rj_string_t,
    vm: Option<&mut MaybeUninit<*mut rj_vm_t>>,
) -> rj_status_t {
    call(|| {
        create(vm, || {
            let standalone = Standalone::restore(path.path()?)?;
            let device = standalone.runtime.device().clone();
            Ok(rj_vm_t::new(device, Kind::Standalone(Box::new(standalone.into()))))
        })
    })
}
