//! Hooks on the runtime's loader. They keep each code object's debug information, which is not
//! loaded, and under `--rewrite` hand over code that is rewritten for A0.

use std::ffi::{c_int, c_void};
use std::mem::transmute;

use wavesmith_object::{CodeObject, DebugInfo, map_file};

use super::Original;
use crate::{RUNTIME_LIBRARY, process, report, session};

type FromMemory = unsafe extern "C" fn(*const u8, usize, *mut c_void) -> u32;
type FromFile = unsafe extern "C" fn(c_int, *mut c_void) -> u32;

static FROM_MEMORY: Original = Original::new("hsa_code_object_reader_create_from_memory\0");
static FROM_FILE: Original = Original::new("hsa_code_object_reader_create_from_file\0");

/// Code in disguise was rewritten before it was relabelled.
fn is_rewriting() -> bool {
    session::config().is_some_and(|config| config.rewrite && !config.disguised)
}

/// The result is never freed: the runtime reads it for as long as the code stays loaded.
fn rewritten(object: &[u8]) -> &'static [u8] {
    rewrite(object).leak()
}

pub fn rewrite(object: &[u8]) -> Vec<u8> {
    match wavesmith_rewrite::rewrite(object, &Default::default()) {
        Ok(rewritten) => rewritten.bytes,
        Err(error) => report::fail(format!("cannot rewrite a code object for A0: {error}")),
    }
}

fn keep_debug_info(object: &[u8]) {
    if let Some(driver) = process::driver()
        && let Some(info) = CodeObject::parse(object).ok().as_ref().and_then(DebugInfo::of)
    {
        driver.machine().add_debug_info(info);
    }
}

/// # Safety
/// As for the runtime's function.
unsafe fn create_reader(object: *const u8, size: usize, reader: *mut c_void) -> u32 {
    // SAFETY: the original has this signature, and the caller keeps its contract.
    unsafe {
        transmute::<*mut c_void, FromMemory>(FROM_MEMORY.address_in(RUNTIME_LIBRARY))(
            object, size, reader,
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_code_object_reader_create_from_memory(
    object: *const u8,
    size: usize,
    reader: *mut c_void,
) -> u32 {
    // SAFETY: the caller passes `size` readable bytes, and keeps the runtime's contract.
    unsafe {
        if object.is_null() || size == 0 {
            return create_reader(object, size, reader);
        }
        let object = std::slice::from_raw_parts(object, size);
        let object = if is_rewriting() { rewritten(object) } else { object };
        keep_debug_info(object);
        create_reader(object.as_ptr(), object.len(), reader)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_code_object_reader_create_from_file(
    file: c_int,
    reader: *mut c_void,
) -> u32 {
    let contents = map_file(format!("/proc/self/fd/{file}").as_ref());
    let object = is_rewriting().then(|| match &contents {
        Ok(contents) => rewritten(contents),
        Err(error) => report::fail(format!("cannot read a code object to rewrite it: {error}")),
    });
    keep_debug_info(object.or(contents.as_deref().ok()).unwrap_or_default());
    // SAFETY: the original has this signature, and the caller keeps its contract.
    unsafe {
        match object {
            Some(object) => create_reader(object.as_ptr(), object.len(), reader),
            None => transmute::<*mut c_void, FromFile>(FROM_FILE.address_in(RUNTIME_LIBRARY))(
                file, reader,
            ),
        }
    }
}
