//! Conversions to and from floats of 8, 6 and 4 bits: single or packed, scaled or not.

use wavesmith_isa::{Field, Generation, Role};

use super::small::{Saturates, power_of_two};
use super::{Float, Format, Small};
use crate::Mode;
use crate::ir::{Expr, FloatCond};
use crate::lift::bits::{pack_fields, unpack};
use crate::lift::name::Integer;
use crate::lift::{Lifter, Rule, rule};

/// Where the scale comes from. It is the last source.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scale {
    None,
    /// The exponent of an f32.
    Exponent,
    /// A byte, of a lane that `scale_sel` chooses.
    Byte,
}

/// What a name of the form `v_cvt_[SCALE_][sr_][PACKING_]TO_FROM` says.
#[derive(Clone, Copy)]
struct Conversion {
    small: Small,
    large: Format,
    count: u32,
    scale: Scale,
    is_stochastic: bool,
    /// Whether the large values come from two sources in turn.
    alternates: bool,
}

pub fn find(name: &str) -> Option<Rule> {
    let words: Vec<_> = name.strip_prefix("v_cvt_")?.split('_').collect();
    let (words, &[to, from]) = words.split_last_chunk()?;
    let (small, large) = match Small::parse(to) {
        Some(small) => (small, Format::parse(from)?),
        None => (Small::parse(from)?, Format::parse(to)?),
    };
    let mut it = Conversion {
        small,
        large,
        count: 1,
        scale: Scale::None,
        is_stochastic: false,
        alternates: false,
    };
    for &word in words {
        match word {
            "scalef32" => it.scale = Scale::Exponent,
            "scale" => it.scale = Scale::Byte,
            "sr" => it.is_stochastic = true,
            "pk" => (it.count, it.alternates) = (2, large == Format::F32 && !it.is_stochastic),
            "2xpk16" => (it.count, it.alternates) = (32, true),
            _ => it.count = word.strip_prefix("pk")?.parse().ok()?,
        }
    }
    let convert = if Small::parse(to).is_some() { Conversion::narrow } else { Conversion::widen };
    rule(move |l| {
        let is_e5m3 = l.generation() == Generation::Gfx1250
            && l.flag(Field::Clamp)
            && (small, large) == (Small::FP8, Format::F32);
        convert(
            Conversion {
                small: if is_e5m3 { Small::E5M3 } else { small.on(l.context.target) },
                ..it
            },
            l,
        );
    })
}

impl Conversion {
    /// The bits that the small values take.
    fn small_bits(self) -> u32 {
        self.count * self.width()
    }

    /// The bits that one of them takes.
    fn width(self) -> u32 {
        self.small.bits().min(8)
    }

    /// The byte of a register that holds a single small value, or a pair of nibbles.
    fn byte(l: &Lifter<'_>, first_op_sel_bit: u32) -> u32 {
        match l.instruction.field(Field::ByteSel) {
            Some(byte) => byte as u32,
            None => l.field(Field::OpSel) >> first_op_sel_bit & 3,
        }
    }

    fn widen(self, l: &Lifter<'_>) {
        let codes = |dword| match self.small_bits() {
            8 if l.instruction.field(Field::Src0Sel).is_some() => l.source(0),
            8 => l.unmodified(0) >> u64::from(Self::byte(l, 0) * 8),
            16 => l.integer(0, Integer::U16, None),
            _ => l.read(Role::Src0, dword),
        };
        let factor = match self.scale {
            Scale::None => None,
            Scale::Exponent => Some(power_of_two(l.unmodified(1).field(23, 8))),
            Scale::Byte => Some(power_of_two(self.selected_scale(l))),
        };
        let values = (0..self.count).map(|index| {
            let value = self.small.decode(unpack(self.width(), index, codes) & 0xff);
            let value = factor.map_or(value, |factor| value.fmul(factor));
            Float::new(value, self.large).rounded(value).bits
        });
        match values.collect::<Vec<_>>()[..] {
            // SDWA selects the source only.
            [value] if self.large == Format::F16 => l.set_result_of(16, value),
            ref values => l.write_packed(self.large.bits(), values),
        }
    }

    /// Each half of the wave takes its scales from the same half of the operand.
    fn selected_scale<'a>(self, l: &Lifter<'a>) -> Expr<'a> {
        let bit = |index: usize| u64::from(l.bit(Field::ScaleSel, index));
        let lane = l.builder.lane_id();
        let byte = match (self.small.bits(), bit(2), bit(3)) {
            (8, low, 0) => lane.like(bit(1) * 2 + low),
            (8, ..) if l.field(Field::ScaleSel) == 8 => lane >> 4,
            (8, ..) => {
                l.unmodelled("blocks of 16 whose scales are not the first");
                lane
            }
            (_, 0, _) => (lane >> 4) + bit(1) * 2,
            _ => (lane >> 4) * 2 + bit(1),
        };
        l.read_all_lanes(Role::Src1, 0).permute(lane & 15 | bit(0) << 4) >> (byte << 3) & 0xff
    }

    fn large_value<'a>(self, l: &Lifter<'a>, index: u32) -> Expr<'a> {
        let (source, index) =
            if self.alternates { (index as usize % 2, index / 2) } else { (0, index) };
        let role = [Role::Src0, Role::Src1][source];
        if self.count == 1 {
            return l.unflushed(0, self.large, None).wide();
        }
        let dword =
            |dword| if l.dwords(role) == 1 { l.unmodified(source) } else { l.read(role, dword) };
        let bits = self.large.bits();
        let value = Float::new(unpack(bits, index, dword).field(0, bits), self.large);
        let (abs, neg) =
            l.operand(role).map_or((false, false), |operand| (operand.abs, operand.neg));
        let value = if abs { value.abs() } else { value };
        if neg { -value } else { value }.wide()
    }

    fn narrow(self, l: &Lifter<'_>) {
        let last_source = 1 + usize::from(self.alternates || self.is_stochastic);
        let factor = (self.scale != Scale::None).then(|| {
            power_of_two((l.constant(254) - l.unmodified(last_source).field(23, 8)) & 0xff)
        });
        let saturates = match (l.mode.has(Mode::FP16_OVERFLOW), self.scale) {
            (false, _) => Saturates::Never,
            (true, Scale::None) => Saturates::Always,
            (true, _) => Saturates::Finite,
        };
        let mut seed = self.is_stochastic.then(|| l.unmodified(1));
        // gfx1250 makes each random number serve two values.
        let shares = l.generation() == Generation::Gfx1250 && self.count > 1;
        let codes: Vec<_> = (0..self.count)
            .map(|index| {
                let is_first_share = shares && index % 2 == 0;
                let random = seed.map(|seed| if is_first_share { seed << 16 } else { seed });
                seed = seed.map(|seed| if is_first_share { seed } else { seed.next_random() });
                let value = self.large_value(l, index);
                let is_lost =
                    l.builder.bool(self.small == Small::E5M3) & value.fcompare(FloatCond::LT, 0.0);
                let value = is_lost.select(value.like(0), value);
                self.small.encode(
                    factor.map_or(value, |factor| value.fmul(factor)),
                    random,
                    saturates,
                )
            })
            .collect();
        match self.small_bits() {
            8 => l.set_result_field(Self::byte(l, 2) * 8, 8, pack_fields(self.width(), codes)),
            16 => l.set_result_of(16, pack_fields(8, codes)),
            _ => l.write_packed(self.width(), &codes),
        }
    }
}
