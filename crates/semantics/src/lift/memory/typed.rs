//! Accesses that convert between a format in memory and four channels in registers.

use wavesmith_isa::{Field, Generation, Role};

use super::texel::{self, IDENTITY, KIND_OFFSET, NARROW, Numbering};
use super::{Location, buffer, fence_if_coherent, lds};
use crate::ir::{Address, Expr, Helper};
use crate::lift::bits::unpack;
use crate::lift::{Lifter, Rule, rule};

/// `[t]buffer_{load,store}_format[_d16[_hi]]_x[y[z[w]]]`, from the verb on.
pub fn find(name: &str) -> Option<Rule> {
    let (verb, rest) = name.split_once("_format_")?;
    let (is_load, is_narrow, is_high) = (verb == "load", rest.contains("d16"), rest.contains("hi"));
    let count = rest.rsplit('_').next()?.len();
    rule(move |l| {
        let word = l.uniform(l.read(Role::Srsrc, 3));
        let (number, selections) = match (l.instruction.field(Field::Format), l.generation()) {
            (Some(number), Generation::Gfx9) => {
                let number = number as u32;
                (l.constant(number & 15 | number >> 4 << KIND_OFFSET), l.constant(IDENTITY))
            }
            (Some(number), _) => (l.constant(number as u32), l.constant(IDENTITY)),
            (_, Generation::Gfx9) => {
                (word.field(15, 4) | word.field(12, 3) << u64::from(KIND_OFFSET), word)
            }
            (_, Generation::Gfx10) => (word.field(12, 7), word),
            _ => (word.field(12, 6), word),
        };
        let format = Format::new(
            l,
            number,
            if is_load { selections } else { l.constant(IDENTITY) },
            is_narrow,
        );
        let location = buffer::locate(l, None).all_or_nothing();
        match (is_load, is_narrow && count == 1) {
            (true, _) if l.flag(Field::Lds) => {
                lds::by_lane(l, 4).store(l, 4, &format.load(l, &location)[..1]);
            }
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
        self.word.field(texel::BYTES.0, texel::BYTES.1)
    }

    /// The format word.
    pub fn word(self) -> Expr<'a> {
        self.word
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

    /// A texel's dwords, which are zero for lanes outside the location.
    pub fn load_texel(self, l: &Lifter<'a>, location: &Location<'a>) -> [Expr<'a>; 4] {
        fence_if_coherent(l);
        let mut dwords = [l.constant(0); 4];
        for (piece, dword, bytes) in self.pieces(location) {
            dwords[dword] = piece.lanes.select(piece.load(l, bytes)[0], dwords[dword]);
        }
        dwords
    }

    pub fn store_texel(self, l: &Lifter<'a>, location: &Location<'a>, dwords: [Expr<'a>; 4]) {
        for (piece, dword, bytes) in self.pieces(location) {
            piece.store(l, bytes, &[dwords[dword]]);
        }
    }

    /// A texel's channels.
    pub fn load(self, l: &Lifter<'a>, location: &Location<'a>) -> [Expr<'a>; 4] {
        self.convert(l, &texel::UNPACK, self.load_texel(l, location))
    }

    /// Missing channels are zero.
    pub fn store(self, l: &Lifter<'a>, location: &Location<'a>, channels: [Option<Expr<'a>>; 4]) {
        let channels = channels.map(|channel| channel.unwrap_or(l.constant(0)));
        self.store_texel(l, location, self.convert(l, &texel::PACK, channels));
    }

    fn convert(
        self,
        l: &Lifter<'a>,
        helper: &'static Helper,
        [x, y, z, w]: [Expr<'a>; 4],
    ) -> [Expr<'a>; 4] {
        let results = l.builder.call(helper, l.builder.bool(true), &[self.word, x, y, z, w]);
        [0, 1, 2, 3].map(|index| results.part(index))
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
