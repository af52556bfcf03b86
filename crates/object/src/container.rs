//! Finding code objects in whatever holds them.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, elf};

use crate::code_object::{self, Header};
use crate::{Error, Result, TargetId, bundle, kpack};

/// One target's code, for [`CodeObject::parse`](crate::CodeObject::parse).
#[derive(Clone, Debug)]
pub struct Entry<'a> {
    /// What it was built for.
    pub id: TargetId,
    /// The code object, unpacked.
    pub bytes: Cow<'a, [u8]>,
}

/// The code objects that `wanted` accepts, from a code object, an offload bundle, a `.kpack`
/// archive, or a host program or library. Others are not unpacked. A program has one for each
/// source file and target.
pub fn code_objects(
    bytes: &[u8],
    mut wanted: impl FnMut(&TargetId) -> bool,
) -> Result<Vec<Entry<'_>>> {
    if bundle::is_bundle(bytes) {
        return bundle::extract(bytes, &mut wanted);
    }
    if bytes.starts_with(kpack::MAGIC) {
        return kpack::extract(bytes, &mut wanted);
    }
    if !bytes.starts_with(&elf::ELFMAG) {
        return Err(Error::Unrecognised);
    }
    let header = Header::parse(bytes)?;
    if header.e_machine(LE) == elf::EM_AMDGPU {
        let id = code_object::target_id(header);
        return Ok(wanted(&id).then_some(Entry { id, bytes: bytes.into() }).into_iter().collect());
    }
    match header.sections(LE, bytes)?.section_by_name(LE, b".hip_fatbin") {
        Some((_, section)) => bundle::extract(section.data(LE, bytes)?, &mut wanted),
        None => Ok(Vec::new()),
    }
}

/// The targets that [`code_objects`] would find, each once, in order of appearance.
pub fn targets_in(bytes: &[u8]) -> Result<Vec<TargetId>> {
    let mut targets = Vec::new();
    code_objects(bytes, |id| {
        if !targets.contains(id) {
            targets.push(id.clone());
        }
        false
    })?;
    Ok(targets)
}

/// [`targets_in`] for a file and for the archives that hold its code. It reads only headers.
pub fn targets_in_file(path: &Path) -> Result<Vec<TargetId>> {
    let bytes = map_file(path)?;
    let mut targets = targets_in(&bytes)?;
    for archive in archives_of(path, &bytes)? {
        for id in targets_in(&map_file(&archive)?)? {
            if !targets.contains(&id) {
                targets.push(id);
            }
        }
    }
    Ok(targets)
}

/// The installed `.kpack` archives to which a program or library has moved its code.
fn archives_of(path: &Path, bytes: &[u8]) -> Result<Vec<PathBuf>> {
    let Ok(header) = Header::parse(bytes) else { return Ok(Vec::new()) };
    match header.sections(LE, bytes)?.section_by_name(LE, kpack::REFERENCE_SECTION) {
        Some((_, section)) => kpack::referenced(path, section.data(LE, bytes)?),
        None => Ok(Vec::new()),
    }
}

/// A file's contents, read as they are used. Libraries run to gigabytes.
pub fn map_file(path: &Path) -> io::Result<impl std::ops::Deref<Target = [u8]> + use<>> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    // SAFETY: like a linker, we rely on nobody rewriting an input in place while we read it.
    unsafe { memmap2::Mmap::map(&File::open(path)?) }
}
