//! Where in a program's source an instruction came from.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What the paths of headers contain that come with a toolchain or the system.
const TOOLCHAIN_FOLDERS: [&str; 6] = [
    "/include/hip/",
    "/include/c++/",
    "/lib/clang/",
    "/device-libs/",
    "/triton/language/",
    "/cuda_wrappers/",
];

/// A place in a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SourceLine {
    /// The file's path, as the compiler saw it.
    pub file: String,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1, or 0 if unknown.
    pub column: u32,
    /// The function around it, demangled.
    pub function: Option<String>,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.replace(char::is_control, "\u{fffd}"), self.line)?;
        if self.column != 0 { write!(f, ":{}", self.column) } else { Ok(()) }
    }
}

/// The line that an instruction came from, and then each call or macro use that put it where it
/// is. It is empty where that is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Source(pub Vec<SourceLine>);

impl Source {
    /// The lines from the first that the program's author wrote, as opposed to those of a
    /// toolchain's headers, such as `__syncthreads`.
    pub fn authored(&self) -> &[SourceLine] {
        let is_authored =
            |line: &SourceLine| !TOOLCHAIN_FOLDERS.iter().any(|folder| line.file.contains(folder));
        let lines = &self.0[self.0.iter().position(is_authored).unwrap_or(0)..];
        // Clang makes an OpenCL kernel's body a function, which a stub calls.
        let is_body = |line: &SourceLine| {
            line.function.as_ref().is_some_and(|name| name.starts_with("__clang_ocl_kern_imp_"))
        };
        lines.iter().position(is_body).map_or(lines, |body| &lines[..=body])
    }

    /// The one line to show for the instruction.
    pub fn line(&self) -> Option<&SourceLine> {
        self.authored().first()
    }
}

/// Such as `util.h:3:9, from main.hip:20:5`.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.authored().iter().map(SourceLine::to_string).collect();
        f.write_str(&lines.join(", from "))
    }
}
