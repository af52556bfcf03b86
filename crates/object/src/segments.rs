//! What a loader needs of a code object: its segments and dynamic relocations.

use object::LittleEndian as LE;
use object::elf::{self, Rela64};
use object::read::elf::{FileHeader, ProgramHeader, Rela, SectionHeader, Sym, SymbolTable};

use crate::code_object::Header;
use crate::{CodeObject, Error, MAX_OBJECT_BYTES, Result};

/// A part of a code object that is loaded into memory.
#[derive(Clone, Copy, Debug)]
pub struct Segment<'a> {
    /// Its distance from the load address.
    pub address: u64,
    /// Its size in memory, where zeroes follow `bytes`.
    pub size: u64,
    /// Its contents in the file.
    pub bytes: &'a [u8],
    /// Whether kernels may store to it.
    pub writable: bool,
}

/// A value that a loader stores once it has chosen the load address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Patch {
    /// Its distance from the load address.
    pub address: u64,
    /// The value, of which the low `size` bytes count.
    pub value: u64,
    /// 4 or 8.
    pub size: usize,
}

impl<'a> CodeObject<'a> {
    /// The loadable segments. All lie below [`MAX_OBJECT_BYTES`].
    pub fn segments(&self) -> Result<Vec<Segment<'a>>> {
        if !self.is_linked() {
            let advice = "the code object is not linked; run `ld.lld -shared` on it";
            return Err(Error::Unsupported(advice.into()));
        }
        let mut segments = Vec::new();
        for header in self.header.program_headers(LE, self.bytes)? {
            if header.p_type(LE) != elf::PT_LOAD {
                continue;
            }
            let (address, size) = (header.p_vaddr(LE), header.p_memsz(LE));
            let end = address.saturating_add(size);
            if end > MAX_OBJECT_BYTES {
                return Err(Error::too_large("the loaded size", end, MAX_OBJECT_BYTES));
            }
            let bytes = header.data(LE, self.bytes).ok().filter(|data| data.len() as u64 <= size);
            let bytes = bytes.ok_or(Error::corrupt("ELF file", "a segment has a wrong size"))?;
            let writable = header.p_flags(LE).contains(elf::PF_W);
            segments.push(Segment { address, size, bytes, writable });
        }
        Ok(segments)
    }

    /// The dynamic relocations, worked out for loading at `base`.
    pub fn patches(&self, base: u64) -> Result<Vec<Patch>> {
        let symbols = self.sections.symbols(LE, self.bytes, elf::SHT_DYNSYM)?;
        let mut patches = Vec::new();
        for section in self.sections.iter().filter(|s| s.sh_flags(LE).contains(elf::SHF_ALLOC)) {
            for relocation in section.rela(LE, self.bytes)?.map_or(&[][..], |table| table.0) {
                patches.extend(patch(relocation, &symbols, base)?);
            }
        }
        Ok(patches)
    }
}

/// Follows "Relocation Records" in LLVM's AMDGPUUsage.
fn patch(
    relocation: &Rela64<LE>,
    symbols: &SymbolTable<Header>,
    base: u64,
) -> Result<Option<Patch>> {
    let symbol =
        match relocation.symbol(LE, false).map(|index| symbols.symbol(index)).transpose()? {
            None => 0,
            Some(symbol) if symbol.is_absolute(LE) => symbol.st_value(LE),
            Some(symbol) if !symbol.is_undefined(LE) => base.wrapping_add(symbol.st_value(LE)),
            Some(symbol) if symbol.is_weak() => 0,
            Some(symbol) => {
                let name = String::from_utf8_lossy(symbols.symbol_name(LE, symbol)?);
                return Err(Error::Unsupported(format!("the symbol {name:?} is not defined")));
            }
        };
    let (address, addend) = (relocation.r_offset(LE), relocation.r_addend(LE));
    let absolute = symbol.wrapping_add_signed(addend);
    let relative = absolute.wrapping_sub(base).wrapping_sub(address);
    let (value, size) = match relocation.r_type(LE, false).0 {
        0 => return Ok(None),
        1 | 6 => (absolute, 4),                      // ABS32_LO, ABS32
        2 => (absolute >> 32, 4),                    // ABS32_HI
        3 => (absolute, 8),                          // ABS64
        4 => (relative, 4),                          // REL32
        5 => (relative, 8),                          // REL64
        13 => (base.wrapping_add_signed(addend), 8), // RELATIVE64
        other => {
            return Err(Error::Unsupported(format!("relocation type {other} cannot be loaded")));
        }
    };
    Ok(Some(Patch { address, value, size }))
}
