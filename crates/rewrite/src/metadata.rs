//! Edits to the MessagePack in metadata notes. Every byte that is not edited stays as it was.

use std::ops::Range;

use rmp::decode::{read_array_len, read_map_len};
use rmpv::ValueRef;
use rmpv::decode::read_value_ref;
use rustc_hash::FxHashMap;

use crate::elf::offset_in;
use crate::{Error, Result, Stepping};

/// How far before a note's contents their length is: past the type and the name `AMDGPU`.
const LENGTH_FIELD: usize = 16;
/// `.sgpr_count` includes VCC.
const VCC_SGPRS: u16 = 2;
const MOST_SGPRS: u16 = 106;

/// One more than the highest registers that inserted code uses in a kernel, or zero.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub sgprs: u16,
    pub vgprs: u16,
}

/// A copy of a section in which those of `notes` that lie there are up to date.
pub fn update_section(
    section: &[u8],
    notes: &[&[u8]],
    counts: &FxHashMap<&str, Counts>,
    stepping: Stepping,
) -> Result<Vec<u8>> {
    let corrupt = || Error::Invalid("its metadata is corrupt".into());
    let (mut updated, mut copied) = (Vec::with_capacity(section.len()), 0);
    for note in notes.iter().filter(|note| section.as_ptr_range().contains(&note.as_ptr())) {
        let start = offset_in(section, note);
        let new = update(note, counts, stepping).ok_or_else(corrupt)?;
        updated.extend_from_slice(section.get(copied..start).ok_or_else(corrupt)?);
        let length = updated.len().checked_sub(LENGTH_FIELD).ok_or_else(corrupt)?;
        updated[length..][..4].copy_from_slice(&(new.len() as u32).to_le_bytes());
        updated.extend_from_slice(&new);
        copied = start + note.len();
        if new.len() != note.len() {
            updated.resize(updated.len().next_multiple_of(4), 0);
            copied = copied.next_multiple_of(4).min(section.len());
        }
    }
    updated.extend_from_slice(&section[copied..]);
    Ok(updated)
}

fn text<'a>(value: &ValueRef<'a>) -> Option<&'a str> {
    match value {
        ValueRef::String(string) => string.into_str(),
        _ => None,
    }
}

fn update(note: &[u8], counts: &FxHashMap<&str, Counts>, stepping: Stepping) -> Option<Vec<u8>> {
    let (mut updated, mut copied) = (Vec::with_capacity(note.len()), 0);
    let input = &mut &*note;
    for _ in 0..read_map_len(input).ok()? {
        if text(&read_value_ref(input).ok()?) != Some("amdhsa.kernels") {
            read_value_ref(input).ok()?;
            continue;
        }
        for _ in 0..read_array_len(input).ok()? {
            let entries = entries(input, note.len())?;
            let symbol = entries.iter().find(|entry| entry.key == Some(".symbol"));
            let name = symbol.and_then(|entry| text(&entry.value)?.strip_suffix(".kd"));
            let counts = name.and_then(|name| counts.get(name)).copied().unwrap_or_default();
            for entry in &entries {
                if let Some(value) = entry.new_value(counts, stepping) {
                    updated.extend_from_slice(&note[copied..entry.place.start]);
                    rmpv::encode::write_value_ref(&mut updated, &value).ok()?;
                    copied = entry.place.end;
                }
            }
        }
    }
    updated.extend_from_slice(&note[copied..]);
    Some(updated)
}

/// One fact about a kernel.
struct Entry<'a> {
    key: Option<&'a str>,
    value: ValueRef<'a>,
    /// Where the value is in the note.
    place: Range<usize>,
}

fn entries<'a>(input: &mut &'a [u8], note_len: usize) -> Option<Vec<Entry<'a>>> {
    let count = read_map_len(input).ok()?;
    let entry = |_| {
        let key = text(&read_value_ref(input).ok()?);
        let start = note_len - input.len();
        let value = read_value_ref(input).ok()?;
        Some(Entry { key, value, place: start..note_len - input.len() })
    };
    (0..count).map(entry).collect()
}

impl Entry<'_> {
    fn new_value(&self, counts: Counts, stepping: Stepping) -> Option<ValueRef<'static>> {
        let at_least = |count: u16| (self.value.as_u64()? < count.into()).then(|| count.into());
        match self.key? {
            ".sgpr_count" if counts.sgprs > 0 => at_least(MOST_SGPRS.min(counts.sgprs + VCC_SGPRS)),
            ".vgpr_count" => at_least(counts.vgprs),
            ".gfx1250_revision" if stepping == Stepping::A0 => Some("A0".into()),
            _ => None,
        }
    }
}
