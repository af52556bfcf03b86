//! Generated GEMM kernels under HIP, launched by the programs that come with them.

use super::toolchain::{Rocm, scratch_folder};
use crate::gemm::gemm;
use crate::support::Outcome;

pub fn generated_kernels_run_through_hip_module_load(rocm: Rocm) {
    let kernels: &[_] = match rocm {
        Rocm::System => {
            &[("gfx908", "--type f32 --layout NN"), ("gfx90a", "--type f64 --stream-k")]
        }
        Rocm::Recent => &[
            ("gfx942", "--type bf16 --layout NT"),
            ("gfx950", "--type fp4 --type-b fp6 --scale-a block --scale-b single"),
            ("gfx1100", "--type f16 --layout TT"),
            ("gfx1151", "--type int8"),
            ("gfx1201", "--type fp8 --stream-k two-tile"),
        ],
    };
    for (gpu, arguments) in kernels {
        let folder = scratch_folder();
        let [source, program, object] =
            ["host.cpp", "host", "k.hsaco"].map(|it| folder.path().join(it));
        let outputs = "--size 300,170,333 -o k.hsaco --host host.cpp";
        gemm(folder.path(), &format!("--gpu {gpu} {arguments} {outputs}")).succeeds();
        // It has no device code, and a host compiler is much quicker than hipcc.
        let mut compiler = rocm.command("g++");
        compiler
            .args(["-std=c++17", "-D__HIP_PLATFORM_AMD__"])
            .arg(source)
            .args(["-lamdhip64", "-o"]);
        Outcome::of(compiler.arg(&program)).succeeds();
        Outcome::of(rocm.run(&["--gpu", gpu, "--require-dispatch"]).arg(program).arg(object))
            .succeeds()
            .prints(&["0 of 51000 elements are wrong"]);
    }
}
