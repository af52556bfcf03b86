//! The files that commands read: code in any container, or assembly.

use std::io::Read;
use std::ops::Deref;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use wavesmith_asm::{Assembled, Options};
use wavesmith_isa::Target;
use wavesmith_object::{
    Entry, Error, LineTable, MAX_OBJECT_BYTES, code_objects, map_file, targets_in,
};

/// The bytes of a file, a pipe or standard input.
pub struct Contents(Box<dyn Deref<Target = [u8]>>);

impl Deref for Contents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Contents {
    /// Reads `path`, which is standard input if it is `-`.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let stream: Box<dyn Read> = match path.to_str() {
                Some("-") => Box::new(std::io::stdin()),
                _ if path.is_file() => return Ok(Self(Box::new(map_file(path)?))),
                _ => Box::new(std::fs::File::open(path)?),
            };
            let mut bytes = Vec::new();
            if stream.take(MAX_OBJECT_BYTES / 4 + 1).read_to_end(&mut bytes)? as u64
                > MAX_OBJECT_BYTES / 4
            {
                bail!("a stream may have at most {} MiB", MAX_OBJECT_BYTES >> 22);
            }
            Ok(Self(Box::new(bytes)))
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Reads a file that holds GPU code. One that is named like assembly is assembled.
    pub fn read_code(path: &Path, gpu: Option<Target>) -> Result<Self> {
        Ok(Self::read_code_and_lines(path, gpu, false)?.0)
    }

    /// Likewise, and for assembly the line of each instruction, if `lines` asks for that.
    pub fn read_code_and_lines(
        path: &Path,
        gpu: Option<Target>,
        lines: bool,
    ) -> Result<(Self, Option<LineTable>)> {
        let contents = Self::read(path)?;
        let is_assembly = path.extension().is_some_and(|extension| {
            ["s", "asm", "amdgcn"].iter().any(|known| extension.eq_ignore_ascii_case(known))
        });
        if !is_assembly {
            return Ok((contents, None));
        }
        let options = Options { target: gpu, path: path.into(), lines, ..Options::default() };
        let Assembled { object, lines, .. } = assemble(&contents, &options)?;
        Ok((Self(Box::new(object)), Some(lines)))
    }

    /// The code objects that run on `gpu`, or else all that we can read. There is at least one.
    pub fn objects(&self, gpu: Option<Target>) -> Result<Vec<Entry<'_>>> {
        let objects = code_objects(self, |id| {
            id.target().is_some_and(|code| gpu.is_none_or(|gpu| gpu.runs(code)))
        });
        let objects = objects.map_err(|error| match error {
            Error::Unrecognised => anyhow!("{error} (a file of assembly must be named *.s)"),
            _ => error.into(),
        })?;
        if objects.is_empty() {
            let held: Vec<_> = targets_in(self)?.iter().map(ToString::to_string).collect();
            match (held.join(", "), gpu) {
                (held, _) if held.is_empty() => bail!("it holds no GPU code"),
                (held, Some(gpu)) => bail!("it has no code for {gpu}; it holds {held}"),
                (held, None) => bail!("it holds code only for {held}, which wavesmith cannot read"),
            }
        }
        Ok(objects)
    }
}

/// Assembles `source`. Its messages go to standard error, as a compiler's do.
pub fn assemble(source: &[u8], options: &Options) -> Result<Assembled> {
    let text = str::from_utf8(source).map_or_else(|_| String::from_utf8_lossy(source), Into::into);
    let outcome = wavesmith_asm::assemble(&text, options);
    let messages =
        outcome.as_ref().map_or_else(|errors| &errors.0, |assembled| &assembled.warnings);
    eprint!("{}", messages.iter().map(|message| format!("{message}\n")).collect::<String>());
    let errors = messages.iter().filter(|message| message.is_error).count();
    let summary = || {
        anyhow!(
            "{} has {errors} error{}",
            options.path.display(),
            if errors == 1 { "" } else { "s" }
        )
    };
    outcome.map_err(|_| summary())
}
