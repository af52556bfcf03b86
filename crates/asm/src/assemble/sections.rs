//! The sections that statements fill.

use rustc_hash::FxHashMap;
use wavesmith_object::write::SectionKind;

use crate::symbols::Address;

/// The most bytes that data directives and alignment may add to all sections together.
pub const MAX_FILL_BYTES: u64 = 1 << 30;

pub struct Section {
    pub name: String,
    /// `None` for one that is not loaded, such as debug information. We drop those.
    pub kind: Option<SectionKind>,
    pub alignment: u64,
    pub bytes: Vec<u8>,
    /// The size of a zeroed section, which keeps no bytes.
    pub zeros: u64,
}

impl Section {
    pub fn size(&self) -> u64 {
        self.bytes.len() as u64 + self.zeros
    }
}

pub struct Sections {
    pub all: Vec<Section>,
    by_name: FxHashMap<String, usize>,
    current: usize,
    previous: usize,
    stack: Vec<(usize, usize)>,
    filled: u64,
}

/// The standard section that a linker would merge this one into.
pub fn family(name: &str) -> Option<(&'static str, SectionKind)> {
    let families = [
        (".text", SectionKind::Code),
        (".rodata", SectionKind::ReadOnly),
        (".data.rel.ro", SectionKind::Writable),
        (".data", SectionKind::Writable),
        (".bss", SectionKind::Zeroed),
    ];
    families.into_iter().find(|(family, _)| {
        name.strip_prefix(family).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    })
}

impl Sections {
    pub fn new() -> Self {
        let mut sections = Self {
            all: Vec::new(),
            by_name: FxHashMap::default(),
            current: 0,
            previous: 0,
            stack: Vec::new(),
            filled: 0,
        };
        sections.switch(".text", None);
        sections
    }

    /// Makes `name` the current section. A new one is of the kind that its name implies, or else `kind`.
    pub fn switch(&mut self, name: &str, kind: Option<SectionKind>) {
        let index = *self.by_name.entry(name.to_owned()).or_insert_with(|| {
            let kind = kind.or(family(name).map(|family| family.1));
            let alignment = if kind == Some(SectionKind::Code) { 4 } else { 1 };
            self.all.push(Section {
                name: name.to_owned(),
                kind,
                alignment,
                bytes: Vec::new(),
                zeros: 0,
            });
            self.all.len() - 1
        });
        (self.previous, self.current) = (self.current, index);
    }

    pub fn switch_back(&mut self) {
        std::mem::swap(&mut self.current, &mut self.previous);
    }

    pub fn push(&mut self) {
        self.stack.push((self.current, self.previous));
    }

    pub fn pop(&mut self) -> bool {
        self.stack.pop().map(|saved| (self.current, self.previous) = saved).is_some()
    }

    #[inline]
    pub fn current(&mut self) -> &mut Section {
        &mut self.all[self.current]
    }

    #[inline]
    pub fn here(&self) -> Address {
        Address { section: self.current as u32, offset: self.all[self.current].size() as i64 }
    }

    /// The current section's bytes, to append to.
    #[inline]
    pub fn bytes(&mut self) -> Result<&mut Vec<u8>, String> {
        match self.current() {
            Section { kind: Some(SectionKind::Zeroed), name, .. } => {
                Err(format!("{name} can hold only zeros"))
            }
            section => Ok(&mut section.bytes),
        }
    }

    /// Appends `pattern` so many times.
    pub fn fill(&mut self, pattern: &[u8], count: u64) -> Result<(), String> {
        let size = count.saturating_mul(pattern.len() as u64);
        if size > MAX_FILL_BYTES - self.filled {
            return Err(format!("the data would pass the limit of {} MiB", MAX_FILL_BYTES >> 20));
        }
        self.filled += size;
        if self.current().kind == Some(SectionKind::Zeroed) && pattern.iter().all(|&byte| byte == 0)
        {
            self.current().zeros += size;
        } else {
            self.bytes()?.extend(pattern.iter().cycle().take(size as usize));
        }
        Ok(())
    }
}
