//! Register values as text.

use std::fmt::Write;

use half::{bf16, f16};
use wavesmith_analysis::Class;
use wavesmith_isa::{Instruction, Role};
use wavesmith_semantics::ir::Lanes;
use wavesmith_semantics::{Context, Reg};

/// Integers nearer to zero than this are written in decimal.
const DECIMAL: u64 = 1 << 16;
const LANES_PER_ROW: usize = 8;
const ROW_LABEL_WIDTH: usize = 16;

/// What a value's bits are taken for.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// A mask or an address.
    Bits,
    Integer,
    /// Whatever memory holds: floats, if all lanes look like that, or else integers.
    Data,
    /// One, or two unless the upper half is zero.
    F16,
    Bf16,
    F32,
    F64,
}

impl Format {
    pub fn of(instruction: &Instruction, reg: Reg) -> Self {
        let writes_it = |half: &Instruction| {
            let register = half.operand(Role::Vdst).and_then(|operand| operand.register());
            register.map(|it| usize::from(it.index)) == reg.vector_index()
        };
        let instruction =
            instruction.halves().into_iter().flatten().find(writes_it).unwrap_or(*instruction);
        let (class, name) = (Class::of(&instruction), instruction.operation().name());
        let moves = ["mov", "cndmask", "accvgpr"].iter().any(|word| name.contains(word));
        match result_type(name) {
            _ if reg == Reg::SCC => Self::Integer,
            _ if [Reg::VCC, Reg::EXEC].contains(&reg) => Self::Bits,
            // A vector instruction's scalar result is a mask, unless it is its only one.
            _ if !reg.is_vector()
                && class.contains(Class::VALU)
                && !class.intersects(Class::ONE_LANE | Class::TRANS) =>
            {
                Self::Bits
            }
            "f16" => Self::F16,
            "bf16" => Self::Bf16,
            "f32" => Self::F32,
            "f64" => Self::F64,
            _ if reg.is_vector() && (class.intersects(Class::MEMORY) || moves) => Self::Data,
            "b64" => Self::Bits,
            _ => Self::Integer,
        }
    }

    /// Whether two registers in a row are one value.
    pub fn takes_pairs(self, instruction: &Instruction) -> bool {
        let is_wide = result_type(instruction.operation().name()).ends_with("64");
        matches!(self, Self::Bits | Self::F64) || self == Self::Integer && is_wide
    }

    fn text(self, bits: u64, is_wide: bool) -> String {
        let halves = [bits as u16, (bits >> 16) as u16];
        match self {
            Self::Bits => format!("{bits:#x}"),
            Self::Integer | Self::Data => match signed(bits, is_wide) {
                small if small.unsigned_abs() < DECIMAL => small.to_string(),
                _ => format!("{bits:#x}"),
            },
            Self::F16 if halves[1] == 0 => format!("{:?}", f16::from_bits(halves[0])),
            Self::F16 => {
                format!("{:?}", <(_, _)>::from(halves.map(f16::from_bits)))
            }
            Self::Bf16 if halves[1] == 0 => format!("{:?}", bf16::from_bits(halves[0])),
            Self::Bf16 => format!("{:?}", <(_, _)>::from(halves.map(bf16::from_bits))),
            Self::F32 => format!("{:?}", f32::from_bits(bits as u32)),
            Self::F64 => format!("{:?}", f64::from_bits(bits)),
        }
    }
}

/// The first type in an operation's name, as in `v_cvt_f32_u32`, or nothing.
fn result_type(name: &str) -> &str {
    let is_type = |word: &&str| {
        let bits = word.trim_start_matches(['b', 'f', 'i', 'p', 'u']);
        bits != *word && bits.parse::<u32>().is_ok()
    };
    name.split('_').find(is_type).unwrap_or_default()
}

fn signed(bits: u64, is_wide: bool) -> i64 {
    if is_wide { bits as i64 } else { (bits as i32).into() }
}

pub fn register_name(reg: Reg, is_pair: bool, context: &Context) -> String {
    let first_accumulator = usize::from(context.registers.first_accumulator);
    let (file, index) = match reg.vector_index() {
        Some(index) if index >= first_accumulator => ("a", index - first_accumulator),
        Some(index) => ("v", index),
        None if reg < Reg::VCC => ("s", reg.index()),
        None if (Reg::ttmp(0)..=Reg::ttmp(15)).contains(&reg) => {
            ("ttmp", reg.index() - Reg::ttmp(0).index())
        }
        None if reg == Reg::M0 => return "m0".into(),
        None if reg == Reg::SCC => return "scc".into(),
        None => {
            let pairs =
                [(Reg::VCC, "vcc"), (Reg::EXEC, "exec"), (Reg::FLAT_SCRATCH, "flat_scratch")];
            let pair = pairs.iter().find(|pair| pair.0.index() == reg.index() & !1);
            let half = if is_pair { "" } else { ["_lo", "_hi"][reg.index() % 2] };
            return format!("{}{half}", pair.map_or("xnack_mask", |pair| pair.1));
        }
    };
    if is_pair { format!("{file}[{index}:{}]", index + 1) } else { format!("{file}{index}") }
}

/// A value, and the places of its dwords among a hook's arguments.
pub struct Item {
    pub name: String,
    pub format: Format,
    /// The lanes that have it. Without one it is the wave's.
    pub mask: Option<usize>,
    pub dwords: Vec<usize>,
    pub lanes: usize,
}

impl Item {
    /// `name = value`, where a value that fits no formula is a table on lines of its own.
    fn text(&self, vectors: &[Lanes]) -> String {
        let (name, is_wide) = (&self.name, self.dwords.len() > 1);
        let bits = |lane: usize| {
            self.dwords.iter().rfold(0, |high, &it| high << 32 | u64::from(vectors[it][lane]))
        };
        let Some(mask) = self.mask else {
            return format!("{name} = {}", self.format.text(bits(0), is_wide));
        };
        let active = Vec::from_iter((0..self.lanes).filter(|&lane| vectors[mask][lane] != 0));
        let Some(&first) = active.first() else { return format!("{name} in no lane") };
        let looks_like_float = |&lane: &usize| {
            bits(lane) == 0 || (1e-9..1e9).contains(&f32::from_bits(bits(lane) as u32).abs())
        };
        let is_float =
            active.iter().all(looks_like_float) && active.iter().any(|&it| bits(it) != 0);
        let format =
            if self.format == Format::Data && is_float { Format::F32 } else { self.format };

        let difference = |lane: usize| signed(bits(lane).wrapping_sub(bits(first)), is_wide);
        let step = active.get(1).map_or(0, |&second| difference(second) / (second - first) as i64);
        let is_linear =
            active.iter().all(|&lane| difference(lane) == step.wrapping_mul((lane - first) as i64));
        let is_integer = matches!(format, Format::Bits | Format::Integer | Format::Data);
        let lanes = lane_list(&active, self.lanes);
        if is_linear && step == 0 {
            return format!("{name} = {}{lanes}", format.text(bits(first), is_wide));
        }
        if is_linear && is_integer && active.len() > 2 {
            let start = bits(first).wrapping_sub(step.wrapping_mul(first as i64) as u64);
            let start = format.text(if is_wide { start } else { start & 0xffff_ffff }, is_wide);
            let (sign, size) = (if step < 0 { '-' } else { '+' }, step.unsigned_abs());
            let factor = if size == 1 { String::new() } else { format!("{size} * ") };
            let is_bare = sign == '+' && start.trim_start_matches("0x") == "0";
            let start = if is_bare { String::new() } else { format!("{start} {sign} ") };
            return format!("{name} = {start}{factor}lane{lanes}");
        }
        let cell = |lane| active.contains(&lane).then(|| format.text(bits(lane), is_wide));
        format!("{name} ={}", table(&Vec::from_iter((0..self.lanes).map(cell))))
    }
}

/// Such as ` in lanes 0-3, 7`, or nothing if all are active.
fn lane_list(active: &[usize], lanes: usize) -> String {
    let run = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let runs = Vec::from_iter(active.chunk_by(|a, b| a + 1 == *b).map(run));
    let is_regular = active.array_windows().all(|[a, b, c]| b - a == c - b);
    match active {
        all if all.len() == lanes => String::new(),
        [only] => format!(" in lane {only}"),
        [first, second, _, _, .., last] if is_regular && runs.len() > 1 => {
            format!(" in lanes {first}, {second}, ..., {last}")
        }
        _ => format!(" in lanes {}", runs.join(", ")),
    }
}

fn table(cells: &[Option<String>]) -> String {
    let width = cells.iter().flatten().map(String::len).max().unwrap_or(0);
    let mut text = String::new();
    for (row, cells) in cells.chunks(LANES_PER_ROW).enumerate() {
        if cells.iter().any(Option::is_some) {
            _ = write!(text, "\n{:>ROW_LABEL_WIDTH$}:", row * LANES_PER_ROW);
            cells
                .iter()
                .for_each(|it| _ = write!(text, "  {:>width$}", it.as_deref().unwrap_or("-")));
        }
    }
    text
}

/// Ends an instruction's line with its values: the wave's side by side, and each of the others on
/// a line of its own.
pub fn append(text: &mut String, column: usize, items: &[Item], vectors: &[Lanes]) {
    let mut last: Option<&Item> = None;
    for item in items {
        let separator = match last.replace(item) {
            None => " ".repeat(column.saturating_sub(text.len()).max(2)),
            Some(last) if last.mask.is_none() && item.mask.is_none() => ", ".into(),
            Some(_) => format!("\n{:column$}", ""),
        };
        *text += &(separator + &item.text(vectors));
    }
    text.push('\n');
}
