//! How many registers an operand covers, which for some depends on the instruction's fields.

use crate::slot::{Slot, Width};
use crate::table::Traits;
use crate::{Field, Generation, Instruction};

/// The coordinates and gradients of each image dimensionality: 1D, 2D, 3D, cube, 1D array,
/// 2D array, 2D multisampled and 2D multisampled array.
const DIMENSIONS: [(u8, u8); 8] = [(1, 2), (2, 4), (3, 6), (3, 4), (2, 2), (3, 4), (3, 4), (4, 4)];

impl Instruction {
    /// How many dwords the operand in one of its template's slots has; none if it is absent.
    #[inline(always)]
    pub fn dwords_in(&self, slot: &Slot) -> u8 {
        if !matches!(slot.width, Width::Dwords(_) | Width::Mask) {
            return self.variable_dwords(slot.width);
        }
        let fixed = if let Width::Dwords(dwords) = slot.width { dwords } else { 0 };
        std::hint::select_unpredictable(fixed == 0, self.wave_size.mask_dwords(), fixed)
    }

    fn variable_dwords(&self, width: Width) -> u8 {
        match width {
            Width::Dwords(_) | Width::Mask => unreachable!("these depend on no field"),
            Width::MatrixA => self.matrix_dwords(Field::MatrixAFormat, Field::Cbsz),
            Width::MatrixB => self.matrix_dwords(Field::MatrixBFormat, Field::Blgp),
            Width::ImageData => self.image_data_dwords(),
            Width::ImageResult => {
                let returns =
                    self.field(Field::Glc).or(self.field(Field::Th)).unwrap_or(0) & 1 != 0;
                let is_swap = self.operation().name().ends_with("cmpswap");
                if returns { self.image_data_dwords().div_ceil(1 + u8::from(is_swap)) } else { 0 }
            }
            Width::ImageAddress(index) => (index < self.image_address_dwords()).into(),
            // There are no tuples of 13 to 15 registers.
            Width::ImageAddressesFrom(index) => {
                match self.image_address_dwords().saturating_sub(index) {
                    13.. => 16,
                    dwords => dwords,
                }
            }
            Width::Export(source) => {
                let enabled = self.field(Field::ExportEnable).unwrap_or(0);
                let bits = if self.flag(Field::Compr) { 3 << (2 * source) } else { 1 << source };
                (enabled & bits != 0).into()
            }
        }
    }

    /// WMMA spreads a matrix over half as many lanes as MFMA.
    fn matrix_dwords(&self, wmma_format: Field, mfma_format: Field) -> u8 {
        let bits = |format| match format {
            2 | 3 => 6,
            4 => 4,
            _ => 8,
        };
        self.field(wmma_format)
            .map_or_else(|| bits(self.field(mfma_format).unwrap_or(0)), |format| 2 * bits(format))
    }

    fn image_data_dwords(&self) -> u8 {
        let channels = match self.template.is(Traits::GATHER) {
            true => 4,
            false => self.field(Field::Dmask).unwrap_or(0).count_ones().max(1) as u8,
        };
        channels.div_ceil(1 + u8::from(self.flag(Field::D16))) + u8::from(self.flag(Field::Tfe))
    }

    /// The length of an image address on gfx10 and later.
    pub(crate) fn image_address_dwords(&self) -> u8 {
        debug_assert!(self.target.generation() >= Generation::Gfx10);
        let has = |part| u8::from(self.template.is(part));
        let (coordinates, gradients) = DIMENSIONS[self.field(Field::Dim).unwrap_or(0) as usize];
        let components = coordinates * has(Traits::COORDINATES) + has(Traits::LOD);
        // Each direction's 16-bit gradients start a new dword.
        let gradients = match self.template.is(Traits::G16) {
            true => (gradients / 2).next_multiple_of(2),
            false => gradients,
        };
        self.template.form().extra_addresses
            + components.div_ceil(1 + u8::from(self.flag(Field::A16)))
            + gradients * has(Traits::GRADIENTS)
    }
}
