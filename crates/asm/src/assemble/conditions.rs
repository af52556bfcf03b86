//! `.if` and its relatives.

use super::lines::Line;
use super::macros::Expansion;
use super::{Assembler, Place};
use crate::cursor::{Cursor, Parsed, fault};

/// An open `.if`.
pub struct Condition {
    is_active: bool,
    /// A branch has been taken, or none may be.
    is_settled: bool,
    has_else: bool,
    place: Place,
}

impl Expansion {
    #[inline]
    pub fn is_skipping(&self) -> bool {
        self.conditions.last().is_some_and(|condition| !condition.is_active)
    }
}

impl Assembler<'_> {
    /// Passes over a line of a branch that is not taken.
    pub(super) fn skip(&mut self, cursor: &mut Cursor, line: &Line) -> Parsed<()> {
        let at = cursor.at;
        let name = (cursor.peek() == b'.').then(|| cursor.name()).flatten();
        let outcome =
            name.and_then(|name| self.condition(&name.to_ascii_lowercase(), at, cursor, line));
        if outcome.is_some() && !self.expansion.is_skipping() {
            self.record(|| super::StatementKind::Directive);
        }
        cursor.take_rest();
        outcome.unwrap_or(Ok(()))
    }

    /// Reads a conditional directive, or gives `None` if `name` is none.
    pub(super) fn condition(
        &mut self,
        name: &str,
        at: usize,
        cursor: &mut Cursor,
        line: &Line,
    ) -> Option<Parsed<()>> {
        let test = match name {
            ".else" | ".elseif" | ".endif" => {
                let Some(open) = self
                    .expansion
                    .conditions
                    .last_mut()
                    .filter(|open| !open.has_else || name == ".endif")
                else {
                    return Some(fault(at, format!("{name} has no .if")));
                };
                (open.has_else, open.is_active) = (name == ".else", !open.is_settled);
                if name == ".endif" {
                    self.expansion.conditions.pop();
                }
                if name != ".elseif" {
                    return Some(Ok(()));
                }
                ""
            }
            _ => {
                const TESTS: [&str; 16] = [
                    "", "ne", "eq", "gt", "ge", "lt", "le", "def", "ndef", "notdef", "b", "nb",
                    "c", "nc", "eqs", "nes",
                ];
                let test = name.strip_prefix(".if").filter(|test| TESTS.contains(test))?;
                let (is_settled, place) = (self.expansion.is_skipping(), self.place(line, at));
                self.expansion.conditions.push(Condition {
                    is_active: false,
                    is_settled,
                    has_else: false,
                    place,
                });
                test
            }
        };
        let holds = if self.expansion.conditions.last()?.is_settled {
            Ok((cursor.take_rest(), false).1)
        } else {
            self.holds(test, cursor)
        };
        let open = self.expansion.conditions.last_mut()?;
        open.is_active = matches!(holds, Ok(true));
        // After a bad condition, either branch would only bring more errors.
        open.is_settled |= !matches!(holds, Ok(false));
        Some(holds.map(drop))
    }

    fn holds(&mut self, test: &str, cursor: &mut Cursor) -> Parsed<bool> {
        Ok(match test {
            "def" | "ndef" | "notdef" => {
                self.symbols.is_defined(&cursor.symbol_name()?) == (test == "def")
            }
            "b" | "nb" => cursor.take_rest().is_empty() == (test == "b"),
            "c" | "nc" => {
                let Some((left, right)) = cursor.take_rest().split_once(',') else {
                    return cursor.fail("expected `,`");
                };
                (left.trim() == right.trim()) == (test == "c")
            }
            "eqs" | "nes" => {
                let left = cursor.string()?;
                cursor.expect(b',')?;
                (left == cursor.string()?) == (test == "eqs")
            }
            _ => {
                let value = self.with_reader(cursor, |reader| reader.number())?;
                match test {
                    "eq" => value == 0,
                    "gt" => value > 0,
                    "ge" => value >= 0,
                    "lt" => value < 0,
                    "le" => value <= 0,
                    _ => value != 0,
                }
            }
        })
    }

    /// Ends the conditions past the first `count`, which is an error unless reading was cut short.
    pub(super) fn close_conditions(&mut self, count: usize) {
        for open in self.expansion.conditions.split_off(count.min(self.expansion.conditions.len()))
        {
            if !self.is_stopped && !self.expansion.is_leaving {
                self.report_later(open.place, "the condition has no .endif".into());
            }
        }
    }
}
