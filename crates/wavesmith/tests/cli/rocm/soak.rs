//! The driver under threads, forks, kills and a full disk. `scripts/soak` runs the first for longer.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use super::toolchain::{Rocm, scratch_folder};
use crate::support::{Outcome, wavesmith_path};

const OUTPUTS: [&str; 6] = [
    "--capture=k.capture",
    "--profile=p.html",
    "--trace-file=trace",
    "--stats=stats.json",
    "--check",
    "--report=report.sarif",
];

fn program(rocm: Rocm) -> PathBuf {
    rocm.build_for(&["gfx90a"], "soak.hip", &["-pthread"])
}

fn names_in(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

pub fn threads_allocate_launch_and_free_while_the_process_forks(rocm: Rocm) {
    let outcome = Outcome::of(rocm.run(&[]).arg(program(rocm)).arg("churn").env("LAUNCHES", "800"))
        .succeeds();
    let descriptors = Vec::from_iter(outcome.stdout.lines().map(|line| line.split(' ').nth(3)));
    assert!(descriptors[4].is_some() && descriptors[4] == descriptors[9], "{outcome}");
}

pub fn a_kill_in_mid_kernel_leaves_no_file(rocm: Rocm) {
    let (folder, script) = (scratch_folder(), "echo $WAVESMITH_SESSION; exec \"$0\" spinning");
    let mut command = rocm.run(&[&OUTPUTS[..], &["--gpu=gfx90a"]].concat());
    command.args(["sh", "-c", script]).arg(program(rocm)).current_dir(&folder);
    let mut run = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(run.stdout.take().unwrap()).lines().map(Result::unwrap);
    let session = PathBuf::from(lines.next().unwrap());
    assert!(lines.next().unwrap() == "spinning" && session.exists());
    run.kill().unwrap();
    run.wait().unwrap();
    // The pipe closes when the program has died too.
    assert_eq!(lines.next(), None);
    let is_gone = |_| {
        std::thread::sleep(Duration::from_millis(10));
        !session.exists()
    };
    assert!((0..30_000).any(is_gone));
    assert_eq!(names_in(folder.path()), [] as [PathBuf; 0]);
}

#[test]
fn a_full_disk_is_an_error_and_leaves_no_file() {
    let (rocm, folder) = (Rocm::System, scratch_folder());
    for (full, options) in [("$PWD", &OUTPUTS[..]), ("/dev/shm", &[])] {
        let script = format!(
            "mount -t tmpfs -o size=4k none {full} && cd $PWD && head -c 4096 /dev/zero >{full}/ballast
             \"$@\"; echo status $?; ls -A {full}"
        );
        let mut command = rocm.command("unshare");
        command
            .arg("--mount")
            .args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
        command.args(["sh", "-c", &script, "sh"]).arg(wavesmith_path()).arg("run").args(options);
        let outcome = Outcome::of(
            command.arg(program(rocm)).arg("churn").env("LAUNCHES", "40").current_dir(&folder),
        );
        let outcome = outcome.reports(&["No space left on device"]);
        assert!(outcome.stdout.ends_with("status 1\nballast\n"), "{outcome}");
    }
}
