//! From the text of one instruction to its bits.
//!
//! The arguments are read once, and then tried on each form of the mnemonic in turn.

mod arguments;
mod catalogue;
mod fit;

use rustc_hash::FxHashMap;
use wavesmith_isa::{Encoding, Instruction, OperandType, Takes, Target, Traits, Value, WaveSize};

use self::arguments::{Argument, Arguments, Term};
use self::catalogue::Mnemonic;
use self::fit::{Misfit, Reason};
use crate::cursor::{Cursor, Parsed, fault};
use crate::expression::{Reader, Specifier};
use crate::symbols::{Expr, Symbols};
use crate::syntax::constant::Number;

/// The part of an instruction that waits for a value.
#[derive(Clone, Copy, Debug)]
pub enum Hole {
    /// The distance of a branch.
    Branch,
    /// Any other 16-bit immediate.
    Immediate,
    Literal {
        offset: u8,
        bytes: u8,
        /// Whether its 32 bits stand for a 64-bit operand.
        is_widened: bool,
    },
}

/// An expression in an instruction that has no value until the whole file is read.
#[derive(Clone, Copy, Debug)]
pub struct Deferred {
    pub expr: Expr,
    pub specifier: Option<Specifier>,
    pub hole: Hole,
    pub at: usize,
}

/// Why text is not an instruction.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("column {column}: {message}")]
pub struct ParseError {
    /// Where the trouble starts, counted in bytes from 1.
    pub column: usize,
    /// What it is.
    pub message: String,
}

/// Parses instructions of one target. It remembers the mnemonics that it has met, so keep it.
pub struct Parser {
    target: Target,
    /// Indices into `mnemonics`, or why the name is none.
    names: FxHashMap<Box<str>, Result<usize, Box<str>>>,
    mnemonics: Vec<Mnemonic>,
    /// The second is for the Y half of a pair.
    arguments: Box<[Arguments; 2]>,
}

impl Parser {
    /// A parser for `target`.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            names: FxHashMap::default(),
            mnemonics: Vec::new(),
            arguments: Box::default(),
        }
    }

    /// Parses one instruction, which has no label, comment or symbols.
    pub fn parse(&mut self, text: &str, wave_size: WaveSize) -> Result<Instruction, ParseError> {
        let mut symbols = Symbols::default();
        symbols.target = Some(self.target);
        let mut reader = Reader::new(Cursor::new(text), &mut symbols);
        let (at, name) = (reader.at, reader.name().unwrap_or_default());
        let parsed =
            self.statement(&mut reader, name, at, &[wave_size]).and_then(|parsed| match parsed {
                (instruction, None) => Ok(instruction),
                (_, Some(deferred)) => fault(deferred.at, "the value must be known here"),
            });
        parsed.map_err(|fault| ParseError { column: fault.at + 1, message: fault.message })
    }

    /// Whether `text` gives exactly the bits of `instruction`.
    pub(crate) fn assembles_to(&mut self, text: &str, instruction: &Instruction) -> bool {
        self.parse(text, instruction.wave_size())
            .is_ok_and(|parsed| parsed.words() == instruction.words())
    }

    /// Parses what follows the mnemonic `name`, for the first of `wave_sizes` that it suits.
    #[inline]
    pub(crate) fn statement(
        &mut self,
        reader: &mut Reader,
        name: &str,
        at: usize,
        wave_sizes: &[WaveSize],
    ) -> Parsed<(Instruction, Option<Deferred>)> {
        let first = self.read_half(reader, 0, name, at)?;
        let mut second = None;
        if self.mnemonics[first].encoding == Encoding::Vopd {
            if !reader.rest().starts_with("::") {
                return reader.fail("expected `::` and the second half of the pair");
            }
            reader.advance(2);
            let (at, name) = (reader.at, reader.name().unwrap_or_default());
            second = Some(self.read_half(reader, 1, name, at)?);
        }
        reader.expect_end()?;

        // The quick pass skips forms that only the message of a failure could need.
        let mut best: Option<Misfit> = None;
        for is_quick in [true, false] {
            for &wave_size in wave_sizes {
                let mut note = |misfit: Misfit| {
                    if !is_quick && best.is_none_or(|best| misfit.progress > best.progress) {
                        best = Some(misfit);
                    }
                };
                let found = match second {
                    None => self.fit_single(first, wave_size, is_quick, &mut note),
                    Some(second) => self.fit_pair([first, second], wave_size, &mut note),
                };
                if let Some(found) = found {
                    return Ok(found);
                }
            }
        }
        match best {
            Some(misfit) => fault(misfit.at.max(at), misfit.message()),
            None => fault(at, "these two operations cannot be paired in this order"),
        }
    }

    /// Where the statement just read has a double that lost its low half to a 32-bit literal.
    #[inline]
    pub(crate) fn truncated_double(&self, instruction: &Instruction) -> Option<usize> {
        if instruction.size() != instruction.template().size() + 4 {
            return None;
        }
        let is_long = |argument: &&Argument| matches!(argument.term, Term::Number(Number::Float(float)) if float.to_bits() as u32 != 0);
        let argument = self.arguments[0].positional.iter().find(is_long)?;
        instruction
            .operands()
            .any(|operand| {
                operand.ty == OperandType::F64 && matches!(operand.value, Value::Literal(_))
            })
            .then_some(argument.at)
    }

    /// Whether the statement just read spelled a lane mask in a way that tells the wave size.
    pub(crate) fn named_a_mask(&self, instruction: &Instruction) -> bool {
        let slots = instruction.template().slots().filter(|slot| slot.syntax.is_positional());
        let arguments = &self.arguments[0].positional;
        let tells = |argument: &Argument| matches!(argument.term, Term::Register(register) if !Value::Register(register).needs().intersects(Takes::NULL | Takes::READ_ONLY));
        slots.clone().count() == arguments.len()
            && slots
                .zip(arguments)
                .any(|(slot, argument)| slot.ty == OperandType::Mask && tells(argument))
    }

    #[inline]
    fn read_half(
        &mut self,
        reader: &mut Reader,
        half: usize,
        name: &str,
        at: usize,
    ) -> Parsed<usize> {
        let index = match self.names.get(name) {
            Some(Ok(index)) => *index,
            _ => self.learn(name).or_else(|message| fault(at, message))?,
        };
        self.arguments[half].read(reader, &self.mnemonics[index], self.target)?;
        Ok(index)
    }

    fn learn(&mut self, name: &str) -> Result<usize, Box<str>> {
        let entry = self.names.entry(name.into()).or_insert_with(|| {
            self.mnemonics.push(Mnemonic::find(name, self.target)?);
            Ok(self.mnemonics.len() - 1)
        });
        entry.clone()
    }

    #[inline]
    fn fit_single(
        &self,
        mnemonic: usize,
        wave_size: WaveSize,
        is_quick: bool,
        note: &mut impl FnMut(Misfit),
    ) -> Option<(Instruction, Option<Deferred>)> {
        let arguments = &self.arguments[0];
        for candidate in &self.mnemonics[mnemonic].candidates {
            if is_quick && !candidate.has_modifiers_of(arguments) {
                continue;
            }
            let mut deferred = None;
            match candidate.fit(arguments, self.target, wave_size, &mut deferred) {
                Ok(instruction) => match instruction.check() {
                    Ok(()) => return Some((instruction, deferred)),
                    Err(violation) => note(fit::blame(violation, candidate, arguments)),
                },
                Err(misfit) => note(misfit),
            }
        }
        None
    }

    fn fit_pair(
        &self,
        mnemonics: [usize; 2],
        wave_size: WaveSize,
        note: &mut impl FnMut(Misfit),
    ) -> Option<(Instruction, Option<Deferred>)> {
        let forms = |half: usize, side| {
            self.mnemonics[mnemonics[half]]
                .candidates
                .iter()
                .filter(move |form| form.template.is(side))
        };
        for x in forms(0, Traits::DUAL_X) {
            let Some(y) = forms(1, Traits::DUAL_Y).find(|y| y.template.size() == x.template.size())
            else {
                continue;
            };
            let mut deferred = None;
            let [x_arguments, y_arguments] = &*self.arguments;
            let paired =
                x.fit(x_arguments, self.target, wave_size, &mut deferred).and_then(|first| {
                    let second = y.fit(y_arguments, self.target, wave_size, &mut deferred)?;
                    let at = y_arguments.positional.first().map_or(0, |result| result.at);
                    let has_two_literals =
                        [first, second].iter().all(|half| half.size() > half.template().size());
                    let pair = match deferred.is_some() && has_two_literals {
                        true => Err(wavesmith_isa::EncodeError::SecondLiteral),
                        false => Instruction::pair(first, second),
                    };
                    let pair =
                        pair.map_err(|error| Misfit::at_last(at, Reason::Encoding(error)))?;
                    pair.check()
                        .map(|()| pair)
                        .map_err(|violation| fit::blame(violation, y, y_arguments))
                });
            match paired {
                Ok(pair) => return Some((pair, deferred)),
                Err(misfit) => note(misfit),
            }
        }
        None
    }
}
