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

/// So do these, when what follows names one of our GPUs.
const PER_GPU: [&[u8]; 5] = [
    RENDER_NODE,
    b"/sys/class/drm/renderD",
    b"/sys/class/drm/card",
    b"/sys/bus/pci/devices/1002:",
    b"/sys/devices/pci1002:",
];
const RENDER_NODE: &[u8] = b"/dev/dri/renderD";

/// Of these, only the listing does.
const LISTED: [&[u8]; 2] = [b"/sys/class/drm", b"/sys/class/drm/"];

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
    let per_gpu = PER_GPU.into_iter().find_map(|stem| Some((stem, path.strip_prefix(stem)?)));
    if per_gpu.is_none() && !LISTED.contains(&path) && !REPLACED.into_iter().any(is_under) {
        return None;
    }
    let topology = session::topology()?;
    if path.ends_with(b"vram_used") || path.starts_with(b"/sys/class/kfd/kfd/proc") {
        _ = session::config()?.gpus_here().total_usage(&topology);
    }
    let folder = topology.as_os_str().as_bytes();
    let mut device = (path == b"/dev/kfd").then_some(Node::Kfd);
    if let Some((stem, rest)) = per_gpu {
        // A number that the folder lacks is left to the host.
        let number = rest.split(|&byte| byte == b'/').next()?;
        rustix::fs::lstat(OsStr::from_bytes(&[folder, stem, number].concat())).ok()?;
        if stem == RENDER_NODE {
            device = Some(Node::Render(str::from_utf8(rest).ok()?.parse().ok()?));
        }
    }
    Some(Ours { replacement: CString::new([folder, path].concat()).ok()?, device })
}
