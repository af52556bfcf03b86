//! A processor with the settings that code was built for.

use std::fmt;

use wavesmith_isa::Target;

/// A target id such as `gfx90a:xnack-`. The processor may be one that we do not know.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TargetId {
    /// LLVM's name for the processor.
    pub processor: String,
    /// The ECC mode that the code needs, if it needs one.
    pub sramecc: Option<bool>,
    /// The XNACK mode that the code needs, if it needs one.
    pub xnack: Option<bool>,
}

impl TargetId {
    /// Finds the id at the end of a bundle entry's name or of a triple, however that is spelt.
    pub fn in_triple(text: &str) -> Option<Self> {
        let start = text.find("gfx").or_else(|| text.find("amdgcnspirv"))?;
        let mut parts = text[start..].split(':');
        let processor = parts.next()?.to_owned();
        let setting = |name| parts.clone().find_map(|part| Some(part.strip_prefix(name)? == "+"));
        Some(Self { processor, sramecc: setting("sramecc"), xnack: setting("xnack") })
    }

    /// Reads an ELF header's `e_flags`, whose layout depends on the code object's version.
    pub(crate) fn from_elf_flags(flags: u32, version: u8) -> Self {
        let machine = flags as u8;
        let processor = Target::from_elf_machine(machine)
            .map_or_else(|| format!("unknown processor {machine:#x}"), |t| t.name().to_owned());
        let setting = |shift: u32| (flags >> shift & 2 != 0).then_some(flags >> shift & 1 != 0);
        let (sramecc, xnack) = if version >= 4 { (setting(10), setting(8)) } else { (None, None) };
        Self { processor, sramecc, xnack }
    }

    /// The processor, if we know it.
    pub fn target(&self) -> Option<Target> {
        self.processor.parse().ok()
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.processor.escape_debug())?;
        for (name, setting) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            if let Some(on) = setting {
                write!(f, ":{name}{}", if on { '+' } else { '-' })?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_id() {
        for (text, id) in [
            ("hipv4-amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-", "gfx90a:sramecc+:xnack-"),
            ("hip-amdgcn-amd-amdhsa-gfx906", "gfx906"),
            ("amdgpu12.50-amd-amdhsa-unknown-gfx1250", "gfx1250"),
            ("amdgcn-amd-amdhsa--gfx10-3-generic", "gfx10-3-generic"),
            ("hip-spirv64-amd-amdhsa--amdgcnspirv", "amdgcnspirv"),
        ] {
            assert_eq!(TargetId::in_triple(text).unwrap().to_string(), id);
        }
        assert_eq!(TargetId::in_triple("host-x86_64-unknown-linux-gnu-"), None);
    }
}
