//! Choosing and describing GPUs, as a program sees them in sysfs.

use std::process::Command;

use crate::support::{Outcome, wavesmith, wavesmith_path};

const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";
const CONFIG: &str = r#"{"vm": {"arch": "cdna4", "gpu": {"num_gpus": 2, "device": {"gpu_id": 500, "device_id": 30112}}},
  "plugins": {"race": {}},
  "topology": {"root": {"name": "soc", "type": "soc", "children": [{"name": "xcd[0:2]", "type": "xcd", "children": [
    {"name": "cu[0:3]", "type": "compute_unit", "config": [{"key": "lds_size_kb", "value": "96"}]}]}]}}}"#;

fn rocjitsu() -> Command {
    Command::new(wavesmith_path().with_file_name("rocjitsu"))
}

#[test]
fn every_listed_name_selects_its_product() {
    let table = Outcome::of(wavesmith().arg("gpus")).succeeds();
    table.prints(&[
        "mi300x     gfx942   cdna3     304   64 KiB  192 GiB  74a1   AMD Instinct MI300X",
    ]);
    let listed = Outcome::of(wavesmith().args(["gpus", "--json"])).succeeds().stdout;
    for gpu in serde_json::from_str::<Vec<serde_json::Value>>(&listed).unwrap() {
        let show = [
            "run",
            "--gpu",
            gpu["name"].as_str().unwrap(),
            "cat",
            &format!("{NODES}/1/properties"),
        ];
        Outcome::of(wavesmith().args(show))
            .succeeds()
            .prints(&[&format!("device_id {}\n", gpu["pci_device"])]);
    }
}

#[test]
fn vram_sets_the_size_of_device_memory() {
    let bank = format!("{NODES}/1/mem_banks/0/properties");
    let run = |size| {
        Outcome::of(wavesmith().args(["run", "--gpu", "mi100", "--vram", size, "cat", &bank]))
    };
    run("1.5GiB").succeeds().prints(&["size_in_bytes 1610612736\n"]);
    run("16").exits_with(2).reports(&["such as 16G"]);
}

#[test]
fn rocjitsu_takes_a_configuration_or_a_profile() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("good.json"), CONFIG).unwrap();
    std::fs::write(folder.path().join("bad.json"), CONFIG.replace("\"96\"", "96")).unwrap();
    let run = |options: &[&str], node| {
        let files = ["gpu_id", "properties"].map(|file| format!("{NODES}/{node}/{file}"));
        Outcome::of(rocjitsu().args(options).args(["--", "cat"]).args(files).current_dir(&folder))
    };
    run(&["--config", "good.json", "--daemon"], 2)
        .succeeds()
        .prints(&[
            "501\n",
            "simd_count 24\n",
            "lds_size_in_kb 96\n",
            "device_id 30112\n",
            "num_xcc 2\n",
        ])
        .reports(&["plugin \"race\""]);
    run(&["--profile", "mi350x"], 1)
        .succeeds()
        .prints(&["gfx_target_version 90500\n", "simd_count 1024\n"]);
    let place = "bad.json: at topology.root.children[0].children[0].config[0].value";
    run(&["--config", "bad.json"], 1).exits_with(1).reports(&[place, "expected a string"]);
}
