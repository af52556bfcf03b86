//! The instruction tables, and handles on their rows.

use std::sync::LazyLock;

use crate::slot::{Bit, Codec, Kind, Run, Slot, Syntax, Takes, Width, Words};
use crate::{Access, Encoding, Field, OperandType, Role, Target, WaveSize};

include!(concat!(env!("OUT_DIR"), "/tables.rs"));

/// The suffix of a mnemonic that asks for a form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variant {
    /// The basic form, which for vector ALU instructions has 32 bits.
    E32,
    /// VOP3 and VOP3P.
    E64,
    /// Sub-dword addressing.
    Sdwa,
    /// The 32-bit form with DPP.
    Dpp,
    /// VOP3 and VOP3P with DPP.
    E64Dpp,
}

impl Variant {
    /// All of them, each before any that its suffix ends with.
    pub const ALL: [Self; 5] = [Self::E64Dpp, Self::E32, Self::E64, Self::Sdwa, Self::Dpp];

    /// Its spelling, such as `_e32`.
    pub fn suffix(self) -> &'static str {
        ["_e32", "_e64", "_sdwa", "_dpp", "_e64_dpp"][self as usize]
    }
}

bitflags::bitflags! {
    /// Facts about a form that its slots do not show.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Traits: u32 {
        /// LLVM prints the [`Variant`]'s suffix.
        const SHOWS_SUFFIX = 1;
        /// It does not exist in wave64.
        const WAVE32_ONLY = 1 << 1;
        /// It does not exist in wave32.
        const WAVE64_ONLY = 1 << 2;
        /// It reads the same as another form, which the assembler prefers.
        const DECODE_ONLY = 1 << 3;
        /// It has the same bits as another form, which the decoder prefers.
        const ASSEMBLE_ONLY = 1 << 4;
        /// The first half of a VOPD pair.
        const DUAL_X = 1 << 5;
        /// The second half of a VOPD pair.
        const DUAL_Y = 1 << 6;
        /// An atomic memory operation outside LDS.
        const ATOMIC = 1 << 7;
        /// A store to memory.
        const STORE = 1 << 8;
        /// A dot product.
        const DOT = 1 << 9;
        /// A CDNA matrix multiplication.
        const MFMA = 1 << 10;
        /// An image gather, which always returns four values.
        const GATHER = 1 << 11;
        /// It needs a multisampled image.
        const MSAA = 1 << 12;
        /// The image address has coordinates.
        const COORDINATES = 1 << 13;
        /// The image address has gradients.
        const GRADIENTS = 1 << 14;
        /// Those gradients have 16 bits.
        const G16 = 1 << 15;
        /// The image address has a level of detail, a clamp or a mip level.
        const LOD = 1 << 16;
        /// As LLVM prints it, it may read as a shorter form.
        const AMBIGUOUS = 1 << 17;
    }
}

bitflags::bitflags! {
    /// Registers that an instruction uses without an operand for them.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Implicit: u8 {
        const EXEC = 1;
        const VCC = 1 << 1;
        const SCC = 1 << 2;
        const M0 = 1 << 3;
        const MODE = 1 << 4;
        const FLAT_SCRATCH = 1 << 5;
    }
}

/// What rows with the same operands in the same places share.
pub(crate) struct Form {
    pub encoding: Encoding,
    /// The length without a literal.
    pub dwords: u8,
    pub variant: Variant,
    /// The bits that identify a row.
    pub mask: [u32; 4],
    /// The bits that neither identify a row nor belong to a slot.
    pub ignored: [u32; 5],
    pub traits: Traits,
    pub reads: Implicit,
    pub writes: Implicit,
    /// The dwords of an image address that come before gradients and coordinates.
    pub extra_addresses: u8,
    /// The position of DPP8's marker, if it has one.
    pub dpp8_marker: Option<u8>,
    /// Its slots are listed in order, and then its operands again.
    first_slot: u16,
    slot_count: u8,
    operand_count: u8,
}

impl Form {
    #[inline]
    pub fn slots(&self) -> impl ExactSizeIterator<Item = &'static Slot> + Clone + use<> {
        let list = &FORM_SLOTS[self.first_slot.into()..][..self.slot_count.into()];
        list.iter().map(|&slot| &SLOTS[usize::from(slot)])
    }

    /// The slots of its operands alone.
    #[inline]
    pub fn operands(&self) -> impl Iterator<Item = &'static Slot> + use<> {
        let list = &FORM_SLOTS[usize::from(self.first_slot) + usize::from(self.slot_count)..]
            [..self.operand_count.into()];
        list.iter().map(|&slot| &SLOTS[usize::from(slot)])
    }
}

/// A mnemonic, an operation, a form, the instruction sets that have the row, and its bits.
struct Row(u16, u16, u16, u32, [u32; 4]);

/// A sorted list of names.
#[derive(Clone, Copy)]
struct Names(&'static str, &'static [u32]);

impl Names {
    fn mnemonics() -> Self {
        Self(MNEMONIC_TEXT, &MNEMONIC_ENDS)
    }

    fn operations() -> Self {
        Self(OPERATION_TEXT, &OPERATION_ENDS)
    }

    fn aliases() -> Self {
        Self(ALIAS_TEXT, &ALIAS_ENDS)
    }

    #[inline]
    fn get(self, index: usize) -> &'static str {
        &self.0[self.1[index] as usize..self.1[index + 1] as usize]
    }

    /// The indices that hold `name`.
    fn find(self, name: &str) -> impl Iterator<Item = usize> {
        let count = self.1.len() - 1;
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = low.midpoint(high);
            if self.get(middle) < name { low = middle + 1 } else { high = middle }
        }
        (low..count).take_while(move |&index| self.get(index) == name)
    }
}

/// The number of instruction sets. Targets with the same rows share one.
pub(crate) const SET_COUNT: usize = SETS.len();

impl Target {
    #[inline]
    pub(crate) fn instruction_set(self) -> usize {
        static BY_TARGET: LazyLock<Vec<usize>> = LazyLock::new(|| {
            let find =
                |name| SETS.iter().position(|set| set.split(' ').any(|member| member == name));
            Target::all()
                .map(|target| find(target.name()).expect("LLVM knows every target"))
                .collect()
        });
        BY_TARGET[self.index()]
    }
}

/// What an instruction does, whatever its target, encoding and spelling.
///
/// Names are LLVM's pseudo-instruction names in lower case, without their form suffixes. Those are
/// mostly the oldest mnemonics: `global_load_dword`, `ds_read_b32`, `s_andn2_b32`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Operation(u16);

impl Operation {
    /// How many operations there are.
    pub const COUNT: usize = OPERATION_COUNT;

    /// Every operation, in the order of their names.
    pub fn all() -> impl ExactSizeIterator<Item = Self> {
        (0..Self::COUNT as u16).map(Self)
    }

    /// The operation of this name.
    pub fn from_name(name: &str) -> Option<Self> {
        Names::operations().find(name).next().map(|index| Self(index as u16))
    }

    /// Its name.
    pub fn name(self) -> &'static str {
        Names::operations().get(self.index())
    }

    /// A dense index below [`Operation::COUNT`].
    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl std::fmt::Debug for Operation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

/// One row of the tables: an instruction in one encoding, without its operands.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Template {
    row: u16,
    form: u16,
}

impl Template {
    fn at(row: usize) -> Self {
        Self { row: row as u16, form: ROWS[row].2 }
    }

    fn of(target: Target, rows: impl Iterator<Item = usize>) -> impl Iterator<Item = Self> {
        let set = 1 << target.instruction_set();
        rows.filter(move |&row| ROWS[row].3 & set != 0).map(Self::at)
    }

    /// Every row of `target`, in the order of their mnemonics.
    pub fn all(target: Target) -> impl Iterator<Item = Self> {
        Self::of(target, 0..ROWS.len())
    }

    /// The rows of `target`, each before any that it overrides.
    pub(crate) fn in_decode_order(target: Target) -> impl Iterator<Item = Self> {
        Self::of(target, DECODE_ORDER.iter().map(|&row| row.into()))
    }

    /// The rows that a lower-case mnemonic without a suffix, or an alias of one, names on `target`.
    /// Plainer and shorter forms come first.
    pub fn named(target: Target, mnemonic: &str) -> impl Iterator<Item = Self> {
        let set = 1 << target.instruction_set();
        let alias = Names::aliases()
            .find(mnemonic)
            .map(|alias| ALIAS_MEANINGS[alias])
            .find(|meaning| meaning.1 & set != 0);
        let id = alias
            .map(|meaning| meaning.0)
            .or(Names::mnemonics().find(mnemonic).next().map(|id| id as u16));
        let rows = id.map(|id| {
            ROWS.partition_point(|row| row.0 < id)..ROWS.partition_point(|row| row.0 <= id)
        });
        Self::of(target, rows.unwrap_or_default())
    }

    #[inline]
    fn row(self) -> &'static Row {
        &ROWS[usize::from(self.row)]
    }

    #[inline]
    pub(crate) fn form(self) -> &'static Form {
        &FORMS[usize::from(self.form)]
    }

    /// The bits that identify it, and the default of every other.
    #[inline]
    pub(crate) fn words(self) -> Words {
        let [a, b, c, d] = self.row().4;
        [a, b, c, d, 0, 0, 0, 0]
    }

    /// A small number that no other template has.
    #[inline]
    pub fn index(self) -> usize {
        self.row.into()
    }

    /// Its name, without a suffix such as `_e32`.
    #[inline]
    pub fn mnemonic(self) -> &'static str {
        Names::mnemonics().get(self.row().0.into())
    }

    /// What it does.
    pub fn operation(self) -> Operation {
        Operation(self.row().1)
    }

    /// The family of its encoding.
    #[inline]
    pub fn encoding(self) -> Encoding {
        self.form().encoding
    }

    /// The suffix that asks for it.
    #[inline]
    pub fn variant(self) -> Variant {
        self.form().variant
    }

    /// Its length in bytes without a literal.
    #[inline]
    pub fn size(self) -> usize {
        usize::from(self.form().dwords) * 4
    }

    /// Whether it has any of `traits`.
    #[inline]
    pub fn is(self, traits: Traits) -> bool {
        self.form().traits.intersects(traits)
    }

    /// Whether it exists in waves of this size.
    #[inline]
    pub fn supports(self, wave_size: WaveSize) -> bool {
        !self.is(match wave_size {
            WaveSize::Wave32 => Traits::WAVE64_ONLY,
            WaveSize::Wave64 => Traits::WAVE32_ONLY,
        })
    }

    /// Its operands and fields, in the order of the assembly syntax; hidden ones come last.
    #[inline]
    pub fn slots(self) -> impl ExactSizeIterator<Item = &'static Slot> + Clone {
        self.form().slots()
    }

    /// The first slot that holds `kind`.
    #[inline]
    pub fn slot(self, kind: Kind) -> Option<&'static Slot> {
        self.slots().find(|slot| slot.kind == kind)
    }

    /// The value of the field in `slot` when the assembly does not mention it.
    #[inline]
    pub fn default(self, slot: &Slot) -> i32 {
        slot.read_field(&self.words())
    }
}

impl std::fmt::Debug for Template {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({:?}, row {})", self.mnemonic(), self.encoding(), self.row)
    }
}
