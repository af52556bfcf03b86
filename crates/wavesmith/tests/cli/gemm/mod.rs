//! `wavesmith gemm` and `rocroller-gemm`.

mod rocroller;
mod seed;

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use wavesmith_object::CodeObject;

use crate::support::{Outcome, wavesmith};

/// The f32 kernel that rocRoller tests its address model on.
const PLAIN: &str = "--type f32 --layout TN --size 512,512,128 --tile 64,64,64 --instruction 32,32,2 \
                     --workgroup 256 --prefetch 0 --swizzle none";

#[track_caller]
pub fn gemm(folder: &Path, arguments: &str) -> Outcome {
    Outcome::of(wavesmith().current_dir(folder).arg("gemm").args(arguments.split_whitespace()))
}

/// The instructions in the report of a verified kernel.
#[track_caller]
fn lds_report(arguments: &str) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    gemm(folder.path(), &format!("{arguments} --verify --lds-report lds.json"))
        .succeeds()
        .prints(&["verified on the emulator", "conflict cycles"]);
    let report = fs::read(folder.path().join("lds.json")).unwrap();
    serde_json::from_slice::<Value>(&report).unwrap()["instructions"].as_array().unwrap().clone()
}

#[test]
fn the_report_has_each_instructions_addresses_and_conflicts() {
    // The 32 lanes of a phase read 32 rows of 256 bytes, which padding spreads over the banks.
    for (padding, conflicts) in [("none", 62), ("2048,4", 14), ("1024,4", 6), ("256,4", 0)] {
        let report = lds_report(&format!("--gpu MI300X {PLAIN} --pad-a {padding}"));
        let reads =
            report.iter().filter(|it| it["mnemonic"] == "ds_read_b32" && it["operand"] == "A");
        assert!(reads.clone().count() >= 32);
        for read in reads {
            assert_eq!(read["conflict_cycles"], conflicts, "{padding}");
            assert_eq!(read["addresses"].as_array().unwrap().len(), 256);
        }
        assert!(report.iter().all(|it| it["operand"] != "D"));
    }
    let report = lds_report(&format!("--gpu gfx942 {PLAIN} --store lds"));
    assert!(report.iter().any(|it| it["operand"] == "D"));
}

#[test]
fn llvm_assembles_the_text_to_the_same_kernel() {
    let folder = tempfile::tempdir().unwrap();
    for (gpu, arguments) in [
        ("gfx908", "--type bf16 --layout NT --load-b lds --stream-k"),
        ("gfx90a", "--type f64 --load direct"),
        ("gfx942", "--type fp8 --type-b bf8 --type-d bf16 --layout NN --store lds"),
        ("gfx950", "--type fp4 --type-b fp6 --scale block --layout NT"),
        ("gfx1100", "--type f16 --stream-k two-tile"),
        ("gfx1201", "--type int8 --load-a registers"),
        ("gfx1250", "--type fp8 --scale-a single --layout TT --stream-k"),
    ] {
        for file in ["k.s", "k.hsaco"] {
            gemm(folder.path(), &format!("--gpu {gpu} {arguments} -o {file}")).succeeds();
        }
        let mut clang = Command::new("clang-22");
        clang.args(["-target", "amdgcn-amd-amdhsa", "-mcode-object-version=4", "-fuse-ld=lld"]);
        clang.arg(format!("-mcpu={gpu}")).args(["k.s", "-o", "llvm.hsaco"]);
        Outcome::of(clang.current_dir(folder.path())).succeeds();
        let [ours, llvms] = ["k.hsaco", "llvm.hsaco"].map(|file| {
            let bytes = fs::read(folder.path().join(file)).unwrap();
            let object = CodeObject::parse(&bytes).unwrap();
            let mut descriptor = object.kernels().unwrap()[0].descriptor;
            descriptor.set_entry_offset(0);
            let code =
                object.sections().unwrap().iter().find(|it| it.executable).unwrap().bytes.to_vec();
            (descriptor, object.metadata().unwrap(), code)
        });
        assert_eq!((ours.0, &ours.1), (llvms.0, &llvms.1), "{gpu}");
        assert!(ours.2 == llvms.2, "the code for {gpu} differs");
    }
}

#[test]
fn bad_input_gets_a_plain_error_and_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    for (arguments, status, message) in [
        ("--gpu gfx942 --type f16 --tile 256,256,128", 1, "that works is --tile 256,256,64"),
        ("--gpu rdna3 --type f32", 1, "gfx1100 has no matrix instruction for f32"),
        ("--gpu gfx1030 --type f16", 1, "gfx1030 has no matrix instructions"),
        ("--gpu gfx942 --type f16 --tile 0,0,0", 1, "must be a multiple"),
        ("--gpu gfx942 --type f16 --waves 4294967295,4294967295", 1, "up to 1024"),
        ("--gpu gfx942 --type f16 --size 99999,99999,99999 --verify", 1, "a verification can have"),
        ("--gpu gfx942 --type f16 --size 4294967295,1,1", 1, "at most 2^30"),
        ("--gpu gfx942 --type f16 --stream-k --workgroups 0", 1, "at least one workgroup"),
        ("--gpu gfx942 --type f16 --host k.hsaco", 1, "named for two results"),
        (
            "--gpu gfx942 --type f16 --lds-report missing/lds.json",
            1,
            "cannot write missing/lds.json",
        ),
        ("--gpu gfx942 --type f17", 2, "the types are f64, f32"),
        ("--gpu gfx942 --type f16 --tile 64,64", 2, "expected 3 whole numbers"),
    ] {
        gemm(folder.path(), &format!("{arguments} -o k.hsaco"))
            .exits_with(status)
            .reports(&[message]);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0, "{arguments}");
    }
}
