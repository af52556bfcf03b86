//! LLVM's own output: it must pass the check, and survive losing all its waits.

use std::process::Command;

use wavesmith_opt::{Level, Verdict, verify};

use crate::pipeline::TARGETS;
use crate::{broken_rules, module, optimised, run};

fn compile(target: &str) -> String {
    let output = Command::new("clang-22")
        .args([
            "-target",
            "amdgcn-amd-amdhsa",
            "-nogpulib",
            "-cl-no-stdinc",
            "-O2",
            "-S",
            "-o",
            "-",
        ])
        .arg(format!("-mcpu={target}"))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/opt/kernels.cl"))
        .output()
        .expect("clang-22 is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    text.lines().map(|line| line.split(';').next().unwrap_or_default().to_owned() + "\n").collect()
}

#[test]
fn compiled_kernels_are_rebuilt_on_every_target() {
    for target in TARGETS {
        let original = module(target, &compile(target));
        assert_eq!(broken_rules(&original), [""; 0], "{target}");
        let mut stripped = original.clone();
        run(&mut stripped, "RemoveWaitCnt=all RemoveNop RemoveWaitAlu RemoveDelayAlu").unwrap();
        assert!(broken_rules(&stripped).contains(&"missing-wait"));
        let verdicts = verify(&original, &optimised(&stripped, Level::O3)).unwrap();
        assert_eq!(verdicts.len(), 2);
        assert!(
            verdicts.iter().all(|it| matches!(it.1, Verdict::Agrees { changed: 1.., .. })),
            "{target}: {verdicts:?}"
        );
    }
}
