//! Hooks on HIP's loading of modules, which [disguise](crate::disguise) those for gfx1250.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;

use wavesmith_object::{image_len, map_file};

use super::rocm::HIP_LIBRARY;
use super::{original, runtime_hook};
use crate::{disguise, session};

/// Memory of which as much is readable as its headers say.
struct Image(*const u8);

impl Read for Image {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        // SAFETY: only `image_len` reads it, with no buffering ahead, and that stays in the image.
        unsafe {
            self.0.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len());
            self.0 = self.0.add(bytes.len());
        }
        Ok(bytes.len())
    }
}

fn is_disguised() -> bool {
    session::config().is_some_and(|config| config.disguise_here().is_some())
}

/// A code object to load in place of an image. What we cannot read is left for HIP to refuse.
///
/// # Safety
/// `image` must be null, or point to a whole code object or bundle.
unsafe fn relabelled(image: *const u8) -> Option<Vec<u8>> {
    if image.is_null() || !is_disguised() {
        return None;
    }
    let len = image_len(BufReader::with_capacity(1, Image(image))).ok()?;
    // SAFETY: passed on to the caller.
    disguise::relabel_module(unsafe { std::slice::from_raw_parts(image, len as usize) })
}

// HIP has loaded the code when these return, so the copy can go, as the caller's image may.
runtime_hook!(HIP_LIBRARY, fn hipModuleLoadData(module: *mut c_void, image: *const u8) -> u32 = |load| {
    load(module, relabelled(image).as_deref().map_or(image, <[u8]>::as_ptr))
});

runtime_hook!(HIP_LIBRARY, fn hipModuleLoadDataEx(module: *mut c_void, image: *const u8, count: u32, options: *mut c_void, values: *mut c_void) -> u32 = |load| {
    load(module, relabelled(image).as_deref().map_or(image, <[u8]>::as_ptr), count, options, values)
});

runtime_hook!(HIP_LIBRARY, fn hipModuleLoad(module: *mut c_void, path: *const c_char) -> u32 = |load| {
    let file = (!path.is_null() && is_disguised()).then(|| OsStr::from_bytes(CStr::from_ptr(path).to_bytes()));
    match file.and_then(|file| disguise::relabel_module(&map_file(file.as_ref()).ok()?)) {
        Some(object) => load_data()(module, object.as_ptr()),
        None => load(module, path),
    }
});

fn load_data() -> unsafe extern "C" fn(*mut c_void, *const u8) -> u32 {
    original!(HIP_LIBRARY, hipModuleLoadData(*mut c_void, *const u8) -> u32)
}
