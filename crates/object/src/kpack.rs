//! The `.kpack` archives in which recent ROCm ships the GPU code of its libraries.
//!
//! An archive has a header, the code objects, and a table of contents in MessagePack. A file whose
//! code has been moved out says where to look for its archives.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use wavesmith_isa::Target;

use crate::{Entry, Error, MAX_OBJECT_BYTES, Result, TargetId};

pub(crate) const MAGIC: &[u8] = b"KPAK";
pub(crate) const REFERENCE_SECTION: &[u8] = b".rocm_kpack_ref";

#[derive(Deserialize)]
struct Contents {
    compression_scheme: String,
    /// By the file and bundle that the code came from, and then by target.
    toc: BTreeMap<String, BTreeMap<String, Member>>,
    #[serde(default)]
    blobs: Vec<Blob>,
    #[serde(default)]
    zstd_offset: usize,
}

#[derive(Deserialize)]
struct Member {
    ordinal: usize,
    #[serde(default)]
    original_size: u64,
}

#[derive(Deserialize)]
struct Blob {
    offset: usize,
    size: usize,
}

fn corrupt(detail: impl ToString) -> Error {
    Error::corrupt("kpack archive", detail)
}

fn ends_early() -> Error {
    corrupt("it ends early")
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk().ok_or_else(ends_early)?;
    *bytes = rest;
    Ok(*first)
}

/// Offers `wanted` each member's target, and returns those it takes.
pub(crate) fn extract<'a>(
    bytes: &'a [u8],
    wanted: &mut dyn FnMut(&TargetId) -> bool,
) -> Result<Vec<Entry<'a>>> {
    let from = |offset: usize| bytes.get(offset..).ok_or_else(ends_early);
    let mut header = from(MAGIC.len())?;
    let version = u32::from_le_bytes(take(&mut header)?);
    if version != 1 {
        return Err(Error::Unsupported(format!("unknown kpack version {version}")));
    }
    let table = from(usize::from_le_bytes(take(&mut header)?))?;
    let contents: Contents = rmp_serde::from_slice(table).map_err(corrupt)?;
    let (stored, is_compressed) = match contents.compression_scheme.as_str() {
        "none" => {
            let find = |blob: &Blob| from(blob.offset)?.get(..blob.size).ok_or_else(ends_early);
            (contents.blobs.iter().map(find).collect::<Result<_>>()?, false)
        }
        "zstd-per-kernel" => (frames(from(contents.zstd_offset)?)?, true),
        other => return Err(Error::Unsupported(format!("unknown kpack compression {other:?}"))),
    };

    let mut entries = Vec::new();
    for (target, member) in contents.toc.values().flatten() {
        let Some(id) = TargetId::in_triple(target).filter(|id| wanted(id)) else { continue };
        let object = *stored.get(member.ordinal).ok_or_else(|| corrupt("a member is missing"))?;
        let bytes = match is_compressed {
            true => Cow::Owned(decompress(object, member.original_size)?),
            false => Cow::Borrowed(object),
        };
        entries.push(Entry { id, bytes });
    }
    Ok(entries)
}

/// A count, and then each frame after its size.
fn frames(mut bytes: &[u8]) -> Result<Vec<&[u8]>> {
    let count = u32::from_le_bytes(take(&mut bytes)?);
    let next = |_| {
        let size = u32::from_le_bytes(take(&mut bytes)?);
        bytes.split_off(..size as usize).ok_or_else(ends_early)
    };
    (0..count).map(next).collect()
}

fn decompress(frame: &[u8], size: u64) -> Result<Vec<u8>> {
    if size > MAX_OBJECT_BYTES {
        return Err(Error::too_large("an archive member's size", size, MAX_OBJECT_BYTES));
    }
    let mut object = Vec::new();
    zstd::Decoder::with_buffer(frame)?.take(size + 1).read_to_end(&mut object).map_err(corrupt)?;
    if object.len() as u64 == size { Ok(object) } else { Err(corrupt("a member's size is wrong")) }
}

/// The archives that exist, of those that the reference section of the file at `path` names.
pub(crate) fn referenced(path: &Path, section: &[u8]) -> Result<Vec<PathBuf>> {
    #[derive(Deserialize)]
    struct Reference {
        kpack_search_paths: Vec<String>,
    }
    let reference: Reference =
        rmp_serde::from_slice(section).map_err(|error| Error::corrupt("kpack reference", error))?;
    let path = path.canonicalize()?;
    let folder = path.parent().ok_or_else(|| io::Error::from(io::ErrorKind::InvalidInput))?;
    let mut archives = Vec::new();
    for pattern in &reference.kpack_search_paths {
        for target in Target::all() {
            for mode in ["", ":xnack-", ":xnack+"] {
                let archive = folder.join(pattern.replace("@GFXARCH@", &format!("{target}{mode}")));
                if !archives.contains(&archive) && archive.is_file() {
                    archives.push(archive);
                }
            }
        }
    }
    Ok(archives)
}
