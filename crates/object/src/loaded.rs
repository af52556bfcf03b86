//! Names in a code object that is already in memory.
//!
//! Loaders copy the ELF header and the dynamic symbols along with the code, ahead of it.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, ProgramHeader64, Sym64};
use object::pod::{self, Pod};
use object::read::StringTable;
use object::read::elf::{Dyn, FileHeader, NoteIterator, ProgramHeader};

use crate::code_object::{Header, metadata_in};
use crate::metadata::Metadata;
use crate::{MAX_OBJECT_BYTES, Symbol, SymbolKind};

const PAGE: u64 = 4096;
/// The most that we read of any one table.
const MAX_TABLE_BYTES: u64 = 256 << 20;

/// Fills a buffer from an address, or says that it cannot.
type Read<'a> = &'a mut dyn FnMut(u64, &mut [u8]) -> bool;

/// The dynamic symbols of a loaded code object, at their addresses in memory.
#[derive(Clone, Debug)]
pub struct LoadedImage {
    range: Range<u64>,
    symbols: Vec<Symbol>,
    /// The segments that hold notes.
    notes: Vec<ProgramHeader64<LE>>,
}

impl PartialEq for LoadedImage {
    fn eq(&self, other: &Self) -> bool {
        (&self.range, &self.symbols) == (&other.range, &other.symbols)
            && pod::bytes_of_slice(&self.notes) == pod::bytes_of_slice(&other.notes)
    }
}

fn table<T: Pod>(read: Read, address: u64, count: u64) -> Option<Vec<T>> {
    let size = count.checked_mul(size_of::<T>() as u64).filter(|&size| size <= MAX_TABLE_BYTES)?;
    let mut bytes = vec![0; size as usize];
    read(address, &mut bytes).then_some(())?;
    Some(pod::slice_from_all_bytes(&bytes).ok()?.to_vec())
}

impl LoadedImage {
    /// Reads the nearest image that starts at or before `address`, with no hole in between.
    pub fn find(address: u64, mut read: impl FnMut(u64, &mut [u8]) -> bool) -> Option<Self> {
        let floor = address.saturating_sub(MAX_OBJECT_BYTES);
        for base in (floor / PAGE..=address / PAGE).rev().map(|page| page * PAGE) {
            let mut bytes = [0; size_of::<Header>()];
            read(base, &mut bytes).then_some(())?;
            let (header, _) = pod::from_bytes::<Header>(&bytes).ok()?;
            if header.e_ident.magic == elf::ELFMAG {
                return Self::at(base, header, &mut read);
            }
        }
        None
    }

    fn at(base: u64, header: &Header, read: Read) -> Option<Self> {
        let at = |offset: u64| base.wrapping_add(offset);
        let segments: Vec<ProgramHeader64<LE>> =
            table(read, at(header.e_phoff(LE)), header.e_phnum(LE).into())?;
        let dynamic = segments.iter().find(|segment| segment.p_type(LE) == elf::PT_DYNAMIC)?;
        let count = dynamic.p_memsz(LE).max(dynamic.p_filesz(LE)) / size_of::<Dyn64<LE>>() as u64;
        let dynamic: Vec<Dyn64<LE>> = table(read, at(dynamic.p_vaddr(LE)), count)?;
        let tag = |tag| dynamic.iter().find(|entry| entry.d_tag(LE) == tag).map(|e| e.d_val(LE));

        let first = tag(elf::DT_SYMTAB)?;
        let count = match tag(elf::DT_HASH) {
            Some(hash) => table::<u32>(read, at(hash), 2)?[1].into(),
            // Linkers put this table right after the symbols.
            None => tag(elf::DT_GNU_HASH)?.checked_sub(first)? / size_of::<Sym64<LE>>() as u64,
        };
        let names: Vec<u8> = table(read, at(tag(elf::DT_STRTAB)?), tag(elf::DT_STRSZ)?)?;
        let names: StringTable = StringTable::new(&names);
        let mut symbols: Vec<Symbol> = table::<Sym64<LE>>(read, at(first), count)?
            .iter()
            .filter_map(|symbol| Symbol::from_elf(symbol, names.get(symbol.st_name.get(LE)).ok()?))
            .filter(|symbol| symbol.address != 0)
            .map(|symbol| Symbol { address: at(symbol.address), ..symbol })
            .collect();
        symbols.sort_by_key(|symbol| symbol.address);
        let end = segments.iter().map(|s| at(s.p_vaddr(LE)).saturating_add(s.p_memsz(LE))).max()?;
        let notes = segments.into_iter().filter(|it| it.p_type(LE) == elf::PT_NOTE).collect();
        Some(Self { range: base..end, symbols, notes })
    }

    /// The addresses that it covers.
    pub fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    /// Reads its metadata, which is loaded too.
    pub fn metadata(&self, mut read: impl FnMut(u64, &mut [u8]) -> bool) -> Option<Metadata> {
        let mut all = Metadata::default();
        for segment in &self.notes {
            let address = self.range.start.wrapping_add(segment.p_vaddr(LE));
            let bytes: Vec<u8> = table(&mut read, address, segment.p_filesz(LE))?;
            for note in NoteIterator::<Header>::new(LE, segment.p_align(LE), &bytes).ok()? {
                metadata_in(&note.ok()?).into_iter().try_for_each(|note| all.add(note)).ok()?;
            }
        }
        Some(all)
    }

    /// The name of the kernel whose descriptor is at `address`.
    pub fn kernel(&self, address: u64) -> Option<&str> {
        let from = &self.symbols[self.symbols.partition_point(|s| s.address < address)..];
        from.iter().take_while(|symbol| symbol.address == address).find_map(Symbol::kernel_name)
    }

    /// The exported kernel or function whose code holds `address`.
    pub fn function(&self, address: u64) -> Option<&Symbol> {
        let up_to = &self.symbols[..self.symbols.partition_point(|s| s.address <= address)];
        let nearest = up_to.iter().rfind(|symbol| symbol.kind == SymbolKind::Function)?;
        (address - nearest.address < nearest.size).then_some(nearest)
    }
}
