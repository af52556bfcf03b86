//! Which paths are ours, and where they really lie.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

use wavesmith_driver::Node;

use crate::session;

/// These, and everything below them, come from the session's folder.
const REPLACED: [&[u8]; 5] = [
    b"/dev/kfd",
    b"/sys/devices/virtual/kfd",
    b"/sys/class/kfd",
    b"/sys/module/amdgpu",
    b"/proc/modules",
];

/// A path that we stand in for.
pub struct Ours {
    pub replacement: CString,
    pub device: Option<Node>,
}

/// # Safety
/// `path` is null or a C string.
pub unsafe fn ours(path: *const c_char) -> Option<Ours> {
    // SAFETY: the caller's promise.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?.to_bytes();
    let is_under = |top| path.strip_prefix(top).is_some_and(|rest| matches!(rest, [] | [b'/', ..]));
    let render_minor = path.strip_prefix(b"/dev/dri/renderD");
    if render_minor.is_none() && !REPLACED.into_iter().any(is_under) {
        return None;
    }
    let replacement = [session::folder()?.as_os_str().as_bytes(), path].concat();
    let device = match render_minor {
        Some(minor) => {
            // The host's own render nodes have other numbers.
            rustix::fs::lstat(OsStr::from_bytes(&replacement)).ok()?;
            Some(Node::Render(str::from_utf8(minor).ok()?.parse().ok()?))
        }
        None => (path == b"/dev/kfd").then_some(Node::Kfd),
    };
    Some(Ours { replacement: CString::new(replacement).ok()?, device })
}
