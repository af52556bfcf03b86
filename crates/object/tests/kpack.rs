//! `.kpack` archives, laid out as ROCm's own reader of them expects.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use wavesmith_object::{code_objects, targets_in, targets_in_file};

const HEADER_BYTES: usize = 64;
const MEMBERS: [(&str, &[u8]); 2] = [("gfx1201", b"first object"), ("gfx942:xnack+", b"second")];

fn archive(scheme: &str) -> Vec<u8> {
    let mut body = Vec::new();
    let mut contents = json!({"compression_scheme": scheme, "zstd_offset": HEADER_BYTES});
    let mut blobs = Vec::new();
    body.extend(2u32.to_le_bytes());
    for (ordinal, (target, object)) in MEMBERS.into_iter().enumerate() {
        let stored = match scheme {
            "none" => object.to_vec(),
            _ => zstd::encode_all(object, 1).unwrap(),
        };
        body.extend((stored.len() as u32).to_le_bytes());
        blobs.push(json!({"offset": HEADER_BYTES + body.len(), "size": stored.len()}));
        body.extend(stored);
        contents["toc"]["lib/libdemo.so#0"][target] =
            json!({"type": "hsaco", "ordinal": ordinal, "original_size": object.len()});
    }
    contents["blobs"] = Value::Array(blobs);
    let mut bytes = [&b"KPAK\x01\0\0\0"[..], &(HEADER_BYTES + body.len()).to_le_bytes()].concat();
    bytes.resize(HEADER_BYTES, 0);
    [bytes, body, rmp_serde::to_vec(&contents).unwrap()].concat()
}

#[test]
fn members_are_found_by_target_and_damage_is_an_error() {
    for scheme in ["none", "zstd-per-kernel"] {
        let bytes = archive(scheme);
        for (target, object) in MEMBERS {
            let found = code_objects(&bytes, |id| id.to_string() == target).unwrap();
            assert_eq!(found.iter().map(|entry| &*entry.bytes).collect::<Vec<_>>(), [object]);
        }
        for place in 0..bytes.len() {
            assert!(code_objects(&bytes[..place], |_| true).is_err());
            let mut damaged = bytes.clone();
            damaged[place] ^= 0xff;
            assert!(code_objects(&damaged, |_| true).map_or(true, |found| found.len() <= 2));
        }
    }
    assert!(targets_in(&archive("brotli")).unwrap_err().to_string().contains("brotli"));
}

#[test]
fn a_library_has_the_targets_of_the_archives_that_it_names() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let reference =
        json!({"kernel_name": "lib/libdemo.so", "kpack_search_paths": ["../demo_@GFXARCH@.kpack"]});
    fs::write(path("reference"), rmp_serde::to_vec(&reference).unwrap()).unwrap();
    fs::create_dir(path("lib")).unwrap();
    let arguments = ["--add-section=.rocm_kpack_ref=reference", "/bin/true", "lib/libdemo.so"];
    assert!(
        Command::new("objcopy").args(arguments).current_dir(&folder).status().unwrap().success()
    );

    let targets = || targets_in_file(&path("lib/libdemo.so")).unwrap();
    assert_eq!(targets(), []);
    fs::write(path("demo_gfx1201.kpack"), archive("none")).unwrap();
    assert_eq!(
        targets().iter().map(ToString::to_string).collect::<Vec<_>>(),
        MEMBERS.map(|it| it.0)
    );
}
