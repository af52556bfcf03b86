//! Code objects, bundles, archives and captures.

use std::io;
use std::sync::LazyLock;

use serde_json::json;
use wavesmith_machine::runtime::Runtime;
use wavesmith_machine::{EngineKind, Options};
use wavesmith_object::{CodeObject, DebugInfo, LoadedImage};
use wavesmith_observe::capture::{Replay, is_capture};
use wavesmith_tools::check::{CheckOptions, Checker};
use wavesmith_tools::code::Code;
use wavesmith_tools::info::InfoOptions;
use wavesmith_tools::listing::ListingOptions;
use wavesmith_tools::rewrite::RewriteOptions;

use crate::{Silence, gpu, input, options, text};

/// A capture's magic and version, which its zstd stream follows.
const CAPTURE_PREFIX: usize = 22;
/// Marks a capture that is still to be compressed, as no mutation survives the checksum.
const PLAIN_CAPTURE: &[u8] = b"plain";
const CAPTURE: &[u8] = include_bytes!("../../crates/wavesmith/tests/cli/launch/version1.capture");

static TOOLS: LazyLock<(InfoOptions, ListingOptions, CheckOptions, RewriteOptions)> =
    LazyLock::new(|| {
        (
            options(&[]),
            options(&["--encodings"]),
            options(&["--threads=1"]),
            options(&["--entry-stubs"]),
        )
    });

fn runtime(device: wavesmith_machine::Device) -> Runtime {
    let options = Options { engine: EngineKind::Interpreter, ..Options::default() };
    Runtime::stepped(device, &options).expect("the interpreter runs anywhere")
}

/// Loads an object, and reads it back as a report of a fault would.
fn load(runtime: &mut Runtime, bytes: &[u8]) -> Option<()> {
    let object = CodeObject::parse(bytes).ok()?;
    let (module, lines) = (runtime.load(&object).ok()?, DebugInfo::of(&object));
    let read = |address, bytes: &mut [u8]| runtime.space().read(address, bytes).is_ok();
    let kernel = module.kernels.first()?;
    drop(lines.map(|lines| lines.source(kernel.entry())));
    LoadedImage::find(module.base.wrapping_add(kernel.address), read)?.metadata(read).map(drop)
}

pub fn run(bytes: &[u8]) -> bool {
    if let Some(plain) = bytes.strip_prefix(PLAIN_CAPTURE) {
        let packed = zstd::encode_all(plain, 1).expect("it is in memory");
        return run(&[&CAPTURE[..CAPTURE_PREFIX], &packed].concat());
    } else if is_capture(bytes) {
        let Ok(replay) = Replay::open(bytes) else { return false };
        let mut runtime = runtime(replay.device.clone());
        return replay.restore(&mut runtime).is_ok();
    }
    let ((info, listing, check, rewrite), file) = (&*TOOLS, || input("file", bytes));
    if let Ok(report) = info.describe(file(), &Silence) {
        report.write(&mut io::sink()).expect("a sink takes anything");
    }
    drop(listing.write(file(), &mut io::sink(), &Silence));
    drop(Checker::new(check, &Silence).check(&file()));
    drop(rewrite.rewrite(file(), &Silence));
    let Ok(Code { device, objects, .. }) = Code::of(bytes, None) else { return false };
    let mut runtime = runtime(device);
    objects.iter().for_each(|object| _ = load(&mut runtime, object));
    true
}

/// As in Clang's "Offload Bundler" manual.
fn bundle(target: &str, object: &[u8]) -> Vec<u8> {
    let name = format!("hipv4-amdgcn-amd-amdhsa--{target}");
    let fields = [1, 128, object.len() as u64, name.len() as u64].map(u64::to_le_bytes).concat();
    let mut bytes = [b"__CLANG_OFFLOAD_BUNDLE__", &fields[..], name.as_bytes()].concat();
    bytes.resize(128, 0);
    [&bytes, object].concat()
}

/// ROCm's `.kpack`, with one compressed member.
fn archive(target: &str, object: &[u8]) -> Vec<u8> {
    let packed = zstd::encode_all(object, 1).expect("it is in memory");
    let member = json!({target: {"ordinal": 0, "original_size": object.len()}});
    let contents = json!({"compression_scheme": "zstd-per-kernel", "zstd_offset": 16, "toc": {"a.so#0": member}});
    let (table, sizes) =
        (rmp_serde::to_vec(&contents), [1, packed.len() as u32].map(u32::to_le_bytes));
    let header =
        [&b"KPAK\x01\0\0\0"[..], &(24 + packed.len()).to_le_bytes(), &sizes.concat()].concat();
    [header, packed, table.expect("it is plain data")].concat()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let plain = zstd::decode_all(&CAPTURE[CAPTURE_PREFIX..]).expect("it is a capture");
    let mut seeds = vec![CAPTURE.to_vec(), [PLAIN_CAPTURE, &plain].concat()];
    for (byte, source) in text::kernels() {
        let options = wavesmith_asm::Options { target: Some(gpu(byte)), ..Default::default() };
        let object = wavesmith_asm::assemble(&source, &options).expect("it is sound").object;
        seeds.extend([
            bundle(gpu(byte).name(), &object),
            archive(gpu(byte).name(), &object),
            object,
        ]);
    }
    seeds
}
