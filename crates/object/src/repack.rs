//! Replacing code objects within offload bundles.

use std::io::{Read, Write};

use crate::bundle::{
    COMPRESSED_MAGIC, Directory, MAX_UNPACKED_BYTES, corrupt, decompress, ends_early,
};
use crate::{Error, Result, TargetId};

/// Runtimes expect bundles, and the code objects in them, to start on pages.
const ALIGNMENT: usize = 4096;

/// A run of bundles with some of their code objects replaced.
pub struct Repacked {
    /// The bundles. What has not grown is where it was.
    pub bytes: Vec<u8>,
    /// Each bundle's old and new offset, in order.
    pub starts: Vec<(usize, usize)>,
}

/// Passes the code objects that `wanted` accepts through `change`, in a run of bundles.
pub fn repack<E: From<Error>>(
    input: &[u8],
    wanted: impl Fn(&TargetId) -> bool,
    mut change: impl FnMut(&[u8]) -> std::result::Result<Vec<u8>, E>,
) -> std::result::Result<Repacked, E> {
    let mut output = Repacked { bytes: Vec::with_capacity(input.len()), starts: Vec::new() };
    let mut offset = 0;
    while let Some(padding) = input[offset..].iter().position(|&byte| byte != 0) {
        let (start, bytes) = (offset + padding, &input[offset + padding..]);
        let (mut plain, len) = unpack(bytes)?;
        let mut has_changed = false;
        for slot in Directory::read(&mut &*plain)?.slots.iter().filter(|slot| wanted(&slot.id)) {
            let place = slot.offset as usize..(slot.offset + slot.size) as usize;
            let object = change(plain.get(place.clone()).ok_or_else(ends_early)?)?;
            has_changed |= object != plain[place.clone()];
            replace(&mut plain, slot.record as usize, place, &object);
        }
        let end = output.bytes.len();
        let new_start = if end <= start { start } else { end.next_multiple_of(ALIGNMENT) };
        output.bytes.resize(new_start, 0);
        output.starts.push((start, new_start));
        match (has_changed, bytes.starts_with(COMPRESSED_MAGIC)) {
            (false, _) => output.bytes.extend_from_slice(&bytes[..len]),
            (true, false) => output.bytes.extend_from_slice(&plain),
            (true, true) => output.bytes.extend(compress(&plain, bytes)?),
        }
        offset = start + len;
    }
    output.bytes.resize(output.bytes.len().max(input.len()), 0);
    Ok(output)
}

/// The first bundle in plain form, and the bytes that it takes.
fn unpack(bytes: &[u8]) -> Result<(Vec<u8>, usize)> {
    let Some(mut input) = bytes.strip_prefix(COMPRESSED_MAGIC) else {
        let len = Directory::read(&mut &*bytes)?.bundle_len as usize;
        return Ok((bytes.get(..len).ok_or_else(ends_early)?.to_vec(), len));
    };
    let (reader, total) = decompress(&mut input)?;
    let mut plain = Vec::new();
    reader.take(MAX_UNPACKED_BYTES).read_to_end(&mut plain).map_err(corrupt)?;
    let len = total.map_or(bytes.len() - input.len(), |total| total as usize);
    if (1..=bytes.len()).contains(&len) { Ok((plain, len)) } else { Err(ends_early()) }
}

/// An object that has grown goes last, so that no other entry moves.
fn replace(plain: &mut Vec<u8>, record: usize, old: std::ops::Range<usize>, object: &[u8]) {
    plain[old.clone()].fill(0);
    let stays = object.len() <= old.len() || old.end == plain.len();
    let start = if stays { old.start } else { plain.len().next_multiple_of(ALIGNMENT) };
    plain.resize(plain.len().max(start + object.len()), 0);
    plain[start..][..object.len()].copy_from_slice(object);
    let fields = [start, object.len()].map(|field| (field as u64).to_le_bytes());
    plain[record..][..16].copy_from_slice(fields.as_flattened());
}

/// Compresses with the version and method of the bundle `like`.
fn compress(plain: &[u8], like: &[u8]) -> Result<Vec<u8>> {
    let (version, method) = (like[4], like[6]);
    let packed = if method == 0 {
        let mut encoder =
            flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
        encoder.write_all(plain)?;
        encoder.finish()?
    } else {
        zstd::bulk::compress(plain, zstd::DEFAULT_COMPRESSION_LEVEL)?
    };
    let (width, count) = (if version < 3 { 4 } else { 8 }, if version < 2 { 1 } else { 2 });
    let sizes = [16 + width * count + packed.len(), plain.len()].map(|size| size as u64);
    let mut bundle = like[..8].to_vec();
    for &size in &sizes[2 - count..] {
        if width == 4 && size > u32::MAX.into() {
            return Err(Error::too_large("the size of a bundle", size, u32::MAX.into()));
        }
        bundle.extend_from_slice(&size.to_le_bytes()[..width]);
    }
    bundle.extend_from_slice(&md5::compute(plain).0[..8]);
    bundle.extend(packed);
    Ok(bundle)
}
