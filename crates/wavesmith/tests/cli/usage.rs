//! Wrong usage.

use std::process::Command;

use crate::support::{Outcome, wavesmith, wavesmith_path};

#[test]
fn wrong_usage_exits_with_2_and_names_the_cause() {
    let cases: [(&[&str], &str); 5] = [
        (&["frobnicate"], "frobnicate"),
        (&["run"], "PROGRAM"),
        (&["run", "--threads", "0", "--", "true"], "--threads"),
        (&["run", "--engine", "sse", "--", "true"], "interpreter"),
        (&["run", "--timeout", "NaN", "--", "true"], "positive number of seconds"),
    ];
    for (arguments, cause) in cases {
        Outcome::of(wavesmith().args(arguments)).exits_with(2).reports(&[cause]);
    }
}

#[test]
fn closed_pipes_make_no_command_panic() {
    for name in ["wavesmith", "hotswap-rewrite", "stinkytofu-opt", "rocroller-gemm", "rocjitsu"] {
        for arguments in [&["--help"][..], &["missing"], &["info", "missing", "a", "--b"]] {
            let (_, pipe) = std::io::pipe().unwrap();
            let mut command = Command::new(wavesmith_path().with_file_name(name));
            command.args(arguments).stdout(pipe.try_clone().unwrap()).stderr(pipe);
            let status = command.status().unwrap();
            assert!(matches!(status.code(), Some(0..=2)), "{name} {arguments:?}: {status}");
        }
    }
}
