//! One line of `slots.txt`. `crates/isa/src/slot.rs` explains the properties.

use std::collections::BTreeMap;
use std::fmt;

use crate::layout::{self, Bits};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    /// The role or field.
    pub name: &'static str,
    properties: BTreeMap<&'static str, String>,
}

impl Slot {
    pub fn operand(role: &'static str) -> Self {
        Self::new(role, "Operand", "Operand")
    }

    pub fn field(field: &'static str) -> Self {
        Self::new(field, "Field", "Modifier")
    }

    /// The word `off`, which stands for an absent operand.
    pub fn off() -> Self {
        Self::new("Off", "Absent", "Off")
    }

    /// An operand that nothing on the processor can fill, which rules its record out.
    pub fn impossible() -> Self {
        Self::new("Impossible", "Absent", "Off")
    }

    fn new(name: &'static str, kind: &str, syntax: &str) -> Self {
        let slot = Self { name, properties: BTreeMap::new() };
        slot.with("kind", kind).with("syntax", syntax)
    }

    pub fn with(mut self, key: &'static str, value: impl ToString) -> Self {
        self.properties.insert(key, value.to_string());
        self
    }

    pub fn with_some(self, key: &'static str, value: Option<impl ToString>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    pub fn without(mut self, keys: &[&str]) -> Self {
        self.properties.retain(|key, _| !keys.contains(key));
        self
    }

    /// The same register in another role.
    pub fn renamed(&self, role: &'static str) -> Self {
        Self { name: role, ..self.clone() }
    }

    pub fn at(self, bits: &Bits) -> Self {
        self.with_some("bits", (!bits.is_empty()).then(|| layout::spell(bits)))
    }

    pub fn get(&self, key: &str) -> &str {
        self.properties.get(key).map_or("", String::as_str)
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.get("kind"))?;
        let mut properties = self.properties.iter().filter(|property| *property.0 != "kind");
        properties.try_for_each(|(key, value)| write!(f, " {key}={value}"))
    }
}
