//! Hooks on the runtime's loader. They keep each code object's debug information, which is not
//! loaded, and under `--rewrite` hand over code that is rewritten for A0.

use std::ffi::{c_int, c_void};

use wavesmith_object::{CodeObject, DebugInfo, map_file};

use super::{original, runtime_hook};
use crate::{RUNTIME_LIBRARY, process, report, session};

/// Code in disguise was rewritten before it was relabelled.
fn is_rewriting() -> bool {
    session::config().is_some_and(|config| config.rewrite && config.disguise_here().is_none())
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

fn from_memory() -> unsafe extern "C" fn(*const u8, usize, *mut c_void) -> u32 {
    original!(
        RUNTIME_LIBRARY,
        hsa_code_object_reader_create_from_memory(*const u8, usize, *mut c_void) -> u32
    )
}

runtime_hook!(RUNTIME_LIBRARY, fn hsa_code_object_reader_create_from_memory(object: *const u8, size: usize, reader: *mut c_void) -> u32 = |original| {
    if object.is_null() || size == 0 {
        return original(object, size, reader);
    }
    let object = std::slice::from_raw_parts(object, size);
    let object = if is_rewriting() { rewritten(object) } else { object };
    keep_debug_info(object);
    original(object.as_ptr(), object.len(), reader)
});

runtime_hook!(RUNTIME_LIBRARY, fn hsa_code_object_reader_create_from_file(file: c_int, reader: *mut c_void) -> u32 = |original| {
    let contents = map_file(format!("/proc/self/fd/{file}").as_ref());
    let object = is_rewriting().then(|| match &contents {
        Ok(contents) => rewritten(contents),
        Err(error) => report::fail(format!("cannot read a code object to rewrite it: {error}")),
    });
    keep_debug_info(object.or(contents.as_deref().ok()).unwrap_or_default());
    match object {
        Some(object) => from_memory()(object.as_ptr(), object.len(), reader),
        None => original(file, reader),
    }
});
