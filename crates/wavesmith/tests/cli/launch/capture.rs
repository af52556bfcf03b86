//! `--capture`, and replay.

use super::Folder;

const SOURCE: &str = "
    constant uint table[4] = {10, 20, 30, 40};
    global uint launches;
    kernel void k(global uint *data, uint limit) {
        uint i = GROUP(x) * 2 + LOCAL(x);
        if (i == 0) data[4] = ++launches;
        data[i * limit] += table[i]; // update
    }";

fn captured(limit: u32, options: &str) -> (Folder, crate::support::Outcome) {
    let folder = Folder::with_kernel("gfx1100 -g", SOURCE);
    let line =
        format!("k.hsaco k --grid 2 --block 2 out:out:u32:5 u32:{limit} --capture c {options}");
    let outcome = folder.launch(&line);
    std::fs::remove_file(folder.path("k.hsaco")).unwrap();
    (folder, outcome)
}

#[test]
fn a_replay_starts_from_the_memory_that_the_dispatch_had() {
    let (folder, outcome) = captured(1, "--repeat 5 --dispatch 3");
    outcome.succeeds().reports(&["captured dispatch 3 of k"]);
    folder.launch("c --save 1:again:u32:5 --profile p.json").succeeds();
    assert_eq!(folder.words("again"), [30, 60, 90, 120, 3]);
    let profile = folder.json("p.json");
    assert!(
        profile["kernels"][0]["lines"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["line"] == folder.line("update"))
    );
    folder.launch("c --workgroups 1 --repeat 2 --save 1:again:u32:5").succeeds();
    assert_eq!(folder.words("again"), [20, 40, 120, 160, 2]);

    folder.launch("c --save 2:x:u32:1").exits_with(1).reports(&["no pointer as argument 2"]);
    folder.launch("c --save 1:x:u32:6").exits_with(1).reports(&["does not point to 24 bytes"]);
    folder.launch("c --gpu gfx942").exits_with(1).reports(&["captured on gfx1100"]);
    folder.launch("c k --grid 1 --block 1").exits_with(1).reports(&["its own kernel"]);
}

#[test]
fn a_dispatch_that_faults_is_captured_and_faults_again() {
    let (folder, outcome) = captured(1000, "");
    let line = format!("k.cl:{}:", folder.line("update"));
    outcome.exits_with(1).reports(&["captured", "not mapped", &line]);
    folder.launch("c").exits_with(1).reports(&["not mapped", &line]);
}

#[test]
fn nothing_to_capture_is_an_error_that_leaves_no_file() {
    let (folder, outcome) = captured(1, "--dispatch 2");
    outcome.exits_with(1).reports(&["nothing was captured"]);
    let names = std::fs::read_dir(folder.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    assert!(Vec::from_iter(names).iter().all(|name| name == "k.cl" || name == "out"));
}

#[test]
fn damaged_captures_and_other_versions_are_refused() {
    const VERSION_AT: usize = "wavesmith capture\n".len();
    let (folder, _) = captured(1, "");
    let whole = folder.read("c");
    for at in (VERSION_AT + 4..whole.len()).step_by(whole.len() / 10).chain([whole.len() - 1]) {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x55;
        for damaged in [&whole[..at], &flipped] {
            folder.write("bad", damaged);
            folder.launch("bad").exits_with(1).reports(&["bad: truncated or corrupt capture"]);
        }
    }
    folder.write("later", [&whole[..VERSION_AT], &[2, 0, 0, 0]].concat());
    folder.launch("later").exits_with(1).reports(&["version 2", "reads version 1"]);
}

/// `version1.capture` holds the third dispatch of [`SOURCE`], as in the first test.
#[test]
fn a_file_of_version_1_still_replays() {
    let folder = Folder::new();
    folder.write("old", include_bytes!("version1.capture"));
    folder.launch("old --save 1:out:u32:5").succeeds();
    assert_eq!(folder.words("out"), [30, 60, 90, 120, 3]);
}
