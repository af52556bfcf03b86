//! `wavesmith asm`, `disasm` and `info`, and `launch` on assembly.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Outcome, wavesmith};

const KERNELS: &str = "
    struct dim3 { unsigned x, y, z; };
    extern \"C\" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
    template <int N> __attribute__((global)) void scale(float* data, float factor) {
        __attribute__((shared)) volatile float tile[N];
        unsigned i = __builtin_amdgcn_workitem_id_x();
        tile[i] = data[i];
        data[i] = tile[i] * factor;
    }
    template __attribute__((global)) void scale<12288>(float*, float);
    extern \"C\" __attribute__((global)) void fill(int* out) { *out = 42; }
    
";

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("k.hip", KERNELS);
        folder
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> std::io::Result<Vec<u8>> {
        std::fs::read(self.0.path().join(name))
    }

    fn clang(&self, flags: &str) {
        let mut clang = Command::new("clang-22");
        clang
            .args("-x hip k.hip -O2 -nogpuinc -nogpulib -no-hip-rt -fhip-new-launch-api".split(' '))
            .args(flags.split(' '));
        Outcome::of(clang.current_dir(&self.0)).succeeds();
    }

    #[track_caller]
    fn run(&self, line: &str) -> Outcome {
        Outcome::of(wavesmith().args(line.split(' ')).current_dir(&self.0))
    }

    fn info(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("info --json {arguments}")).succeeds().stdout)
            .unwrap()
    }
}

#[test]
fn assembly_launches_directly_or_through_an_object() {
    let folder = Folder::new();
    folder.write("data", [1.5f32, -2.0].map(f32::to_le_bytes).as_flattened());
    for target in ["gfx942", "gfx1201"] {
        folder.clang(&format!("--offload-arch={target} --cuda-device-only -S -o k.s"));
        folder.run("asm k.s -o k.hsaco").succeeds();
        folder.run("disasm k.hsaco --kernel scale -o one.s").succeeds();
        for file in ["k.s", "k.hsaco", "one.s"] {
            folder
                .run(&format!("launch {file} scale --grid 1 --block 2 inout:data:result f32:4"))
                .succeeds();
            assert_eq!(
                folder.read("result").unwrap(),
                [6.0f32, -8.0].map(f32::to_le_bytes).as_flattened()
            );
        }
        folder
            .run("launch one.s fill --grid 1 --block 1")
            .exits_with(1)
            .reports(&["no kernel \"fill\""]);
    }
}

#[test]
fn every_container_is_opened() {
    let folder = Folder::new();
    let both = "--offload-arch=gfx90a --offload-arch=gfx1100";
    folder.clang(&format!("{both} --cuda-device-only -c -o plain"));
    folder.clang(&format!(
        "{both} --cuda-device-only --offload-compress -mcode-object-version=4 -c -o compressed"
    ));
    folder.clang(&format!("{both} -shared -fPIC -mcode-object-version=5 -o library"));
    for (file, version) in [("plain", 6), ("compressed", 4), ("library", 5)] {
        let report = folder.info(file);
        assert_eq!(report["targets"], json!(["gfx1100", "gfx90a"]));
        assert_eq!(report["objects"][1]["version"], version);
        folder.run(&format!("disasm {file}")).succeeds().prints(&[
            "Code object 2 of 2",
            "global_store_b32",
            "global_store_dword",
        ]);
        folder.run(&format!("disasm {file} --gpu MI250X -o k.s")).succeeds();
        assert_eq!(folder.info("k.s")["objects"][0]["kernels"], report["objects"][1]["kernels"]);
        folder
            .run(&format!("info {file} --gpu gfx942"))
            .exits_with(1)
            .reports(&["no code for gfx942; it holds gfx1100, gfx90a"]);
    }
}

#[test]
fn info_tells_what_limits_occupancy() {
    let folder = Folder::new();
    folder.clang("--offload-arch=gfx942 --cuda-device-only -c -o k.co");
    let kernel = &folder.info("k.co --kernel scale")["objects"][0]["kernels"][0];
    assert_eq!(kernel["name"], "void scale<12288>(float*, float)");
    assert_eq!(kernel["lds_bytes"], 49152);
    // One workgroup of 16 waves fits in the 64 KiB of a compute unit's four SIMDs.
    assert_eq!(
        kernel["occupancy"],
        json!({"waves_per_simd": 4, "max_waves_per_simd": 8, "limited_by": "LDS"})
    );
    assert_eq!(
        (&kernel["arguments"][1]["offset"], &kernel["arguments"][1]["kind"]),
        (&json!(8), &json!("by_value"))
    );
    folder.run("info k.co").succeeds().prints(&[
        "2 kernels",
        "4 of 8 waves per SIMD, limited by LDS",
        "global_buffer",
    ]);
}

#[test]
fn bad_input_is_named_and_leaves_no_output() {
    let folder = Folder::new();
    folder.write("bad.s", "v_mov_b32 v0, SIZE\ns_endpgn\n");
    folder.run("asm bad.s --gpu gfx942 -o out").exits_with(1).reports(&[
        "bad.s:1:15: error",
        "bad.s:2:1: error",
        "`s_endpgm`",
        "2 errors",
    ]);
    assert!(folder.read("out").is_err());
    folder
        .run("asm bad.s --gpu gfx942 -o bad.s")
        .exits_with(1)
        .reports(&["would replace the source"]);
    folder.run("asm absent.s -o out").exits_with(1).reports(&["cannot read absent.s"]);

    folder.write("good.s", "v_mov_b32 v0, SIZE\n.long 0xffffffff\n");
    folder.run("asm good.s --gpu rdna3 -D SIZE=0x100 -o good").succeeds();
    folder.run("disasm good --encodings").succeeds().prints(&[
        "v_mov_b32_e32 v0, 0x100",
        ": 7e0002ff 00000100",
        ".long 0xffffffff",
    ]);
    folder.run("disasm good --kernel k").exits_with(1).reports(&["no kernel \"k\""]);
    folder.run("disasm k.hip").exits_with(1).reports(&["k.hip: not a code object"]);
    folder.write("short", &folder.read("good").unwrap()[..300]);
    for command in ["disasm", "info"] {
        folder.run(&format!("{command} short")).exits_with(1).reports(&["truncated or corrupt"]);
    }
}
