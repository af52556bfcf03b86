//! The new file: a copy of the old one with its code changed, and the pool after it.

use std::ops::Range;

use object::elf::{self, SectionHeader64, Sym64};
use object::read::elf::{ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, U16, U32, U64, pod};
use rustc_hash::FxHashMap;
use wavesmith_object::descriptor::{Field, GRANULATED_VGPR_COUNT};

use crate::elf::{Extension, offset_in};
use crate::metadata::{self, Counts};
use crate::program::{Program, S_CODE_END, WAVE_SIZE, target};
use crate::scratch::Usage;
use crate::{Error, Result, Stepping};

/// How many lines of 128 bytes are fetched when a wave starts.
const INST_PREF_SIZE: Field = Field { first_bit: 44 * 8 + 4, bits: 8 };
const LINE_BYTES: usize = 128;
/// The lines of an entry stub.
const STUB_LINES: u32 = 2;
/// Running code is fetched so far ahead (CDNA 5 ISA, 2.4), to the end of a line.
const LEAST_TRAILING_LINES: u32 = 3;
/// What a long jump spans.
const HIGHEST_ADDRESS: u64 = i32::MAX as u64;

pub struct Output {
    file: Vec<u8>,
    /// The addresses of each loaded section, and its offset in the file.
    sections: Vec<(Range<u64>, usize)>,
    extension: Extension,
    /// The stubs at which kernels now start.
    stubs: Vec<Option<Range<u64>>>,
}

impl Output {
    pub fn new(program: &Program) -> Result<Self> {
        let file = program.object.bytes();
        let place = |it: &wavesmith_object::Section| {
            (it.address..it.address + it.bytes.len() as u64, offset_in(file, it.bytes))
        };
        Ok(Self {
            extension: Extension::new(file)?,
            file: file.to_vec(),
            sections: program.sections.iter().map(place).collect(),
            stubs: vec![None; program.kernels.len()],
        })
    }

    fn at(&mut self, address: u64, len: usize) -> Option<&mut [u8]> {
        let index = self.sections.partition_point(|(addresses, _)| addresses.end <= address);
        let (addresses, offset) = self.sections.get(index).filter(|it| it.0.contains(&address))?;
        self.file[offset + (address - addresses.start) as usize..].get_mut(..len)
    }

    /// Changes existing code.
    pub fn write(&mut self, address: u64, bytes: &[u8]) {
        self.at(address, bytes.len()).expect("functions lie in sections").copy_from_slice(bytes);
    }

    pub fn pool_end(&self) -> u64 {
        self.extension.address + self.extension.contents.len() as u64
    }

    /// Adds code to the pool, and gives its address.
    pub fn append(&mut self, code: &[u8]) -> u64 {
        let address = self.pool_end();
        self.extension.contents.extend_from_slice(code);
        address
    }

    pub fn align_pool(&mut self, alignment: usize) {
        while !self.extension.contents.len().is_multiple_of(alignment) {
            self.append(&S_CODE_END.to_le_bytes());
        }
    }

    pub fn move_entries(&mut self, kernels: Range<usize>, stub: Range<u64>) {
        self.stubs[kernels].fill(Some(stub));
    }

    pub fn finish(
        mut self,
        program: &Program,
        usage: &Usage,
        stepping: Stepping,
    ) -> Result<Vec<u8>> {
        self.update_descriptors(program, usage)?;
        if !self.extension.contents.is_empty() {
            self.close_pool(program)?;
        }
        self.update_notes(program, usage, stepping)?;
        if !self.extension.contents.is_empty() {
            self.extension.finish(&mut self.file, elf::PF_R | elf::PF_X)?;
        }
        Ok(self.file)
    }

    fn update_descriptors(&mut self, program: &Program, usage: &Usage) -> Result<()> {
        for (index, kernel) in program.kernels.iter().map(|it| &it.kernel).enumerate() {
            let mut descriptor = kernel.descriptor;
            let vgprs = u32::from(usage.vgprs(index));
            if vgprs > descriptor.vgprs(target()) {
                descriptor
                    .set(GRANULATED_VGPR_COUNT, (vgprs - 1) / target().vgpr_granule(WAVE_SIZE));
            }
            if let Some(stub) = &self.stubs[index] {
                descriptor.set_entry_offset(stub.start.wrapping_sub(kernel.address) as i64);
                descriptor.set(INST_PREF_SIZE, descriptor.get(INST_PREF_SIZE).min(STUB_LINES));
            }
            if descriptor != kernel.descriptor {
                let bytes = descriptor.to_bytes();
                let unloaded =
                    || Error::Invalid(format!("{:?} has no loaded descriptor", kernel.name));
                self.at(kernel.address, bytes.len()).ok_or_else(unloaded)?.copy_from_slice(&bytes);
            }
        }
        Ok(())
    }

    /// Pads the pool, makes it a section, and names the stubs in it.
    fn close_pool(&mut self, program: &Program) -> Result<()> {
        let prefetched = program.kernels.iter().map(|it| it.kernel.descriptor.get(INST_PREF_SIZE));
        let lines = prefetched.fold(LEAST_TRAILING_LINES, u32::max) as usize;
        self.append(&S_CODE_END.to_le_bytes().repeat(lines * LINE_BYTES / 4));
        if self.pool_end() > HIGHEST_ADDRESS {
            return Err(Error::Layout("with its pool, it would take more than 2 GiB".into()));
        }
        let (pool, zero) = (self.extension.sections.len(), U64::new(LE, 0));
        self.extension.sections.push(SectionHeader64 {
            sh_name: U32::new(LE, 0),
            sh_type: U32::new(LE, elf::SHT_PROGBITS),
            sh_flags: U64::new(LE, elf::SHF_ALLOC | elf::SHF_EXECINSTR),
            sh_addr: zero,
            sh_offset: zero,
            sh_size: zero,
            sh_link: U32::new(LE, 0),
            sh_info: U32::new(LE, 0),
            sh_addralign: U64::new(LE, 256),
            sh_entsize: zero,
        });
        self.extension.cover(pool, 0);
        self.name_stubs(program, pool)
    }

    fn name_stubs(&mut self, program: &Program, pool: usize) -> Result<()> {
        let (file, sections) = (program.object.bytes(), &self.extension.sections);
        let table = sections.iter().position(|section| section.sh_type(LE) == elf::SHT_SYMTAB);
        let Some(table) = table.filter(|_| self.stubs.iter().any(Option::is_some)) else {
            return Ok(());
        };
        let strings = sections[table].sh_link(LE) as usize;
        let mut symbols = program.object.section(table)?.bytes.to_vec();
        let mut names = sections.get(strings).map_or(Ok(&[][..]), |it| it.data(LE, file))?.to_vec();
        for (kernel, stub) in program.kernels.iter().zip(&self.stubs) {
            let Some(stub) = stub else { continue };
            symbols.extend_from_slice(pod::bytes_of(&Sym64::<LE> {
                st_name: U32::new(LE, names.len() as u32),
                st_info: elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC),
                st_other: Default::default(),
                st_shndx: U16::new(LE, elf::SymbolSection(pool as u16)),
                st_value: U64::new(LE, stub.start),
                st_size: U64::new(LE, stub.end - stub.start),
            }));
            names.extend_from_slice(format!("{}.stub\0", kernel.kernel.name).as_bytes());
        }
        self.extension.replace(table, symbols);
        self.extension.replace(strings, names);
        Ok(())
    }

    /// A section of notes that changes its length moves behind the pool.
    fn update_notes(&mut self, program: &Program, usage: &Usage, stepping: Stepping) -> Result<()> {
        let counts = |index| Counts { sgprs: usage.sgprs(index), vgprs: usage.vgprs(index) };
        let kernels = program.kernels.iter().enumerate();
        let counts: FxHashMap<&str, Counts> =
            kernels.map(|(index, it)| (it.kernel.name.as_str(), counts(index))).collect();
        let (file, notes) = (program.object.bytes(), program.object.metadata_notes()?);
        for index in 0..self.extension.sections.len() {
            let header = self.extension.sections[index];
            if header.sh_type(LE) != elf::SHT_NOTE {
                continue;
            }
            let old = header.data(LE, file)?;
            let new = metadata::update_section(old, &notes, &counts, stepping)?;
            if new.len() == old.len() {
                self.file[header.sh_offset(LE) as usize..][..new.len()].copy_from_slice(&new);
                continue;
            }
            self.extension.move_section(index, &new);
            let moved = self.extension.sections[index];
            for segment in &mut self.extension.segments {
                let (start, size) = segment.file_range(LE);
                if segment.p_type(LE) != elf::PT_NOTE
                    || header.sh_offset(LE).wrapping_sub(start) >= size
                {
                    continue;
                }
                if size != header.sh_size(LE) {
                    let reason = "its metadata must grow, but shares a segment with other notes";
                    return Err(Error::Layout(reason.into()));
                }
                (segment.p_offset, segment.p_filesz) = (moved.sh_offset, moved.sh_size);
                (segment.p_vaddr, segment.p_paddr) = (moved.sh_addr, moved.sh_addr);
                segment.p_memsz = moved.sh_size;
            }
        }
        Ok(())
    }
}
