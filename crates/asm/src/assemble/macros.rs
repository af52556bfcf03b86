//! Macros, repetitions and inclusions, with the limits that keep them finite.

use std::path::Path;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::conditions::Condition;
use super::lines::{Line, Lines, Origin};
use super::{Assembler, File};
use crate::cursor::{Cursor, Parsed, fault};

/// How deep macro calls, repetitions and inclusions may nest.
const MAX_NESTING: usize = 100;
/// How much text they may give in all.
const MAX_EXPANDED_BYTES: u64 = 256 << 20;
/// What each counts beyond its text, so that empty ones end too.
const EXPANSION_COST: u64 = 64;

struct Parameter {
    name: String,
    default: String,
    is_required: bool,
    takes_rest: bool,
}

pub struct Macro {
    parameters: Vec<Parameter>,
    body: String,
    origin: Origin,
}

#[derive(Default)]
pub struct Expansion {
    pub macros: FxHashMap<String, Rc<Macro>>,
    /// The statements whose text is being read, outermost first.
    pub callers: Vec<Origin>,
    /// `.exitm` was met.
    pub is_leaving: bool,
    pub conditions: Vec<Condition>,
    /// The number of macro calls so far, which is `\@`.
    calls: u64,
    spent: u64,
}

/// Takes one argument. Commas part arguments, and so do blanks that touch no operator.
fn argument<'a>(cursor: &mut Cursor<'a>) -> Parsed<&'a str> {
    let is_operator = |byte: u8| b"+-*/%~=|^&!<>".contains(&byte);
    let (text, mut depth, mut len) = (cursor.rest(), 0, 0);
    let bytes = text.as_bytes();
    while let Some(&byte) = bytes.get(len) {
        match byte {
            b'(' | b'[' => depth += 1,
            b')' | b']' => depth -= 1,
            b'"' => {
                let mut string = *cursor;
                string.at += len;
                string.string()?;
                len = text[..string.at - cursor.at].trim_end().len() - 1;
            }
            b',' if depth <= 0 => break,
            b' ' | b'\t' if depth <= 0 => {
                let blanks =
                    bytes[len..].iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
                if !is_operator(bytes[len - 1])
                    && !bytes.get(len + blanks).is_some_and(|&next| is_operator(next))
                {
                    break;
                }
                len += blanks - 1;
            }
            _ => {}
        }
        len += 1;
    }
    cursor.advance(len);
    let text = text[..len].trim_end();
    Ok(text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text))
}

/// Replaces each `\name` that `value` knows, and drops each `\()`. Gives up past `limit` bytes.
fn substitute<'a>(body: &str, limit: u64, value: impl Fn(&str) -> Option<&'a str>) -> String {
    let (mut text, mut rest) = (String::with_capacity(body.len()), body);
    while let Some((before, after)) = rest.split_once('\\').filter(|_| text.len() as u64 <= limit) {
        let len = if after.starts_with(['@', '+']) {
            1
        } else {
            after.bytes().take_while(|&byte| crate::cursor::is_name_byte(byte)).count()
        };
        let (replacement, len) = if after.starts_with("()") {
            ("", 2)
        } else {
            value(&after[..len]).map_or(("\\", 0), |value| (value, len))
        };
        text.extend([before, replacement]);
        rest = &after[len..];
    }
    text + rest
}

/// Takes the lines up to the directive that closes a block, which may hold others of its kind.
fn body<'a>(
    lines: &mut Lines<'a>,
    at: usize,
    openers: &[&str],
    closers: &[&str],
) -> Parsed<(&'a str, Origin)> {
    let (start, origin, mut depth) = (lines.at, lines.origin, 0);
    loop {
        let end = lines.at;
        let Some(line) = lines.next() else {
            return fault(at, format!("the block has no {}", closers[0]));
        };
        let mut cursor = Cursor::new(&line.code);
        if cursor.eat_one_of("", openers).is_some() {
            depth += 1;
        } else if cursor.eat_one_of("", closers).is_some() {
            if depth == 0 {
                return Ok((&lines.text[start..end], origin));
            }
            depth -= 1;
        }
    }
}

impl Assembler<'_> {
    /// Reads a directive that decides which text is read, or gives `None` if `name` is none.
    pub(super) fn control_directive(
        &mut self,
        name: &str,
        at: usize,
        cursor: &mut Cursor,
        line: &Line,
        lines: &mut Lines,
    ) -> Option<Parsed<()>> {
        Some(match name {
            ".macro" => self.define_macro(at, cursor, lines),
            ".purgem" => match cursor.name().and_then(|name| self.expansion.macros.remove(name)) {
                Some(_) => Ok(()),
                None => fault(at, "there is no such macro"),
            },
            ".exitm" if !self.expansion.callers.is_empty() => {
                self.expansion.is_leaving = true;
                Ok(())
            }
            ".exitm" | ".endm" | ".endmacro" | ".endr" => {
                fault(at, format!("{name} is outside any block"))
            }
            ".rept" | ".rep" | ".irp" | ".irpc" => self.repeat(name, at, cursor, line, lines),
            ".include" => self.include(at, cursor, line),
            _ => return self.condition(name, at, cursor, line),
        })
    }

    fn define_macro(&mut self, at: usize, cursor: &mut Cursor, lines: &mut Lines) -> Parsed<()> {
        let (body, origin) = body(lines, at, &[".macro"], &[".endm", ".endmacro"])?;
        let (name_at, name) = (cursor.at, cursor.symbol_name()?);
        let mut parameters = Vec::new();
        cursor.eat(b',');
        while !cursor.is_done() {
            let name = cursor.symbol_name()?.into_owned();
            let qualifier = match cursor.eat(b':') {
                true => Some(
                    cursor
                        .eat_one_of("", &["req", "vararg"])
                        .map_or_else(|| cursor.fail("expected req or vararg"), Ok)?,
                ),
                false => None,
            };
            let default = if cursor.eat(b'=') { argument(cursor)? } else { "" }.to_owned();
            parameters.push(Parameter {
                name,
                default,
                is_required: qualifier == Some(0),
                takes_rest: qualifier == Some(1),
            });
            cursor.eat(b',');
        }
        let definition = Rc::new(Macro { parameters, body: body.into(), origin });
        match self.expansion.macros.insert(name.to_string(), definition) {
            Some(_) => fault(name_at, format!("the macro `{name}` is already defined")),
            None => Ok(()),
        }
    }

    /// Counts `bytes` of expanded text, and stops everything at a limit.
    fn spend(&mut self, bytes: u64, at: usize) -> Parsed<()> {
        self.expansion.spent = self.expansion.spent.saturating_add(bytes);
        let excess = if self.expansion.callers.len() >= MAX_NESTING {
            format!("nest more than {MAX_NESTING} deep")
        } else if self.expansion.spent > MAX_EXPANDED_BYTES {
            format!("give more than {} MiB of text", MAX_EXPANDED_BYTES >> 20)
        } else {
            return Ok(());
        };
        self.is_stopped = true;
        fault(at, format!("macros, repetitions and inclusions {excess}"))
    }

    /// Reads text that `line` gave, and tells whether it got to the end without `.exitm`.
    fn expand(&mut self, line: &Line, read: impl FnOnce(&mut Self)) -> bool {
        let conditions = self.expansion.conditions.len();
        self.expansion.callers.push(line.origin);
        read(self);
        self.close_conditions(conditions);
        self.expansion.callers.pop();
        !std::mem::take(&mut self.expansion.is_leaving) && !self.is_stopped
    }

    pub(super) fn call(
        &mut self,
        called: &Macro,
        cursor: &mut Cursor,
        line: &Line,
        at: usize,
    ) -> Parsed<()> {
        let position =
            |name: &str| called.parameters.iter().position(|parameter| parameter.name == name);
        let mut values = vec![""; called.parameters.len()];
        let mut index = 0;
        while !cursor.is_done() {
            let mut named = *cursor;
            if let Some(name) = named.name().filter(|_| named.byte(1) != b'=' && named.eat(b'=')) {
                index = position(name).map_or_else(
                    || cursor.fail(format!("the macro has no parameter `{name}`")),
                    Ok,
                )?;
                *cursor = named;
            }
            let Some(parameter) = called.parameters.get(index) else {
                return cursor.fail("too many arguments for the macro");
            };
            values[index] =
                if parameter.takes_rest { cursor.take_rest() } else { argument(cursor)? };
            index += 1;
            cursor.eat(b',');
        }
        for (value, parameter) in
            values.iter_mut().zip(&called.parameters).filter(|(value, _)| value.is_empty())
        {
            if parameter.is_required {
                return cursor.fail(format!("the macro needs a value for `{}`", parameter.name));
            }
            *value = &parameter.default;
        }
        let mut digits = itoa::Buffer::new();
        let serial = digits.format(self.expansion.calls);
        self.expansion.calls += 1;
        let text = substitute(&called.body, MAX_EXPANDED_BYTES, |name| {
            if name == "@" { Some(serial) } else { position(name).map(|index| values[index]) }
        });
        self.spend(text.len().max(called.body.len()) as u64 + EXPANSION_COST, at)?;
        self.expand(line, |this| this.run(Lines::new(&text, called.origin)));
        Ok(())
    }

    fn repeat(
        &mut self,
        name: &str,
        at: usize,
        cursor: &mut Cursor,
        line: &Line,
        lines: &mut Lines,
    ) -> Parsed<()> {
        let (body, origin) = body(lines, at, &[".rept", ".rep", ".irp", ".irpc"], &[".endr"])?;
        let (mut parameter, mut values) = ("", Vec::new());
        let count = if name.starts_with(".irp") {
            parameter = cursor
                .name()
                .map_or_else(|| cursor.fail("expected the name of a parameter"), Ok)?;
            while cursor.eat(b',') || !cursor.is_done() {
                values.push(argument(cursor)?);
            }
            if name == ".irpc" {
                values = values.iter().flat_map(|word| word.split_inclusive(|_| true)).collect();
            }
            values.len().max(1) as u64
        } else {
            self.with_reader(cursor, |reader| reader.number_in(0..=i64::MAX))? as u64
        };
        cursor.expect_end()?;
        self.spend(count.saturating_mul(body.len() as u64 + EXPANSION_COST), at)?;
        for index in 0..count {
            let mut digits = itoa::Buffer::new();
            let (serial, value) =
                (digits.format(index), values.get(index as usize).copied().unwrap_or_default());
            let text = substitute(body, MAX_EXPANDED_BYTES, |name| match name {
                "+" => Some(serial),
                _ => (name == parameter && !name.is_empty()).then_some(value),
            });
            self.spend(text.len().saturating_sub(body.len()) as u64, at)?;
            if !self.expand(line, |this| this.run(Lines::new(&text, origin))) {
                break;
            }
        }
        Ok(())
    }

    fn include(&mut self, at: usize, cursor: &mut Cursor, line: &Line) -> Parsed<()> {
        let (name_at, name) = (cursor.at, String::from_utf8_lossy(&cursor.string()?).into_owned());
        let beside = self.files[line.origin.file as usize].path.parent();
        let directories = beside
            .into_iter()
            .chain([Path::new("")])
            .chain(self.options.include_directories.iter().map(AsRef::as_ref));
        let Some(path) =
            directories.map(|directory| directory.join(&name)).find(|path| path.exists())
        else {
            return fault(
                name_at,
                format!(
                    "cannot find {name:?} beside this file, in the working directory or in an include directory"
                ),
            );
        };
        let bytes = wavesmith_object::map_file(&path)
            .or_else(|error| fault(name_at, format!("cannot read {}: {error}", path.display())))?;
        // Opening a file takes as long as reading a page of text.
        self.spend(bytes.len() as u64 + 4096, at)?;
        let text = String::from_utf8_lossy(&bytes);
        let file = self.files.iter().position(|file| file.path == path).unwrap_or_else(|| {
            self.files.push(File { path, text: text.to_string().into(), line_starts: Vec::new() });
            self.files.len() - 1
        });
        self.expand(line, |this| this.run_file(&text, file as u32));
        Ok(())
    }
}
