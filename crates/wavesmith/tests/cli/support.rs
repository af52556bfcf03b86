//! Running the command under test, and the tools around it.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use wavesmith_machine::EngineKind;

/// The binary under test: `$WAVESMITH_UNDER_TEST`, or else the one that cargo built.
pub fn wavesmith_path() -> PathBuf {
    std::env::var_os("WAVESMITH_UNDER_TEST")
        .map_or(env!("CARGO_BIN_EXE_wavesmith").into(), PathBuf::from)
}

/// A `wavesmith` command with no arguments yet.
pub fn wavesmith() -> Command {
    Command::new(wavesmith_path())
}

/// The values of `--engine` that this host can run. It says aloud which ones it cannot.
pub fn engines() -> &'static [&'static str] {
    static ENGINES: std::sync::LazyLock<Vec<&str>> = std::sync::LazyLock::new(|| {
        let mut engines = Vec::new();
        for engine in EngineKind::ALL.into_iter().filter(|&engine| engine != EngineKind::Auto).rev()
        {
            if engine.is_available() {
                engines.push(engine.name());
            } else {
                // Not `eprintln!`, which the harness hides when a test passes.
                _ = writeln!(
                    std::io::stderr(),
                    "NOT TESTED: this host cannot run the {engine} engine"
                );
            }
        }
        engines
    });
    &ENGINES
}

/// What a finished command did.
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl Outcome {
    /// Runs a command to its end. A missing program fails the test.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output =
            command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        Self {
            status: output.status,
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
            command: format!("{command:?}"),
        }
    }

    #[track_caller]
    pub fn exits_with(self, code: i32) -> Self {
        assert!(self.status.code() == Some(code), "expected exit status {code}\n{self}");
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits_with(0)
    }

    /// Checks that standard output holds each of these texts.
    #[track_caller]
    pub fn prints(self, texts: &[&str]) -> Self {
        for text in texts {
            assert!(self.stdout.contains(text), "expected {text:?} on stdout\n{self}");
        }
        self
    }

    /// Checks that standard error holds each of these texts, and no panic.
    #[track_caller]
    pub fn reports(self, texts: &[&str]) -> Self {
        for text in texts {
            assert!(self.stderr.contains(text), "expected {text:?} on stderr\n{self}");
        }
        assert!(!self.stderr.contains("panicked"), "{self}");
        self
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}\n{}\n--- stdout\n{}--- stderr\n{}",
            self.command, self.status, self.stdout, self.stderr
        )
    }
}
