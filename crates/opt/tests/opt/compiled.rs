//! LLVM's own output: it must pass the check, and survive losing all its waits.

use std::process::Command;

use wavesmith_analysis::Decoder;
use wavesmith_object::CodeObject;
use wavesmith_opt::{Level, Module, Verdict, complaints, functions_in, verify};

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

/// The rules that the module breaks once it is assembled.
fn broken_in_binary(module: &Module, decoder: &mut Decoder) -> Vec<&'static str> {
    let text = module.to_assembly().unwrap();
    let object = wavesmith_asm::assemble(&text, &Default::default()).unwrap().object;
    let functions = functions_in(&CodeObject::parse(&object).unwrap()).unwrap();
    let found = functions
        .iter()
        .flat_map(|it| complaints(&it.decode(decoder).routine(), it.descriptor.as_ref()));
    found.map(|it| it.rule).collect()
}

#[test]
fn compiled_kernels_are_rebuilt_on_every_target() {
    let mut decoder = Decoder::default();
    for target in TARGETS {
        let original = module(target, &compile(target));
        assert_eq!(broken_rules(&original), [""; 0], "{target}");
        let mut stripped = original.clone();
        run(&mut stripped, "RemoveWaitCnt=all RemoveNop RemoveWaitAlu RemoveDelayAlu").unwrap();
        assert!(broken_rules(&stripped).contains(&"missing-wait"));
        assert_eq!(broken_in_binary(&original, &mut decoder), [""; 0], "{target}");
        assert_eq!(broken_in_binary(&stripped, &mut decoder), broken_rules(&stripped), "{target}");
        let verdicts = verify(&original, &optimised(&stripped, Level::O3)).unwrap();
        assert_eq!(verdicts.len(), 2);
        assert!(
            verdicts.iter().all(|it| matches!(it.1, Verdict::Agrees { changed: 1.., .. })),
            "{target}: {verdicts:?}"
        );
    }
}
