//! comgr's HotSwap calls, and the data calls that they need. `include/` declares them.
//!
//! Every function is unsafe in the same way: a pointer must be null, or valid as that header says.

mod data;

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use wavesmith_object::CodeObject;
use wavesmith_rewrite::hotswap::{self, Status};

use self::data::Data;

const RELOCATABLE: u32 = 7;
const EXECUTABLE: u32 = 8;
/// The kinds that comgr 3 knows.
const KINDS: std::ops::RangeInclusive<u32> = 1..=0x15;
const INVALID: Status = Status::InvalidArgument;

/// Where a result goes.
type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// An `amd_comgr_hotswap_rewrite_options_t`.
#[repr(C)]
struct Options {
    size: usize,
    flags: u64,
}

/// Exports functions under comgr's symbol versions. A panic must not unwind into C.
macro_rules! export {
    ($($version:literal fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> Status {
            let call = AssertUnwindSafe(|| -> Result<(), Status> { $body });
            catch_unwind(call).map_or(Status::Error, |done| done.err().unwrap_or(Status::Success))
        }
        std::arch::global_asm!(concat!(
            ".symver ", stringify!($name), ", ", stringify!($name), "@@@amd_comgr_", $version
        ));
    )*};
}

fn give<T>(place: Out<T>, value: impl FnOnce() -> Result<T, Status>) -> Result<(), Status> {
    place.ok_or(INVALID)?.write(value()?);
    Ok(())
}

/// Copies as much of `bytes` as fits, or tells their number if there is no buffer.
///
/// # Safety
/// `buffer` is null, or has room for `*size` bytes.
unsafe fn copy_out(bytes: &[u8], size: *mut usize, buffer: *mut u8) -> Result<(), Status> {
    // SAFETY: the caller's pointers are valid unless null, and no more than `*size` is written.
    unsafe {
        match (size.is_null(), buffer.is_null()) {
            (true, _) => return Err(INVALID),
            (_, true) => size.write(bytes.len()),
            _ => buffer.copy_from_nonoverlapping(bytes.as_ptr(), size.read().min(bytes.len())),
        }
    }
    Ok(())
}

/// # Safety
/// The names are null or C strings.
unsafe fn rewrite(input: Data, names: [*const c_char; 2], flags: u64) -> Result<Data, Status> {
    // SAFETY: the caller's promise.
    let text = |name: *const c_char| (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
    let [source, target] = names.map(|name| text(name)?.to_str().ok());
    let input = input.get().ok().filter(|input| input.kind == EXECUTABLE).ok_or(INVALID)?;
    let bytes =
        hotswap::rewrite(&input.bytes, source.ok_or(INVALID)?, target.ok_or(INVALID)?, flags)?;
    Ok(Data::new(EXECUTABLE, bytes))
}

export! {
    "1.8" fn amd_comgr_status_string(status: u32, text: Out<*const c_char>) {
        let all = [Status::Success, Status::Error, INVALID, Status::OutOfResources];
        give(text, || Ok(all.get(status as usize).ok_or(INVALID)?.name().as_ptr()))
    }

    "1.8" fn amd_comgr_create_data(kind: u32, data: Out<Data>) {
        give(data, || KINDS.contains(&kind).then(|| Data::new(kind, Vec::new())).ok_or(INVALID))
    }

    "1.8" fn amd_comgr_release_data(data: Data) {
        data.release()
    }

    "1.8" fn amd_comgr_get_data_kind(data: Data, kind: Out<u32>) {
        give(kind, || Ok(data.get()?.kind))
    }

    "1.8" fn amd_comgr_set_data(data: Data, size: usize, bytes: *const u8) {
        if size == 0 || bytes.is_null() {
            return Err(INVALID);
        }
        let mut copy = Vec::new();
        copy.try_reserve_exact(size).map_err(|_| Status::OutOfResources)?;
        // SAFETY: the caller passes `size` readable bytes.
        copy.extend_from_slice(unsafe { std::slice::from_raw_parts(bytes, size) });
        data.set(copy)
    }

    "1.8" fn amd_comgr_get_data(data: Data, size: *mut usize, bytes: *mut u8) {
        let contents = data.get().ok().filter(|it| !it.bytes.is_empty()).ok_or(INVALID)?;
        // SAFETY: the caller's promise.
        unsafe { copy_out(&contents.bytes, size, bytes) }
    }

    "2.0" fn amd_comgr_get_data_isa_name(data: Data, size: *mut usize, name: *mut u8) {
        let contents = data.get().ok().filter(|it| matches!(it.kind, RELOCATABLE | EXECUTABLE));
        let contents = contents.ok_or(INVALID)?;
        let id = CodeObject::parse(&contents.bytes).map_err(|_| INVALID)?.target_id();
        // SAFETY: the caller's promise.
        unsafe { copy_out(format!("amdgcn-amd-amdhsa--{id}\0").as_bytes(), size, name) }
    }

    "3.2" fn amd_comgr_hotswap_rewrite(
        input: Data,
        source: *const c_char,
        target: *const c_char,
        output: Out<Data>,
    ) {
        // SAFETY: the caller's promise.
        give(output, || unsafe { rewrite(input, [source, target], 0) })
    }

    "3.4" fn amd_comgr_hotswap_rewrite_with_options(
        input: Data,
        source: *const c_char,
        target: *const c_char,
        options: *const Options,
        output: Out<Data>,
    ) {
        // SAFETY: the caller's promise. The flags are read only if the size covers them.
        unsafe {
            if options.is_null() || (*options).size < size_of::<Options>() {
                return Err(INVALID);
            }
            give(output, || rewrite(input, [source, target], (*options).flags))
        }
    }
}
