//! The device calls of a machine in local mode. Process 0 is the one that opened with it.

use std::ffi::c_void;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;

use wavesmith_driver::{Node, Request};

use super::rj_vm_t;
use crate::status::*;

/// A file descriptor.
pub type rj_handle_t = i32;
/// A process id.
pub type rj_client_pid_t = i32;

/// A KFD ioctl.
#[repr(C)]
pub struct rj_vm_cmd_t {
    /// The request.
    cmd: u32,
    /// Its argument. An array that follows it takes the place of the one that it points to.
    buf: *mut c_void,
    buf_size: usize,
    /// Becomes 0, or a negated errno.
    result: i32,
    /// Becomes -1.
    shared_handle: rj_handle_t,
    /// Unused.
    in_handle: rj_handle_t,
}

/// An `mmap` of the device.
#[repr(C)]
pub struct rj_vm_map_t {
    addr: u64,
    length: u64,
    /// As an ioctl returned it.
    offset: i64,
    prot: u32,
    flags: u32,
    /// Becomes the address, or `MAP_FAILED`.
    mapped_addr: u64,
    /// Becomes the errno, or 0.
    map_errno: i32,
}

/// A `munmap`.
#[repr(C)]
pub struct rj_vm_unmap_t {
    addr: u64,
    length: u64,
}

/// The ioctls whose array may follow them: their number, the offsets of the array's address and of
/// its count, and the size of an element.
const INLINE_ARRAYS: [(u8, usize, usize, usize); 4] =
    [(0x0c, 0, 8, 48), (0x14, 0, 8, 56), (0x18, 8, 16, 4), (0x19, 8, 16, 4)];

/// Points an argument of `size` bytes at the array that follows it. False if either is cut short.
fn link_array(number: u8, size: usize, buffer: &mut [u8]) -> bool {
    let Some((argument, array)) = buffer.split_at_mut_checked(size) else { return false };
    let row = INLINE_ARRAYS.iter().find(|row| row.0 == number && !array.is_empty());
    let Some(&(_, address, count, element)) = row else { return true };
    let Some(count) = argument.get(count..).and_then(<[u8]>::first_chunk) else { return false };
    let fits = u32::from_le_bytes(*count) as usize * element <= array.len();
    argument[address..][..8].copy_from_slice(&(array.as_mut_ptr() as u64).to_le_bytes());
    fits
}

/// Opens the device again, with an address space of its own. `client_pid` must be 0 or this
/// process's. `process_id` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_device_open(
    vm: Option<&rj_vm_t>,
    client_pid: rj_client_pid_t,
    process_id: Option<&mut MaybeUninit<u32>>,
) -> rj_status_t {
    call(|| {
        let served = required(vm)?.served()?;
        if ![0, std::process::id()].contains(&(client_pid as u32)) {
            return fail(ROCJITSU_STATUS_UNSUPPORTED, "other processes cannot be served");
        }
        served.open().map(|id| offer(process_id, id))
    })
}

/// Closes a process, and fails its waits for events.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_device_close(vm: Option<&rj_vm_t>, process_id: u32) -> rj_status_t {
    call(|| required(vm)?.served()?.close(process_id))
}

/// Closes every process.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_close_all_devices(vm: Option<&rj_vm_t>) -> rj_status_t {
    call(|| required(vm)?.served().map(|served| served.close_all()))
}

/// Performs an ioctl. Its own outcome is `cmd->result`.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_execute_as(
    vm: Option<&rj_vm_t>,
    process_id: u32,
    cmd: Option<&mut rj_vm_cmd_t>,
) -> rj_status_t {
    call(|| {
        let (process, cmd) = (required(vm)?.served()?.process(process_id)?, required(cmd)?);
        let buffer = required(std::ptr::NonNull::new(cmd.buf.cast()))?;
        // SAFETY: C promises that `buf` has `buf_size` bytes.
        let buffer = unsafe { std::slice::from_raw_parts_mut(buffer.as_ptr(), cmd.buf_size) };
        (cmd.result, cmd.shared_handle) = (-libc::EINVAL, -1);
        if link_array(cmd.cmd as u8, (cmd.cmd >> 16 & 0x3fff) as usize, buffer) {
            let result = process.driver.ioctl(Node::Kfd, Request(cmd.cmd), cmd.buf as u64);
            let result =
                result.inspect_err(|error| note_error(&format!("{}: {error}", Request(cmd.cmd))));
            cmd.result = result.map_or_else(|error| -error.errno().raw_os_error(), |()| 0);
        }
        Ok(())
    })
}

/// `rj_vm_execute_as` for process 0.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_execute(
    vm: Option<&rj_vm_t>,
    cmd: Option<&mut rj_vm_cmd_t>,
) -> rj_status_t {
    rj_vm_execute_as(vm, 0, cmd)
}

/// Maps device memory into this process. Its own outcome is `map->map_errno`.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_device_map_as(
    vm: Option<&rj_vm_t>,
    process_id: u32,
    map: Option<&mut rj_vm_map_t>,
) -> rj_status_t {
    call(|| {
        let (process, map) = (required(vm)?.served()?.process(process_id)?, required(map)?);
        let (file, prot, flags) = (process.file.as_raw_fd(), map.prot as i32, map.flags as i32);
        // SAFETY: the caller answers for the address, as it would to `mmap`.
        let address = unsafe {
            libc::mmap(map.addr as _, map.length as usize, prot, flags, file, map.offset)
        };
        let errno =
            io::Error::last_os_error().raw_os_error().filter(|_| address == libc::MAP_FAILED);
        (map.mapped_addr, map.map_errno) = (address as u64, errno.unwrap_or(0));
        Ok(())
    })
}

/// `rj_vm_device_map_as` for process 0.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_device_map(
    vm: Option<&rj_vm_t>,
    map: Option<&mut rj_vm_map_t>,
) -> rj_status_t {
    rj_vm_device_map_as(vm, 0, map)
}

/// Unmaps what `rj_vm_device_map_as` mapped.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_device_unmap_as(
    vm: Option<&rj_vm_t>,
    process_id: u32,
    unmap: Option<&rj_vm_unmap_t>,
) -> rj_status_t {
    call(|| {
        let (process, unmap) = (required(vm)?.served()?.process(process_id)?, required(unmap)?);
        process.driver.host_unmapped(unmap.addr, unmap.length);
        // SAFETY: the caller answers for the range, as it would to `munmap`.
        match unsafe { libc::munmap(unmap.addr as _, unmap.length as usize) } {
            0 => Ok(()),
            _ => fail(ROCJITSU_STATUS_ERROR, io::Error::last_os_error()),
        }
    })
}

/// `rj_vm_device_unmap_as` for process 0.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_device_unmap(
    vm: Option<&rj_vm_t>,
    unmap: Option<&rj_vm_unmap_t>,
) -> rj_status_t {
    rj_vm_device_unmap_as(vm, 0, unmap)
}

/// Lends the file that holds all of a process's device memory, at the offsets that ioctls return.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_get_shared_mem_as(
    vm: Option<&rj_vm_t>,
    process_id: u32,
    _offset: i64,
    handle: Option<&mut MaybeUninit<rj_handle_t>>,
) -> rj_status_t {
    call(|| {
        required(handle)?.write(required(vm)?.served()?.process(process_id)?.file.as_raw_fd());
        Ok(())
    })
}

/// `rj_vm_get_shared_mem_as` for process 0.
#[unsafe(no_mangle)]
pub extern "C" fn rj_vm_get_shared_mem(
    vm: Option<&rj_vm_t>,
    offset: i64,
    handle: Option<&mut MaybeUninit<rj_handle_t>>,
) -> rj_status_t {
    rj_vm_get_shared_mem_as(vm, 0, offset, handle)
}
