//! A code object's metadata: YAML in assembly, MessagePack in the file.

use rmpv::Value;
use saphyr_parser::{Event, Parser, ScalarStyle};

use crate::text::Text;

const MAX_DEPTH: usize = 32;

/// Keys whose values are text even where they look like a number or a truth value.
const TEXT_KEYS: [&str; 4] = [".name", ".symbol", ".type_name", ".device_enqueue_symbol"];

/// What the runtime needs to know of every kernel.
const KERNEL_KEYS: [&str; 10] = [
    ".name",
    ".symbol",
    ".kernarg_segment_size",
    ".group_segment_fixed_size",
    ".private_segment_fixed_size",
    ".kernarg_segment_align",
    ".wavefront_size",
    ".sgpr_count",
    ".vgpr_count",
    ".max_flat_workgroup_size",
];

/// What is wrong, at which line and column of the YAML, counted from 0.
pub struct Flaw {
    pub line: usize,
    pub column: usize,
    pub message: String,
}

fn integer(text: &str) -> Option<Value> {
    match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&text[2..], 16).ok().map(Value::from),
        [b'-', ..] => text.parse::<i64>().ok().map(Value::from),
        _ => text.parse::<u64>().ok().map(Value::from),
    }
}

/// The value of a scalar that has no quotes or tag, unless it is text.
fn plain(text: &str) -> Option<Value> {
    match text {
        "true" => Some(true.into()),
        "false" => Some(false.into()),
        "" | "~" => Some(Value::Nil),
        _ if text.starts_with(|first: char| first.is_ascii_digit() || first == '-') => {
            integer(text).or_else(|| text.parse::<f64>().ok().map(Value::from))
        }
        _ => None,
    }
}

/// A collection that is still open, with where it began.
struct Open {
    items: Vec<Value>,
    is_map: bool,
    start: (usize, usize),
}

impl Open {
    /// The key whose value comes next.
    fn key(&self) -> Option<&str> {
        self.items.last().filter(|_| self.is_map && self.items.len() % 2 == 1)?.as_str()
    }

    fn close(self) -> Result<Value, String> {
        if !self.is_map {
            return Ok(Value::Array(self.items));
        }
        let mut items = self.items.into_iter();
        let mut entries: Vec<_> = std::iter::from_fn(|| items.next().zip(items.next())).collect();
        entries.sort_by(|a, b| a.0.as_str().cmp(&b.0.as_str()));
        match entries.array_windows().find(|[a, b]| a.0 == b.0) {
            Some([(key, _), _]) => Err(format!("the key {key} is given twice")),
            None => Ok(Value::Map(entries)),
        }
    }
}

fn require(map: &Value, keys: &[&str], what: &str) -> Result<(), String> {
    keys.iter()
        .find(|&&key| map[key].is_nil())
        .map_or(Ok(()), |key| Err(format!("{what} needs `{key}`")))
}

/// Reads the text of an `.amdgpu_metadata` block.
pub fn parse(yaml: &str) -> Result<Value, Flaw> {
    let flaw = |(line, column): (usize, usize), message: String| Flaw {
        line: line.saturating_sub(1),
        column,
        message,
    };
    let mut open = vec![Open { items: Vec::new(), is_map: false, start: (1, 0) }];
    for event in Parser::new_from_str(yaml) {
        let (event, span) = event.map_err(|error| {
            flaw(
                (error.marker().line(), error.marker().col()),
                format!("bad YAML: {}", error.info()),
            )
        })?;
        let start = (span.start.line(), span.start.col());
        let value = match event {
            Event::SequenceStart(..) | Event::MappingStart(..) if open.len() > MAX_DEPTH => {
                return Err(flaw(
                    start,
                    format!("the metadata is nested more than {MAX_DEPTH} deep"),
                ));
            }
            Event::SequenceStart(..) | Event::MappingStart(..) => {
                open.push(Open {
                    items: Vec::new(),
                    is_map: matches!(event, Event::MappingStart(..)),
                    start,
                });
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let closed = open.pop().expect("YAML closes only what it opened");
                let start = closed.start;
                let is_kernel = open.len() == 3 && open[1].key() == Some("amdhsa.kernels");
                let checked = |value| {
                    if is_kernel {
                        require(&value, &KERNEL_KEYS, "a kernel").map(|()| value)
                    } else {
                        Ok(value)
                    }
                };
                closed.close().and_then(checked).map_err(|message| flaw(start, message))?
            }
            Event::Scalar(text, style, _, tag) => {
                let is_text = style != ScalarStyle::Plain
                    || tag.is_some_and(|tag| tag.suffix == "str")
                    || open.last().and_then(Open::key).is_some_and(|key| TEXT_KEYS.contains(&key));
                (!is_text)
                    .then(|| plain(&text))
                    .flatten()
                    .unwrap_or_else(|| text.into_owned().into())
            }
            Event::Alias(_) => return Err(flaw(start, "metadata cannot use YAML aliases".into())),
            _ => continue,
        };
        open.last_mut().expect("the outermost stays open").items.push(value);
    }
    let document = open.swap_remove(0).items.into_iter().next().unwrap_or(Value::Nil);
    require(&document, &["amdhsa.version", "amdhsa.kernels"], "the metadata")
        .map_err(|message| flaw((1, 0), message))?;
    Ok(document)
}

pub fn to_note(document: &Value) -> Vec<u8> {
    let mut note = Vec::new();
    rmpv::encode::write_value(&mut note, document).expect("a vector takes any write");
    note
}

pub fn from_note(mut note: &[u8]) -> Result<Value, rmpv::decode::Error> {
    rmpv::decode::read_value_with_max_depth(&mut note, 2 * MAX_DEPTH)
}

fn print_text(out: &mut Text, text: &str) {
    let is_word = text
        .starts_with(|first: char| first.is_ascii_alphabetic() || matches!(first, '_' | '.'))
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-$".contains(&byte));
    // YAML 1.1, which LLVM follows, has more words for truth values, and for floats.
    let is_special = ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "inf", "nan"]
        .iter()
        .any(|word| word.eq_ignore_ascii_case(text));
    if is_word && !is_special && !text.starts_with(".end_") {
        out.put(text);
        return;
    }
    out.put(if is_special || plain(text).is_some() { "!str \"" } else { "\"" });
    for character in text.chars() {
        match character {
            '"' | '\\' => write!(out, "\\{character}"),
            ' '..='~' => write!(out, "{character}"),
            _ => write!(out, "\\U{:08x}", u32::from(character)),
        }
    }
    out.put("\"");
}

/// Writes `value` as YAML and ends the line. The line so far is `indent` wide.
pub fn print(out: &mut Text, value: &Value, indent: usize) {
    let new_line = |out: &mut Text, index: usize| {
        out.0.resize(out.0.len() + if index == 0 { 0 } else { indent }, b' ')
    };
    let is_block = |value: &Value| {
        value.as_map().is_some_and(|map| !map.is_empty())
            || value.as_array().is_some_and(|array| !array.is_empty())
    };
    match value {
        Value::Map(entries) if is_block(value) => {
            for (index, (key, value)) in entries.iter().enumerate() {
                new_line(out, index);
                print_text(out, &key.as_str().map_or_else(|| key.to_string(), String::from));
                if is_block(value) {
                    write!(out, ":\n{:1$}", "", indent + 2)
                } else {
                    write!(out, ": ")
                }
                print(out, value, indent + 2);
            }
        }
        Value::Array(items) if is_block(value) => {
            for (index, item) in items.iter().enumerate() {
                new_line(out, index);
                print(out.put("- "), item, indent + 2);
            }
        }
        _ => {
            match value {
                Value::String(text) => print_text(out, &String::from_utf8_lossy(text.as_bytes())),
                Value::Nil => write!(out, "~"),
                Value::F64(float) => write!(out, "{float:?}"),
                _ => write!(out, "{value}"),
            }
            out.put("\n");
        }
    }
}
