//! The output of `llvm-tblgen --dump-json`, cut down to the fields that we read.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// Keeping every field would take many gigabytes.
const WANTED: &str = "A16 ArgVT AsmString AsmVariantName AssemblerCondDag \
    AssemblerMatcherPredicate Atomic BVH BaseOpcode Constraints Coordinates DecoderNamespace Defs \
    Features FromMnemonic G16 Gather4 Gradients Implies InOperandList Inst Instruction InstAlias \
    IsSingle LodOrClampOrMip MSAA MnemonicAlias Name NumExtraArgs Objects OperandType \
    OutOperandList Pfl Predicates PrintMethod Processor PseudoInstr RegClass ResultInst Size \
    TSFlags ToMnemonic Uses isAsmParserOnly isCodeGenOnly isPseudo mayLoad mayStore";

/// A TableGen value.
#[derive(Debug, Default)]
pub enum Init {
    /// `?`, or an expression that TableGen left unresolved.
    #[default]
    Unset,
    Int(i64),
    /// A string, or the name of a record.
    Text(Box<str>),
    List(Vec<Init>),
    /// One bit of a variable.
    Bit(Box<str>, u8),
    /// An operator and its arguments, each a list of a value and its name.
    Dag(Box<str>, Box<[Init]>),
}

impl Init {
    pub fn text(&self) -> &str {
        match self {
            Self::Text(text) | Self::Dag(text, _) => text,
            _ => "",
        }
    }

    /// The number, also when it is written as bits.
    pub fn int(&self) -> i64 {
        match self {
            Self::Int(value) => *value,
            _ => self.items().iter().rev().fold(0, |high, bit| high << 1 | bit.int()),
        }
    }

    pub fn items(&self) -> &[Init] {
        match self {
            Self::List(items) => items,
            Self::Dag(_, arguments) => arguments,
            _ => &[],
        }
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.items().iter().map(Self::text)
    }

    /// A dag's arguments with their names.
    pub fn arguments(&self) -> impl Iterator<Item = (&Init, &str)> {
        self.items().iter().map(|pair| (&pair.items()[0], pair.items()[1].text()))
    }
}

impl<'de> Deserialize<'de> for Init {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(InitVisitor)
    }
}

struct InitVisitor;

impl<'de> Visitor<'de> for InitVisitor {
    type Value = Init;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a TableGen value")
    }

    fn visit_unit<E>(self) -> Result<Init, E> {
        Ok(Init::Unset)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Init, E> {
        Ok(Init::Int(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Init, E> {
        Ok(Init::Int(value as i64))
    }

    fn visit_str<E>(self, text: &str) -> Result<Init, E> {
        Ok(Init::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Init, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(Init::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Init, A::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Object {
            def: Option<Box<str>>,
            var: Option<Box<str>>,
            index: u8,
            operator: Option<Init>,
            args: Box<[Init]>,
        }
        Ok(match Object::deserialize(MapAccessDeserializer::new(map))? {
            Object { def: Some(name), .. } => Init::Text(name),
            Object { var: Some(name), index, .. } => Init::Bit(name, index),
            Object { operator: Some(operator), args, .. } => {
                Init::Dag(operator.text().into(), args)
            }
            _ => Init::Unset,
        })
    }
}

/// A TableGen record. Index it by field name; a missing field is [`Init::Unset`].
#[derive(Default)]
pub struct Record(HashMap<&'static str, Init>);

impl Record {
    pub fn is(&self, field: &str) -> bool {
        self[field].int() != 0
    }
}

impl std::ops::Index<&str> for Record {
    type Output = Init;

    fn index(&self, field: &str) -> &Init {
        self.0.get(field).unwrap_or(&Init::Unset)
    }
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RecordVisitor)
    }
}

struct RecordVisitor;

impl<'de> Visitor<'de> for RecordVisitor {
    type Value = Record;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a TableGen record")
    }

    /// The dump's version number sits among the records.
    fn visit_u64<E>(self, _: u64) -> Result<Record, E> {
        Ok(Record::default())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Record, A::Error> {
        static NAMES: std::sync::LazyLock<std::collections::HashSet<&str>> =
            std::sync::LazyLock::new(|| WANTED.split_whitespace().collect());
        let mut record = Record::default();
        while let Some(key) = map.next_key::<&str>()? {
            match NAMES.get(key) {
                Some(name) => _ = record.0.insert(name, map.next_value()?),
                None => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(record)
    }
}

/// Every record, by name.
#[derive(Deserialize)]
pub struct Records(BTreeMap<String, Record>);

impl Records {
    pub fn read(path: &Path) -> Result<Self> {
        let context = || format!("cannot read {}", path.display());
        serde_json::from_str(&std::fs::read_to_string(path).with_context(context)?)
            .with_context(context)
    }

    /// The records that derive from `class`, with their names.
    pub fn instances(&self, class: &str) -> impl Iterator<Item = (&str, &Record)> {
        self["!instanceof"][class].texts().map(|name| (name, &self[name]))
    }
}

impl std::ops::Index<&str> for Records {
    type Output = Record;

    fn index(&self, name: &str) -> &Record {
        self.0.get(name).unwrap_or_else(|| panic!("the dump has no record {name:?}"))
    }
}
