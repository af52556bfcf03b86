//! The directives that emit numbers, strings and padding.

use wavesmith_object::write::SectionKind;

use super::Assembler;
use super::lines::Line;
use super::link::{Fixup, Patch};
use crate::cursor::{Cursor, Parsed, fault};
use crate::symbols::Expr;

const S_NOP: u32 = 0xbf80_0000;
const MAX_ALIGNMENT_LOG: i64 = 24;

/// Whether `value` fits in so many bytes, with either sign.
pub fn fits(value: i64, bytes: u8) -> bool {
    bytes >= 8 || (-1 << (8 * bytes - 1)..1 << (8 * bytes)).contains(&value)
}

impl Assembler<'_> {
    /// Reads a data directive, or gives `None` if `name` is none.
    pub(super) fn data_directive(
        &mut self,
        name: &str,
        cursor: &mut Cursor,
        line: &Line,
    ) -> Option<Parsed<()>> {
        // Debug information refers to what only a compiler's own assembler defines.
        let is_dropped = self.sections.current().kind.is_none();
        let mut each = |item: &dyn Fn(&mut Self, &mut Cursor) -> Parsed<()>| {
            if is_dropped {
                cursor.take_rest();
            }
            while !cursor.is_done() {
                item(self, cursor)?;
                if !cursor.is_done() {
                    cursor.expect(b',')?;
                }
            }
            Ok(())
        };
        Some(match name {
            ".byte" => each(&|this, cursor| this.integer(cursor, line, 1)),
            ".short" | ".hword" | ".2byte" => each(&|this, cursor| this.integer(cursor, line, 2)),
            ".long" | ".int" | ".4byte" => each(&|this, cursor| this.integer(cursor, line, 4)),
            ".quad" | ".8byte" => each(&|this, cursor| this.integer(cursor, line, 8)),
            ".float" | ".single" => each(&|this, cursor| {
                this.float(cursor, |value| (value as f32).to_le_bytes().into())
            }),
            ".double" => {
                each(&|this, cursor| this.float(cursor, |value| value.to_le_bytes().into()))
            }
            ".ascii" => each(&|this, cursor| this.string(cursor, &[])),
            ".asciz" | ".string" => each(&|this, cursor| this.string(cursor, &[0])),
            ".uleb128" => each(&|this, cursor| this.leb128(cursor, false)),
            ".sleb128" => each(&|this, cursor| this.leb128(cursor, true)),
            ".zero" | ".space" | ".skip" => self.space(cursor),
            ".fill" => self.fill(cursor),
            ".org" => self.origin(cursor),
            ".align" | ".balign" => self.alignment(cursor, false, 1),
            ".balignw" => self.alignment(cursor, false, 2),
            ".balignl" => self.alignment(cursor, false, 4),
            ".p2align" => self.alignment(cursor, true, 1),
            ".p2alignw" => self.alignment(cursor, true, 2),
            ".p2alignl" => self.alignment(cursor, true, 4),
            _ => return None,
        })
    }

    pub(super) fn emit(&mut self, pattern: &[u8], count: i64, at: usize) -> Parsed<()> {
        self.sections.fill(pattern, count as u64).or_else(|message| fault(at, message))
    }

    /// The number after a comma, unless either is left out.
    pub(super) fn optional_number(
        &mut self,
        cursor: &mut Cursor,
        range: std::ops::RangeInclusive<i64>,
    ) -> Parsed<Option<i64>> {
        let is_given = cursor.eat(b',') && cursor.peek() != b',';
        is_given.then(|| self.with_reader(cursor, |reader| reader.number_in(range))).transpose()
    }

    fn integer(&mut self, cursor: &mut Cursor, line: &Line, bytes: u8) -> Parsed<()> {
        let at = cursor.at;
        self.symbols.here = self.sections.here();
        let value = match self.with_reader(cursor, |reader| reader.relocatable(false))? {
            (Expr::Number(value), None) if fits(value, bytes) => value,
            (Expr::Number(value), None) => {
                return fault(at, format!("{value} does not fit in {} bits", 8 * bytes));
            }
            (expr, specifier) => {
                self.sections.bytes().or_else(|message| fault(at, message))?;
                let (address, place) = (self.sections.here(), self.place(line, at));
                self.fixups.push(Fixup {
                    address,
                    patch: Patch::Data(bytes),
                    expr,
                    specifier,
                    place,
                });
                0
            }
        };
        self.emit(&value.to_le_bytes()[..bytes.into()], 1, at)
    }

    fn float(&mut self, cursor: &mut Cursor, bytes: fn(f64) -> Vec<u8>) -> Parsed<()> {
        let text = cursor.rest().split(',').next().unwrap_or_default();
        let value =
            text.trim().parse().or_else(|_| cursor.fail("expected a floating-point number"))?;
        self.emit(&bytes(value), 1, cursor.at)?;
        cursor.advance(text.len());
        Ok(())
    }

    fn string(&mut self, cursor: &mut Cursor, terminator: &[u8]) -> Parsed<()> {
        let at = cursor.at;
        self.emit(&[&cursor.string()?, terminator].concat(), 1, at)
    }

    fn leb128(&mut self, cursor: &mut Cursor, is_signed: bool) -> Parsed<()> {
        let (at, value) = (cursor.at, self.with_reader(cursor, |reader| reader.number())?);
        let mut rest = if is_signed { i128::from(value) } else { i128::from(value as u64) };
        loop {
            let is_last = if is_signed { (-64..64).contains(&rest) } else { rest < 128 };
            self.emit(&[rest as u8 & 0x7f | u8::from(!is_last) << 7], 1, at)?;
            if is_last {
                return Ok(());
            }
            rest >>= 7;
        }
    }

    fn count(&mut self, cursor: &mut Cursor) -> Parsed<i64> {
        self.with_reader(cursor, |reader| reader.number_in(0..=i64::MAX))
    }

    fn space(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let (at, count) = (cursor.at, self.count(cursor)?);
        let byte = self.optional_number(cursor, -128..=255)?.unwrap_or(0);
        self.emit(&[byte as u8], count, at)
    }

    fn fill(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let (at, count) = (cursor.at, self.count(cursor)?);
        let size = self.optional_number(cursor, 0..=8)?.unwrap_or(1);
        // As in other assemblers, the value has 32 bits whatever the size.
        let value =
            self.optional_number(cursor, i32::MIN.into()..=u32::MAX.into())?.unwrap_or(0) as u32;
        self.emit(&u64::from(value).to_le_bytes()[..size as usize], count, at)
    }

    fn origin(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let (at, here) = (cursor.at, self.sections.here());
        let offset = match self.with_reader(cursor, |reader| reader.expression())? {
            Expr::Number(offset) => offset,
            Expr::Address(address) if address.section == here.section => address.offset,
            _ => return fault(at, "expected a place in this section that is known here"),
        };
        let byte = self.optional_number(cursor, -128..=255)?.unwrap_or(0);
        if offset < here.offset {
            fault(at, ".org cannot move backwards")
        } else {
            self.emit(&[byte as u8], offset - here.offset, at)
        }
    }

    fn alignment(&mut self, cursor: &mut Cursor, is_log: bool, unit: usize) -> Parsed<()> {
        let at = cursor.at;
        let most = if is_log { MAX_ALIGNMENT_LOG } else { 1 << MAX_ALIGNMENT_LOG };
        let given = self.with_reader(cursor, |reader| reader.number_in(0..=most))? as u64;
        let alignment = if is_log { 1 << given } else { given.max(1) };
        if !alignment.is_power_of_two() {
            return fault(at, "the alignment must be a power of two");
        }
        let value = self.optional_number(cursor, i64::MIN..=i64::MAX)?;
        let limit = self.optional_number(cursor, 0..=i64::MAX)?;
        let size = self.sections.current().size();
        if limit.is_some_and(|limit| size.next_multiple_of(alignment) - size > limit as u64) {
            return Ok(());
        }
        self.align(alignment, value.map(i64::to_le_bytes).as_ref().map(|bytes| &bytes[..unit]), at)
    }

    /// Pads with `pattern`, which by default is `s_nop` in code and zeros elsewhere.
    pub(super) fn align(
        &mut self,
        alignment: u64,
        pattern: Option<&[u8]>,
        at: usize,
    ) -> Parsed<()> {
        let section = self.sections.current();
        section.alignment = section.alignment.max(alignment);
        let gap = (section.size().next_multiple_of(alignment) - section.size()) as i64;
        let default = if section.kind == Some(SectionKind::Code) { S_NOP } else { 0 }.to_le_bytes();
        let pattern = pattern.unwrap_or(&default);
        self.emit(&[0], gap % pattern.len() as i64, at)?;
        self.emit(pattern, gap / pattern.len() as i64, at)
    }
}
