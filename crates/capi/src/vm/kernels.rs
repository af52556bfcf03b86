//! Our own additions: kernels and memory for a machine in the default mode.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::slice;

use wavesmith_machine::runtime::{Config, Value};

use super::rj_vm_t;
use super::standalone::checked;
use crate::status::*;

/// Some bytes of the caller's.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct wavesmith_bytes_t {
    data: *const c_void,
    size: usize,
}

impl wavesmith_bytes_t {
    fn get(&self) -> Result<&[u8]> {
        // SAFETY: only C makes these, and promises that `data` is null or has `size` bytes.
        required(
            (!self.data.is_null())
                .then(|| unsafe { slice::from_raw_parts(self.data.cast(), self.size) }),
        )
    }
}

/// A kernel launch.
#[repr(C)]
pub struct wavesmith_launch_t {
    /// The kernel's symbol.
    kernel: rj_string_t,
    /// Workgroups along each axis.
    grid: [u32; 3],
    /// Work-items in a workgroup.
    block: [u16; 3],
    /// LDS beyond the kernel's static amount.
    dynamic_lds_bytes: u32,
    /// The value of each argument, without the hidden ones.
    arguments: *const wavesmith_bytes_t,
    argument_count: usize,
}

/// Loads the code for this GPU from a code object, an offload bundle or a program.
#[unsafe(no_mangle)]
pub extern "C" fn wavesmith_vm_load(vm: Option<&rj_vm_t>, path: rj_string_t) -> rj_status_t {
    call(|| {
        let vm = required(vm)?;
        let file =
            wavesmith_object::map_file(path.path()?).or_status(ROCJITSU_STATUS_INVALID_FILE)?;
        vm.standalone()?.load(&file)
    })
}

/// Maps zeroed guest memory of exactly this size, for the life of the machine.
#[unsafe(no_mangle)]
pub extern "C" fn wavesmith_vm_allocate(
    vm: Option<&rj_vm_t>,
    size: u64,
    address: Option<&mut MaybeUninit<u64>>,
) -> rj_status_t {
    call(|| {
        required(address)?.write(checked(required(vm)?.standalone()?.runtime.allocate(size))?);
        Ok(())
    })
}

/// Copies into guest memory, which may hold code.
#[unsafe(no_mangle)]
pub extern "C" fn wavesmith_vm_write(
    vm: Option<&rj_vm_t>,
    address: u64,
    data: *const c_void,
    size: usize,
) -> rj_status_t {
    call(|| {
        let space = required(vm)?.standalone()?.runtime.space().clone();
        let written = space.write(address, wavesmith_bytes_t { data, size }.get()?);
        space.code_changed();
        written.or_status(ROCJITSU_STATUS_INVALID_ARGUMENT)
    })
}

/// Copies out of guest memory.
#[unsafe(no_mangle)]
pub extern "C" fn wavesmith_vm_read(
    vm: Option<&rj_vm_t>,
    address: u64,
    data: *mut c_void,
    size: usize,
) -> rj_status_t {
    call(|| {
        let data = required(std::ptr::NonNull::new(data.cast::<u8>()))?;
        // SAFETY: C promises that `data` has room for `size` bytes.
        let bytes = unsafe {
            data.write_bytes(0, size);
            slice::from_raw_parts_mut(data.as_ptr(), size)
        };
        let standalone = required(vm)?.standalone()?;
        standalone.runtime.space().read(address, bytes).or_status(ROCJITSU_STATUS_INVALID_ARGUMENT)
    })
}

/// Queues a loaded kernel after those launched before. Up to 256 launches can be waiting.
#[unsafe(no_mangle)]
pub extern "C" fn wavesmith_vm_launch(
    vm: Option<&rj_vm_t>,
    launch: Option<&wavesmith_launch_t>,
) -> rj_status_t {
    call(|| {
        let launch = required(launch)?;
        let value = |index| {
            // SAFETY: C promises that `arguments` is null or has `argument_count` elements.
            let argument = unsafe {
                required(launch.arguments.as_ref()).map(|_| *launch.arguments.add(index))
            };
            Ok(Value::Bytes(argument?.get()?.into()))
        };
        let values = (0..launch.argument_count).map(value).collect::<Result<Vec<_>>>()?;
        let &wavesmith_launch_t { grid, block, dynamic_lds_bytes, .. } = launch;
        let config = Config { grid, block, dynamic_lds_bytes };
        required(vm)?.standalone()?.launch(launch.kernel.text()?, &config, &values)
    })
}
