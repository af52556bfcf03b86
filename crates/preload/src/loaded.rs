//! The programs and libraries that are loaded into this process.

use std::ffi::{CStr, CString, c_int, c_void};

/// A readable segment of a loaded file.
pub struct Segment<'a> {
    /// The file's path, which for the program itself is empty.
    pub path: &'a CStr,
    pub bytes: &'a [u8],
}

impl Segment<'_> {
    /// The rest of the segment, if it holds this address.
    pub fn from(&self, address: usize) -> Option<&[u8]> {
        self.bytes.get(address.checked_sub(self.bytes.as_ptr() as usize)?..)
    }
}

/// Offers `visit` each read-only segment, until it returns something.
pub fn find_segment<T>(mut visit: impl FnMut(Segment) -> Option<T>) -> Option<T> {
    type Visit<'v> = &'v mut dyn FnMut(Segment) -> bool;

    unsafe extern "C" fn visit_file(
        file: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a file that stays mapped during this call, and `visit` is
        // what `find_segment` passed.
        unsafe {
            let (file, visit) = (&*file, &mut *visit.cast::<Visit>());
            let headers = std::slice::from_raw_parts(file.dlpi_phdr, file.dlpi_phnum.into());
            let mut constant = headers.iter().filter(|header| {
                header.p_type == libc::PT_LOAD
                    && header.p_flags & (libc::PF_R | libc::PF_W) == libc::PF_R
            });
            c_int::from(constant.any(|header| {
                let start = file.dlpi_addr.wrapping_add(header.p_vaddr) as *const u8;
                let bytes = std::slice::from_raw_parts(start, header.p_filesz as usize);
                visit(Segment { path: CStr::from_ptr(file.dlpi_name), bytes })
            }))
        }
    }

    let mut found = None;
    let mut visit: Visit = &mut |segment| {
        found = visit(segment);
        found.is_some()
    };
    // SAFETY: the callback matches what `visit` points to, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit_file), (&raw mut visit).cast()) };
    found
}

/// The path of the loaded library whose file name starts with `stem`.
pub fn library(stem: &str) -> Option<CString> {
    find_segment(|Segment { path, .. }| {
        let name = path.to_bytes().rsplit(|&byte| byte == b'/').next()?;
        name.starts_with(stem.as_bytes()).then(|| path.into())
    })
}
