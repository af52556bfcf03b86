//! Expressions, with the GNU assembler's operators and precedence.

use std::ops::RangeInclusive;

use wavesmith_isa::{Feature, Generation};

use crate::cursor::{Cursor, Parsed, fault, is_name_byte};
use crate::symbols::{Expr, Symbols};

const MAX_NESTING: u32 = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    LogicalOr,
    LogicalAnd,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Or,
    OrNot,
    Xor,
    And,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    Max,
    Min,
    AlignTo,
}

impl Operator {
    /// The operator at the cursor, with its length and precedence.
    #[inline]
    fn at(cursor: &Cursor) -> Option<(Self, usize, u8)> {
        use Operator::*;
        Some(match (cursor.peek(), cursor.byte(1)) {
            (b'+', _) => (Add, 1, 4),
            (b'-', _) => (Subtract, 1, 4),
            (b'*', _) => (Multiply, 1, 6),
            (b'/', _) => (Divide, 1, 6),
            (b'%', _) => (Remainder, 1, 6),
            (b'|', b'|') => (LogicalOr, 2, 1),
            (b'|', _) => (Or, 1, 5),
            (b'&', b'&') => (LogicalAnd, 2, 2),
            (b'&', _) => (And, 1, 5),
            (b'^', _) => (Xor, 1, 5),
            (b'=', b'=') => (Equal, 2, 3),
            (b'!', b'=') | (b'<', b'>') => (NotEqual, 2, 3),
            (b'!', _) => (OrNot, 1, 5),
            (b'<', b'<') => (ShiftLeft, 2, 6),
            (b'<', b'=') => (LessOrEqual, 2, 3),
            (b'<', _) => (Less, 1, 3),
            (b'>', b'>') => (ShiftRight, 2, 6),
            (b'>', b'=') => (GreaterOrEqual, 2, 3),
            (b'>', _) => (Greater, 1, 3),
            _ => return None,
        })
    }

    #[inline]
    pub fn apply(self, a: i64, b: i64) -> Result<i64, &'static str> {
        use Operator::*;
        // A comparison that holds is all ones.
        let truth = |holds: bool| -i64::from(holds);
        let shift = u32::try_from(b).unwrap_or(u32::MAX);
        Ok(match self {
            Divide | Remainder | AlignTo if b == 0 => return Err("division by zero"),
            LogicalOr => (a != 0 || b != 0).into(),
            LogicalAnd => (a != 0 && b != 0).into(),
            Equal => truth(a == b),
            NotEqual => truth(a != b),
            Less => truth(a < b),
            LessOrEqual => truth(a <= b),
            Greater => truth(a > b),
            GreaterOrEqual => truth(a >= b),
            Add => a.wrapping_add(b),
            Subtract => a.wrapping_sub(b),
            Or => a | b,
            OrNot => a | !b,
            Xor => a ^ b,
            And => a & b,
            Multiply => a.wrapping_mul(b),
            Divide => a.wrapping_div(b),
            Remainder => a.wrapping_rem(b),
            ShiftLeft => a.unbounded_shl(shift),
            ShiftRight => (a as u64).unbounded_shr(shift) as i64,
            Max => a.max(b),
            Min => a.min(b),
            AlignTo => (a as u64).div_ceil(b as u64).wrapping_mul(b as u64) as i64,
        })
    }
}

/// How an address becomes the bits of a literal or of data: the `@rel32@lo` after a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Specifier {
    /// The distance from the bits themselves, shifted right so far.
    Relative(u32),
    /// The same, to an entry of the global offset table that holds the address.
    Indirect(u32),
    /// The address where the code is loaded.
    Absolute(u32),
}

const SPECIFIERS: [(&str, Specifier); 9] = [
    ("@rel32@lo", Specifier::Relative(0)),
    ("@rel32@hi", Specifier::Relative(32)),
    ("@rel64", Specifier::Relative(0)),
    ("@gotpcrel32@lo", Specifier::Indirect(0)),
    ("@gotpcrel32@hi", Specifier::Indirect(32)),
    ("@gotpcrel", Specifier::Indirect(0)),
    ("@abs32@lo", Specifier::Absolute(0)),
    ("@abs32@hi", Specifier::Absolute(32)),
    ("@abs64", Specifier::Absolute(0)),
];

/// A cursor that can read expressions.
pub struct Reader<'a, 's> {
    pub cursor: Cursor<'a>,
    pub symbols: &'s mut Symbols,
    /// The specifier met since [`Reader::relocatable`] began.
    specifier: Option<Specifier>,
    nesting: u32,
}

impl<'a> std::ops::Deref for Reader<'a, '_> {
    type Target = Cursor<'a>;

    #[inline]
    fn deref(&self) -> &Cursor<'a> {
        &self.cursor
    }
}

impl std::ops::DerefMut for Reader<'_, '_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.cursor
    }
}

impl<'a, 's> Reader<'a, 's> {
    #[inline]
    pub fn new(cursor: Cursor<'a>, symbols: &'s mut Symbols) -> Self {
        Self { cursor, symbols, specifier: None, nesting: 0 }
    }

    /// An expression whose value must be known here.
    #[inline]
    pub fn number(&mut self) -> Parsed<i64> {
        let at = self.at;
        let expr = self.expression()?;
        match self.symbols.evaluate(expr) {
            Ok(Expr::Number(value)) => Ok(value),
            Ok(_) => fault(at, "expected a number, not an address"),
            Err(unknown) => fault(at, self.symbols.explain(unknown)),
        }
    }

    /// Likewise, for a value that must lie in `range`.
    #[inline]
    pub fn number_in(&mut self, range: RangeInclusive<i64>) -> Parsed<i64> {
        let (at, value) = (self.at, self.number()?);
        match range.contains(&value) {
            true => Ok(value),
            false => fault(
                at,
                format!("expected a value from {} to {}, not {value}", range.start(), range.end()),
            ),
        }
    }

    /// `[a,b,c]`, packed `bits` bits apiece with the first lowest, and how many there are.
    pub fn packed_list(&mut self, bits: u32, counts: RangeInclusive<u32>) -> Parsed<(i64, u32)> {
        let (mut packed, mut count) = (0, 0);
        self.expect(b'[')?;
        loop {
            packed |= self.number_in(0..=(1 << bits) - 1)? << (count * bits);
            count += 1;
            if count == *counts.end() || counts.contains(&count) && self.peek() == b']' {
                return self.expect(b']').map(|()| (packed, count));
            }
            self.expect(b',')?;
        }
    }

    #[inline]
    pub fn expression(&mut self) -> Parsed<Expr> {
        let at = self.at;
        match self.relocatable(false)? {
            (expr, None) => Ok(expr),
            _ => fault(at, "a relocation specifier is not allowed here"),
        }
    }

    /// An expression that may have a specifier. Between the bars of an absolute value, only a
    /// single term can stand.
    #[inline]
    pub fn relocatable(&mut self, is_single_term: bool) -> Parsed<(Expr, Option<Specifier>)> {
        let first = self.term()?;
        let expr = if is_single_term || Operator::at(self).is_none() {
            first
        } else {
            self.operations(first, 0)?
        };
        Ok((expr, self.specifier.take()))
    }

    fn operations(&mut self, mut left: Expr, floor: u8) -> Parsed<Expr> {
        while let Some((operator, len, precedence)) =
            Operator::at(self).filter(|found| found.2 > floor)
        {
            let at = self.at;
            self.advance(len);
            let right = self.term()?;
            let right = self.operations(right, precedence)?;
            left =
                self.symbols.binary(operator, left, right).or_else(|reason| fault(at, reason))?;
        }
        Ok(left)
    }

    pub fn combine(&mut self, operator: Operator, left: Expr, right: Expr) -> Parsed<Expr> {
        self.symbols.binary(operator, left, right).or_else(|reason| self.fail(reason))
    }

    #[inline]
    fn term(&mut self) -> Parsed<Expr> {
        // Most terms are a few decimal digits.
        let (mut value, mut len) = (0, 0);
        while len < 18 && self.byte(len).is_ascii_digit() {
            value = value * 10 + i64::from(self.byte(len) - b'0');
            len += 1;
        }
        if len > 0 && !is_name_byte(self.byte(len)) && (len == 1 || self.peek() != b'0') {
            self.advance(len);
            return Ok(Expr::Number(value));
        }
        if len > 0 {
            return self.integer();
        }
        self.nesting += 1;
        let term = match self.nesting > MAX_NESTING {
            true => self.fail(format!("the expression is nested more than {MAX_NESTING} deep")),
            false => self.compound_term(),
        };
        self.nesting -= 1;
        term
    }

    fn compound_term(&mut self) -> Parsed<Expr> {
        let first = self.peek();
        if matches!(first, b'-' | b'+' | b'~' | b'!') {
            self.advance(1);
            let operand = self.term()?;
            return match first {
                b'-' => self.combine(Operator::Subtract, Expr::Number(0), operand),
                b'~' => self.combine(Operator::Xor, Expr::Number(-1), operand),
                b'!' => {
                    let is_zero = self.combine(Operator::Equal, Expr::Number(0), operand)?;
                    self.combine(Operator::And, Expr::Number(1), is_zero)
                }
                _ => Ok(operand),
            };
        }
        if self.eat(b'(') {
            let inner = self.nested()?;
            return self.expect(b')').map(|()| inner);
        }
        if first == b'\'' {
            let (byte, len) = self.character(1)?;
            if self.byte(1 + len) != b'\'' {
                return self.fail("expected one character between the quotes");
            }
            self.advance(len + 2);
            return Ok(Expr::Number(byte.into()));
        }
        if first != b'"' && !is_name_byte(first) {
            return self.fail("expected an expression");
        }
        let name = self.symbol_name()?;
        match self.peek() {
            b'(' => return self.call(&name),
            b'@' => {
                let found = SPECIFIERS.iter().find(|(name, _)| self.cursor.eat_word(name));
                self.specifier = Some(found.map_or_else(
                    || self.fail("unknown relocation specifier"),
                    |found| Ok(found.1),
                )?);
            }
            _ => {}
        }
        Ok(match self.specifier {
            Some(Specifier::Indirect(_)) => self.symbols.unfolded(&name),
            _ => self.symbols.lookup(&name),
        })
    }

    fn nested(&mut self) -> Parsed<Expr> {
        let first = self.term()?;
        self.operations(first, 0)
    }

    fn integer(&mut self) -> Parsed<Expr> {
        let (at, word) = (self.at, self.word());
        if let Some(float) = self.float() {
            return Ok(Expr::Number(float.to_bits() as i64));
        }
        self.advance(word.len());
        let (radix, digits) = match word.as_bytes() {
            [b'0', b'x' | b'X', _, ..] => (16, &word[2..]),
            [b'0', b'b' | b'B', _, ..] => (2, &word[2..]),
            [.., direction @ (b'b' | b'f')] if let Ok(label) = word[..word.len() - 1].parse() => {
                let id = self.symbols.numeric_label(label, (*direction == b'f').into());
                return Ok(self.symbols.reference(id));
            }
            [b'0', ..] => (8, word),
            _ => (10, word),
        };
        match u64::from_str_radix(digits.trim_end_matches(['u', 'U', 'l', 'L']), radix) {
            Ok(value) => Ok(Expr::Number(value as i64)),
            Err(_) => fault(at, format!("`{word}` is not a 64-bit number")),
        }
    }

    /// A floating-point number with an optional sign, if one is next.
    #[inline]
    pub fn float(&mut self) -> Option<f64> {
        let digits = |from: usize| {
            (from..).find(|&ahead| !self.byte(ahead).is_ascii_digit()).unwrap_or(from)
        };
        let whole = digits((self.peek() == b'-').into());
        let mut end = whole;
        if self.byte(end) == b'.' {
            end = digits(end + 1);
        }
        if self.byte(end) | 0x20 == b'e' {
            end = digits(end + 1 + usize::from(matches!(self.byte(end + 1), b'+' | b'-')));
        }
        if end == whole || is_name_byte(self.byte(end)) {
            return None;
        }
        let value = self.rest()[..end].parse().ok()?;
        self.advance(end);
        Some(value)
    }

    /// The functions with which compilers sum up the resources of a call graph.
    fn call(&mut self, function: &str) -> Parsed<Expr> {
        use Operator::*;
        let at = self.at;
        self.expect(b'(')?;
        let mut arguments = vec![self.nested()?];
        while self.eat(b',') {
            arguments.push(self.nested()?);
        }
        self.expect(b')')?;
        match (function, &arguments[..], self.symbols.target) {
            ("max" | "or", [first, rest @ ..], _) => {
                let operator = if function == "max" { Max } else { Or };
                rest.iter().try_fold(*first, |left, &right| self.combine(operator, left, right))
            }
            ("alignto", &[value, unit], _) => self.combine(AlignTo, value, unit),
            // The cache lines of so many bytes, as far as the descriptor can count.
            ("instprefsize", &[bytes], Some(target)) => {
                let aligned = self.combine(AlignTo, bytes, Expr::Number(128))?;
                let lines = self.combine(Divide, aligned, Expr::Number(128))?;
                self.combine(
                    Min,
                    lines,
                    Expr::Number(if target.generation() == Generation::Gfx11 { 63 } else { 255 }),
                )
            }
            ("totalnumvgprs", &[agprs, vgprs], Some(target)) => {
                let separate = self.combine(Max, agprs, vgprs)?;
                let aligned = self.combine(AlignTo, vgprs, Expr::Number(4))?;
                let total = self.combine(Add, aligned, agprs)?;
                let is_unified = self.combine(
                    LogicalAnd,
                    agprs,
                    Expr::Number(target.has(Feature::UnifiedAccumulators).into()),
                )?;
                let unified = self.combine(Multiply, total, is_unified)?;
                self.combine(Max, separate, unified)
            }
            ("extrasgprs", &[vcc, flat_scratch, xnack], Some(target)) => {
                let is_gfx9 = target.generation() == Generation::Gfx9;
                let always =
                    if is_gfx9 && target.has(Feature::ArchitectedFlatScratch) { 6 } else { 0 };
                let uses = [(vcc, true, 2), (xnack, is_gfx9, 4), (flat_scratch, is_gfx9, 6)];
                uses.into_iter().try_fold(Expr::Number(always), |most, (used, counts, sgprs)| {
                    let counted = self.combine(LogicalAnd, used, Expr::Number(counts.into()))?;
                    let sgprs = self.combine(Multiply, counted, Expr::Number(sgprs))?;
                    self.combine(Max, most, sgprs)
                })
            }
            _ => fault(
                at,
                format!("there is no function `{function}` of {} arguments", arguments.len()),
            ),
        }
    }
}
