//! Reads what follows a mnemonic, before any one form is chosen for it.

use arrayvec::ArrayVec;
use wavesmith_isa::{
    Encoding, Field, Generation, Register, RegisterFile, SourceModifiers, Syntax, Target,
};

use super::catalogue::Mnemonic;
use crate::cursor::{Parsed, fault};
use crate::expression::{Reader, Specifier};
use crate::symbols::Expr;
use crate::syntax::constant::{Forced, Number};
use crate::syntax::modifier::{self, Modifier, Style};
use crate::syntax::{buffer_format, counters, graphics, hwreg, message, register, version};

#[derive(Clone, Copy, Debug)]
pub enum Term {
    Register(Register),
    Number(Number),
    /// An expression that has no value until the whole file is read.
    Later(Expr, Option<Specifier>),
    Off,
}

/// An operand, or an immediate that stands among the operands.
#[derive(Clone, Copy, Debug)]
pub struct Argument {
    pub term: Term,
    pub modifiers: SourceModifiers,
    pub forced: Option<Forced>,
    /// It is one of several image addresses in brackets.
    pub is_listed: bool,
    pub at: usize,
}

impl Argument {
    #[inline]
    fn plain(term: Term, at: usize) -> Self {
        Self { term, modifiers: SourceModifiers::default(), forced: None, is_listed: false, at }
    }
}

#[derive(Default)]
pub struct Arguments {
    pub positional: ArrayVec<Argument, 16>,
    pub modifiers: ArrayVec<Modifier, 16>,
    /// The fields that the modifiers name, a bit each. Idle ones do not count.
    pub fields: u128,
    /// Where they end.
    pub end: usize,
}

impl Arguments {
    /// Reads up to the end of the statement, or to the `::` between the halves of a pair.
    #[inline]
    pub fn read(&mut self, reader: &mut Reader, mnemonic: &Mnemonic, target: Target) -> Parsed<()> {
        self.positional.clear();
        self.modifiers.clear();
        self.fields = 0;
        let mut follows_comma = true;
        while !reader.is_done() && reader.peek() != b':' {
            match mnemonic.special_syntax(self.positional.len()) {
                Some(syntax) => self.push(special(reader, syntax, target)?)?,
                None => self.read_one(reader, mnemonic.encoding, follows_comma, target)?,
            }
            follows_comma = reader.eat(b',');
        }
        self.end = reader.at;
        if mnemonic.encoding == Encoding::Mtbuf { self.join_format(target) } else { Ok(()) }
    }

    #[inline]
    fn push(&mut self, argument: Argument) -> Parsed<()> {
        self.positional.try_push(argument).or_else(|_| fault(argument.at, "too many operands"))
    }

    #[inline]
    fn read_one(
        &mut self,
        reader: &mut Reader,
        encoding: Encoding,
        follows_comma: bool,
        target: Target,
    ) -> Parsed<()> {
        let at = reader.at;
        let is_a16 = encoding == Encoding::Image
            && self.positional.len() > 2
            && reader.word().eq_ignore_ascii_case("a16");
        if !is_a16 && let Some(register) = register::numbered(reader)? {
            return self.push(checked(reader, register, at, target)?);
        }
        if reader.peek() == b'['
            && encoding == Encoding::Image
            && target.generation() >= Generation::Gfx10
        {
            return self.read_addresses(reader, target);
        }
        if reader.peek().is_ascii_alphabetic() {
            let word = reader.word();
            let lowered;
            let name = if word.bytes().any(|byte| byte.is_ascii_uppercase())
                && !reader.symbols.is_defined(word)
            {
                lowered = word.to_ascii_lowercase();
                &lowered
            } else {
                word
            };
            let mut after = reader.cursor;
            after.advance(word.len());
            if name == "off" {
                reader.cursor = after;
                return self.push(Argument::plain(Term::Off, at));
            }
            // `scc` is both a register and a cache policy, and `neg` starts two kinds of modifier.

            let found = modifier::find(name).filter(|(spelling, _)| match spelling.style {
                Style::Flag => name != "scc" || !follows_comma,
                _ => {
                    after.peek() == b':' && after.byte(1) != b':'
                        || spelling.field == Field::DppCtrl
                }
            });
            if let Some(found) = found {
                reader.cursor = after;
                return self.add(modifier::parse(reader, name, found, at, target)?);
            }
            if after.peek() == b':' && after.byte(1) != b':' {
                return fault(at, format!("unknown modifier `{word}`"));
            }
        }
        self.push(source(reader, target)?)
    }

    #[inline]
    fn add(&mut self, modifier: Modifier) -> Parsed<()> {
        let spelling = modifier.spelling;
        let is_part = |other: &Modifier| {
            (spelling.style, other.spelling.style) == (Style::FormatPart, Style::FormatPart)
                && other.spelling.name != spelling.name
        };
        if self
            .modifiers
            .iter()
            .any(|other| other.spelling.field == spelling.field && !is_part(other))
        {
            return fault(modifier.at, "this modifier repeats an earlier one");
        }
        self.fields |= u128::from(!modifier.is_idle()) << spelling.field as u8;
        self.modifiers.try_push(modifier).or_else(|_| fault(modifier.at, "too many modifiers"))
    }

    fn read_addresses(&mut self, reader: &mut Reader, target: Target) -> Parsed<()> {
        let first = self.positional.len();
        reader.expect(b'[')?;
        loop {
            let (at, register) = (reader.at, register::any(reader)?);
            self.push(checked(reader, register, at, target)?)?;
            if !reader.eat(b',') {
                break;
            }
        }
        let is_listed = self.positional.len() > first + 1;
        self.positional[first..].iter_mut().for_each(|address| address.is_listed = is_listed);
        reader.expect(b']')
    }

    /// Turns `dfmt` and `nfmt` into the `format` that they mean.
    fn join_format(&mut self, target: Target) -> Parsed<()> {
        let part =
            |name| self.modifiers.iter().find(|modifier| modifier.spelling.name == name).copied();
        let (layout, number) = (part("dfmt"), part("nfmt"));
        let Some(first) = layout.or(number) else { return Ok(()) };
        let layout = layout.map_or(buffer_format::DEFAULT_LAYOUT, |part| part.value as usize);
        let format =
            buffer_format::combine(layout, number.map_or(0, |part| part.value as usize), target);
        let Some(value) = format.filter(|_| target.generation() == Generation::Gfx9) else {
            return fault(
                first.at,
                format!("{target} takes `format` instead of `dfmt` and `nfmt`"),
            );
        };
        self.modifiers.retain(|modifier| modifier.spelling.field != Field::Format);
        self.modifiers.push(Modifier {
            spelling: modifier::spelling(Field::Format),
            value,
            ..first
        });
        Ok(())
    }
}

#[inline]
fn checked(reader: &mut Reader, register: Register, at: usize, target: Target) -> Parsed<Argument> {
    if !register.exists_on(target) {
        let is_misaligned = Register { index: register.index & !3, ..register }.exists_on(target)
            && matches!(register.file, RegisterFile::Sgpr | RegisterFile::Ttmp)
            && !register.index.is_multiple_of(4)
            && register.dwords > 1;
        return match is_misaligned {
            true => fault(
                at,
                format!(
                    "this tuple must start at a multiple of {}",
                    register.dwords.next_power_of_two().min(4)
                ),
            ),
            false => fault(at, format!("{target} has no such register")),
        };
    }
    if let RegisterFile::Vgpr | RegisterFile::Sgpr = register.file {
        let next_free =
            &mut reader.symbols.next_free[usize::from(register.file == RegisterFile::Sgpr)];
        *next_free = (i64::from(register.index) + i64::from(register.dwords)).max(*next_free);
    }
    Ok(Argument::plain(Term::Register(register), at))
}

/// An immediate with a syntax of its own.
fn special(reader: &mut Reader, syntax: Syntax, target: Target) -> Parsed<Argument> {
    let at = reader.at;
    let value = match syntax {
        Syntax::Waitcnt => counters::parse(reader, counters::waits(target)),
        Syntax::Depctr => counters::parse(reader, counters::dependencies(target)),
        Syntax::DelayAlu => counters::parse_delay(reader),
        Syntax::Hwreg => hwreg::parse(reader, target),
        Syntax::Sendmsg => message::parse(reader, target),
        Syntax::GprIdx => version::parse_index_mode(reader),
        Syntax::InterpSlot => graphics::parse_parameter(reader),
        Syntax::Attribute => graphics::parse_attribute(reader),
        Syntax::ExportTarget => graphics::parse_export_target(reader, target),
        // A label may have any name, even a modifier's.
        _ => return Ok(Argument::plain(expression(reader, false)?, at)),
    }?;
    Ok(Argument::plain(Term::Number(Number::Integer(value.into())), at))
}

#[inline]
fn expression(reader: &mut Reader, is_single_term: bool) -> Parsed<Term> {
    let (expr, specifier) = reader.relocatable(is_single_term)?;
    Ok(match reader.symbols.evaluate(expr) {
        Ok(Expr::Number(value)) if specifier.is_none() => Term::Number(Number::Integer(value)),
        _ => Term::Later(expr, specifier),
    })
}

fn any_register(reader: &mut Reader) -> Parsed<Option<Register>> {
    if let Some(register) = register::numbered(reader)? {
        return Ok(Some(register));
    }
    if reader.peek() == b'[' {
        return register::any(reader).map(Some);
    }
    if !reader.peek().is_ascii_alphabetic() {
        return Ok(None);
    }
    let word = reader.word();
    let found = register::special(word).or_else(|| {
        let may_be_register =
            word.bytes().any(|byte| byte.is_ascii_uppercase()) && !reader.symbols.is_defined(word);
        register::special(&may_be_register.then(|| word.to_ascii_lowercase())?)
    });
    Ok(found.inspect(|_| reader.advance(word.len())))
}

/// Takes a minus sign that negates an operand, as opposed to one that starts a number.
fn eat_minus(reader: &mut Reader) -> Parsed<bool> {
    let start = reader.cursor;
    if !reader.eat(b'-') {
        return Ok(false);
    }
    if reader.peek() == b'-' {
        return fault(start.at, "`--` is ambiguous; write neg(-x)");
    }
    let after = reader.cursor;
    let negates = reader.peek() == b'|'
        || reader.eat_call("abs")
        || reader.eat_call("lit")
        || any_register(reader)?.is_some();
    reader.cursor = if negates { after } else { start };
    Ok(negates)
}

/// A register or a constant, inside any of `-`, `neg()`, `abs()`, `||`, `sext()` and `lit()`.
fn source(reader: &mut Reader, target: Target) -> Parsed<Argument> {
    let at = reader.at;
    let mut modifiers = SourceModifiers::default();
    let (mut forced, mut has_bars, mut parentheses) = (None, false, [0, 0]);
    if !reader.peek().is_ascii_digit() {
        let mut call = |reader: &mut Reader, name, is_inside_bars: bool| {
            let found = reader.eat_call(name);
            parentheses[usize::from(is_inside_bars)] += u8::from(found);
            found
        };
        modifiers.sext = call(reader, "sext", false);
        modifiers.neg = !modifiers.sext && (eat_minus(reader)? || call(reader, "neg", false));
        modifiers.abs = !modifiers.sext && call(reader, "abs", false);
        for is_inside_bars in [false, true] {
            if forced.is_none() {
                forced = call(reader, "lit", is_inside_bars).then_some(Forced::Literal);
                forced =
                    forced.or(call(reader, "lit64", is_inside_bars).then_some(Forced::Literal64));
            }
            has_bars |= !is_inside_bars && !modifiers.abs && !modifiers.sext && reader.eat(b'|');
        }
        modifiers.abs |= has_bars;
    }
    let term = if let Some(register) = any_register(reader)? {
        checked(reader, register, at, target)?.term
    } else if let Some(float) = reader.float() {
        Term::Number(Number::Float(float))
    } else {
        expression(reader, has_bars && parentheses[1] == 0)?
    };
    (0..parentheses[1]).try_for_each(|_| reader.expect(b')'))?;
    if has_bars {
        reader.expect(b'|')?;
    }
    (0..parentheses[0]).try_for_each(|_| reader.expect(b')'))?;
    match term {
        Term::Register(_) if forced.is_some() => fault(at, "lit() needs a number"),
        Term::Later(..) if modifiers != SourceModifiers::default() => {
            fault(at, "the value under a modifier must be known here")
        }
        _ => Ok(Argument { term, modifiers, forced, is_listed: false, at }),
    }
}
