//! Device code that goes through our assembler, instead of LLVM's assembler and linker.

use std::fs;
use std::path::Path;

use super::toolchain::{Rocm, SOURCES, scratch_folder};
use crate::support::{Outcome, wavesmith};

/// An offload bundle with one code object, as a HIP program embeds it.
fn bundle(target: &str, object: &[u8]) -> Vec<u8> {
    const START: u64 = 4096;
    let entries = [
        ("host-x86_64-unknown-linux".to_owned(), 0),
        (format!("hipv4-amdgcn-amd-amdhsa--{target}"), object.len()),
    ];
    let mut bytes = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &2u64.to_le_bytes()].concat();
    for (name, size) in entries {
        bytes.extend([START, size as u64, name.len() as u64].map(u64::to_le_bytes).as_flattened());
        bytes.extend(name.bytes());
    }
    bytes.resize(START as usize, 0);
    [&bytes, object].concat()
}

pub fn hipcc_output_assembles_and_runs(rocm: Rocm) {
    let folder = scratch_folder();
    let run =
        |command: &mut std::process::Command| Outcome::of(command.current_dir(&folder)).succeeds();
    // Each ROCm takes the other kind of GPU, to keep this short.
    let default = if rocm == Rocm::System { "gfx90a" } else { "gfx1201" };
    for target in std::env::var("WAVESMITH_TARGETS").unwrap_or(default.into()).split(',') {
        let hipcc = |flags: &str| {
            let mut hipcc = rocm.command("hipcc");
            hipcc
                .arg(format!("--offload-arch={target}"))
                .args(["-O2", "-std=c++17"])
                .arg(Path::new(SOURCES).join("kernels.hip"));
            run(hipcc.args(flags.split(' ')));
        };
        hipcc("--cuda-device-only -S -o first.s");
        // Going round once more tests the disassembler's labels and relocations as well.
        for line in [
            "asm first.s -o first.hsaco",
            "disasm first.hsaco -o second.s",
            "asm second.s -o second.hsaco",
        ] {
            run(wavesmith().args(line.split(' ')));
        }
        for name in ["first", "second"] {
            let object = fs::read(folder.path().join(name).with_extension("hsaco")).unwrap();
            fs::write(folder.path().join("device.bundle"), bundle(target, &object)).unwrap();
            hipcc(
                "--cuda-host-only -Xclang -fcuda-include-gpubinary -Xclang device.bundle -o program",
            );
            run(rocm
                .run(&["--gpu", target, "--threads", "2", "--require-dispatch"])
                .arg("./program"))
            .prints(&["all passed"]);
        }
    }
}
