//! Adding a segment to a linked ELF file, in which nothing else can move.
//!
//! The header tables cannot grow where they are either, so longer copies go at the end.

use object::elf::{self, FileHeader64, ProgramFlags, ProgramHeader64, SectionHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, U32, U64, pod};

use crate::{Error, Result};

const PAGE: u64 = 4096;
/// The most zeros that are written to give the segment the same offset in the file as in memory.
const MOST_PADDING: u64 = 16 << 20;
/// From here on, ELF keeps the lengths of its tables elsewhere.
const MOST_HEADERS: usize = 0xff00 - 1;

/// A file's header tables, and the place of a segment that is yet to be appended.
pub struct Extension {
    header: FileHeader64<LE>,
    pub segments: Vec<ProgramHeader64<LE>>,
    pub sections: Vec<SectionHeader64<LE>>,
    pub address: u64,
    offset: u64,
    /// The segment's contents.
    pub contents: Vec<u8>,
    /// New contents for sections that are not loaded.
    replaced: Vec<(usize, Vec<u8>)>,
}

impl Extension {
    pub fn new(file: &[u8]) -> Result<Self> {
        let header = *FileHeader64::<LE>::parse(file)?;
        let segments = header.program_headers(LE, file)?.to_vec();
        let sections = header.section_headers(LE, file)?.to_vec();
        let loaded = || segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD);
        let end = loaded().map(|it| it.p_vaddr(LE).saturating_add(it.p_memsz(LE))).max();
        let (Some(first), Some(end @ ..0x8000_0000_0000)) = (loaded().next(), end) else {
            return Err(Error::Invalid("it has no segments that can be loaded".into()));
        };
        // Some readers look for the program headers in memory, at their offset in the file.
        let base = first.p_vaddr(LE).saturating_sub(first.p_offset(LE)) / PAGE * PAGE;
        let file_end = (file.len() as u64).next_multiple_of(PAGE);
        let address = end.next_multiple_of(PAGE).max(base + file_end);
        let offset =
            if address - base - file_end <= MOST_PADDING { address - base } else { file_end };
        Ok(Self {
            header,
            segments,
            sections,
            address,
            offset,
            contents: Vec::new(),
            replaced: Vec::new(),
        })
    }

    /// Appends `bytes` to the segment as the contents of a section, and gives their address.
    pub fn move_section(&mut self, index: usize, bytes: &[u8]) -> u64 {
        let alignment = self.sections[index].sh_addralign(LE).clamp(1, PAGE) as usize;
        self.contents.resize(self.contents.len().next_multiple_of(alignment), 0);
        let start = self.contents.len();
        self.contents.extend_from_slice(bytes);
        self.cover(index, start);
        self.address + start as u64
    }

    /// Makes a section of the contents from `start` on.
    pub fn cover(&mut self, index: usize, start: usize) {
        let section = &mut self.sections[index];
        section.sh_addr.set(LE, self.address + start as u64);
        section.sh_offset.set(LE, self.offset + start as u64);
        section.sh_size.set(LE, (self.contents.len() - start) as u64);
    }

    /// Gives new contents to a section that is not loaded.
    pub fn replace(&mut self, index: usize, bytes: Vec<u8>) {
        self.replaced.push((index, bytes));
    }

    /// Appends everything to `file`, which must be as long as it was.
    pub fn finish(mut self, file: &mut Vec<u8>, flags: ProgramFlags) -> Result<()> {
        if self.sections.len().max(self.segments.len()) >= MOST_HEADERS {
            return Err(Error::Layout(format!(
                "it has {MOST_HEADERS} sections or segments, or more"
            )));
        }
        let table = self.contents.len().next_multiple_of(8) as u64;
        let table_bytes = (size_of::<ProgramHeader64<LE>>() * (self.segments.len() + 1)) as u64;
        let segment = |kind, flags, start: u64, size, alignment| ProgramHeader64 {
            p_type: U32::new(LE, kind),
            p_flags: U32::new(LE, flags),
            p_offset: U64::new(LE, self.offset + start),
            p_vaddr: U64::new(LE, self.address + start),
            p_paddr: U64::new(LE, self.address + start),
            p_filesz: U64::new(LE, size),
            p_memsz: U64::new(LE, size),
            p_align: U64::new(LE, alignment),
        };
        for own in self.segments.iter_mut().filter(|it| it.p_type(LE) == elf::PT_PHDR) {
            *own = segment(elf::PT_PHDR, elf::PF_R, table, table_bytes, 8);
        }
        let last = self.segments.iter().rposition(|it| it.p_type(LE) == elf::PT_LOAD).unwrap_or(0);
        self.segments.insert(last + 1, segment(elf::PT_LOAD, flags, 0, table + table_bytes, PAGE));

        file.resize(self.offset as usize, 0);
        let mut append = |bytes: &[u8]| {
            let offset = file.len().next_multiple_of(8);
            file.reserve_exact(8 + bytes.len());
            file.resize(offset, 0);
            file.extend_from_slice(bytes);
            offset as u64
        };
        append(&self.contents);
        self.header.e_phoff.set(LE, append(pod::bytes_of_slice(&self.segments)));
        self.header.e_phnum.set(LE, self.segments.len() as u16);
        for (index, bytes) in &self.replaced {
            self.sections[*index].sh_offset.set(LE, append(bytes));
            self.sections[*index].sh_size.set(LE, bytes.len() as u64);
        }
        self.header.e_shoff.set(LE, append(pod::bytes_of_slice(&self.sections)));
        self.header.e_shnum.set(LE, self.sections.len() as u16);
        file[..size_of_val(&self.header)].copy_from_slice(pod::bytes_of(&self.header));
        Ok(())
    }
}

/// The place of `part` in `whole`, of which it is a slice.
pub fn offset_in(whole: &[u8], part: &[u8]) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}
