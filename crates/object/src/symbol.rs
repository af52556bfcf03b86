//! Named addresses.

use object::LittleEndian as LE;
use object::elf::{self, Sym64};
use object::read::elf::Sym;

/// What a symbol names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    /// A kernel's or a function's code.
    Function,
    /// A variable or a kernel descriptor.
    Data,
    /// A label.
    Label,
}

/// A defined symbol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// Its name, mangled.
    pub name: String,
    /// Its address; in an unlinked object, its offset in its section.
    pub address: u64,
    /// Its size in bytes, or 0 if unknown.
    pub size: u64,
    /// What it names.
    pub kind: SymbolKind,
    /// The index of its section.
    pub section: usize,
    /// Who else can refer to it.
    pub linkage: Linkage,
}

/// Who can refer to a symbol. By default nobody outside its code object can.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Linkage {
    /// Loaders and other code objects see it.
    pub is_global: bool,
    /// It may be overridden, or left undefined.
    pub is_weak: bool,
    /// References from within its code object always mean this definition.
    pub is_protected: bool,
}

impl Symbol {
    pub(crate) fn from_elf(symbol: &Sym64<LE>, name: &[u8]) -> Option<Self> {
        let kind = match symbol.st_type() {
            elf::STT_FUNC => SymbolKind::Function,
            elf::STT_OBJECT => SymbolKind::Data,
            elf::STT_NOTYPE => SymbolKind::Label,
            _ => return None,
        };
        (!name.is_empty()).then(|| Self {
            name: String::from_utf8_lossy(name).into_owned(),
            address: symbol.st_value(LE),
            size: symbol.st_size(LE),
            kind,
            section: usize::from(symbol.st_shndx(LE).0),
            linkage: Linkage {
                is_global: !symbol.is_local(),
                is_weak: symbol.is_weak(),
                is_protected: symbol.st_visibility() == elf::STV_PROTECTED,
            },
        })
    }

    /// The kernel's name, if this is its descriptor.
    pub fn kernel_name(&self) -> Option<&str> {
        self.name.strip_suffix(".kd")
    }
}

/// A C++ symbol as its source spells it. Other names come back as they are.
pub fn demangle(name: &str) -> String {
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    symbol.and_then(|symbol| symbol.demangle().ok()).unwrap_or_else(|| name.to_owned())
}

/// Whether `name` is a kernel's `symbol`, or how the source spells that, with or without its parameters.
pub fn is_spelt(symbol: &str, name: &str) -> bool {
    let squeeze = |text: &str| text.strip_prefix("void ").unwrap_or(text).replace(' ', "");
    let (full, name) =
        (squeeze(&demangle(symbol)), squeeze(name.strip_suffix(".kd").unwrap_or(name)));
    symbol == name
        || full
            .strip_prefix(&name)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['(', '<']))
}
