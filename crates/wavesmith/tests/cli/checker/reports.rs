//! What becomes of findings: their text, SARIF, suppressions and the choice of what is checked.

use serde_json::Value;

use super::ARGUMENTS;
use crate::launch::Folder;

/// Each workgroup's waves race in LDS, on lines 4 and 5, and the last workgroup overruns it.
const SOURCE: &str = "#include \"prelude.h\"
    KERNEL(racy) {
        local int tile[128];
        tile[T] = T;
        ((volatile local int *)tile)[T ^ 64] = n;
        BARRIER();
        out[G * 128 + T] = tile[T + G / 2];
    }";

fn folder() -> Folder {
    let folder = Folder::for_faults();
    folder.write("my#[k].cl", SOURCE.replace("tile[T] = T", "((volatile local int *)tile)[T] = T"));
    folder.compile(&folder.path("my#[k].cl"), "gfx942 -g");
    folder
}

fn line(options: &str) -> String {
    format!("k.hsaco racy --grid 3 --block 128 {ARGUMENTS} --threads 1 {options}")
}

fn report(folder: &Folder) -> Value {
    serde_json::from_slice::<Value>(&folder.read("report.sarif")).unwrap()["runs"][0].take()
}

#[test]
fn repeats_are_folded_and_both_sides_are_named() {
    let folder = folder();
    let (outcome, found) = folder.check(&line("--repeat 2"));
    assert_eq!(found, [("lds-race".into(), vec![4, 5]), ("lds-overrun".into(), vec![7])]);
    outcome.exits_with(66).reports(&[
        "lds-race: a write of 4 bytes at LDS offset 256 races with another wave",
        "in workgroup (0, 0, 0), wave 1, lane 0",
        "the other write is",
        "in workgroup (2, 0, 0), wave 1, lane 63",
        "check: 2 findings",
        "2 dispatches checked",
    ]);
    let run = report(&folder);
    let overrun = &run["results"][1];
    assert_eq!(overrun["occurrenceCount"], 2);
    assert_eq!(
        run["tool"]["driver"]["rules"][overrun["ruleIndex"].as_u64().unwrap() as usize]["id"],
        "lds-overrun"
    );
    assert_eq!(
        overrun["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "my%23%5Bk%5D.cl"
    );
    assert_eq!(folder.read("out.bin").len(), 4096);
}

#[test]
fn suppressions_go_by_rule_and_place() {
    let folder = folder();
    let cases = [
        ("lds-*:racy", 2),
        ("\u{feff}# known\r\n\r\n\tLDS-Race : ra*  # benign\r\n", 1),
        ("*:my#[k].cl", 2),
        ("*:my#[k].cl:5", 1),
        ("*:[k].cl\nbarrier:racy\nlds-race:rac\n*:my#[k].cl:6", 0),
    ];
    for (text, silenced) in cases {
        folder.write("known", text);
        let (outcome, _) = folder.check(&line("--suppressions known"));
        let results = report(&folder)["results"].take();
        let is_silenced = |result: &&Value| result["suppressions"][0]["kind"] == "external";
        assert_eq!(
            results.as_array().unwrap().iter().filter(is_silenced).count(),
            silenced,
            "{text}"
        );
        assert_eq!(outcome.stderr.matches("wavesmith: lds-").count(), 2 - silenced, "{outcome}");
        outcome.exits_with(if silenced == 2 { 0 } else { 66 });
    }
}

#[test]
fn bad_options_are_refused_before_the_run() {
    let folder = folder();
    let refused = |options: &str, status, text| {
        folder.launch(&line(options)).exits_with(status).reports(&[text]);
        assert!(!folder.path("out.bin").exists());
    };
    folder.write("known", "lds-race:racy\nrace:racy");
    refused("--check --suppressions known", 1, "known: line 2: there is no rule \"race\"");
    refused("--check --suppressions known --report known", 1, "would replace");
    folder.write("known", "racy");
    refused("--check --suppressions known", 1, "line 1: expected RULE:PATTERN");
    refused("--check --suppressions missing", 1, "missing");
    refused("--check --report no/such.sarif", 1, "cannot write no/such.sarif");
    refused("--report report.sarif", 2, "--check");
}

#[test]
fn only_what_is_selected_is_checked() {
    let folder = folder();
    assert_eq!(folder.check(&line("--workgroups 1")).1, [("lds-race".into(), vec![4, 5])]);
    folder.check(&line("--kernel other")).0.succeeds().reports(&["no findings; 0 dispatches"]);
}

#[test]
fn lanes_that_are_dropped_on_purpose_are_counted() {
    let folder = Folder::for_faults();
    folder.write("k.s", super::read_source("cdna.s"));
    let line = format!("k.s descriptor_too_large --gpu gfx942 --grid 1 --block 64 {ARGUMENTS}");
    // All 64 in LDS, and all but the 24 dwords from byte 4000 on.
    folder.check(&line).0.succeeds().reports(&["104 lanes dropped"]);
}
