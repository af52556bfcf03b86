//! The address lists of rocRoller's test "LDS Address Modelling".

use std::path::PathBuf;

use serde_json::Value;

use super::{PLAIN, lds_report};

#[test]
#[ignore = "needs $WAVESMITH_SEEDS, the folder of lds-address-patterns.json; .ci/run runs it"]
fn every_lds_instruction_has_one_of_rocrollers_address_lists() {
    let folder =
        PathBuf::from(std::env::var_os("WAVESMITH_SEEDS").expect("WAVESMITH_SEEDS is set"));
    let file = std::fs::read(folder.join("lds-address-patterns.json")).unwrap();
    let file: Value = serde_json::from_slice(&file).unwrap();
    let cases = file["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 2);
    for case in cases {
        let [a, b] = ["pad_a", "pad_b"].map(|name| {
            format!("{},{}", case[name]["contiguous_bytes"], case[name]["padding_bytes"])
        });
        let patterns = case["patterns"].as_array().unwrap();
        for gpu in ["gfx908", "gfx90a", "gfx942", "gfx950"] {
            let report = lds_report(&format!("--gpu {gpu} {PLAIN} --pad-a {a} --pad-b {b}"));
            let fits = |instruction: &Value, pattern: &Value| {
                instruction["mnemonic"]
                    .as_str()
                    .unwrap()
                    .starts_with(pattern["instruction"].as_str().unwrap())
                    && pattern["operands"].as_array().unwrap().contains(&instruction["operand"])
                    && instruction["addresses"] == pattern["addresses"]
            };
            for instruction in &report {
                assert!(patterns.iter().any(|it| fits(instruction, it)), "{gpu}: {instruction}");
            }
            for pattern in patterns {
                assert!(report.iter().any(|it| fits(it, pattern)), "{gpu} lacks {pattern}");
            }
        }
    }
}
