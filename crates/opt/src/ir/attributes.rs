//! The attributes of an instruction, and the modifiers of assembly that they stand for.

use std::fmt;

use wavesmith_analysis::Tokens;

use super::split_list;

/// Keys that assembly spells otherwise. Any other key is its own modifier.
const RENAMED: [(&str, &str); 15] = [
    ("offset12", "offset"),
    ("reuseA", "matrix_a_reuse"),
    ("reuseB", "matrix_b_reuse"),
    ("fmtA", "matrix_a_fmt"),
    ("fmtB", "matrix_b_fmt"),
    ("scaleFmtA", "matrix_a_scale_fmt"),
    ("scaleFmtB", "matrix_b_scale_fmt"),
    ("rowMask", "row_mask"),
    ("bankMask", "bank_mask"),
    ("boundCtrl", "bound_ctrl"),
    ("negLo", "neg_lo"),
    ("negHi", "neg_hi"),
    ("inputPermute", ""),
    ("scaleStr", ""),
    ("negStr", ""),
];

/// Groups that are not modifiers.
const NOT_MODIFIERS: [&str; 6] =
    ["mod.memtoken", "mod.swait", "mod.waitalu", "mod.delayalu", "mod.comment", "mod.label"];

/// Keys and values as written, each with its group or an empty one.
#[derive(Clone, Debug, Default)]
pub(super) struct Attributes(Vec<(String, String, String)>);

impl Attributes {
    /// Reads the text between the outer braces.
    pub fn parse(text: &str) -> Result<Self, String> {
        let pair = |text: &str| match text.split_once('=') {
            Some((key, value)) => Ok(match (key.trim().to_owned(), value.trim()) {
                (key, name) if name.starts_with("MATRIX_") => (key, format!("\"{name}\"")),
                (key, value) => (key, value.to_owned()),
            }),
            None => Err(format!("expected 'name = value', not '{text}'")),
        };
        let mut all = Vec::new();
        for entry in split_list(text) {
            let (key, value) = pair(&entry)?;
            match value.strip_prefix('{').and_then(|it| it.strip_suffix('}')) {
                Some(group) => {
                    for entry in split_list(group) {
                        all.push(pair(&entry).map(|(name, value)| (key.clone(), name, value))?);
                    }
                }
                None => all.push((String::new(), key, value)),
            }
        }
        Ok(Self(all))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|it| it.1 == key).map(|it| it.2.trim_matches('"'))
    }

    pub fn number(&self, key: &str) -> Option<u16> {
        self.get(key)?.parse().ok()
    }

    pub fn set(&mut self, group: &str, key: &str, value: impl fmt::Display) {
        match self.0.iter_mut().find(|it| it.1 == key) {
            Some(entry) => entry.2 = value.to_string(),
            None => {
                let at =
                    self.0.iter().rposition(|it| it.0 == group).map_or(self.0.len(), |at| at + 1);
                self.0.insert(at, (group.into(), key.into(), value.to_string()));
            }
        }
    }

    pub fn token_numbers(&self) -> Vec<u32> {
        let list = self.get("tokens").unwrap_or_default().trim_matches(['[', ']']);
        list.split(',').filter_map(|it| it.trim().parse().ok()).collect()
    }

    pub fn tokens(&self) -> Tokens {
        self.token_numbers().into_iter().collect()
    }

    /// The modifiers, each after a space.
    pub fn modifiers(&self) -> String {
        let mut text = String::new();
        for (group, key, value) in &self.0 {
            let name = RENAMED.iter().find(|it| it.0 == key).map_or(key.as_str(), |it| it.1);
            let value = value.trim_matches('"');
            let is_mask = name.ends_with("_mask");
            let is_unset =
                matches!(value, "" | "false" | "[]" | "-1" | "NONE") || value == "0" && !is_mask;
            let is_other = group.is_empty() || NOT_MODIFIERS.iter().any(|it| group.starts_with(it));
            match (name, value) {
                _ if is_other
                    || is_unset
                    || matches!(name, "na" | "isDPP8")
                    || name.contains("_src") => {}
                ("dppCtrl", _) => text += " row_mirror",
                ("omod", _) => {
                    text += ["", " mul:2", " mul:4", " div:2"][value.parse().unwrap_or(0) & 3]
                }
                ("" | "text", _) => text += &format!(" {value}"),
                (_, "true") => text += &format!(" {name}"),
                _ => text += &format!(" {name}:{value}"),
            }
        }
        text
    }

    /// Records a modifier of assembly. Those that the IR has no key for go to `mod.asm` as text.
    pub fn add_modifier(&mut self, group: &str, modifier: &str) {
        const KEPT: [&str; 14] = [
            "offset", "offset0", "offset1", "offen", "idxen", "gds", "glc", "slc", "nt", "nv",
            "lds", "clamp", "scope", "th",
        ];
        let (name, value) = modifier.split_once(':').unwrap_or((modifier, "true"));
        let value = if value.starts_with(char::is_uppercase) {
            format!("\"{value}\"")
        } else {
            value.into()
        };
        match RENAMED[..7].iter().find(|it| it.1 == name).map(|it| it.0) {
            Some(key) if key.starts_with("reuse") => self.set("mod.mfma", key, value),
            Some(key) if key != "offset12" => self.set("mod.matrix_fmt", key, value),
            Some(key) if matches!(group, "mod.flat" | "mod.mubuf") => self.set(group, key, value),
            _ if KEPT.contains(&name) && !modifier.contains('(') => self.set(group, name, value),
            _ => {
                let text = format!("{} {modifier}", self.get("text").unwrap_or_default());
                self.set("mod.asm", "text", format!("\"{}\"", text.trim()));
            }
        }
    }
}

impl fmt::Display for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups = self.0.chunk_by(|a, b| a.0 == b.0).map(|group| {
            let pairs: Vec<String> =
                group.iter().map(|(_, key, value)| format!("{key} = {value}")).collect();
            match group[0].0.as_str() {
                "" => pairs.join(", "),
                name => format!("{name} = {{ {} }}", pairs.join(", ")),
            }
        });
        write!(f, "{{ {} }}", groups.collect::<Vec<_>>().join(", "))
    }
}
