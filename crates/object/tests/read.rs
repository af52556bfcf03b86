//! Reads what clang and its bundler write.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use wavesmith_isa::WaveSize;
use wavesmith_object::descriptor::{GROUP_SEGMENT_FIXED_SIZE, SGPR_KERNARG_SEGMENT_PTR};
use wavesmith_object::{
    CodeObject, DebugInfo, LoadedImage, Patch, code_objects, demangle, image_len, targets_in,
    targets_in_bundle, targets_in_file,
};

const SOURCE: &str = "
    global int table[4];
    global int *global pointer = &table[2];
    kernel void first(global int *out, char c, long n) {
        local int shared[100];
        shared[n] = c;
        __builtin_amdgcn_s_barrier();
        *out = shared[c] + *pointer;
    }
    kernel void second(void) {}";

fn run(folder: &Path, command: &str) {
    let status = Command::new("sh").args(["-c", command]).current_dir(folder).status().unwrap();
    assert!(status.success(), "{command}");
}

/// Runs a command on files, and returns its file `out`.
fn make(inputs: &[(&str, &[u8])], command: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in inputs {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    run(folder.path(), command);
    std::fs::read(folder.path().join("out")).unwrap()
}

fn compile(flags: &str) -> Vec<u8> {
    let clang = "clang-22 -cl-std=CL2.0 -target amdgcn-amd-amdhsa -nogpulib -O2 -w";
    make(&[("k.cl", SOURCE.as_bytes())], &format!("{clang} {flags} k.cl -o out"))
}

fn bundle(objects: &[Vec<u8>; 2], environment: &str, flags: &str) -> Vec<u8> {
    let hip = "hipv4-amdgcn-amd-amdhsa-";
    let command = format!(
        "{environment} clang-offload-bundler-22 --type=o --bundle-align=4096 {flags} --output=out \
         --targets=host-x86_64-unknown-linux-gnu-,{hip}-gfx90a:xnack-,{hip}-gfx1100 \
         --input=/dev/null --input=a --input=b"
    );
    make(&[("a", &objects[0]), ("b", &objects[1])], &command)
}

/// The plain bundle, and every compressed form of it.
fn bundles() -> ([Vec<u8>; 2], Vec<Vec<u8>>) {
    let objects = [compile("-mcpu=gfx90a:xnack-"), compile("-mcpu=gfx1100")];
    let plain = bundle(&objects, "", "");
    let [v2, v3] = [2, 3]
        .map(|v| bundle(&objects, &format!("COMPRESSED_BUNDLE_FORMAT_VERSION={v}"), "--compress"));
    assert_eq!((&v2[..5], &v3[..5]), (&b"CCOB\x02"[..], &b"CCOB\x03"[..]));
    // Today's bundler writes neither version 1, which lacks the total size, nor zlib.
    let v1 = [b"CCOB\x01\x00", &v2[6..8], &v2[12..]].concat();
    let header = [b"CCOB\x01\x00\x00\x00", &v2[12..24]].concat();
    let mut zlib = flate2::write::ZlibEncoder::new(header, flate2::Compression::fast());
    zlib.write_all(&plain).unwrap();
    (objects, vec![plain, v1, v2, v3, zlib.finish().unwrap()])
}

fn names(ids: Vec<wavesmith_object::TargetId>) -> Vec<String> {
    ids.iter().map(ToString::to_string).collect()
}

#[test]
fn kernels_and_metadata_of_every_version() {
    for (version, gpu, wave_size) in [
        (4, "gfx90a:sramecc+:xnack-", WaveSize::Wave64),
        (5, "gfx1100", WaveSize::Wave32),
        (6, "gfx12-generic", WaveSize::Wave32),
    ] {
        let bytes = compile(&format!("-mcpu={gpu} -mcode-object-version={version}"));
        let object = CodeObject::parse(&bytes).unwrap();
        assert_eq!((object.version(), object.target_id().to_string()), (version, gpu.into()));
        let kernels = object.kernels().unwrap();
        assert_eq!(kernels.iter().map(|k| &k.name).collect::<Vec<_>>(), ["first", "second"]);
        let descriptor = kernels[0].descriptor;
        assert_eq!(descriptor.get(GROUP_SEGMENT_FIXED_SIZE), 400);
        assert!(descriptor.has(SGPR_KERNARG_SEGMENT_PTR));
        assert_eq!(descriptor.wave_size(object.target()), wave_size);
        let metadata = object.metadata().unwrap();
        let arguments = metadata.kernel("first").unwrap().arguments.as_ref().unwrap();
        let layout: Vec<_> = arguments[..3].iter().map(|a| (a.offset, a.size, &*a.kind)).collect();
        assert_eq!(layout, [(0, 8, "global_buffer"), (8, 1, "by_value"), (16, 8, "by_value")]);
    }
}

#[test]
fn a_loaded_image_is_relocated_and_names_its_kernels() {
    const BASE: u64 = 0x7000_0000;
    let bytes = compile("-mcpu=gfx942");
    let object = CodeObject::parse(&bytes).unwrap();
    let symbols = object.symbols().unwrap();
    let address = |name| symbols.iter().find(|symbol| symbol.name == name).unwrap().address;
    let expected =
        Patch { address: address("pointer"), value: BASE + address("table") + 8, size: 8 };
    assert!(object.patches(BASE).unwrap().contains(&expected));

    let mut memory = vec![0; 1 << 16];
    for segment in object.segments().unwrap() {
        memory[segment.address as usize..][..segment.bytes.len()].copy_from_slice(segment.bytes);
    }
    let read = |at: u64, bytes: &mut [u8]| {
        let found =
            at.checked_sub(BASE).and_then(|at| memory.get(at as usize..)?.get(..bytes.len()));
        found.map(|found| bytes.copy_from_slice(found)).is_some()
    };
    let image = LoadedImage::find(BASE + address("second"), read).unwrap();
    assert_eq!(image.kernel(BASE + address("second.kd")), Some("second"));
    assert_eq!(image.kernel(BASE + address("second.kd") + 64), None);
    assert_eq!(image.function(BASE + address("first") + 8).unwrap().name, "first");
    assert!(LoadedImage::find(BASE - 1, read).is_none());
}

#[test]
fn bundles_of_every_kind_alone_and_in_a_library() {
    let (objects, bundles) = bundles();
    let mut section = Vec::new();
    for bundle in &bundles {
        assert_eq!(names(targets_in(bundle).unwrap()), ["gfx90a:xnack-", "gfx1100"]);
        assert_eq!(names(targets_in_bundle(&bundle[..]).unwrap()), ["gfx90a:xnack-", "gfx1100"]);
        let all = code_objects(bundle, |_| true).unwrap();
        assert_eq!(all.iter().map(|entry| entry.bytes.to_vec()).collect::<Vec<_>>(), objects);
        section.extend(bundle);
        section.resize(section.len().next_multiple_of(4096), 0);
    }
    let source = b".section .hip_fatbin,\"a\"\n.incbin \"fatbin\"\n";
    let library = make(
        &[("fatbin", &section), ("l.s", source)],
        "clang-22 -shared -z noexecstack l.s -o out",
    );
    let found = code_objects(&library, |id| id.processor == "gfx1100").unwrap();
    assert_eq!(found.len(), bundles.len());
    assert!(found.iter().all(|entry| *entry.bytes == objects[1]));
    assert_eq!(targets_in_file(&std::env::current_exe().unwrap()).unwrap(), []);
}

#[test]
fn an_image_says_how_long_it_is() {
    let (objects, bundles) = bundles();
    for image in objects.iter().chain(&bundles) {
        let records_length = !image.starts_with(b"CCOB\x01");
        assert_eq!(image_len(&image[..]).ok(), records_length.then_some(image.len() as u64));
    }
}

fn read_everything(bytes: &[u8]) -> wavesmith_object::Result<()> {
    for entry in code_objects(bytes, |_| true)? {
        let object = CodeObject::parse(&entry.bytes)?;
        object.kernels()?;
        object.metadata()?;
        object.segments()?;
        object.patches(0)?;
    }
    Ok(())
}

#[test]
fn truncation_is_an_error_and_corruption_never_panics() {
    let ([object, _], mut files) = bundles();
    files.push(object);
    let mut random = fastrand::Rng::with_seed(1);
    for file in files {
        read_everything(&file).unwrap();
        for len in (0..file.len()).step_by(37) {
            assert!(read_everything(&file[..len]).is_err(), "cut to {len} of {}", file.len());
        }
        for _ in 0..1500 {
            let mut file = file.clone();
            let reach = if random.bool() { 256 } else { file.len() };
            file[random.usize(..reach)] = random.u8(..);
            let _ = (read_everything(&file), image_len(&file[..]));
        }
    }
}

#[test]
fn only_mangled_names_are_demangled() {
    assert_eq!(demangle("_Z5saxpyPfPKff"), "saxpy(float*, float const*, float)");
    assert_eq!(demangle("f"), "f");
}

#[test]
fn source_lines_agree_with_llvm_symbolizer() {
    const INLINING: &str = "
        static int twice(global int *p) { return 2 * *p; }
        kernel void k(global int *out) {
            out[1] = twice(out + 7);
        }";
    let clang = "clang-22 -target amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -O2 k.cl -o out";
    assert!(DebugInfo::of(&CodeObject::parse(&compile("-mcpu=gfx942")).unwrap()).is_none());
    for flags in ["-g", "-gdwarf-4", "-gline-tables-only", "-g -Wl,--compress-debug-sections=zlib"]
    {
        let bytes = make(&[("k.cl", INLINING.as_bytes())], &format!("{clang} {flags}"));
        let object = CodeObject::parse(&bytes).unwrap();
        let (info, entry) = (DebugInfo::of(&object).unwrap(), object.kernels().unwrap()[0].entry());
        let addresses: Vec<_> = (entry..entry + 32).step_by(4).collect();
        let list: String = addresses.iter().map(|address| format!(" {address:#x}")).collect();
        let symbolizer = format!("llvm-symbolizer-22 --obj=k -f=none {list} > out");
        let theirs = String::from_utf8(make(&[("k", &bytes)], &symbolizer)).unwrap();
        for (&address, theirs) in addresses.iter().zip(theirs.split("\n\n")) {
            let ours: Vec<_> = info.source(address).0.iter().map(ToString::to_string).collect();
            let theirs = theirs.lines().filter(|line| !line.contains(":0:"));
            assert_eq!(ours, Vec::from_iter(theirs.map(|line| line.trim_end_matches(":0"))));
        }
        assert!(addresses.iter().any(|&address| info.source(address).0.len() >= 2), "{flags}");
    }
}
