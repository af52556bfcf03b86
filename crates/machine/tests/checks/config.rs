//! Checks 19 to 21, and more of rocjitsu's JSON.

use serde_json::{Value, json};
use wavesmith_machine::Options;
use wavesmith_machine::config::{ConfigError, MachineConfig};
use wavesmith_machine::runtime::Runtime;
use wavesmith_object::descriptor::GRANULATED_VGPR_COUNT;

use crate::rig::{self, Rig, launch};

const DIE: &str = "/topology/root/children/1";
const ENGINE: &str = "/topology/root/children/1/children/2";

/// The rig's configuration, with the values at these JSON pointers replaced.
fn parse_with(changes: &[(&str, Value)]) -> Result<MachineConfig, ConfigError> {
    let mut json = rig::config("cdna3", 3, 10, 64);
    for (pointer, value) in changes {
        *json.pointer_mut(pointer).unwrap() = value.clone();
    }
    json.to_string().parse()
}

#[test]
fn ranges_multiply_components() {
    let device = parse_with(&[(&format!("{ENGINE}/name"), json!("se[0:2]"))]).unwrap().device;
    assert_eq!((device.xccs, device.engines_per_xcc, device.cus_per_array()), (1, 2, 3));
    assert_eq!((device.compute_units, device.waves_per_cu), (6, 10));
}

#[test]
fn the_architecture_must_be_there_and_known() {
    for json in [r#"{"vm": {"gpu": {"num_shader_engines": 1}}}"#, r#"{"vm": {"arch": "bogus"}}"#] {
        assert_eq!(json.parse::<MachineConfig>().unwrap_err().path, "vm.arch");
    }
}

#[test]
fn an_idle_machine_comes_and_goes() {
    assert_eq!(Rig::new("cdna3").settle().unwrap().len(), 0);
    let mut threaded = Runtime::new(parse_with(&[]).unwrap().device, &Options::default()).unwrap();
    threaded.create_stream().unwrap();
    assert_eq!(threaded.machine().waves().to_string(), "no kernel is running");
}

#[test]
fn device_fields_amend_the_preset() {
    let device = json!({"gfx_target_version": 120000, "device_id": 0x7590, "simd_count": 4, "gpu_id": 77,
                        "marketing_name": "Mine", "local_mem_size": 1 << 30, "mem_width": 128});
    let vm = json!({"arch": "RDNA4", "gpu": {"num_gpus": 2, "device": device}});
    let MachineConfig { device, gpus, .. } = parse_with(&[("/vm", vm)]).unwrap();
    assert_eq!((gpus, device.target.name(), device.product.as_str()), (2, "gfx1200", "Mine"));
    assert_eq!((device.compute_units, device.vram_bytes, device.gpu_id), (2, 1 << 30, Some(77)));
    let as_saved_on_windows = "\u{feff}{\r\n\t\"vm\": {\"arch\": \"cdna5\"}\r\n}\r\n";
    assert_eq!(as_saved_on_windows.parse::<MachineConfig>().unwrap().device.compute_units, 256);
}

#[test]
fn a_limit_on_registers_holds() {
    let rig = Rig::new("cdna3").kernel(&[], &[(GRANULATED_VGPR_COUNT, 63)]);
    rig.refuses(launch(64, 64), &["512 VGPRs", "limit of 256"]);
}

#[test]
fn mistakes_name_their_place() {
    let die = "topology.root.children[1]";
    let unit = format!("{die}.children[2].children[0]");
    let huge = json!([{"var_name": "n", "end": 4_000_000_000u32}]);
    for (pointer, value, path, cause) in [
        ("/max_ticks", json!("many"), "max_ticks", "expected u64"),
        ("/vm", json!({"arch": "cdna3", "target": "gfx1100"}), "vm.target", "not of cdna3"),
        (&format!("{DIE}/type"), json!("gpu"), &format!("{die}.type"), "unknown type"),
        (&format!("{DIE}/name"), json!("vram"), &format!("{die}.name"), "two components"),
        (&format!("{DIE}/name"), json!("die[0:65535]"), &format!("{die}.name"), "over 20000"),
        (
            &format!("{ENGINE}/children/0/name"),
            json!("cu[3:1]"),
            &format!("{unit}.name"),
            "no range",
        ),
        (
            &format!("{ENGINE}/children/0/config/0/value"),
            json!("0"),
            &format!("{unit}.config[0].value"),
            "\"0\"",
        ),
        (&format!("{ENGINE}/children"), json!([]), "topology.root", "no compute_unit"),
        ("/topology/links/0/for_ranges/0/end", json!(4), "topology.links[0]", "die.se0.cu3.cpl"),
        ("/topology/links/0/for_ranges", huge, "topology.links[0]", "over 200000"),
        (
            "/topology/links/0/pattern",
            json!("die.cp.r[n/0] -> die.l2.c"),
            "topology.links[0]",
            "by zero",
        ),
        ("/topology/links/1/dst", json!("die.l3.cpl"), "topology.links[1]", "die.l3.cpl"),
    ] {
        let error = parse_with(&[(pointer, value)]).unwrap_err();
        assert!(error.path == path && error.cause.contains(cause), "{pointer}: {error}");
    }
}
