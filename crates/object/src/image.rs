//! The length of a code object or a bundle that is known only by where it starts, as HIP's modules
//! are.

use std::io::{self, BufRead, Read};

use object::read::elf::SectionHeader;
use object::{LittleEndian as LE, elf, pod};

use crate::bundle::{self, Directory};
use crate::code_object::Header;
use crate::{Error, MAX_OBJECT_BYTES, Result};

/// How many bytes the code object or the bundle at the start of `input` has. It reads no further.
pub fn image_len(mut input: impl BufRead) -> Result<u64> {
    let mut magic = [0; 4];
    input.read_exact(&mut magic)?;
    let len = if magic == elf::ELFMAG {
        elf_len(magic.chain(input))?
    } else if &magic == bundle::COMPRESSED_MAGIC {
        let total = bundle::decompress(&mut input)?.1;
        total.ok_or_else(|| Error::Unsupported("a bundle of version 1 has no length".into()))?
    } else {
        Directory::read(&mut magic.chain(input))?.bundle_len
    };
    within_limit(len)
}

fn within_limit(len: u64) -> Result<u64> {
    match len {
        ..=MAX_OBJECT_BYTES => Ok(len),
        _ => Err(Error::too_large("a module", len, MAX_OBJECT_BYTES)),
    }
}

fn read<T: pod::Pod>(input: &mut impl Read) -> Result<T> {
    let mut bytes = vec![0; size_of::<T>()];
    input.read_exact(&mut bytes)?;
    Ok(*pod::from_bytes(&bytes).expect("it has the size, and needs no alignment").0)
}

/// The end of the table of sections, or of a section that lies after it.
fn elf_len(mut input: impl Read) -> Result<u64> {
    type Section = elf::SectionHeader64<LE>;
    let header: Header = read(&mut input)?;
    let (table, count) = (within_limit(header.e_shoff.get(LE))?, header.e_shnum.get(LE));
    let gap = table.checked_sub(size_of::<Header>() as u64);
    let gap = gap.ok_or_else(|| Error::corrupt("code object", "it has no table of sections"))?;
    io::copy(&mut input.by_ref().take(gap), &mut io::sink())?;
    (0..count).try_fold(table + u64::from(count) * size_of::<Section>() as u64, |end, _| {
        let (start, len) = read::<Section>(&mut input)?.file_range(LE).unwrap_or_default();
        Ok(end.max(start.saturating_add(len)))
    })
}
