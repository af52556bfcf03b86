//! The options that show what kernels do, and the files that they write.

use std::ffi::OsStr;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use wavesmith_machine::{Interval, printable};
use wavesmith_observe::capture::Captured;
use wavesmith_observe::{Inspect, profile, trace};
use wavesmith_output::{OutputFile, Outputs};

use crate::terminal::say;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("tracing").multiple(true)))]
pub struct InspectOptions {
    /// Count what each instruction does, and write a page (.html) or its data (.json)
    #[arg(long = "profile", value_name = "FILE", value_parser = parse_profile_path)]
    profiles: Vec<PathBuf>,

    /// Look at the addresses of every access, and not of a sample
    #[arg(long, requires = "profiles")]
    profile_exact: bool,

    /// List a wave's instructions and the values that they write, on standard error
    #[arg(long, group = "tracing")]
    trace: bool,

    /// Write that list to this file
    #[arg(long, value_name = "FILE", group = "tracing")]
    trace_file: Option<PathBuf>,

    /// Trace these waves of the chosen workgroups [default: wave 0, of workgroup 0]
    #[arg(long = "wave", value_name = "RANGE", requires = "tracing")]
    waves: Vec<Interval>,

    /// Save the first chosen dispatch with its memory, for `wavesmith launch FILE` to replay
    #[arg(long, value_name = "FILE")]
    capture: Option<PathBuf>,

    /// Fill fresh memory and registers with NaNs
    #[arg(long)]
    poison: bool,
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension))
}

fn parse_profile_path(text: &str) -> Result<PathBuf, &'static str> {
    let is_known = ["html", "htm", "json"].iter().any(|it| has_extension(text.as_ref(), it));
    is_known.then(|| text.into()).ok_or("expected a name that ends in .html or .json")
}

impl InspectOptions {
    /// Whether standard error gets a trace, which leaves no room for a progress bar.
    pub fn traces_to_terminal(&self) -> bool {
        self.trace && self.trace_file.is_none()
    }

    fn is_tracing(&self) -> bool {
        self.trace || self.trace_file.is_some()
    }

    /// What the observers need to know, and what gathers their records. This refuses now what would
    /// otherwise fail only after the run.
    pub fn prepare(&self, outputs: &mut Outputs) -> Result<(Inspect, Inspection)> {
        let mut capture = outputs.optional(self.capture.as_deref())?;
        let options = Inspect {
            skips_others: false,
            profile: !self.profiles.is_empty(),
            profile_exact: self.profile_exact,
            trace: self.is_tracing().then(|| self.waves.clone()),
            capture: capture.as_mut().map(OutputFile::share).transpose()?,
            poison: self.poison,
        };
        let profiles = self.profiles.iter().map(|path| outputs.create(path));
        let inspection = Inspection {
            profiles: profiles.collect::<Result<_>>()?,
            gatherer: profile::Gatherer::default(),
            printer: self.is_tracing().then(trace::Printer::default),
            trace_file: outputs.optional(self.trace_file.as_deref())?.map(BufWriter::new),
            trace_error: None,
            capture,
            captured: None,
        };
        Ok((options, inspection))
    }
}

/// What the processes have sent so far.
#[derive(Default)]
pub struct Inspection {
    profiles: Vec<OutputFile>,
    gatherer: profile::Gatherer,
    printer: Option<trace::Printer>,
    trace_file: Option<BufWriter<OutputFile>>,
    trace_error: Option<io::Error>,
    capture: Option<OutputFile>,
    captured: Option<Captured>,
}

impl Inspection {
    pub fn add_profile(&mut self, record: profile::Record) {
        self.gatherer.add(record);
    }

    pub fn add_step(&mut self, step: trace::Step) {
        match (&mut self.printer, &mut self.trace_file) {
            (Some(printer), Some(file)) if self.trace_error.is_none() => {
                self.trace_error = printer.print(step, file).err();
            }
            // A reader that stops early, as `head` does, is no error.
            (Some(printer), None) => _ = printer.print(step, &mut io::stderr()),
            _ => {}
        }
    }

    pub fn add_capture(&mut self, captured: Captured) {
        self.captured = Some(captured);
    }

    /// Writes each file, even if another fails.
    pub fn finish(mut self) -> Vec<Result<()>> {
        let others = [self.finish_trace(), self.finish_capture()];
        self.finish_profiles().into_iter().chain(others).collect()
    }

    fn finish_trace(&mut self) -> Result<()> {
        if self.printer.as_ref().is_some_and(trace::Printer::is_empty) {
            say("the trace is empty: no chosen wave ran");
        }
        let Some(file) = self.trace_file.take() else { return Ok(()) };
        commit(file, |_| self.trace_error.take().map_or(Ok(()), Err))
    }

    fn finish_capture(&mut self) -> Result<()> {
        let Some(file) = self.capture.take() else { return Ok(()) };
        let Some(Captured { kernel, number, bytes }) = self.captured.take() else {
            bail!("nothing was captured: no chosen dispatch started");
        };
        let dispatch = format!("dispatch {number} of {}", printable(&kernel));
        let bytes = bytes.map_err(|cause| anyhow!("cannot capture {dispatch}: {cause}"))?;
        let (mebibytes, path) = (bytes.div_ceil(1 << 20), file.path().display().to_string());
        file.commit()?;
        say(&format!("captured {dispatch}, with {mebibytes} MiB of memory, in {path}"));
        Ok(())
    }

    fn finish_profiles(self) -> Vec<Result<()>> {
        if self.profiles.is_empty() {
            return Vec::new();
        }
        let words = Vec::from_iter(std::env::args_os().skip(1));
        let command = format!("wavesmith {}", words.join(OsStr::new(" ")).display());
        let profile = self.gatherer.finish(command);
        say(&profile.to_string());
        let write = |file: OutputFile| {
            let is_json = has_extension(file.path(), "json");
            commit(BufWriter::new(file), |file| match is_json {
                true => profile.write_json(file),
                false => profile.write_page(file),
            })
        };
        self.profiles.into_iter().map(write).collect()
    }
}

fn commit(
    mut file: BufWriter<OutputFile>,
    write: impl FnOnce(&mut BufWriter<OutputFile>) -> io::Result<()>,
) -> Result<()> {
    let written = write(&mut file).and_then(|()| file.flush());
    written.with_context(|| file.get_ref().trouble())?;
    file.into_parts().0.commit()
}
