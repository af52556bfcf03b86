//! Writes linked code objects, which a loader takes as they are.
//!
//! Fill an [`Image`] with sections, call [`Image::place`] to learn how far apart they will be,
//! patch their bytes accordingly, and [`Image::write`] it.

use object::write::elf::{
    FileHeader, ProgramHeader, Rel, SectionHeader, SectionIndex, Sym, Writer,
};
use object::{Endianness, elf};
use wavesmith_isa::{Feature, Target};

use crate::code_object::NT_AMDGPU_METADATA;
use crate::relocation::{self, Referent, Relocation};
use crate::{Error, Linkage, Result, SymbolKind, TargetId};

const PAGE: u64 = 4096;
const OS_ABI_AMDGPU_HSA: elf::OsAbi = elf::OsAbi(64);

/// What loaded code may do with a section. Sections are laid out in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SectionKind {
    /// Read it.
    ReadOnly,
    /// Run it.
    Code,
    /// Read and write it.
    Writable,
    /// Likewise, but it starts as zeros, which the file leaves out.
    Zeroed,
}

/// A section to write.
#[derive(Clone, Debug)]
pub struct ImageSection {
    /// Its name.
    pub name: String,
    /// What it is for.
    pub kind: SectionKind,
    /// A power of two that its address is a multiple of.
    pub alignment: u64,
    /// What it holds.
    pub bytes: Vec<u8>,
    /// How many zeros a zeroed section has.
    pub zeros: u64,
    /// The address to give it if there is room, or zero; after [`Image::place`], the one that it
    /// has. Only the distances between sections are kept.
    pub address: u64,
}

impl ImageSection {
    /// Its size when loaded.
    pub fn size(&self) -> u64 {
        self.bytes.len() as u64 + self.zeros
    }

    fn flags(&self) -> (elf::SectionFlags, elf::ProgramFlags) {
        match self.kind {
            SectionKind::ReadOnly => (elf::SHF_ALLOC, elf::PF_R),
            SectionKind::Code => (elf::SHF_ALLOC | elf::SHF_EXECINSTR, elf::PF_R | elf::PF_X),
            _ => (elf::SHF_ALLOC | elf::SHF_WRITE, elf::PF_R | elf::PF_W),
        }
    }
}

/// A symbol to write.
#[derive(Clone, Debug)]
pub struct ImageSymbol {
    /// Its name.
    pub name: String,
    /// Where it is. A section's index is its place in [`Image::sections`].
    pub place: relocation::Place,
    /// How many bytes it names.
    pub size: u64,
    /// What it names.
    pub kind: SymbolKind,
    /// Who can refer to it.
    pub linkage: Linkage,
}

/// Everything that goes into a code object.
#[derive(Clone, Debug)]
pub struct Image {
    /// The GPU and its settings.
    pub id: TargetId,
    /// The code object version, from 4 to 6.
    pub version: u8,
    /// The sections, sorted by their kind.
    pub sections: Vec<ImageSection>,
    /// The symbols.
    pub symbols: Vec<ImageSymbol>,
    /// What the loader has to fill in.
    pub relocations: Vec<Relocation>,
    /// The metadata notes, in MessagePack.
    pub notes: Vec<Vec<u8>>,
}

fn elf_flags(id: &TargetId, target: Target) -> u32 {
    let setting = |feature, setting: Option<bool>| match setting {
        _ if !target.has(feature) => 0,
        None => 1,
        Some(is_on) => 2 + u32::from(is_on),
    };
    let generic_version = u32::from(target.has(Feature::Generic));
    u32::from(target.elf_machine())
        | setting(Feature::Xnack, id.xnack) << 8
        | setting(Feature::SramEcc, id.sramecc) << 10
        | generic_version << 24
}

fn note_section(notes: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for note in notes {
        bytes.extend(
            [7, note.len() as u32, NT_AMDGPU_METADATA].map(u32::to_le_bytes).as_flattened(),
        );
        bytes.extend(b"AMDGPU\0\0");
        bytes.extend(note);
        bytes.resize(bytes.len().next_multiple_of(4), 0);
    }
    bytes
}

/// A symbol as the file has it: a definition's index, or the name of an import.
#[derive(Clone, Copy)]
enum Entry<'a> {
    Defined(&'a ImageSymbol),
    Import(&'a str, bool),
}

impl<'a> Entry<'a> {
    fn name(self) -> &'a [u8] {
        match self {
            Self::Defined(symbol) => symbol.name.as_bytes(),
            Self::Import(name, _) => name.as_bytes(),
        }
    }

    fn is_global(self) -> bool {
        !matches!(self, Self::Defined(symbol) if !symbol.linkage.is_global)
    }

    fn to_elf(self, st_name: u32, sections: &[(SectionIndex, u64)]) -> Sym {
        let (linkage, kind, section, st_value, st_size) = match self {
            Self::Defined(symbol) => {
                let (index, address) = sections[symbol.place.section];
                (
                    symbol.linkage,
                    symbol.kind,
                    Some(index.0),
                    address.wrapping_add(symbol.place.offset),
                    symbol.size,
                )
            }
            Self::Import(_, is_weak) => (
                Linkage { is_global: true, is_weak, is_protected: false },
                SymbolKind::Label,
                None,
                0,
                0,
            ),
        };
        let binding = match linkage {
            Linkage { is_global: false, .. } => elf::STB_LOCAL,
            Linkage { is_weak: true, .. } => elf::STB_WEAK,
            _ => elf::STB_GLOBAL,
        };
        let kind = match kind {
            SymbolKind::Function => elf::STT_FUNC,
            SymbolKind::Data => elf::STT_OBJECT,
            SymbolKind::Label => elf::STT_NOTYPE,
        };
        let visibility = if linkage.is_protected { elf::STV_PROTECTED } else { elf::STV_DEFAULT };
        let st_other = elf::SymbolOther(0).with_visibility(visibility);
        Sym {
            section,
            st_name,
            st_info: elf::SymbolInfo::new(binding, kind),
            st_other,
            st_shndx: elf::SHN_UNDEF,
            st_value,
            st_size,
        }
    }
}

fn segment(
    p_type: elf::ProgramType,
    p_flags: elf::ProgramFlags,
    offset: u64,
    size: u64,
    p_align: u64,
) -> ProgramHeader {
    ProgramHeader {
        p_type,
        p_flags,
        p_offset: offset,
        p_vaddr: offset,
        p_paddr: offset,
        p_filesz: size,
        p_memsz: size,
        p_align,
    }
}

impl Image {
    /// Gives the sections their addresses. Those with different permissions share no page, unless
    /// their requested addresses say so.
    pub fn place(&mut self) {
        assert!(self.sections.is_sorted_by_key(|section| section.kind));
        let (mut end, mut permissions) = (0u64, elf::PF_R);
        let first =
            self.sections.first().map_or(0, |section| section.address & !(self.alignment() - 1));
        for section in &mut self.sections {
            if permissions != section.flags().1 && section.address == 0 {
                end += PAGE;
            }
            section.address =
                section.address.saturating_sub(first).max(end).next_multiple_of(section.alignment);
            (end, permissions) = (section.address + section.size(), section.flags().1);
        }
    }

    /// What all sections can be moved by a multiple of.
    fn alignment(&self) -> u64 {
        self.sections.iter().map(|section| section.alignment).max().unwrap_or(1)
    }

    /// The local symbols, then the global ones, then the imports.
    fn entries(&self) -> Vec<Entry<'_>> {
        let mut entries: Vec<_> = self.symbols.iter().map(Entry::Defined).collect();
        entries.sort_by_key(|entry| entry.is_global());
        let imports = self.relocations.iter().filter_map(|relocation| match &relocation.referent {
            Referent::Import(name, is_weak) => Some((name.as_str(), *is_weak)),
            Referent::Place(_) => None,
        });
        let imports: std::collections::BTreeMap<_, _> = imports.collect();
        entries.extend(imports.into_iter().map(|(name, is_weak)| Entry::Import(name, is_weak)));
        entries
    }

    /// The ELF file. The sections must have been placed.
    pub fn write(&self) -> Result<Vec<u8>> {
        let target = self
            .id
            .target()
            .ok_or_else(|| Error::Unsupported(format!("cannot write code for {}", self.id)))?;
        let mut file = Vec::new();
        self.write_to(&mut Writer::new(Endianness::Little, true, &mut file), target)
            .map_err(|error| Error::Unsupported(error.to_string()))?;
        Ok(file)
    }

    fn write_to<'a>(
        &'a self,
        writer: &mut Writer<'a>,
        target: Target,
    ) -> object::write::Result<()> {
        const DYNAMIC_TAGS: usize = 9;
        let entries = self.entries();
        let locals = entries.partition_point(|entry| !entry.is_global());
        let dynamic_entries = &entries[locals..];
        let dynamic_count = dynamic_entries.len() as u32 + 1;
        let notes = note_section(&self.notes);
        let runs: Vec<_> = self.sections.chunk_by(|a, b| a.flags().1 == b.flags().1).collect();
        // The first segment holds the tables, and the read-only sections after them.
        let later_runs = runs.iter().filter(|run| run[0].kind != SectionKind::ReadOnly).count();

        writer.reserve_file_header();
        writer.reserve_program_headers(2 + later_runs as u32 + u32::from(!notes.is_empty()));
        writer.reserve_null_section_index();
        let note_name = (!notes.is_empty())
            .then(|| (writer.reserve_section_index(), writer.add_section_name(b".note")).1);
        let dynsym_index = writer.reserve_dynsym_section_index();
        writer.reserve_hash_section_index();
        writer.reserve_dynstr_section_index();
        let rela_name = (!self.relocations.is_empty())
            .then(|| (writer.reserve_section_index(), writer.add_section_name(b".rela.dyn")).1);
        writer.reserve_dynamic_section_index();
        let names: Vec<_> = self
            .sections
            .iter()
            .map(|section| {
                (writer.reserve_section_index(), writer.add_section_name(section.name.as_bytes()))
            })
            .collect();
        writer.reserve_symtab_section_index();
        writer.reserve_strtab_section_index();
        writer.reserve_shstrtab_section_index();

        writer.reserve_null_symbol_index();
        writer.reserve_null_dynamic_symbol_index();
        writer.require_strtab();
        writer.require_dynstr();
        let strings: Vec<_> = entries
            .iter()
            .map(|entry| (writer.reserve_symbol_index(None), writer.add_string(entry.name())).1)
            .collect();
        let dynamic_strings: Vec<_> = dynamic_entries
            .iter()
            .map(|entry| {
                (writer.reserve_dynamic_symbol_index(), writer.add_dynamic_string(entry.name())).1
            })
            .collect();

        let note_at = writer.reserve(notes.len() as u64, 4);
        let dynsym_at = writer.reserve_dynsym();
        let hash_at = writer.reserve_hash(dynamic_count, dynamic_count);
        let dynstr_at = writer.reserve_dynstr()?;
        let rela_at = writer.reserve_relocations(self.relocations.len(), true);
        let rela_size = 24 * self.relocations.len() as u64;
        let dynamic_at = writer.reserve_dynamic(DYNAMIC_TAGS);

        let tables_end = writer.reserved_len();
        let shift = tables_end.next_multiple_of(self.alignment());
        let mut segments = vec![segment(elf::PT_LOAD, elf::PF_R, 0, tables_end, PAGE)];
        let mut offsets = Vec::new();
        for run in runs {
            if run[0].kind != SectionKind::ReadOnly {
                // A segment's offset and address agree within a page.
                let (address, end) = (run[0].address + shift, writer.reserved_len());
                let offset = end + address.wrapping_sub(end) % PAGE;
                segments.push(ProgramHeader {
                    p_vaddr: address,
                    p_paddr: address,
                    ..segment(elf::PT_LOAD, run[0].flags().1, offset, 0, PAGE)
                });
            }
            let segment = segments.last_mut().expect("there is a first segment");
            for section in run {
                let start = section.address + shift - segment.p_vaddr;
                offsets.push(segment.p_offset + start);
                segment.p_memsz = start + section.size();
                if section.kind != SectionKind::Zeroed {
                    segment.p_filesz = segment.p_memsz;
                }
            }
            writer.reserve_until(segment.p_offset + segment.p_filesz);
        }
        let contents_end = writer.reserved_len();
        segments.push(segment(elf::PT_DYNAMIC, elf::PF_R, dynamic_at, 16 * DYNAMIC_TAGS as u64, 8));
        segments.extend(
            note_name.map(|_| segment(elf::PT_NOTE, elf::PF_R, note_at, notes.len() as u64, 4)),
        );
        writer.reserve_symtab();
        writer.reserve_strtab()?;
        writer.reserve_shstrtab()?;
        writer.reserve_section_headers();

        writer.write_file_header(&FileHeader {
            os_abi: OS_ABI_AMDGPU_HSA,
            abi_version: self.version - 2,
            e_type: elf::ET_DYN,
            e_machine: elf::EM_AMDGPU,
            e_entry: 0,
            e_flags: elf::FileFlags(elf_flags(&self.id, target)),
        })?;
        writer.write_align_program_headers();
        segments.iter().for_each(|segment| writer.write_program_header(segment));
        writer.pad_until(note_at);
        writer.write(&notes);
        let placed: Vec<_> = names
            .iter()
            .zip(&self.sections)
            .map(|(name, section)| (name.0, section.address + shift))
            .collect();
        writer.write_null_dynamic_symbol();
        for (entry, &name) in dynamic_entries.iter().zip(&dynamic_strings) {
            writer.write_dynamic_symbol(
                &entry.to_elf(writer.dynamic_string_offset(Some(name)), &placed),
            );
        }
        writer.write_hash(dynamic_count, dynamic_count, |index| {
            Some(elf::hash(dynamic_entries[index.checked_sub(1)? as usize].name()))
        });
        writer.write_dynstr();
        writer.write_align_relocation();
        self.relocations.iter().for_each(|relocation| {
            writer.write_relocation(true, &dynamic_relocation(relocation, dynamic_entries, &placed))
        });
        writer.write_align_dynamic();
        let tags: [_; DYNAMIC_TAGS] = [
            (elf::DT_SYMTAB, dynsym_at),
            (elf::DT_SYMENT, 24),
            (elf::DT_STRTAB, dynstr_at),
            (elf::DT_STRSZ, writer.dynstr_len().into()),
            (elf::DT_HASH, hash_at),
            (elf::DT_RELA, rela_at),
            (elf::DT_RELASZ, rela_size),
            (elf::DT_RELAENT, 24),
            (elf::DT_NULL, 0),
        ];
        tags.into_iter().try_for_each(|(tag, value)| writer.write_dynamic(tag, value))?;
        for (section, &offset) in self
            .sections
            .iter()
            .zip(&offsets)
            .filter(|(section, _)| section.kind != SectionKind::Zeroed)
        {
            writer.pad_until(offset);
            writer.write(&section.bytes);
        }
        writer.pad_until(contents_end);
        writer.write_null_symbol();
        for (entry, &name) in entries.iter().zip(&strings) {
            writer.write_symbol(&entry.to_elf(writer.string_offset(Some(name)), &placed));
        }
        writer.write_strtab();
        writer.write_shstrtab();

        let header = |sh_name, sh_type, at, sh_size, sh_addralign| SectionHeader {
            sh_name,
            sh_type,
            sh_flags: elf::SHF_ALLOC,
            sh_addr: at,
            sh_offset: at,
            sh_size,
            sh_link: 0,
            sh_info: 0,
            sh_addralign,
            sh_entsize: 0,
        };
        writer.write_null_section_header();
        if note_name.is_some() {
            writer.write_section_header(&header(
                writer.section_name_offset(note_name),
                elf::SHT_NOTE,
                note_at,
                notes.len() as u64,
                4,
            ));
        }
        writer.write_dynsym_section_header(dynsym_at, 1);
        writer.write_hash_section_header(hash_at);
        writer.write_dynstr_section_header(dynstr_at);
        if rela_name.is_some() {
            let rela =
                header(writer.section_name_offset(rela_name), elf::SHT_RELA, rela_at, rela_size, 8);
            writer.write_section_header(&SectionHeader {
                sh_link: dynsym_index.0,
                sh_entsize: 24,
                ..rela
            });
        }
        writer.write_dynamic_section_header(dynamic_at);
        for ((section, name), &sh_offset) in self.sections.iter().zip(&names).zip(&offsets) {
            let kind = if section.kind == SectionKind::Zeroed {
                elf::SHT_NOBITS
            } else {
                elf::SHT_PROGBITS
            };
            let plain = header(
                writer.section_name_offset(Some(name.1)),
                kind,
                section.address + shift,
                section.size(),
                section.alignment,
            );
            writer.write_section_header(&SectionHeader {
                sh_flags: section.flags().0,
                sh_offset,
                ..plain
            });
        }
        writer.write_symtab_section_header(locals as u32 + 1);
        writer.write_strtab_section_header();
        writer.write_shstrtab_section_header();
        Ok(())
    }
}

fn dynamic_relocation(
    relocation: &Relocation,
    dynamic_entries: &[Entry],
    sections: &[(SectionIndex, u64)],
) -> Rel {
    let address = |place: relocation::Place| sections[place.section].1.wrapping_add(place.offset);
    let (r_sym, r_addend) = match &relocation.referent {
        Referent::Place(place) => (0, relocation.addend.wrapping_add_unsigned(address(*place))),
        Referent::Import(name, _) => {
            let index = dynamic_entries.partition_point(|entry| {
                matches!(entry, Entry::Defined(_)) || entry.name() < name.as_bytes()
            });
            (index as u32 + 1, relocation.addend)
        }
    };
    Rel {
        r_offset: address(relocation.place),
        r_sym,
        r_type: elf::RelocationType(relocation.kind),
        r_addend,
    }
}
