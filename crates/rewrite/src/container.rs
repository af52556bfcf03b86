//! Code objects within offload bundles, and bundles within programs and libraries.

use object::elf::{self, FileHeader64, Rela64};
use object::read::elf::{FileHeader, Rela, SectionHeader, SectionTable};
use object::{LittleEndian as LE, SectionIndex};
use wavesmith_object::{Repacked, TargetId, repack, targets_in};

use crate::elf::{Extension, offset_in};
use crate::program::target;
use crate::{Error, Options, Result, Rewritten, rewrite};

/// Clang describes each bundle by a magic number, a version, its address and an unused pointer.
const WRAPPER_BYTES: usize = 24;
const WRAPPER_POINTER: usize = 8;

type Sections<'a> = SectionTable<'a, FileHeader64<LE>>;

/// Rewrites every gfx1250 code object in a code object, an offload bundle, a program or a library.
///
/// `inspect` sees each one before and after, and may fail the whole rewrite.
pub fn rewrite_file(
    input: &[u8],
    options: &Options,
    mut inspect: impl FnMut(&[u8], &Rewritten) -> Result<()>,
) -> Result<Vec<u8>> {
    let (held, is_wanted) = (targets_in(input)?, |id: &TargetId| id.target() == Some(target()));
    if !held.iter().any(is_wanted) {
        let names: Vec<_> = held.iter().map(TargetId::to_string).collect();
        return Err(Error::Invalid(match names.is_empty() {
            true => "it holds no GPU code".into(),
            false => format!("it holds no code for gfx1250, only for {}", names.join(", ")),
        }));
    }
    let mut rewrite_object = |object: &[u8]| {
        let rewritten = rewrite(object, options)?;
        inspect(object, &rewritten)?;
        Ok::<_, Error>(rewritten.bytes)
    };
    if !input.starts_with(&elf::ELFMAG) {
        return Ok(repack(input, is_wanted, rewrite_object)?.bytes);
    }
    let header = FileHeader64::<LE>::parse(input)?;
    if header.e_machine(LE) == elf::EM_AMDGPU {
        return rewrite_object(input);
    }
    let sections = header.sections(LE, input)?;
    let (index, section) = sections.section_by_name(LE, b".hip_fatbin").expect("it holds code");
    let old = section.data(LE, input)?;
    let new = repack(old, is_wanted, rewrite_object)?;
    let mut file = input.to_vec();
    if new.bytes.len() == old.len() && new.starts.iter().all(|(from, to)| from == to) {
        file[offset_in(input, old)..][..old.len()].copy_from_slice(&new.bytes);
    } else {
        move_bundles(input, &mut file, &sections, index, &new)?;
    }
    Ok(file)
}

/// Puts bundles that have outgrown their section in a new segment, and points the host's code there.
fn move_bundles(
    input: &[u8],
    file: &mut Vec<u8>,
    sections: &Sections,
    index: SectionIndex,
    new: &Repacked,
) -> Result<()> {
    let stuck = |reason: &str| Error::Layout(format!("its GPU code must grow, but {reason}"));
    let header = FileHeader64::<LE>::parse(input)?;
    if header.e_type(LE) == elf::ET_REL || header.e_machine(LE) != elf::EM_X86_64 {
        return Err(stuck("only linked x86-64 programs and libraries can make room"));
    }
    let wrappers = sections.section_by_name(LE, b".hipFatBinSegment");
    let (_, wrappers) = wrappers.ok_or_else(|| stuck("nothing says where the program uses it"))?;
    let mut extension = Extension::new(input)?;
    let (old_base, new_base) =
        (sections.section(index)?.sh_addr(LE), extension.move_section(index.0, &new.bytes));
    let moved = |pointer: u64| {
        let offset = pointer.wrapping_sub(old_base) as usize;
        let place = new.starts.binary_search_by_key(&offset, |start| start.0).ok()?;
        Some(new_base + new.starts[place].1 as u64)
    };

    // Each pointer is in its wrapper, in the addend of a relocation, or in both.
    let table = wrappers.data(LE, input)?;
    let mut is_updated = vec![false; table.len() / WRAPPER_BYTES];
    let mut update = |wrapper: usize, field: &[u8; 8]| {
        if let Some(address) = moved(u64::from_le_bytes(*field)) {
            file[offset_in(input, field)..][..8].copy_from_slice(&address.to_le_bytes());
            is_updated[wrapper] = true;
        }
    };
    for (number, wrapper) in table.as_chunks::<WRAPPER_BYTES>().0.iter().enumerate() {
        update(number, &wrapper[WRAPPER_POINTER..].as_chunks().0[0]);
    }
    for section in sections.iter().filter(|it| it.sh_flags(LE).contains(elf::SHF_ALLOC)) {
        let relocations: &[Rela64<LE>] = section.rela(LE, input)?.map_or(&[], |table| table.0);
        for relocation in relocations {
            let place = relocation.r_offset(LE).wrapping_sub(wrappers.sh_addr(LE)) as usize;
            if place / WRAPPER_BYTES >= table.len() / WRAPPER_BYTES
                || place % WRAPPER_BYTES != WRAPPER_POINTER
            {
                continue;
            }
            if relocation.r_type(LE, false) != elf::R_X86_64_RELATIVE {
                return Err(stuck("the program finds it through a symbol"));
            }
            let addend = object::pod::bytes_of(&relocation.r_addend);
            update(place / WRAPPER_BYTES, &addend.as_chunks().0[0]);
        }
    }
    if is_updated.contains(&false) {
        return Err(stuck("the program points to something other than its bundles"));
    }
    extension.finish(file, elf::PF_R)
}
