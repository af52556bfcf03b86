//! Every code object of real libraries. `scripts/check-assembler` runs this.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use wavesmith_object::{CodeObject, Error, code_objects, map_file};

use crate::round_trip::round_trip;

fn files_under(path: &Path, files: &mut Vec<PathBuf>) {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.for_each(|entry| files_under(&entry.unwrap().path(), files)),
        Err(_) if !path.is_symlink() => files.push(path.into()),
        Err(_) => {}
    }
}

/// How many dwords of code `llvm-objdump` does not know, or knows only with a complaint.
fn unknown_to_llvm(object: &[u8]) -> u64 {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, object).unwrap();
    let listing = Command::new("llvm-objdump-22")
        .args(["-d", "-z"])
        .arg(file.path())
        .output()
        .unwrap()
        .stdout;
    let listing = String::from_utf8_lossy(&listing);
    listing
        .lines()
        .filter(|line| {
            line.starts_with("\t.long") || line.contains("/*Invalid") || line.contains("Warning")
        })
        .count() as u64
}

#[test]
#[ignore = "needs the libraries, and minutes"]
fn libraries_survive_a_round_trip() {
    let mut files = Vec::new();
    let roots = std::env::var_os("WAVESMITH_LIBRARIES")
        .expect("WAVESMITH_LIBRARIES lists files and directories");
    std::env::split_paths(&roots).for_each(|root| files_under(&root, &mut files));
    // Small files first, so that most are done early.
    files.sort_by_cached_key(|path| path.metadata().unwrap().len());
    let (mut totals, mut failures) = (BTreeMap::<_, [u64; 4]>::new(), 0);
    for path in files {
        let file = map_file(&path).unwrap();
        let targets = match wavesmith_object::targets_in(&file) {
            Err(Error::Unrecognised) => continue,
            targets => targets.unwrap(),
        };
        // One target at a time, as all of a large library's code would not fit in memory.
        for id in targets.iter().filter(|id| id.target().is_some()) {
            for entry in code_objects(&file, |other| other == id).unwrap() {
                let outcome =
                    round_trip(&CodeObject::parse(&entry.bytes).unwrap()).and_then(|summary| {
                        let is_explained = summary.unknown_words == 0
                            || summary.unknown_words <= unknown_to_llvm(&entry.bytes);
                        if is_explained {
                            Ok(summary)
                        } else {
                            Err(format!("{} unknown words", summary.unknown_words))
                        }
                    });
                match outcome {
                    Ok(summary) => {
                        let counts = [
                            1,
                            summary.instructions,
                            summary.inexact_instructions,
                            summary.unknown_words,
                        ];
                        println!("ok {} {id} {counts:?}", path.display());
                        let total = totals.entry(id.processor.clone()).or_default();
                        *total = std::array::from_fn(|index| total[index] + counts[index]);
                    }
                    Err(reason) => {
                        failures += 1;
                        println!("FAILED {} for {id}: {reason}", path.display());
                    }
                }
            }
        }
    }
    for (target, [objects, instructions, inexact, unknown]) in &totals {
        println!(
            "{target}: {objects} objects, {instructions} instructions, {inexact} kept as .long, {unknown} words unknown to LLVM too"
        );
    }
    assert!(failures == 0 && !totals.is_empty(), "{failures} code objects failed");
}
