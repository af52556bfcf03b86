//! `--check`, under `launch`. Its tests under `run` are with ROCm's.

mod faults;
mod mutants;
mod reports;

use std::path::Path;

use serde_json::Value;

use crate::launch::Folder;
use crate::support::Outcome;

/// The arguments that `tests/faults/prelude.h` describes.
const ARGUMENTS: &str = "out:out.bin:i32:1024 in:in.bin i32:1024";

/// A finding's rule, and the lines of its sides.
pub type Found = (String, Vec<u64>);

/// The findings in a SARIF file.
pub fn findings(report: &Path) -> Vec<Found> {
    let report: Value = serde_json::from_slice(&std::fs::read(report).unwrap()).unwrap();
    let found = |result: &Value| {
        let sides = ["locations", "relatedLocations"].map(|key| &result[key][0]);
        let lines = sides.map(|side| side["physicalLocation"]["region"]["startLine"].as_u64());
        (result["ruleId"].as_str().unwrap().to_owned(), lines.into_iter().flatten().collect())
    };
    report["runs"][0]["results"].as_array().unwrap().iter().map(found).collect()
}

fn read_source(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/faults").join(name))
        .unwrap()
}

impl Folder {
    /// A folder with the files that the kernels of `tests/faults` need.
    fn for_faults() -> Self {
        let folder = Self::new();
        ["prelude.h", "prelude.s"].iter().for_each(|name| folder.write(name, read_source(name)));
        folder.write("in.bin", Vec::from_iter((1..=1024u32).flat_map(u32::to_le_bytes)));
        folder
    }

    fn check(&self, line: &str) -> (Outcome, Vec<Found>) {
        _ = std::fs::remove_file(self.path("report.sarif"));
        let outcome = self.launch(&format!("{line} --check --report report.sarif --timeout 100"));
        (outcome.reports(&["check: "]), findings(&self.path("report.sarif")))
    }
}
