//! The functions of a code object.

use wavesmith_analysis::{Decoder, Listing, Platform};
use wavesmith_isa::Feature;
use wavesmith_object::{CodeObject, KernelDescriptor, SymbolKind};

/// A kernel or a function, as machine code.
pub struct Code<'a> {
    /// Its symbol.
    pub name: String,
    /// A kernel's descriptor.
    pub descriptor: Option<KernelDescriptor>,
    platform: Platform,
    bytes: &'a [u8],
}

impl Code<'_> {
    /// Its instructions.
    pub fn decode<'d>(&self, decoder: &'d mut Decoder) -> Listing<'d> {
        decoder.decode(self.platform, self.bytes, self.descriptor.is_some())
    }
}

/// The kernels and functions of `object`, in the order of their addresses.
pub fn functions_in<'a>(object: &CodeObject<'a>) -> wavesmith_object::Result<Vec<Code<'a>>> {
    let target = object.target();
    let xnack = target.has(Feature::Xnack) && object.target_id().xnack != Some(false);
    let kernels: rustc_hash::FxHashMap<_, _> =
        object.kernels()?.into_iter().map(|it| (it.name, it.descriptor)).collect();
    let usual =
        kernels.values().map(|it| it.wave_size(target)).min().unwrap_or(target.default_wave_size());
    let sections = object.sections()?;
    let mut symbols = object.symbols()?;
    symbols.retain(|it| it.kind == SymbolKind::Function || kernels.contains_key(&it.name));
    symbols.sort_by_key(|it| (it.section, it.address, !kernels.contains_key(&it.name)));
    symbols.dedup_by_key(|it| (it.section, it.address));
    let mut functions = Vec::new();
    for (index, symbol) in symbols.iter().enumerate() {
        let Some(section) = sections.iter().find(|it| it.index == symbol.section && it.executable)
        else {
            continue;
        };
        let offset = |address: u64| {
            address.saturating_sub(section.address).min(section.bytes.len() as u64) as usize
        };
        let next = symbols
            .get(index + 1)
            .filter(|next| next.section == symbol.section)
            .map_or(u64::MAX, |next| next.address);
        let end = if symbol.size == 0 { next } else { symbol.address.saturating_add(symbol.size) };
        let descriptor = kernels.get(&symbol.name).copied();
        let wave_size = descriptor.map_or(usual, |it| it.wave_size(target));
        functions.push(Code {
            name: symbol.name.to_string(),
            descriptor,
            platform: Platform { target, wave_size, xnack },
            bytes: &section.bytes[offset(symbol.address)..offset(end)],
        });
    }
    Ok(functions)
}
