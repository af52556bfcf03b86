//! Arguments, files and options reach the kernel.

use npyz::{NpyFile, WriteOptions, WriterBuilder};

use super::{Folder, TARGETS};
use crate::support::Outcome;

#[test]
fn values_of_every_size_structures_and_lds() {
    let source = "
        typedef struct { char tag; global uint *table; short index; } Lookup;
        kernel void k(global uint *out, char a, ushort b, long c, float d, double e, Lookup f,
                      local uint *first, local uint *second) {
            first[LOCAL(x)] = 1; second[LOCAL(x)] = 2;
            BARRIER();
            uint all[] = {a, b, c >> 32, d * 2, e * 4, f.tag, f.table[f.index], first[63], second[0]};
            for (int i = 0; i < 9; i++) out[i] = all[i];
        }";
    let values =
        "i8:-3 u16:0xfffe i64:-4294967297 f32:1.5 f64:2.25 [ i8:9 in:table i16:1 ] lds:256 lds:256";
    let preloading =
        ["gfx90a", "gfx942"].map(|t| format!("{t} -mllvm -amdgpu-kernarg-preload-count=5"));
    for target in TARGETS.into_iter().chain(preloading.iter().map(String::as_str)) {
        let folder = Folder::with_kernel(target, source);
        folder.write("table", [10u32, 20].map(u32::to_le_bytes).concat());
        folder.launch(&format!("k.hsaco k --grid 1 --block 64 out:out:u32:9 {values}")).succeeds();
        assert_eq!(folder.words("out"), [-3i32 as u32, 0xfffe, -2i32 as u32, 3, 9, 9, 20, 1, 2]);
    }
}

#[test]
fn ids_and_sizes_in_three_dimensions() {
    let source = "
        kernel void k(global uint *out) {
            uint x = GROUP(x) * __builtin_amdgcn_workgroup_size_x() + LOCAL(x);
            uint y = GROUP(y) * __builtin_amdgcn_workgroup_size_y() + LOCAL(y);
            uint z = GROUP(z) * __builtin_amdgcn_workgroup_size_z() + LOCAL(z);
            uint i = (z * __builtin_amdgcn_grid_size_y() + y) * __builtin_amdgcn_grid_size_x() + x;
            out[i] += x | y << 8 | z << 16;
        }";
    let expected: Vec<u32> =
        (0..21 * 10 * 12).map(|i| (i % 21) | (i / 21 % 10) << 8 | (i / 210) << 16).collect();
    for target in [
        "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1030", "gfx1100", "gfx1151",
        "gfx1201",
    ] {
        let folder = Folder::with_kernel(target, source);
        folder.launch("k.hsaco k --grid 3,2,4 --block 7,5,3 out:out:u32:12x10x21").succeeds();
        assert_eq!(folder.words("out"), expected, "{target}");
    }
}

#[test]
fn npy_files_keep_their_type_and_repeats_are_counted() {
    let source =
        "kernel void twice(global float *a, global int *b) { b[LOCAL(x)] = a[LOCAL(x)] *= 2; }";
    let folder = Folder::with_kernel("gfx942", source);
    let mut input = Vec::new();
    let mut writer =
        WriteOptions::new().default_dtype().shape(&[2, 3]).writer(&mut input).begin_nd().unwrap();
    writer.extend([0f32, 1., 2., 3., 4., 5.]).unwrap();
    writer.finish().unwrap();
    folder.write("a:1.NPY", input);

    let files = "inout:a:1.NPY:a:2.npy out:b.npy:i32:3x2 --stats stats.json";
    folder
        .launch(&format!(
            "k.hsaco twice --grid 1 --block 6 --repeat 3 --engine interpreter {files}"
        ))
        .succeeds();
    let [a, b] = ["a:2.npy", "b.npy"]
        .map(|name| NpyFile::new(std::io::Cursor::new(folder.read(name))).unwrap());
    assert_eq!((a.shape(), b.shape()), (&[2, 3][..], &[3, 2][..]));
    assert_eq!(a.into_vec::<f32>().unwrap(), [0., 8., 16., 24., 32., 40.]);
    assert_eq!(b.into_vec::<i32>().unwrap(), [0, 8, 16, 24, 32, 40]);

    // The kernel runs straight through, so LLVM's listing counts its instructions.
    let listing =
        Outcome::of(&mut folder.command("llvm-objdump-22 --disassemble-symbols=twice k.hsaco"))
            .stdout;
    let instructions = listing
        .lines()
        .filter(|line| line.contains("// 0"))
        .take_while(|l| !l.contains("s_endpgm"));
    let stats: serde_json::Value = serde_json::from_slice(&folder.read("stats.json")).unwrap();
    assert_eq!(stats["engine"], "interpreter");
    let [.., last] = <&[_; 3]>::try_from(&stats["dispatches"].as_array().unwrap()[..]).unwrap();
    assert_eq!((last["kernel"].as_str(), last["waves"].as_u64()), (Some("twice"), Some(1)));
    assert_eq!(last["wave_instructions"], instructions.count() + 1);
}

#[test]
fn a_hip_kernel_in_a_compressed_bundle_goes_by_its_source_name() {
    let folder = Folder::new();
    folder.write(
        "k.hip",
        "__attribute__((device)) int table[] = {5, 6, 7}, *chosen = &table[1];
         __attribute__((device, noinline)) int fibonacci(int n) {
             return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
         }
         extern __attribute__((shared)) int dynamic[];
         template <class T> __attribute__((global)) void pick(T *out, int at) {
             dynamic[at] = *chosen;
             __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, \"workgroup\");
             out[0] = dynamic[999], out[1] = fibonacci(*chosen + 4);
             out[2] = __builtin_amdgcn_wavefrontsize();
         }
         template __attribute__((global)) void pick(int *, int);
         template __attribute__((global)) void pick(float *, int);",
    );
    let flags = "-O2 -nogpulib -nogpuinc --cuda-device-only --offload-compress -c k.hip -o k.co";
    Outcome::of(&mut folder.command(&format!("clang-22 --offload-arch=gfx90a,gfx1100 {flags}")))
        .succeeds();
    let rest = "--grid 1 --block 1 --lds 4000 out:out:i32:3 i32:999";
    for (gpu, lanes) in [("MI250X", 64), ("rdna3", 32)] {
        folder.launch(&format!("k.co pick<int> --gpu {gpu} {rest}")).succeeds();
        assert_eq!(folder.words("out"), [6, 55, lanes]);
    }
    folder
        .launch(&format!("k.co pick {rest}"))
        .exits_with(1)
        .reports(&["pick<int>(int*, int)", "pick<float>"]);
    let holds = ["k.co", "no code for gfx942", "gfx90a", "gfx1100"];
    folder.launch(&format!("k.co pick<int> --gpu mi300x {rest}")).exits_with(1).reports(&holds);
}
