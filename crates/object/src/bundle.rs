//! Clang's offload bundles, plain and compressed, as its ClangOffloadBundler page lays them out.
//!
//! A bundle opens with its directory, so listing a compressed one unpacks only its first block.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use crate::{Entry, Error, MAX_OBJECT_BYTES, Result, TargetId};

const PLAIN_MAGIC: &[u8; 24] = b"__CLANG_OFFLOAD_BUNDLE__";
pub(crate) const COMPRESSED_MAGIC: &[u8; 4] = b"CCOB";
const MAX_ENTRIES: u64 = 4096;
const MAX_NAME_BYTES: u64 = 4096;
pub(crate) const MAX_UNPACKED_BYTES: u64 = 64 << 30;
/// The bundler compresses with the long-range matcher, whose window is above zstd's usual limit.
const ZSTD_WINDOW_LOG: u32 = 31;

pub(crate) fn corrupt(detail: impl ToString) -> Error {
    Error::corrupt("offload bundle", detail)
}

pub(crate) fn ends_early() -> Error {
    corrupt("it ends early")
}

fn read<const N: usize>(input: &mut dyn Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => ends_early(),
        _ => corrupt(error),
    })?;
    Ok(bytes)
}

fn read_size(input: &mut dyn Read, what: &str, limit: u64) -> Result<u64> {
    let size = u64::from_le_bytes(read(input)?);
    if size > limit { Err(Error::too_large(what, size, limit)) } else { Ok(size) }
}

fn copy(input: &mut dyn Read, len: u64, output: &mut impl io::Write) -> Result<()> {
    let copied = io::copy(&mut input.take(len), output).map_err(corrupt)?;
    if copied == len { Ok(()) } else { Err(ends_early()) }
}

pub(crate) fn is_bundle(bytes: &[u8]) -> bool {
    bytes.starts_with(PLAIN_MAGIC) || bytes.starts_with(COMPRESSED_MAGIC)
}

/// Where a bundle keeps one target's code.
pub(crate) struct Slot {
    pub id: TargetId,
    pub offset: u64,
    pub size: u64,
    /// Where the directory has that offset and size.
    pub record: u64,
}

pub(crate) struct Directory {
    /// The entries that are for GPUs, in order of offset.
    pub slots: Vec<Slot>,
    /// The bytes that the directory itself takes.
    len: u64,
    /// The bytes that the whole bundle takes, unpacked.
    pub bundle_len: u64,
}

impl Directory {
    pub fn read(input: &mut dyn Read) -> Result<Self> {
        if &read(input)? != PLAIN_MAGIC {
            return Err(corrupt("its magic number is wrong"));
        }
        let (mut slots, mut len, mut end) = (Vec::new(), PLAIN_MAGIC.len() as u64 + 8, 0);
        for _ in 0..read_size(input, "a bundle's number of entries", MAX_ENTRIES)? {
            let offset = read_size(input, "a bundle entry's offset", MAX_UNPACKED_BYTES)?;
            let size = read_size(input, "a bundle entry's size", MAX_OBJECT_BYTES)?;
            let name_len = read_size(input, "the length of a bundle entry's name", MAX_NAME_BYTES)?;
            let mut name = Vec::new();
            copy(input, name_len, &mut name)?;
            let record = len;
            len += 24 + name_len;
            end = end.max(offset + size);
            let id = TargetId::in_triple(&String::from_utf8_lossy(&name)).filter(|_| size > 0);
            slots.extend(id.map(|id| Slot { id, offset, size, record }));
        }
        slots.sort_by_key(|slot| slot.offset);
        Ok(Self { slots, len, bundle_len: end.max(len) })
    }
}

/// Reads a compressed bundle's header, after its magic. Returns a reader of the plain bundle
/// inside, and the compressed size with the header, which version 1 does not record.
pub(crate) fn decompress<'r>(
    input: &'r mut dyn BufRead,
) -> Result<(Box<dyn Read + 'r>, Option<u64>)> {
    let [version, method] = [read(input)?, read(input)?].map(u16::from_le_bytes);
    let (total, unpacked_size_bytes) = match version {
        1 => (None, 4),
        2 => (Some(u32::from_le_bytes(read(input)?).into()), 4),
        3 => (Some(u64::from_le_bytes(read(input)?)), 8),
        _ => return Err(Error::Unsupported(format!("unknown bundle version {version}"))),
    };
    let hash_bytes = 8;
    copy(input, unpacked_size_bytes + hash_bytes, &mut io::sink())?;
    let plain: Box<dyn Read> = match method {
        0 => Box::new(flate2::bufread::ZlibDecoder::new(input)),
        1 => {
            let mut decoder = zstd::Decoder::with_buffer(input)?.single_frame();
            decoder.window_log_max(ZSTD_WINDOW_LOG)?;
            Box::new(decoder)
        }
        _ => return Err(Error::Unsupported(format!("unknown compression method {method}"))),
    };
    Ok((plain, total))
}

/// The targets of the bundle at the start of `input`, whose length need not be known.
pub fn targets_in_bundle(mut input: impl BufRead) -> Result<Vec<TargetId>> {
    let magic = read(&mut input)?;
    let directory = if &magic == COMPRESSED_MAGIC {
        Directory::read(&mut decompress(&mut input)?.0)?
    } else {
        Directory::read(&mut magic.chain(input))?
    };
    Ok(directory.slots.into_iter().map(|slot| slot.id).collect())
}

/// Offers `wanted` each target in a run of bundles padded with zeroes, and returns those it takes.
pub(crate) fn extract<'a>(
    mut bytes: &'a [u8],
    wanted: &mut dyn FnMut(&TargetId) -> bool,
) -> Result<Vec<Entry<'a>>> {
    let mut entries = Vec::new();
    while let Some(start) = bytes.iter().position(|&byte| byte != 0) {
        bytes = from_either(&bytes[start..], wanted, &mut entries)?;
    }
    Ok(entries)
}

/// Like [`code_objects`](crate::code_objects), for the one bundle at the start of `bytes`.
pub fn code_objects_in_bundle(
    bytes: &[u8],
    mut wanted: impl FnMut(&TargetId) -> bool,
) -> Result<Vec<Entry<'_>>> {
    let mut entries = Vec::new();
    from_either(bytes, &mut wanted, &mut entries).map(|_| entries)
}

fn from_either<'a>(
    bytes: &'a [u8],
    wanted: &mut dyn FnMut(&TargetId) -> bool,
    entries: &mut Vec<Entry<'a>>,
) -> Result<&'a [u8]> {
    let extract = if bytes.starts_with(COMPRESSED_MAGIC) { from_compressed } else { from_plain };
    extract(bytes, wanted, entries)
}

/// Takes entries from one plain bundle, and returns what follows it.
fn from_plain<'a>(
    bytes: &'a [u8],
    wanted: &mut dyn FnMut(&TargetId) -> bool,
    entries: &mut Vec<Entry<'a>>,
) -> Result<&'a [u8]> {
    let directory = Directory::read(&mut &*bytes)?;
    let rest = bytes.get(directory.bundle_len as usize..).ok_or_else(ends_early)?;
    for Slot { id, offset, size, .. } in directory.slots.into_iter().filter(|slot| wanted(&slot.id))
    {
        entries
            .push(Entry { id, bytes: Cow::Borrowed(&bytes[offset as usize..][..size as usize]) });
    }
    Ok(rest)
}

/// Takes entries from one compressed bundle, and returns what follows it.
fn from_compressed<'a>(
    bytes: &'a [u8],
    wanted: &mut dyn FnMut(&TargetId) -> bool,
    entries: &mut Vec<Entry<'a>>,
) -> Result<&'a [u8]> {
    let mut input = &bytes[COMPRESSED_MAGIC.len()..];
    let (mut plain, total) = decompress(&mut input)?;
    let directory = Directory::read(&mut plain)?;
    let mut position = directory.len;
    for Slot { id, offset, size, .. } in directory.slots.into_iter().filter(|slot| wanted(&slot.id))
    {
        let gap = offset.checked_sub(position).ok_or_else(|| corrupt("its entries overlap"))?;
        let mut object = Vec::new();
        copy(&mut plain, gap, &mut io::sink())?;
        copy(&mut plain, size, &mut object)?;
        entries.push(Entry { id, bytes: Cow::Owned(object) });
        position = offset + size;
    }
    match total {
        Some(0) => Err(corrupt("its size is 0")),
        Some(total) => bytes.get(total as usize..).ok_or_else(ends_early),
        None => {
            io::copy(&mut plain.take(MAX_UNPACKED_BYTES), &mut io::sink()).map_err(corrupt)?;
            Ok(input)
        }
    }
}
