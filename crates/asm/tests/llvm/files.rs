//! Whole files give what `llvm-mc` and `ld.lld` make of them.

use std::path::{Path, PathBuf};
use std::process::Command;

use wavesmith_asm::{Listing, Options, assemble};
use wavesmith_isa::{Resources, Target};
use wavesmith_object::{CodeObject, descriptor};

use crate::round_trip::{code_of, compare, listing_of, round_trip};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data");

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn run(&self, line: &str, last: impl AsRef<Path>) {
        let mut words = line.split_whitespace();
        let output = Command::new(words.next().unwrap())
            .args(words)
            .arg(last.as_ref())
            .current_dir(&self.0)
            .output()
            .unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// Leaves `llvm.o` behind, and gives the linked object. `flags` start with the processor.
    fn assemble_with_llvm(&self, source: &str, flags: &str) -> Vec<u8> {
        std::fs::write(self.path("llvm.s"), source).unwrap();
        self.run(&format!("llvm-mc-22 -triple=amdgcn-amd-amdhsa -filetype=obj -o llvm.o -mcpu={flags} llvm.s -I"), DATA);
        self.link("")
    }

    fn link(&self, flags: &str) -> Vec<u8> {
        self.run(&format!("ld.lld-22 -shared {flags} -o llvm.hsaco"), "llvm.o");
        std::fs::read(self.path("llvm.hsaco")).unwrap()
    }

    /// `flags` start with the processor.
    fn compile(&self, source: &Path, flags: &str) -> String {
        self.run(&format!("clang-22 -cl-std=CL2.0 -target amdgcn-amd-amdhsa -nogpulib -O2 -S -o k.s -mcpu={flags}"), source);
        std::fs::read_to_string(self.path("k.s")).unwrap()
    }
}

fn ours(source: &str) -> Vec<u8> {
    let options = Options { include_directories: vec![DATA.into()], ..Options::default() };
    assemble(source, &options).unwrap_or_else(|errors| panic!("{errors}")).object
}

fn parse(bytes: &[u8]) -> CodeObject<'_> {
    CodeObject::parse(bytes).unwrap()
}

fn section<'a>(object: &CodeObject<'a>, name: &str) -> &'a [u8] {
    object.sections().unwrap().iter().find(|section| section.name == name.as_bytes()).unwrap().bytes
}

/// The type, the ABI and the flags.
fn identity(object: &[u8]) -> Vec<u8> {
    [&object[..20], &object[48..52]].concat()
}

#[test]
fn every_kind_of_syntax_means_what_it_does_to_llvm() {
    const TARGET: &str = "gfx942 -mattr=+sramecc,-xnack";
    let source = std::fs::read_to_string(Path::new(DATA).join("syntax.s")).unwrap();
    let folder = Folder::new();
    let (theirs, ours) = (folder.assemble_with_llvm(&source, TARGET), ours(&source));
    assert_eq!(identity(&theirs), identity(&ours));
    let (theirs, ours) = (parse(&theirs), parse(&ours));
    compare(&theirs, &ours).unwrap();
    assert_eq!(section(&theirs, ".data"), section(&ours, ".data"));
    assert_eq!(theirs.metadata_notes().unwrap(), ours.metadata_notes().unwrap());
    let symbols = |object: &CodeObject| {
        let symbols =
            object.symbols().unwrap().into_iter().filter(|symbol| symbol.name != "_DYNAMIC");
        symbols
            .map(|symbol| {
                format!("{} {} {:?} {:?}", symbol.name, symbol.size, symbol.kind, symbol.linkage)
            })
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(symbols(&theirs), symbols(&ours));

    // LLVM reads our disassembly too.
    let (listing, _) = listing_of(&ours, &Listing::default());
    let again = folder.assemble_with_llvm(&listing, TARGET);
    compare(&ours, &parse(&again)).unwrap();
    assert_eq!(section(&ours, ".data"), section(&parse(&again), ".data"));
}

#[test]
fn every_target_has_llvms_flags_and_descriptor_defaults() {
    let folder = Folder::new();
    for target in Target::all() {
        let accum = if target.has(wavesmith_isa::Feature::UnifiedAccumulators) {
            ".amdhsa_accum_offset 8"
        } else {
            ""
        };
        let source = format!(
            ".amdgcn_target \"amdgcn-amd-amdhsa--{target}\"\n.amdhsa_code_object_version 6\n.globl k\n.p2align 8\nk: s_endpgm\n.rodata\n.p2align 6\n\
             .amdhsa_kernel k\n.amdhsa_next_free_vgpr 37\n.amdhsa_next_free_sgpr 27\n{accum}\n.end_amdhsa_kernel\n"
        );
        let (theirs, ours) = (folder.assemble_with_llvm(&source, target.name()), ours(&source));
        assert_eq!(identity(&theirs), identity(&ours), "{target}");
        compare(&parse(&theirs), &parse(&ours))
            .unwrap_or_else(|difference| panic!("{target}: {difference}"));
    }
}

/// The occupancy that clang notes after each kernel is the one that we work out.
fn check_occupancy(source: &str, object: &CodeObject) {
    let (metadata, kernels) = (object.metadata().unwrap(), object.kernels().unwrap());
    assert_eq!(kernels.len(), 6);
    for kernel in kernels {
        let after = &source[source.find(&format!(".amdhsa_kernel {}\n", kernel.name)).unwrap()..];
        let noted = after.split_once("; Occupancy: ").unwrap().1.lines().next().unwrap();
        let (described, target) = (metadata.kernel(&kernel.name).unwrap(), object.target());
        let resources = Resources {
            wave_size: kernel.descriptor.wave_size(target),
            vgprs: kernel.descriptor.vgprs(target),
            sgprs: described.sgprs,
            lds_bytes: described.lds_bytes,
            workgroup_size: described.max_workgroup_size.unwrap(),
            uses_wgp: kernel.descriptor.has(descriptor::WGP_MODE),
        };
        assert_eq!(
            target.occupancy(&resources).waves_per_simd.to_string(),
            noted,
            "{} on {target}: {resources:?}",
            kernel.name
        );
    }
}

#[test]
fn compiler_output_assembles_as_with_llvm() {
    let folder = Folder::new();
    let plain = crate::targets().map(|target| (target.to_string(), target.to_string()));
    let wave64 = [(
        "gfx1100 -mwavefrontsize64 -mcumode -g".into(),
        "gfx1100 -mattr=+wavefrontsize64".into(),
    )];
    for (clang_flags, llvm_flags) in plain.chain(wave64) {
        let source = folder.compile(&Path::new(DATA).join("kernels.cl"), &clang_flags);
        let (theirs, ours) = (folder.assemble_with_llvm(&source, &llvm_flags), ours(&source));
        assert_eq!(identity(&theirs), identity(&ours));
        let (theirs, ours) = (parse(&theirs), parse(&ours));
        compare(&theirs, &ours).unwrap_or_else(|difference| panic!("{clang_flags}: {difference}"));
        assert_eq!(theirs.metadata_notes().unwrap(), ours.metadata_notes().unwrap());
        check_occupancy(&source, &ours);

        let summary = round_trip(&theirs).unwrap();
        assert_eq!((summary.inexact_instructions, summary.unknown_words), (0, 0), "{clang_flags}");
        // An unlinked object's relocations become labels.
        let unlinked = std::fs::read(folder.path("llvm.o")).unwrap();
        let linked = self::ours(&listing_of(&parse(&unlinked), &Listing::default()).0);
        compare(&theirs, &parse(&linked))
            .unwrap_or_else(|difference| panic!("{clang_flags}, unlinked: {difference}"));
    }
}

#[test]
fn one_kernel_comes_with_what_it_calls() {
    let object = ours(&Folder::new().compile(&Path::new(DATA).join("kernels.cl"), "gfx1201"));
    let (text, _) =
        listing_of(&parse(&object), &Listing { kernels: Some(&["calls"]), ..Listing::default() });
    assert!(
        text.contains("\nbend:") && text.contains("bend@rel32@lo+") && !text.contains("halves"),
        "{text}"
    );
    let again = ours(&text);
    let names = |object: &CodeObject| {
        Vec::from_iter(object.metadata().unwrap().kernels.into_iter().map(|kernel| kernel.name))
    };
    assert_eq!(names(&parse(&again)), ["calls"]);
    assert!(code_of(&parse(&again)).len() < code_of(&parse(&object)).len());
}

/// Data in other sections keeps its distance, and pointers and imports their relocations.
#[test]
fn references_to_data_survive_a_round_trip() {
    let folder = Folder::new();
    let program = "constant int primes[] = {2, 3, 5, 7}; global int counter = 9, zeros[100]; global int* global pointer = &counter;\n\
                   extern __attribute__((visibility(\"default\"))) global int elsewhere;\n\
                   kernel void k(global int* out, int i) { out[0] = primes[i] + zeros[i]++ + *pointer + elsewhere; }";
    std::fs::write(folder.path("data.cl"), program).unwrap();
    for target in ["gfx90a", "gfx1201", "gfx1250"] {
        let source = folder.compile(&folder.path("data.cl"), target);
        for object in [
            folder.assemble_with_llvm(&source, target),
            folder.link("-z max-page-size=256"),
            ours(&source),
        ] {
            let object = parse(&object);
            round_trip(&object).unwrap();
            let (text, _) = listing_of(&object, &Listing::default());
            for expected in
                ["primes@rel", "zeros@rel", ".quad counter", ".quad elsewhere", ".zero 400"]
            {
                assert!(text.contains(expected), "no {expected} in\n{text}");
            }
            assert_eq!(parse(&ours(&text)).relocations().unwrap().len(), 2);
        }
    }
}
