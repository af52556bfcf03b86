//! The rules of comgr's HotSwap interface, which `hotswap-rewrite` and the C library share.

use std::fmt;

use wavesmith_isa::{Register, RegisterFile};
use wavesmith_object::{CodeObject, SymbolKind};

use crate::{Error, Options, Patch, Site, Stepping};

/// Asks for entry stubs.
pub const ENTRY_TRAMPOLINES: u64 = 1;
/// Asks for the patches that B0 needs.
pub const STRICT_MODE: u64 = 2;

const ISA_PREFIX: &str = "amdgcn-amd-amdhsa--";
const STEPPING_FEATURE: &str = "gfx1250-b0-specific";

/// An `amd_comgr_status_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum Status {
    /// There is an output.
    Success = 0,
    /// A patch, a route or a change of metadata is impossible.
    Error = 1,
    /// An argument or the input is malformed.
    InvalidArgument = 2,
    /// There is not enough memory.
    OutOfResources = 3,
}

impl Status {
    /// comgr's name for it.
    pub fn name(self) -> &'static std::ffi::CStr {
        [c"SUCCESS", c"ERROR", c"INVALID_ARGUMENT", c"OUT_OF_RESOURCES"][self as usize]
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name().to_string_lossy())
    }
}

/// A gfx125x processor, and its stepping if the name gives one.
fn parse_isa(name: &str) -> Option<(&str, Option<Stepping>)> {
    let mut parts = name.strip_prefix(ISA_PREFIX)?.split(':');
    let processor = parts.next().filter(|it| matches!(*it, "gfx1250" | "gfx1251"))?;
    let mut stepping = None;
    for part in parts {
        let (feature, sign) = part.split_at_checked(part.len().checked_sub(1)?)?;
        let is_on = ["-", "+"].iter().position(|it| *it == sign)? == 1;
        match feature {
            "xnack" | "sramecc" => {}
            STEPPING_FEATURE if processor == "gfx1250" && stepping.is_none() => {
                stepping = Some(if is_on { Stepping::B0 } else { Stepping::A0 });
            }
            _ => return None,
        }
    }
    Some((processor, stepping))
}

/// What a request asks for. The inner `None` is a plain copy.
fn options(source: &str, target: &str, flags: u64) -> Option<Option<Options>> {
    let ((processor, from), (target_processor, to)) = (parse_isa(source)?, parse_isa(target)?);
    if processor != target_processor || flags & !(ENTRY_TRAMPOLINES | STRICT_MODE) != 0 {
        return None;
    }
    let (from, to) = (from.unwrap_or(Stepping::B0), to.unwrap_or(Stepping::A0));
    let is_downgrade = processor == "gfx1250" && (from, to) == (Stepping::B0, Stepping::A0);
    let options = Options {
        target: if is_downgrade { Stepping::A0 } else { Stepping::B0 },
        strict: flags & STRICT_MODE != 0 && to == Stepping::B0,
        entry_stubs: flags & ENTRY_TRAMPOLINES != 0,
    };
    Some((is_downgrade || options.strict || options.entry_stubs).then_some(options))
}

/// An object must have `.text`, and that may be empty only if nothing claims to be code.
fn check_text(input: &[u8]) -> Result<(), Error> {
    let object = CodeObject::parse(input)?;
    let sections = object.sections()?;
    let text = sections.iter().find(|section| section.name == b".text");
    let text = text.ok_or_else(|| Error::Invalid("it has no .text section".into()))?;
    if text.bytes.is_empty() {
        let is_code = |it: &wavesmith_object::Symbol| {
            it.kind == SymbolKind::Function || it.kernel_name().is_some()
        };
        if sections.iter().any(|section| section.executable && !section.bytes.is_empty())
            || object.symbols()?.iter().any(is_code)
            || !object.metadata()?.kernels.is_empty()
        {
            return Err(Error::Invalid("its .text is empty, but it claims to have code".into()));
        }
    }
    Ok(())
}

fn log(message: impl FnOnce() -> String) {
    let is_on = std::env::var_os("AMD_COMGR_EMIT_VERBOSE_LOGS");
    if is_on.is_some_and(|value| !value.is_empty() && value != "0") {
        _ = std::io::Write::write_all(&mut std::io::stderr(), message().as_bytes());
    }
}

fn log_line(site: &Site) -> String {
    let name = |register: Register| match register.file {
        RegisterFile::Sgpr => format!("s{}", register.index),
        file => format!("{file:?}[{}]", register.index),
    };
    let mask = site.instruction.operands().nth(1).and_then(|operand| operand.register());
    let what = match (site.patch, mask, site.scratch.first()) {
        (Patch::TensorMask, Some(mask), Some(&saved))
            if saved != Register { dwords: 1, ..mask } =>
        {
            format!("{} live, save/restore via {}", name(mask), name(saved))
        }
        (Patch::TensorMask, Some(mask), _) => {
            format!("{} dead, no save/restore needed", name(mask))
        }
        _ => format!("{} at {:#x} ({})", site.patch.name(), site.address, site.placement.name()),
    };
    format!("hotswap: {}: {what}\n", site.instruction.mnemonic())
}

/// `amd_comgr_hotswap_rewrite_with_options`, on bytes. It explains itself on standard error only if
/// `AMD_COMGR_EMIT_VERBOSE_LOGS` is set.
pub fn rewrite(input: &[u8], source: &str, target: &str, flags: u64) -> Result<Vec<u8>, Status> {
    let attempt = || {
        let unknown = || {
            Error::Invalid(format!("cannot rewrite {source:?} to {target:?} with flags {flags}"))
        };
        let options = options(source, target, flags).ok_or_else(unknown)?;
        if input.is_empty() {
            return Err(Error::Invalid("the input is empty".into()));
        }
        let Some(options) = options else { return Ok(input.to_vec()) };
        check_text(input)?;
        let rewritten = crate::rewrite(input, &options)?;
        log(|| rewritten.sites.iter().map(log_line).collect());
        Ok(rewritten.bytes)
    };
    attempt().map_err(|error| {
        log(|| format!("hotswap: error: {error}\n"));
        match error {
            Error::Input(_) | Error::Invalid(_) => Status::InvalidArgument,
            _ => Status::Error,
        }
    })
}
