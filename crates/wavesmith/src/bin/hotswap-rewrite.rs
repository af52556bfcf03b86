//! The rewriter, with the command line and output of comgr's `hotswap-rewrite`.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use wavesmith_object::map_file;
use wavesmith_output::{OutputFile, note};
use wavesmith_rewrite::hotswap::{self, ENTRY_TRAMPOLINES, STRICT_MODE, Status};

const USAGE: &str = "usage: hotswap-rewrite <elf_file> <source_isa> <target_isa> \
[--entry-trampolines] [--strict-mode] [--bad-options-size] [--bad-options-flags] [--zero-size] \
[--output <path>] [--dump <path>] [--check-idempotent] [--expect-status <status>]";

const EXAMPLE: &str = "Example:
  hotswap-rewrite gemm-b0.hsaco amdgcn-amd-amdhsa--gfx1250 amdgcn-amd-amdhsa--gfx1250 --output a0.hsaco";

/// A flag that the interface does not define.
const UNKNOWN_FLAG: u64 = 4;

#[derive(Default)]
struct Flags<'a> {
    options: u64,
    has_bad_size: bool,
    has_empty_input: bool,
    checks_idempotency: bool,
    output: Option<&'a OsStr>,
    dump: Option<&'a OsStr>,
    expected: Option<&'a OsStr>,
}

impl<'a> Flags<'a> {
    /// Fails with the argument that is unknown, or lacks its value.
    fn parse(arguments: &'a [OsString]) -> Result<Self, &'a OsStr> {
        let (mut flags, mut rest) = (Self::default(), arguments.iter().map(OsString::as_os_str));
        while let Some(argument) = rest.next() {
            match argument.to_str().ok_or(argument)? {
                "--entry-trampolines" => flags.options |= ENTRY_TRAMPOLINES,
                "--strict-mode" => flags.options |= STRICT_MODE,
                "--bad-options-flags" => flags.options |= UNKNOWN_FLAG,
                "--bad-options-size" => flags.has_bad_size = true,
                "--zero-size" => flags.has_empty_input = true,
                "--check-idempotent" => flags.checks_idempotency = true,
                "--output" => flags.output = Some(rest.next().ok_or(argument)?),
                "--dump" => flags.dump = Some(rest.next().ok_or(argument)?),
                "--expect-status" => flags.expected = Some(rest.next().ok_or(argument)?),
                _ => return Err(argument),
            }
        }
        Ok(flags)
    }
}

fn write(path: &OsStr, bytes: &[u8]) -> Result<(), String> {
    let write = || OutputFile::create(path.as_ref())?.commit_bytes(bytes);
    write().map_err(|error| format!("{error:#}"))
}

fn run([path, source, target]: &[OsString; 3], flags: &Flags) -> Result<(), String> {
    let file = map_file(Path::new(path)).map_err(|_| format!("fopen : {}", path.display()))?;
    let input = if flags.has_empty_input { &[][..] } else { &file };
    let rewrite = |bytes: &[u8]| match (source.to_str(), target.to_str()) {
        (Some(source), Some(target)) if !flags.has_bad_size => {
            hotswap::rewrite(bytes, source, target, flags.options)
        }
        _ => Err(Status::InvalidArgument),
    };
    let outcome = rewrite(input);
    let status = outcome.as_ref().err().copied().unwrap_or(Status::Success);
    if flags.expected.is_some() || status == Status::InvalidArgument {
        report(&format!("RESULT: {status}"));
        let wrong = flags.expected.filter(|&expected| *expected != *status.to_string());
        return wrong
            .map_or(Ok(()), |it| Err(format!("expected status {}, saw {status}", it.display())));
    }
    let result = outcome.map_err(|status| format!("unexpected error status {status}"))?;
    if let Some(path) = flags.output {
        write(path, &result)?;
    } else if flags.dump.is_some() || flags.checks_idempotency {
        report("REWRITE: SUCCESS");
        flags.dump.map_or(Ok(()), |path| write(path, &result))?;
        match flags.checks_idempotency.then(|| rewrite(&result)) {
            None => {}
            Some(Ok(again)) if again == result => report("IDEMPOTENT: YES"),
            Some(Ok(again)) => {
                report(&format!("IDEMPOTENT: NO ({} vs {})", again.len(), result.len()))
            }
            Some(Err(status)) => {
                return Err(format!("idempotent rewrite failed with status {}", status as u32));
            }
        }
        return Ok(());
    } else if result.len() != input.len() {
        return Err(format!("output size {} != input size {}", result.len(), input.len()));
    } else if result != input {
        return Err("output content differs from input".into());
    }
    report("RESULT: SUCCESS");
    Ok(())
}

/// The exit status says the same, so a reader may leave early.
fn report(line: &str) {
    _ = writeln!(std::io::stdout(), "{line}");
}

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let outcome = match arguments.split_first_chunk() {
        Some((operands, flags)) => match Flags::parse(flags) {
            Ok(flags) => run(operands, &flags),
            Err(argument) => {
                note(format_args!("error: unknown argument: {}", argument.display()));
                return ExitCode::FAILURE;
            }
        },
        None if arguments.is_empty() => {
            let status = hotswap::rewrite(&[], "", "", 0).err().unwrap_or(Status::Success);
            report(&format!("NULL_ARGS: {status}"));
            Ok(())
        }
        None if arguments == ["--help"] => {
            report(&format!("{USAGE}\n\n{EXAMPLE}"));
            Ok(())
        }
        None => Err(USAGE.into()),
    };
    outcome
        .inspect_err(|text| report(&format!("FAILED: {text}")))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
