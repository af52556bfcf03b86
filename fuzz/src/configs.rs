//! The small formats, after one byte that chooses which.

use wavesmith_machine::config::MachineConfig;
use wavesmith_machine::{Device, Interval, WorkgroupBox};
use wavesmith_observe::check::Suppressions;
use wavesmith_tools::npy::{self, ArrayType};
use wavesmith_tools::rocroller::{self, Settings};

const MACHINE: &str = r#"{"max_ticks": 100, "num_threads": 1, "exec_mode": "clocked",
"vm": {"arch": "cdna3", "programs": [], "gpu": {"num_gpus": 2, "device": {"gpu_id": 7}}},
"topology": {"root": {"name": "soc", "type": "soc", "children": [
  {"name": "vram", "type": "gpu_memory"},
  {"name": "die[0:2]", "type": "xcd", "children": [
    {"name": "l2", "type": "l2_cache"}, {"name": "cp", "type": "command_processor"},
    {"name": "se0", "type": "shader_engine", "children": [
      {"name": "cu[0:4]", "type": "compute_unit", "config": [
        {"key": "num_wf_slots", "value": "10"}, {"key": "lds_size_kb", "value": "64"}]}]}]}]},
"links": [{"pattern": "die[d].cp.req_[n*2+1] -> die[d].se0.cu[n].cpl", "for_ranges": [
  {"var_name": "d", "start": 0, "end": 2}, {"var_name": "n", "start": 0, "end": 4}]}]}}"#;

fn generate(yaml: &str) -> Option<()> {
    let mut settings = Settings::default();
    settings.read(yaml).ok()?;
    drop(settings.write(|_| true));
    let (options, problem) =
        (rocroller::options(&settings).ok()?, rocroller::problem(&settings).ok()?);
    wavesmith_gemm::generate(&options).ok()?.geometry(&problem).ok().map(drop)
}

pub fn run(bytes: &[u8]) -> bool {
    let Some((&format, mut rest)) = bytes.split_first() else { return false };
    let text = String::from_utf8_lossy(rest);
    match format % 5 {
        0 => text.parse::<MachineConfig>().is_ok(),
        1 => generate(&text).is_some(),
        2 => text.parse::<Suppressions>().is_ok(),
        3 => npy::read_header(&mut rest).is_ok(),
        _ => {
            text.parse::<Device>().is_ok()
                | text.parse::<WorkgroupBox>().is_ok()
                | text.parse::<Interval>().is_ok()
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut array = Vec::new();
    ArrayType::plain("<f4", vec![2, 3]).write_header(&mut array).expect("it is in memory");
    array.extend([0; 24]);
    let seeds: [(u8, &[u8]); _] = [
        (0, MACHINE.as_bytes()),
        (1, &Settings::default().write(|_| true).into_bytes()),
        (1, b"arch: gfx950\nhgemm: true\nwgts: 32x32x32\nwgs: [64, 1]\nstreamK: TwoTile\n"),
        (2, b"# known\nlds-race:*reduce*\n*:kernel.hip:12\n"),
        (3, &array),
        (4, b"gfx1250-a0:xnack+"),
        (4, b"0-3,2,5-"),
    ];
    seeds.iter().map(|&(format, bytes)| [&[format], bytes].concat()).collect()
}
