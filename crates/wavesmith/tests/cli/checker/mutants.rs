//! A generated GEMM is clean, and is not with any one wait or barrier of its main loop deleted.

use crate::launch::Folder;
use crate::support::{Outcome, wavesmith};

fn each_deletion_is_caught(target: &str) {
    let folder = Folder::new();
    let options = ["--gpu", target, "--type", "f16", "--tile", "64,64,32", "-o"];
    Outcome::of(wavesmith().arg("gemm").args(options).arg(folder.path("k.s"))).succeeds();
    let source = String::from_utf8(folder.read("k.s")).unwrap();
    let word_after = |key| source.split_once(key).unwrap().1.split_whitespace().next().unwrap();
    let (kernel, block) = (word_after(".amdhsa_kernel"), word_after(".max_flat_workgroup_size:"));
    // Equal values would make it all the same which write came first.
    let mut random = fastrand::Rng::with_seed(1);
    folder.write("in.bin", Vec::from_iter((0..64 * 200 * 2).map(|_| random.u8(..))));
    let line = format!(
        "k.s {kernel} --grid 1 --block {block} --threads 1 u32:64 u32:64 u32:200 u32:1 f32:1 f32:0 \
         in:in.bin u32:200 u64:0 in:in.bin u32:200 u64:0 in:in.bin u32:64 u64:0 \
         out:d.bin:u32:4096 u32:64 u64:0"
    );
    folder.check(&line).0.succeeds();

    let lines = Vec::from_iter(source.lines());
    let place = |label| lines.iter().position(|line| *line == label).unwrap();
    let synchronises =
        |&at: &usize| ["s_wait", "s_barrier"].iter().any(|it| lines[at].trim().starts_with(it));
    let deletions =
        Vec::from_iter((place(".Lmain_loop:")..place(".Lmain_loop_end:")).filter(synchronises));
    assert!(deletions.len() > 4);
    for at in deletions {
        folder.write("k.s", [&lines[..at], &lines[at + 1..]].concat().join("\n"));
        let (outcome, found) = folder.check(&line);
        let is_caught = found.iter().any(|it| ["missing-wait", "lds-race"].contains(&&*it.0));
        assert!(is_caught, "line {} ({}) can go: {outcome}", at + 1, lines[at].trim());
    }
}

#[test]
fn on_cdna() {
    each_deletion_is_caught("gfx942");
}

#[test]
fn on_rdna() {
    each_deletion_is_caught("gfx1100");
}
