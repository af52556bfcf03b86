//! Cutting executable sections into functions.

use std::sync::Arc;

use wavesmith_object::{CodeObject, Section, Symbol, SymbolKind};

use super::{Function, Kernel};
use crate::{Error, Result};

/// The sections that are loaded and have contents, in order of address.
pub fn loaded_sections<'a>(object: &CodeObject<'a>) -> Result<Vec<Section<'a>>> {
    let mut sections = object.sections()?;
    sections.retain(|it| !it.bytes.is_empty() && (it.address != 0 || it.executable));
    sections.sort_by_key(|section| section.address);
    let end = |section: &Section| section.address.saturating_add(section.bytes.len() as u64);
    let is_sound = sections.windows(2).all(|pair| end(&pair[0]) <= pair[1].address)
        && sections.iter().all(|it| end(it) <= wavesmith_object::MAX_OBJECT_BYTES)
        && sections.iter().map(|it| it.bytes.len()).sum::<usize>() <= object.bytes().len()
        && sections.iter().all(|it| !it.executable || it.address.is_multiple_of(4));
    if !is_sound {
        return Err(Error::Invalid("its sections overlap, or lie at impossible addresses".into()));
    }
    Ok(sections)
}

/// Where something starts in a section of code.
struct Mark<'s> {
    address: u64,
    /// Zero if it extends to the next mark.
    size: u64,
    name: &'s str,
    is_code: bool,
}

/// Every dword of code, except those that data symbols cover.
pub fn functions<'a>(
    sections: &[Section<'a>],
    symbols: &[Symbol],
    kernels: &[Kernel],
) -> Result<Vec<Function<'a>>> {
    let of_symbols =
        symbols.iter().filter_map(|&Symbol { ref name, address, size, kind, .. }| {
            let is_code = kind == SymbolKind::Function;
            (is_code || kind == SymbolKind::Data && size > 0).then_some(Mark {
                address,
                size,
                name,
                is_code,
            })
        });
    let of_kernels = kernels.iter().map(|Kernel { kernel, .. }| Mark {
        address: kernel.entry(),
        size: 0,
        name: &kernel.name,
        is_code: true,
    });
    let mut marks: Vec<Mark> = of_symbols.chain(of_kernels).collect();
    marks.sort_by_key(|mark| (mark.address, !mark.is_code, mark.size == 0));
    marks.dedup_by_key(|mark| mark.address);

    let mut functions = Vec::new();
    for section in sections.iter().filter(|section| section.executable) {
        let end = section.address + (section.bytes.len() & !3) as u64;
        let section_name: Arc<str> = String::from_utf8_lossy(section.name).into();
        let mut add = |from: u64, to: u64, symbol: Option<&str>| {
            let first_kernel = |address| kernels.partition_point(|it| it.kernel.entry() < address);
            functions.extend((from < to).then(|| Function {
                name: symbol.map_or_else(|| section_name.clone(), Arc::from),
                name_address: if symbol.is_some() { from } else { section.address },
                address: from,
                code: &section.bytes[(from - section.address) as usize..][..(to - from) as usize],
                has_symbol: symbol.is_some(),
                kernels: first_kernel(from)..first_kernel(from + 1),
                ..Function::default()
            }));
        };
        let first_mark = |address| marks.partition_point(|mark| mark.address < address);
        let marks = &marks[first_mark(section.address)..first_mark(end)];
        let mut covered = section.address;
        for (index, mark) in marks.iter().enumerate() {
            if mark.is_code && !mark.address.is_multiple_of(4) {
                return Err(Error::Invalid(format!("{:?} is not aligned", mark.name)));
            }
            let next = marks.get(index + 1).map_or(end, |next| next.address);
            let size = if mark.size == 0 { u64::MAX } else { mark.size };
            let stop = mark.address.saturating_add(size).min(next);
            add(covered, mark.address & !3, None);
            if mark.is_code {
                add(mark.address, stop & !3, Some(mark.name));
            }
            covered = stop.next_multiple_of(4);
        }
        add(covered, end, None);
    }
    let placed: usize = functions.iter().map(|function| function.kernels.len()).sum();
    if placed != kernels.len() {
        return Err(Error::Invalid("a kernel descriptor points outside the code".into()));
    }
    Ok(functions)
}
