//! Windows on matrices: a tile's place in memory, and the descriptors that bound it.
//!
//! A buffer descriptor ends at the last valid byte of the tile's last valid line, so the hardware
//! drops the lines beyond a matrix's edge, and nothing outside the matrix is ever touched.

use wavesmith_isa::{Field, Generation, Role};

use super::Kernel;
use super::addresses::Address;
use super::builder::{Arg, Code, Regs, Statement, emit, scalar};
use crate::arguments::matrix_arguments;
use crate::plan::lds::Gaps;
use crate::plan::tile::Tile;

/// Where a tile starts in a matrix, and how much of it the matrix has.
pub struct Part {
    pub batch: Regs,
    pub line: Regs,
    pub element: Regs,
    pub lines: Arg,
    pub bytes: Arg,
}

#[derive(Clone, Copy)]
pub struct Window {
    /// The address of the tile's first byte, within the descriptor.
    pub base: Regs,
    /// The bytes from one line to the next.
    pub pitch: Regs,
    descriptor: Regs,
}

impl Code {
    /// Sets `bytes` to those that so many elements touch.
    pub fn bytes_of(&mut self, bytes: Regs, elements: Regs, bits: u32) -> Regs {
        if bits.is_multiple_of(8) {
            return emit!(self, "s_mul_i32", bytes, elements, bits / 8);
        }
        emit!(self, "s_mul_i32", bytes, elements, bits / 2);
        emit!(self, "s_add_u32", bytes, bytes, 3);
        emit!(self, "s_lshr_b32", bytes, bytes, 2)
    }
}

impl Window {
    /// Sets the base and the pitch.
    fn locate(self, code: &mut Code, kernel: &Kernel, matrix: &str, bits: u32, part: &Part) {
        code.scope(|code| {
            let [start, leading, stride] =
                matrix_arguments(matrix).map(|it| kernel.load(code, &it));
            let (base, batch) = (self.base, part.batch);
            emit!(code, "s_mov_b32", base.at(0), part.element);
            emit!(code, "s_mul_i32", base.at(1), batch, stride.at(1));
            code.add_product(base, batch, stride.at(0));
            code.add_product(base, part.line, leading);
            if bits == 6 {
                emit!(code, "s_lshl_b64", stride, base, 1);
                code.add_wide(base, stride.at(0), stride.at(1));
            }
            match bits {
                4 | 6 => emit!(code, "s_lshr_b64", base, base, bits / 2 - 1),
                _ => emit!(code, "s_lshl_b64", base, base, (bits / 8).ilog2()),
            };
            code.add_wide(base, start.at(0), start.at(1));
            code.bytes_of(self.pitch, leading, bits);
        });
    }

    /// Takes the registers of a window for buffer instructions.
    pub fn new(code: &mut Code) -> Self {
        let descriptor = code.sgprs(4);
        Self { base: descriptor.slice(0, 2), pitch: code.sgprs(1), descriptor }
    }

    /// Points it at a part of the matrix whose argument has this name.
    pub fn open(self, code: &mut Code, kernel: &Kernel, matrix: &str, bits: u32, part: &Part) {
        self.locate(code, kernel, matrix, bits, part);
        let size = emit!(code, "s_sub_u32", self.descriptor.at(2), part.lines, 1);
        emit!(code, "s_mul_i32", size, size, self.pitch);
        emit!(code, "s_add_u32", size, size, part.bytes);
        self.bound(code, size.into());
    }

    /// Completes the descriptor of `size` bytes from its base.
    pub fn bound(self, code: &mut Code, size: Arg) {
        let words = self.descriptor;
        // Untyped dwords, checked against the size in bytes.
        let last = match code.generation() {
            Generation::Gfx9 => 0x0002_0000,
            Generation::Gfx1250 => 0,
            _ => 0x3100_4000,
        };
        if code.generation() == Generation::Gfx1250 {
            emit!(code, "s_lshl_b32", words.at(3), size, 25);
            emit!(code, "s_or_b32", words.at(1), words.at(1), words.at(3));
            emit!(code, "s_lshr_b32", words.at(2), size, 7);
        } else {
            emit!(code, "s_and_b32", words.at(1), words.at(1), 0xffff);
            if !matches!(size, Arg::Regs(size) if size == words.at(2)) {
                emit!(code, "s_mov_b32", words.at(2), size);
            }
        }
        emit!(code, "s_mov_b32", words.at(3), last);
    }

    /// Emits a buffer instruction. Without `data`, it is a load to LDS.
    pub fn access<'a>(
        self,
        code: &'a mut Code,
        name: &str,
        data: Option<(Role, Regs)>,
        address: Address,
        scalar_offset: Option<Regs>,
        policy: &[(Field, u32)],
    ) -> &'a mut Statement {
        let mut operands = vec![
            (Role::Vaddr, address.register.into()),
            (Role::Srsrc, self.descriptor.into()),
            (Role::Soffset, scalar_offset.map_or(code.no_offset(), Arg::from)),
        ];
        operands.extend(data.map(|(role, regs)| (role, regs.into())));
        let fields = [(Field::Offen, 1), (Field::Offset, address.offset)];
        let to_lds = data.is_none().then_some((Field::Lds, 1));
        code.build(name, &operands, &[&fields, policy, to_lds.as_slice()].concat())
    }

    /// Loads `bytes`, with zeros above them.
    pub fn load(self, code: &mut Code, to: Regs, address: Address, bytes: u32) {
        self.access(code, load_name(bytes), Some((Role::Vdst, to)), address, None, &[]);
    }
}

pub fn load_name(bytes: u32) -> &'static str {
    match bytes {
        1 => "buffer_load_ubyte",
        2 => "buffer_load_ushort",
        4 => "buffer_load_dword",
        8 => "buffer_load_dwordx2",
        12 => "buffer_load_dwordx3",
        _ => "buffer_load_dwordx4",
    }
}

pub fn store_name(bytes: u32) -> &'static str {
    match bytes {
        2 => "buffer_store_short",
        4 => "buffer_store_dword",
        8 => "buffer_store_dwordx2",
        _ => "buffer_store_dwordx4",
    }
}

/// A wave's share of a tile, for the tensor data mover (CDNA 5 manual, section 10.11).
pub struct TensorWindow {
    pub window: Window,
    /// The sizes, the strides and the padding.
    geometry: Regs,
}

impl TensorWindow {
    pub fn new(code: &mut Code) -> Self {
        let (geometry, descriptor) = (code.sgprs(8), code.sgprs(4));
        let window = Window { base: descriptor.slice(2, 2), pitch: geometry.at(5), descriptor };
        Self { window, geometry }
    }

    /// Points it at the `share` lines from `first` on of a part, which it moves as bytes.
    pub fn open(
        &self,
        code: &mut Code,
        kernel: &Kernel,
        (matrix, tile, gaps): (&str, Tile, Option<Gaps>),
        (first, share): (Regs, u32),
        part: Part,
    ) {
        const IS_IMAGE: u32 = 2 << 30;
        let (window, words) = (self.window, self.geometry);
        let line = scalar!(code, "s_add_u32", part.line, first);
        window.locate(code, kernel, matrix, tile.bits, &Part { line, ..part });
        emit!(code, "s_mov_b32", window.descriptor.at(0), 1);
        emit!(code, "s_or_b32", window.base.at(1), window.base.at(1), IS_IMAGE);
        let padding = gaps.map_or(0, |Gaps { every, bytes }| {
            1 << 20 | (every / 8).ilog2() << 22 | (bytes / 4 - 1) << 25
        });
        emit!(code, "s_lshl_b32", words.at(1), part.bytes, 16);
        let lines = emit!(code, "s_sub_i32", words.at(2), part.lines, first);
        emit!(code, "s_max_i32", lines, lines, 0);
        emit!(code, "s_lshl_b32", lines, lines, 16);
        for (word, value) in
            [(0, padding), (3, tile.line_bytes() << 16), (4, share), (6, 0), (7, 0)]
        {
            emit!(code, "s_mov_b32", words.at(word), value);
        }
    }

    /// Starts the copy to the LDS address `start + offset`.
    pub fn load<'a>(&self, code: &'a mut Code, start: Regs, offset: u32) -> &'a mut Statement {
        let descriptor = self.window.descriptor;
        emit!(code, "s_add_u32", descriptor.at(1), start, offset);
        let groups = [descriptor, self.geometry].map(|group| (Role::Tensor, group.into()));
        code.build("tensor_load_to_lds", &groups, &[])
    }
}
