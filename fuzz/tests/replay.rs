//! Each fuzz target on what it once found, and on a few mutants of its seeds.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use wavesmith_fuzz::TARGETS;

#[test]
fn earlier_finds_are_harmless() {
    let mut count = 0;
    for folder in Path::new(env!("CARGO_MANIFEST_DIR")).join("finds").read_dir().unwrap() {
        let folder = folder.unwrap();
        let target = TARGETS.iter().find(|target| folder.file_name() == target.name).unwrap();
        for file in folder.path().read_dir().unwrap() {
            let path = file.unwrap().path();
            println!("{}", path.display());
            (target.run)(&fs::read(path).unwrap());
            count += 1;
        }
    }
    assert!(count > 0);
}

#[test]
fn seeds_are_accepted_and_their_mutants_are_harmless() {
    let mut rng = Rng::with_seed(1);
    for target in TARGETS {
        let (seeds, mut accepted) = ((target.seeds)(), 0);
        for _ in 0..60 {
            let mut bytes = rng.choice(&seeds).unwrap().clone();
            accepted += usize::from((target.run)(&bytes));
            for _ in 0..rng.usize(1..4) {
                let place = rng.usize(..bytes.len());
                bytes[place] ^= 1 << rng.u8(0..8);
            }
            (target.run)(&bytes);
        }
        assert!(accepted > 15, "{} accepts only {accepted} of 60 seeds", target.name);
    }
}
