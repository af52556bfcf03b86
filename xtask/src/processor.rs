//! LLVM's processors, and which records apply to each.

use std::collections::BTreeSet;

use crate::records::{Init, Record, Records};

/// The disassembler's tables, most specific first, each with the feature that enables it.
const NAMESPACES: &[(&str, &str)] = &[
    ("GFX10_B", "GFX10_BEncoding"),
    ("GFX950", "GFX950Insts"),
    ("GFX9_DL", "GFX9"),
    ("GFX940", "GFX940Insts"),
    ("GFX90A", "GFX90AInsts"),
    ("GFX8", "GFX9"),
    ("GFX9", "GFX9"),
    ("GFX10", "GFX10"),
    ("GFX1250", "GFX1250Insts"),
    ("GFX1250_FAKE16", "GFX1250Insts"),
    ("GFX12", "GFX12"),
    ("GFX12_FAKE16", "GFX12"),
    ("GFX12W64", "GFX12"),
    ("GFX11", "GFX11"),
    ("GFX11_FAKE16", "GFX11"),
    ("GFX11W64", "GFX11"),
    ("AMDGPU", "GFX9Insts"),
];

pub struct Processor<'a> {
    pub name: &'a str,
    /// Without their `Feature` prefix.
    features: BTreeSet<&'a str>,
}

impl<'a> Processor<'a> {
    /// Every processor from gfx9 on, oldest first.
    pub fn all(records: &'a Records) -> Vec<Self> {
        let mut all: Vec<_> = records
            .instances("Processor")
            .map(|(_, record)| Self::new(records, record))
            .filter(|processor| processor.has("GFX9Insts"))
            .collect();
        all.sort_by_key(|processor| {
            (!processor.has("GFX9"), processor.name.replace("generic", "").replace('-', ""))
        });
        all
    }

    fn new(records: &'a Records, record: &'a Record) -> Self {
        // We always decode 16-bit operands as halves of registers, as the hardware sees them.
        let mut features = BTreeSet::from(["RealTrue16Insts"]);
        let mut pending: Vec<_> = record["Features"].texts().collect();
        while let Some(feature) = pending.pop() {
            if features.insert(feature.trim_start_matches("Feature")) {
                pending.extend(records[feature]["Implies"].texts());
            }
        }
        Self { name: record["Name"].text(), features }
    }

    pub fn has(&self, feature: &str) -> bool {
        self.features.contains(feature)
    }

    /// Where the disassembler ranks `record`'s table, if it consults it at all.
    pub fn namespace_rank(&self, record: &Record) -> Option<usize> {
        let namespace = record["DecoderNamespace"].text();
        // These take over the opcodes of `v_mad_mix*`.
        if namespace == "GFX9_DL" && !self.has("FmaMixInsts") {
            return None;
        }
        NAMESPACES.iter().position(|&(name, feature)| name == namespace && self.has(feature))
    }

    /// Whether the predicates of `record` hold in wave32, and whether they hold in wave64.
    pub fn admits(&self, records: &Records, record: &Record) -> [bool; 2] {
        const SIZES: [&str; 2] = ["WavefrontSize32", "WavefrontSize64"];
        let has_both = !SIZES.iter().any(|size| self.has(size));
        SIZES.map(|size| {
            (has_both || self.has(size))
                && record["Predicates"]
                    .texts()
                    .map(|name| &records[name])
                    .filter(|predicate| predicate.is("AssemblerMatcherPredicate"))
                    .all(|predicate| self.holds(&predicate["AssemblerCondDag"], size))
        })
    }

    fn holds(&self, condition: &Init, wave_size: &str) -> bool {
        let mut terms = condition.arguments().map(|(term, _)| self.holds(term, wave_size));
        match condition.text().trim_start_matches("Feature") {
            "all_of" => terms.all(|holds| holds),
            "any_of" => terms.any(|holds| holds),
            "not" => !terms.all(|holds| holds),
            feature => feature == wave_size || self.has(feature),
        }
    }
}
