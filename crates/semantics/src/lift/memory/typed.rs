//! Accesses that convert between a format in memory and four channels in registers.

use wavesmith_isa::{Field, Generation, Role};

use super::texel::{self, IDENTITY, NARROW, Numbering};
use super::{Location, buffer, fence_if_coherent};
use crate::ir::{Address, Expr};
use crate::lift::bits::unpack;
use crate::lift::{Lifter, Rule, rule};

/// `[t]buffer_{load,store}_format[_d16[_hi]]_x[y[z[w]]]`, from the verb on.
pub fn find(name: &str) -> Option<Rule> {
    let (verb, rest) = name.split_once("_format_")?;
    let (is_load, is_narrow, is_high) = (verb == "load", rest.contains("d16"), rest.contains("hi"));
    let count = rest.rsplit('_').next()?.len();
    rule(move |l| {
        if l.flag(Field::Lds) {
            l.unmodelled("lds");
        }
        let word = l.uniform(l.read(Role::Srsrc, 3));
        let (number, selections) = match (l.instruction.field(Field::Format), l.generation()) {
            (Some(number), _) => (l.constant(number as u32), l.constant(IDENTITY)),
            (_, Generation::Gfx9) => (word.field(15, 4) | word.field(12, 3) << 4, word),
            (_, Generation::Gfx10) => (word.field(12, 7), word),
            _ => (word.field(12, 6), word),
        };
        let format = Format::new(
            l,
            number,
            if is_load { selections } else { l.constant(IDENTITY) },
            is_narrow,
        );
        let location = buffer::locate(l).all_or_nothing();
        match (is_load, is_narrow && count == 1) {
            (true, true) => {
                l.set_loaded_half(if is_high { 16 } else { 0 }, format.load(l, &location)[0])
            }
            (true, false) => format.write(l, &format.load(l, &location)[..count]),
            (false, _) => {
                let channel =
                    |at: usize| (at < count).then(|| format.read(l, at + usize::from(is_high)));
                format.store(l, &location, [0, 1, 2, 3].map(channel));
            }
        }
    })
}

/// A data format, known at run time.
#[derive(Clone, Copy)]
pub struct Format<'a> {
    word: Expr<'a>,
    is_narrow: bool,
}

impl<'a> Format<'a> {
    /// Number 0 is the format of an unbound resource, which has nothing in it.
    pub fn new(l: &Lifter<'a>, number: Expr<'a>, selections: Expr<'a>, is_narrow: bool) -> Self {
        let numbering = match l.generation() {
            Generation::Gfx9 => Numbering::Gfx9,
            Generation::Gfx10 => Numbering::Gfx10,
            _ => Numbering::Gfx11,
        };
        let word = l.builder.call(
            &texel::DESCRIBE,
            l.builder.bool(true),
            &[number, l.constant(numbering as u32)],
        );
        l.builder
            .fault_if(word.equals(0) & number.differs(0), l.unmodelled_cause("this data format"));
        Format {
            word: word | selections.field(0, 12) << 16 | if is_narrow { NARROW } else { 0 },
            is_narrow,
        }
    }

    /// The size of a texel.
    pub fn bytes(self) -> Expr<'a> {
        self.word.field(8, 8)
    }

    /// The format where a uniform condition holds, and elsewhere one that costs nothing.
    pub fn only_if(self, condition: Expr<'a>) -> Self {
        Format { word: condition.select(self.word, 0), ..self }
    }

    /// The accesses of which a texel may consist, each with its dword and its size.
    fn pieces(self, location: &Location<'a>) -> [(Location<'a>, usize, u8); 6] {
        [(0, 1), (0, 2), (0, 4), (1, 4), (2, 4), (3, 4)].map(|(dword, bytes): (usize, u8)| {
            let is_used = match bytes {
                4 => self.bytes().ge_u(dword as u64 * 4 + 4),
                _ => self.bytes().equals(u64::from(bytes)),
            };
            let address =
                Address { offset: location.address.offset + dword as i32 * 4, ..location.address };
            (Location { address, lanes: location.lanes & is_used, bounds: None }, dword, bytes)
        })
    }

    /// Lanes outside the location get the channels of a texel of zeros.
    pub fn load(self, l: &Lifter<'a>, location: &Location<'a>) -> [Expr<'a>; 4] {
        fence_if_coherent(l);
        let mut arguments = [l.constant(0); 5];
        arguments[0] = self.word;
        for (piece, dword, bytes) in self.pieces(location) {
            arguments[1 + dword] =
                piece.lanes.select(piece.load(l, bytes)[0], arguments[1 + dword]);
        }
        let channels = l.builder.call(&texel::UNPACK, l.builder.bool(true), &arguments);
        [0, 1, 2, 3].map(|channel| channels.part(channel))
    }

    /// Missing channels are zero.
    pub fn store(self, l: &Lifter<'a>, location: &Location<'a>, channels: [Option<Expr<'a>>; 4]) {
        let [x, y, z, w] = channels.map(|channel| channel.unwrap_or(l.constant(0)));
        let dwords = l.builder.call(&texel::PACK, l.builder.bool(true), &[self.word, x, y, z, w]);
        for (piece, dword, bytes) in self.pieces(location) {
            piece.store(l, bytes, &[dwords.part(dword)]);
        }
    }

    fn register_bits(self) -> u32 {
        if self.is_narrow { 16 } else { 32 }
    }

    /// One of the values in a store's data.
    pub fn read(self, l: &Lifter<'a>, index: usize) -> Expr<'a> {
        unpack(self.register_bits(), index as u32, |dword| l.read(Role::Data0, dword))
    }

    /// Writes a load's result.
    pub fn write(self, l: &Lifter<'a>, channels: &[Expr<'a>]) {
        l.write_packed(self.register_bits(), channels);
    }
}
