//! Image instructions.
//!
//! Descriptors are known only at run time, so helpers do most of the work: one finds a texel for
//! an ordinary access, and another samples.

mod cube;
mod lookup;
mod resource;
mod sampler;
mod unit;

use wavesmith_isa::{Field, Generation, RegisterFile, Role};

use self::lookup::Variant;
use self::resource::Numbering;
use super::atomic::Update;
use super::typed::Format;
use super::{Location, fence_if_coherent};
use crate::ir::{Address, Expr, Helper, Space};
use crate::lift::{Lifter, Rule, rule};

pub fn find(name: &str) -> Option<Rule> {
    if let Some(name) = name.strip_prefix("atomic_") {
        let name = name.strip_suffix("_flt").map_or(name.to_owned(), |stem| format!("f{stem}"));
        let updates =
            [Update::parse(&name)?, Update::parse(&format!("{name}_x2")).or(Update::parse(&name))?];
        let values = if name.ends_with("cmpswap") { 2 } else { 1 };
        return rule(move |l| {
            atomic(l, updates[usize::from(l.field(Field::Dmask).count_ones() > values)]);
        });
    }
    let (verb, suffixes) = name.split_once('_').unwrap_or((name, ""));
    let (meaning, variant): (fn(&Lifter<'_>, Variant), _) = match (verb, suffixes) {
        ("get", "resinfo") => (describe, Variant::empty()),
        ("get", "lod") => (sample, Variant::ONLY_LOD),
        ("load", _) => (load, Variant::parse(suffixes)?),
        ("store", _) => (store, Variant::parse(suffixes)?),
        ("sample", _) => (sample, Variant::parse(suffixes)?),
        ("gather4", _) => (sample, Variant::parse(suffixes)? | Variant::GATHER),
        ("gather4h", "") => (sample, Variant::GATHER | Variant::IN_ROW),
        _ => return None,
    };
    rule(move |l| meaning(l, variant))
}

fn load(l: &Lifter<'_>, variant: Variant) {
    let image = Image::of(l, variant);
    let (format, location) = (image.format, image.locate(l));
    let mut channels = match variant.contains(Variant::PACKED) {
        true => format.load_texel(l, &location),
        false => format.load(l, &location),
    };
    if variant.contains(Variant::SIGNED) {
        let spare = l.constant(32) - (format.bytes().min_u(4) << 3);
        channels[0] = (channels[0] << spare).sar(spare);
    }
    image.write(l, &wanted(l, channels));
}

fn store(l: &Lifter<'_>, variant: Variant) {
    let image = Image::of(l, variant);
    let earlier =
        |channel: usize| (l.field(Field::Dmask) & ((1 << channel) - 1)).count_ones() as usize;
    let data = [0, 1, 2, 3].map(|channel| {
        l.bit(Field::Dmask, channel).then(|| image.format.read(l, earlier(channel)))
    });
    match variant.contains(Variant::PACKED) {
        true => {
            let dwords = data.map(|dword| dword.unwrap_or(l.constant(0)));
            image.format.store_texel(l, &image.locate(l), dwords);
        }
        false => image.format.store(l, &image.locate(l), data),
    }
}

fn atomic(l: &Lifter<'_>, update: Update) {
    let image = Image::of(l, Variant::empty());
    let bytes = image.format.bytes();
    let mismatches = bytes.differs(0) & bytes.differs(u64::from(update.bytes()));
    l.builder.fault_if(mismatches, l.unmodelled_cause("texels of another size than its data"));
    let location = image.locate(l);
    let old = update.perform(l, &location, [(Role::Data0, 0), (Role::Data0, 1)]);
    if l.flag(Field::Glc) || l.bit(Field::Th, 0) {
        l.write(Role::Vdst, 0, location.lanes.select(old, 0));
    }
}

fn describe(l: &Lifter<'_>, variant: Variant) {
    let image = Image::of(l, variant);
    image.write(l, &wanted(l, image.call(l, &unit::DESCRIBE)));
}

fn sample(l: &Lifter<'_>, variant: Variant) {
    let image = Image::of(l, variant);
    let has_table = l.uniform(l.read(Role::Ssamp, 3)).field(30, 2).equals(3);
    l.builder.fault_if(has_table, l.unmodelled_cause("a table of border colours"));
    fence_if_coherent(l);
    let results = image.call(l, &unit::SAMPLE);
    match variant.contains(Variant::GATHER) {
        true if l.field(Field::Dmask).is_power_of_two() => image.write(l, &results),
        true => l.unmodelled("anything but one channel"),
        false => image.write(l, &wanted(l, results)),
    }
}

/// The channels that `dmask` asks for. With none, it asks for the first.
fn wanted<'a>(l: &Lifter<'a>, channels: [Expr<'a>; 4]) -> Vec<Expr<'a>> {
    let chosen = crate::set_bits((l.field(Field::Dmask) & 15).max(1).into());
    chosen.map(|channel| channels[channel]).collect()
}

/// An image, as one instruction addresses it.
struct Image<'a> {
    format: Format<'a>,
    /// The helpers' arguments, as [`unit`] lists them.
    arguments: Vec<Expr<'a>>,
}

impl<'a> Image<'a> {
    fn of(l: &Lifter<'a>, mut variant: Variant) -> Self {
        let dwords = if l.flag(Field::R128) { 4 } else { resource::DWORDS };
        let words: [Expr<'a>; resource::DWORDS] = std::array::from_fn(|word| {
            if word < dwords { l.uniform(l.read(Role::Srsrc, word)) } else { l.constant(0) }
        });
        let numbering = Numbering::of(l.context.target);
        let (offset, width) = numbering.format_field();
        let format = Format::new(l, words[1].field(offset, width), words[3], l.flag(Field::D16));
        let dimension =
            l.instruction.field(Field::Dim).map(|dim| dim as u32 + resource::FIRST_TYPE);
        let is_multisampled = l.constant(dimension.unwrap_or(0)).max_u(words[3] >> 28).ge_u(14);
        l.builder.fault_if(is_multisampled, l.unmodelled_cause("multisampling"));

        let has_halves = l.flag(Field::A16);
        variant.set(Variant::A16, has_halves);
        variant.set(Variant::UNNORMALISED, l.flag(Field::Unorm));
        variant.set(Variant::LAYERED, l.flag(Field::Da));
        if has_halves && l.generation() == Generation::Gfx9 {
            variant |= Variant::G16;
        }
        let channel = l.field(Field::Dmask).trailing_zeros() % 4;
        let constants = [variant.bits(), numbering as u32, dimension.unwrap_or(0), channel];
        let mut arguments = vec![l.builder.u64(l.span.start)];
        arguments.extend(constants.map(|bits| l.constant(bits)));
        arguments.push(format.word());
        arguments.extend(words);
        arguments.extend((0..4).map(|word| l.uniform(l.read(Role::Ssamp, word))));
        arguments.extend(addresses(l));
        Image { format, arguments }
    }

    fn call(&self, l: &Lifter<'a>, helper: &'static Helper) -> [Expr<'a>; 4] {
        if l.has_failed() {
            return [l.constant(0); 4];
        }
        let results = l.builder.call(helper, l.exec(), &self.arguments);
        [0, 1, 2, 3].map(|index| results.part(index))
    }

    /// The texel at whole coordinates, for the active lanes that are within the image.
    fn locate(&self, l: &Lifter<'a>) -> Location<'a> {
        let [low, high, exists, _] = self.call(l, &unit::LOCATE);
        let address =
            Address { space: Space::Global, base: None, index: low.pack(high), offset: 0 };
        Location { address, lanes: l.exec() & exists.differs(0), bounds: None }
    }

    /// All memory is resident, so the status that may follow the data is zero.
    fn write(&self, l: &Lifter<'a>, values: &[Expr<'a>]) {
        self.format.write(l, values);
        if l.flag(Field::Tfe) || l.flag(Field::Lwe) {
            let per_dword = 1 + usize::from(l.flag(Field::D16));
            l.write(Role::Vdst, values.len().div_ceil(per_dword), l.constant(0));
        }
    }
}

/// The addresses in all lanes, since neighbours give gradients. gfx9's encoding does not say how
/// many follow the first.
fn addresses<'a>(l: &Lifter<'a>) -> Vec<Expr<'a>> {
    let operands = l.instruction.operands().filter(|operand| operand.role == Role::Vaddr);
    let dwords = operands.flat_map(|operand| {
        let first = operand
            .register()
            .filter(|it| it.file == RegisterFile::Vgpr)
            .map_or(u16::MAX, |it| it.index);
        let count = match l.generation() {
            Generation::Gfx9 => l.context.registers.count.saturating_sub(first).max(1).into(),
            _ => operand.dwords.into(),
        };
        (0..count).map(move |dword: usize| l.read_operand(&operand, dword))
    });
    dwords.take(lookup::MAX_ADDRESSES).collect()
}
