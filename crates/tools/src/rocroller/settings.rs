//! rocRoller's settings, whose names are the same in its YAML files and on its command line.

use std::fmt::Display;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use saphyr_parser::{Event, Parser};

/// The part of a YAML file that a setting is written in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Group {
    /// The kernel.
    Solution,
    /// A mapping within the solution.
    Within(&'static str),
    /// The sizes and factors.
    Problem,
    /// Older settings and shorthands, which are read and never written.
    Other,
}

use Group::*;

/// Settings with their defaults. Brackets mark lists, and `true` or `false` switches.
#[rustfmt::skip]
pub const SETTINGS: &[(Group, &[(&str, &str)])] = &[
    (Within("architecture"), &[("ArchString", "gfxunknown"), ("Xnack", "false"), ("Sramecc", "false")]),
    (Solution, &[
        ("mac_m", "64"), ("mac_n", "64"), ("mac_k", "64"),
        ("wave_m", "-1"), ("wave_n", "-1"), ("wave_k", "-1"), ("wave_b", "-1"),
        ("workgroup_size_x", "128"), ("workgroup_size_y", "2"), ("workgroupMappingDim", "-1"),
        ("workgroupRemapXCC", "false"), ("workgroupRemapXCCValue", "-1"),
        ("load_A", "BufferToLDSViaVGPR"), ("load_B", "BufferToLDSViaVGPR"),
        ("padLDS_A", "[0, 0]"), ("padLDS_B", "[0, 0]"), ("store", "VGPRToGlobalMemoryViaLDSWithBuffer"),
        ("prefetch", "false"), ("prefetchInFlight", "0"), ("prefetchLDSFactor", "0"),
        ("prefetchMixMemOps", "false"), ("betaInFma", "true"), ("scheduler", "Priority"),
        ("schedulerCost", "LinearWeighted"), ("tailLoops", "true"), ("streamK", "None"),
        ("loadScale_A", "BufferToVGPR"), ("loadScale_B", "BufferToVGPR"), ("swizzleScale", "false"),
        ("prefetchScale", "false"),
    ]),
    (Within("types"), &[
        ("trans_A", "N"), ("trans_B", "N"), ("type_A", "float"), ("type_B", "float"),
        ("type_C", "float"), ("type_D", "float"), ("type_acc", "float"),
        ("scale_A", "None"), ("scaleType_A", "None"), ("scale_B", "None"), ("scaleType_B", "None"),
        ("scaleBlockSize", "0"), ("scalePreTileA", "[]"), ("scalePreTileB", "[]"),
        ("scaleShuffleTileA", "[]"), ("scaleShuffleTileB", "[]"), ("scaleSkipPermlane", "None"),
        ("pretileA", "[]"), ("pretileB", "[]"),
    ]),
    (Within("swizzleTileSize"), &[("m", "0"), ("k", "0"), ("n", "0"), ("l", "0")]),
    (Problem, &[
        ("M", "3072"), ("N", "4096"), ("K", "4096"), ("alpha", "2"), ("beta", "0.5"),
        ("scaleValue_A", "1"), ("scaleValue_B", "1"), ("workgroupMappingValue", "-1"),
    ]),
    (Other, &[
        ("numWGs", "0"), ("pretileScale", "false"), ("workgroup_cluster_size_x", "0"),
        ("workgroup_cluster_size_y", "0"), ("workgroup_cluster_size_z", "0"), ("no-check", "false"),
        ("unroll_x", "0"), ("unroll_y", "0"), ("matchMemoryAccess", "true"), ("version", ""),
        ("loadLDSScale_A", "false"), ("loadLDSScale_B", "false"), ("mxlds", ""), ("mxd2lds", ""), ("sts", ""),
        ("initMode_A", ""), ("initMode_B", ""), ("initMode_C", ""), ("device", "0"),
        ("num_warmup", "3"), ("num_outer", "5"), ("num_inner", "2"),
    ]),
    (Other, SHORTHANDS),
];

/// Those that [`Settings::set`] turns into others.
#[rustfmt::skip]
const SHORTHANDS: &[(&str, &str)] = &[
    ("arch", ""), ("wgts", ""), ("mi", ""), ("wgs", ""), ("hgemm", "false"), ("lds", ""), ("d2lds", ""),
    ("loadLDS_A", "true"), ("loadLDS_B", "true"), ("storeLDS_D", "true"), ("direct2LDS_A", "false"),
    ("direct2LDS_B", "false"), ("streamKTwoTile", "false"), ("workgroupMapping", "[-1, -1]"),
];

/// The shorthands for several numbers, and the settings that they stand for.
pub const COMPOUNDS: [(&str, &[&str]); 4] = [
    ("wgts", &["mac_m", "mac_n", "mac_k"]),
    ("mi", &["wave_m", "wave_n", "wave_k", "wave_b"]),
    ("wgs", &["workgroup_size_x", "workgroup_size_y"]),
    ("workgroupMapping", &["workgroupMappingDim", "workgroupMappingValue"]),
];

/// The name and the default of the setting that `name` means, in any letter case.
pub fn lookup(name: &str) -> Option<(&'static str, &'static str)> {
    // From the back, since the problem's M, N and K are spelt like the scales' tile.
    let mut all = SETTINGS.iter().rev().flat_map(|group| group.1);
    all.find(|setting| setting.0.eq_ignore_ascii_case(name)).copied()
}

fn truth(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" | "on" | "yes" => Some(true),
        "false" | "0" | "off" | "no" => Some(false),
        _ => None,
    }
}

/// The values that were given, the latest last. Lists are joined by commas.
#[derive(Clone, Default)]
pub struct Settings(Vec<(&'static str, String)>);

impl Settings {
    /// The value of a setting that [`SETTINGS`] lists.
    pub fn text(&self, name: &str) -> &str {
        let given = self.0.iter().rfind(|it| it.0 == name).map(|it| it.1.as_str());
        given.unwrap_or_else(|| lookup(name).expect("it is listed").1.trim_matches(['[', ']']))
    }

    pub(super) fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        let text = self.text(name);
        text.parse().map_err(|error| anyhow!("{name} cannot be {text:?}: {error}"))
    }

    /// A number for which 0 or -1 leave the choice to the generator.
    pub(super) fn positive(&self, name: &str) -> Result<Option<u32>> {
        let is_left = ["0", "-1"].contains(&self.text(name));
        if is_left { Ok(None) } else { self.get(name).map(Some) }
    }

    /// Whether a switch is.
    pub fn is_on(&self, name: &str) -> bool {
        truth(self.text(name)) == Some(true)
    }

    /// The meaning of the word that a setting has.
    pub(super) fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text(name);
        let found = choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(text));
        let words: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        found
            .map(|it| it.1)
            .with_context(|| format!("{name} cannot be {text:?}: expected {}", words.join(", ")))
    }

    /// Takes a setting or a shorthand.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let (name, default) =
            lookup(name).with_context(|| format!("there is no setting {name:?}"))?;
        let is_on = truth(value) == Some(true);
        let is_switch = ["true", "false"].contains(&default);
        ensure!(
            !is_switch || truth(value).is_some(),
            "{name} cannot be {value:?}: expected true or false"
        );
        let is_plain =
            |it: char| it.is_ascii_alphanumeric() || " _.,+-/()".contains(it) || name == "arch";
        ensure!(value.chars().all(is_plain), "{name} cannot be {value:?}");
        let (load, has) =
            (|side| format!("load_{side}"), |side| value.to_ascii_uppercase().contains(side));
        match name {
            "arch" => self.set("ArchString", value.split(':').next().unwrap_or(value))?,
            "hgemm" if is_on => ["type_A", "type_B", "type_C", "type_D"]
                .iter()
                .try_for_each(|it| self.set(it, "half"))?,
            "lds" => {
                for (side, name) in [('A', "loadLDS_A"), ('B', "loadLDS_B"), ('D', "storeLDS_D")] {
                    self.set(name, &has(side).to_string())?;
                }
            }
            "d2lds" => ['A', 'B']
                .into_iter()
                .filter(|&it| has(it))
                .try_for_each(|it| self.set(&load(it), "BufferToLDS"))?,
            "loadLDS_A" | "loadLDS_B" | "direct2LDS_A" | "direct2LDS_B" => {
                let setting = load(if name.ends_with('A') { 'A' } else { 'B' });
                match (name.starts_with("direct"), is_on) {
                    (true, true) => self.set(&setting, "BufferToLDS")?,
                    (false, _) if self.text(&setting) != "BufferToLDS" => self
                        .set(&setting, if is_on { "BufferToLDSViaVGPR" } else { "BufferToVGPR" })?,
                    _ => {}
                }
            }
            "storeLDS_D" => self.set(
                "store",
                &format!("VGPRToGlobalMemory{}WithBuffer", if is_on { "ViaLDS" } else { "" }),
            )?,
            "streamK" if truth(value).is_some() => {
                self.set(name, if is_on { "Standard" } else { "None" })?
            }
            "streamKTwoTile" if is_on => self.set("streamK", "TwoTile")?,
            _ => match COMPOUNDS.iter().find(|compound| compound.0 == name) {
                Some((_, parts)) => {
                    let numbers: Vec<_> = value.split(['x', 'X', ',']).map(str::trim).collect();
                    let is_whole =
                        numbers.len() == parts.len() || name == "mi" && numbers.len() == 3;
                    ensure!(
                        is_whole,
                        "{name} cannot be {value:?}: it stands for {}",
                        parts.join(", ")
                    );
                    parts
                        .iter()
                        .zip(numbers)
                        .try_for_each(|(part, number)| self.set(part, number))?
                }
                None => {
                    self.0.push((name, if is_switch { is_on.to_string() } else { value.into() }))
                }
            },
        }
        Ok(())
    }

    /// Takes the settings of a YAML file.
    pub fn read(&mut self, yaml: &str) -> Result<()> {
        const MAX_DEPTH: usize = 4;
        let (mut sections, mut key, mut list) = (Vec::new(), None::<String>, None::<Vec<String>>);
        for event in Parser::new_from_str(yaml.trim_start_matches('\u{feff}')) {
            let (event, span) = event?;
            let place = || format!("line {}", span.start.line());
            match (event, &mut list, &key) {
                (Event::MappingStart(..), None, _) if sections.len() < MAX_DEPTH => {
                    sections.push(key.take().unwrap_or_default());
                }
                (Event::MappingEnd, ..) => drop(sections.pop()),
                (Event::SequenceStart(..), None, Some(_)) => list = Some(Vec::new()),
                (Event::Scalar(item, ..), Some(list), _) => list.push(item.into()),
                (Event::Scalar(name, ..), None, None) if !sections.is_empty() => {
                    key = Some(name.into())
                }
                (
                    Event::StreamStart
                    | Event::StreamEnd
                    | Event::DocumentStart(_)
                    | Event::DocumentEnd,
                    ..,
                ) => {}
                (event, ..) => {
                    let value = match event {
                        Event::Scalar(value, ..) if key.is_some() => value.into(),
                        Event::SequenceEnd => list.take().unwrap_or_default().join(", "),
                        _ => bail!(
                            "{}: expected a setting's name, a value or a list of values",
                            place()
                        ),
                    };
                    let name = key.take().unwrap_or_default();
                    if sections.last().is_none_or(|it| it != "swizzleTileSize") {
                        self.set(&name, &value).with_context(place)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// A YAML file with the groups that `is_wanted`.
    pub fn write(&self, is_wanted: impl Fn(Group) -> bool) -> String {
        let mut yaml = String::from("---\n");
        for &(group, settings) in SETTINGS.iter().filter(|it| is_wanted(it.0)) {
            let mut indent = "";
            if let Within(section) = group {
                yaml += &format!("{section}:\n");
                indent = "  ";
            }
            for &(name, default) in settings {
                let value =
                    if group == Within("swizzleTileSize") { default } else { self.text(name) };
                let (open, close) = if default.starts_with('[') { ("[", "]") } else { ("", "") };
                yaml += &format!("{indent}{name}: {open}{value}{close}\n");
            }
        }
        yaml + "...\n"
    }
}
