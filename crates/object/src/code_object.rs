//! One code object: an ELF file for an AMD GPU.

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, Note, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as LE, SectionIndex};
use wavesmith_isa::Target;

use crate::metadata::Metadata;
use crate::{Error, KernelDescriptor, Result, Symbol, TargetId};

pub(crate) type Header = FileHeader64<LE>;

pub(crate) const NT_AMDGPU_METADATA: u32 = 32;

/// The MessagePack in a note, if it is one of metadata.
pub(crate) fn metadata_in<'a>(note: &Note<'a, Header>) -> Option<&'a [u8]> {
    (note.name() == b"AMDGPU" && note.n_type(LE).0 == NT_AMDGPU_METADATA).then(|| note.desc())
}

/// The code object version that an ELF header declares.
pub(crate) fn version(header: &Header) -> u8 {
    header.e_ident.abi_version.saturating_add(2)
}

pub(crate) fn target_id(header: &Header) -> TargetId {
    TargetId::from_elf_flags(header.e_flags(LE).0, version(header))
}

/// A code object of version 3 to 6, borrowed from its bytes.
pub struct CodeObject<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) header: &'a Header,
    pub(crate) sections: SectionTable<'a, Header>,
    target: Target,
}

/// A kernel in a code object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    /// Its name, mangled.
    pub name: String,
    /// The address of its descriptor, which is what a dispatch packet names.
    pub address: u64,
    /// That descriptor.
    pub descriptor: KernelDescriptor,
}

impl Kernel {
    /// The address of its code, in a linked object.
    pub fn entry(&self) -> u64 {
        self.address.wrapping_add_signed(self.descriptor.entry_offset())
    }
}

/// A section of a code object.
#[derive(Clone, Copy, Debug)]
pub struct Section<'a> {
    /// Its place in the section table.
    pub index: usize,
    /// Its name.
    pub name: &'a [u8],
    /// The address of its first byte.
    pub address: u64,
    /// Its contents in the file.
    pub bytes: &'a [u8],
    /// Whether it holds instructions.
    pub executable: bool,
    /// Whether loaded code may change it.
    pub writable: bool,
    /// Whether it holds the program's own code or data, as opposed to tables and debug information.
    pub is_content: bool,
    /// Its size when loaded, which for zeroed data exceeds `bytes`.
    pub size: u64,
    /// What its address must be a multiple of.
    pub alignment: u64,
}

impl<'a> CodeObject<'a> {
    /// Checks the header and finds the sections.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        if !bytes.starts_with(&elf::ELFMAG) {
            return Err(Error::Unrecognised);
        }
        let header = Header::parse(bytes)?;
        if header.e_machine(LE) != elf::EM_AMDGPU {
            return Err(Error::Unsupported("not an ELF file for an AMD GPU".into()));
        }
        let version = version(header);
        if !(3..=6).contains(&version) {
            let message = format!("code object version {version} is not supported; 3 to 6 are");
            return Err(Error::Unsupported(message));
        }
        let id = target_id(header);
        let unknown = || Error::Unsupported(format!("the code is for an {id}"));
        let target = id.target().ok_or_else(unknown)?;
        Ok(Self { bytes, header, sections: header.sections(LE, bytes)?, target })
    }

    /// The whole file.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The code object version.
    pub fn version(&self) -> u8 {
        version(self.header)
    }

    /// The processor that it is for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// That processor and the settings that the code needs.
    pub fn target_id(&self) -> TargetId {
        target_id(self.header)
    }

    /// Whether it has been linked, and so can be loaded.
    pub fn is_linked(&self) -> bool {
        self.header.e_type(LE) != elf::ET_REL
    }

    /// The section with this index.
    pub fn section(&self, index: usize) -> Result<Section<'a>> {
        let section = self.sections.section(SectionIndex(index))?;
        Ok(Section {
            index,
            name: self.sections.section_name(LE, section)?,
            address: section.sh_addr(LE),
            bytes: section.data(LE, self.bytes)?,
            executable: section.sh_flags(LE).contains(elf::SHF_EXECINSTR),
            writable: section.sh_flags(LE).contains(elf::SHF_WRITE),
            is_content: section.sh_flags(LE).contains(elf::SHF_ALLOC)
                && [elf::SHT_PROGBITS, elf::SHT_NOBITS, elf::SHT_INIT_ARRAY, elf::SHT_FINI_ARRAY]
                    .contains(&section.sh_type(LE)),
            size: section.sh_size(LE),
            alignment: section.sh_addralign(LE).max(1),
        })
    }

    /// Every section.
    pub fn sections(&self) -> Result<Vec<Section<'a>>> {
        (1..self.sections.len()).map(|index| self.section(index)).collect()
    }

    /// The defined symbols, in order of address. A stripped object has only its dynamic ones.
    pub fn symbols(&self) -> Result<Vec<Symbol>> {
        let mut table = self.sections.symbols(LE, self.bytes, elf::SHT_SYMTAB)?;
        if table.is_empty() {
            table = self.sections.symbols(LE, self.bytes, elf::SHT_DYNSYM)?;
        }
        let mut symbols = Vec::new();
        for symbol in table.iter().filter(|s| !s.is_undefined(LE) && !s.is_absolute(LE)) {
            symbols.extend(Symbol::from_elf(symbol, table.symbol_name(LE, symbol)?));
        }
        symbols.sort_by_key(|symbol| symbol.address);
        Ok(symbols)
    }

    /// The kernels, in the order of their descriptors.
    pub fn kernels(&self) -> Result<Vec<Kernel>> {
        let kernel = |symbol: &Symbol, name: &str| {
            let section = self.section(symbol.section)?;
            let offset = symbol.address.wrapping_sub(section.address) as usize;
            let bytes = section.bytes.get(offset..).and_then(<[u8]>::first_chunk);
            let outside = || Error::corrupt("kernel", format!("{name:?} has no whole descriptor"));
            let descriptor = KernelDescriptor::from_bytes(bytes.ok_or_else(outside)?);
            Ok(Kernel { name: name.to_owned(), address: symbol.address, descriptor })
        };
        self.symbols()?.iter().filter_map(|s| Some(kernel(s, s.kernel_name()?))).collect()
    }

    /// The MessagePack of each metadata note. Linking several objects leaves one for each.
    pub fn metadata_notes(&self) -> Result<Vec<&'a [u8]>> {
        let mut found = Vec::new();
        for section in self.sections.iter() {
            for note in section.notes(LE, self.bytes)?.into_iter().flatten() {
                found.extend(metadata_in(&note?));
            }
        }
        Ok(found)
    }

    /// The metadata of all its notes, which is empty if there are none.
    pub fn metadata(&self) -> Result<Metadata> {
        let mut all = Metadata::default();
        self.metadata_notes()?.into_iter().try_for_each(|note| all.add(note))?;
        Ok(all)
    }
}
