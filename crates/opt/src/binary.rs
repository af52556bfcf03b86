//! The functions of a code object.

use wavesmith_analysis::Platform;
use wavesmith_isa::{Feature, decode};
use wavesmith_object::{CodeObject, SymbolKind};

use crate::node::Origin;
use crate::{Function, FunctionKind, Node, Op};

/// Decodes, one at a time, the kernels and functions of `object` whose names are wanted.
pub fn functions_in<'a>(
    object: &CodeObject<'a>,
    mut is_wanted: impl FnMut(&str) -> bool + 'a,
) -> wavesmith_object::Result<impl Iterator<Item = Function> + 'a> {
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
    let mut pieces = Vec::new();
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
        pieces.push((symbol.name.clone(), &section.bytes[offset(symbol.address)..offset(end)]));
    }
    Ok(pieces.into_iter().filter(move |piece| is_wanted(&piece.0)).map(move |(name, code)| {
        let descriptor = kernels.get(&name).copied();
        let wave_size = descriptor.map_or(usual, |it| it.wave_size(target));
        let kind = if descriptor.is_some() { FunctionKind::Kernel } else { FunctionKind::Callee };
        let mut function = Function {
            descriptor,
            ..Function::new(&name, Platform { target, wave_size, xnack }, kind)
        };
        function.nodes.reserve(code.len() / 6);
        let mut offset = 0;
        while offset < code.len() {
            let op =
                decode(target, wave_size, &code[offset..]).map_or_else(|_| Op::opaque(4), Op::new);
            let origin = Origin { place: offset as u32, ..Origin::default() };
            offset += op.size();
            function.nodes.push(Node { origin: Some(origin), ..Node::op(op) });
        }
        function.interpret(|_| String::new());
        function
    }))
}
