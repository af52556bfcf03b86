//! Seeded machine states: noise everywhere, and operands that make an instruction do its work.

use fastrand::Rng;
use wavesmith_isa::{Field, Instruction, Register, RegisterFile, Role, Special};
use wavesmith_semantics::Reg;

use super::machine::{DATA, DATA_BYTES, LANES, SCALARS, State};
use crate::Patch;
use crate::patches::is_matrix;
use crate::program::target;

/// Enough for the LDS, and for a different part of it each time.
const NOISE_BYTES: usize = 1 << 20;
/// The memory that is watched for stray writes around an instruction that accesses none.
const TOKEN_BYTES: usize = 1024;
const FP16_OVERFLOW: u32 = 1 << 23;
const CLUSTER_REGISTER: Reg = Reg::ttmp(6);

/// The place of a scalar register in a [`State`].
pub fn scalar_index(register: Register) -> Option<usize> {
    let first = match register.file {
        RegisterFile::Sgpr => Reg::sgpr(0),
        RegisterFile::Ttmp => Reg::ttmp(0),
        RegisterFile::Special(Special::Vcc) => Reg::VCC,
        RegisterFile::Special(Special::M0) => Reg::M0,
        RegisterFile::Special(Special::Scc) => Reg::SCC,
        _ => return None,
    };
    Some(first.index() + usize::from(register.index))
}

impl State {
    /// Sets an operand's dwords from their number, their lane and their old value.
    pub fn set(
        &mut self,
        register: Option<Register>,
        mut value: impl FnMut(usize, usize, u32) -> u32,
    ) {
        let Some(register) = register else { return };
        for dword in 0..usize::from(register.dwords) {
            let vgpr = self.vgprs.get_mut(usize::from(register.index) + dword);
            match (scalar_index(register), vgpr) {
                (Some(first), _) => {
                    self.scalars[first + dword] = value(dword, 0, self.scalars[first + dword])
                }
                (None, Some(lanes)) if register.file == RegisterFile::Vgpr => {
                    (0..LANES).for_each(|lane| lanes[lane] = value(dword, lane, lanes[lane]));
                }
                _ => {}
            }
        }
    }
}

pub fn register(instruction: &Instruction, role: Role) -> Option<Register> {
    instruction.operand(role)?.register()
}

/// The width of the elements of a product's A or B.
pub fn element_bits(instruction: &Instruction, role: Role) -> usize {
    match register(instruction, role) {
        Some(factor) if instruction.field(Field::MatrixAFormat).is_some() => {
            usize::from(factor.dwords / 2)
        }
        _ if instruction.mnemonic().ends_with("_f4") => 4,
        _ => 8,
    }
}

pub struct Generator {
    rng: Rng,
    noise: Vec<u8>,
}

impl Generator {
    pub fn new() -> Self {
        let (mut rng, mut noise) = (Rng::with_seed(1250), vec![0; NOISE_BYTES]);
        rng.fill(&mut noise);
        Self { rng, noise }
    }

    fn bytes(&mut self, len: usize) -> &[u8] {
        &self.noise[self.rng.usize(..=NOISE_BYTES - len)..][..len]
    }

    /// The `number`th state for a wave with so many VGPRs, before any instruction.
    pub fn noise(&mut self, number: usize, vgprs: usize, banks: u8) -> State {
        let mut scalars: [u32; SCALARS] = std::array::from_fn(|_| self.rng.u32(..));
        scalars[Reg::SCC.index()] &= 1;
        scalars[CLUSTER_REGISTER.index()] = 0;
        scalars[Reg::EXEC.index() + 1] = 0;
        match number % 8 {
            0 | 2 | 4 => scalars[Reg::EXEC.index()] = u32::MAX,
            7 => scalars[Reg::EXEC.index()] = 0,
            _ => {}
        }
        let lanes = |bytes: &[u8; 4 * LANES]| {
            std::array::from_fn(|lane| u32::from_le_bytes(bytes.as_chunks().0[lane]))
        };
        State {
            scalars,
            mode: self.rng.u32(..) & (FP16_OVERFLOW | 0xff) | u32::from(banks.rotate_left(2)) << 12,
            vgprs: self.bytes(4 * LANES * vgprs).as_chunks().0.iter().map(lanes).collect(),
            lds: self.bytes(TOKEN_BYTES).to_vec(),
            data: self.bytes(TOKEN_BYTES).to_vec(),
        }
    }

    /// Makes the `number`th state fit an instruction whose VGPRs have their full numbers.
    pub fn prepare(
        &mut self,
        state: &mut State,
        number: usize,
        instruction: &Instruction,
        patch: Patch,
    ) {
        let prepare = match patch {
            _ if is_matrix(instruction) => return self.product(state, number, instruction),
            Patch::E5m3 => return self.conversion(state, instruction),
            Patch::ClusterLoad | Patch::ClusterMask => Self::global_access,
            Patch::TensorMask | Patch::StrictTensorMask => Self::tensor_load,
            Patch::LdsPair => Self::lds_pair,
            Patch::LdsAddTid => Self::lds_by_lane,
            _ => return,
        };
        state.lds = self.bytes(target().lds_bytes() as usize).to_vec();
        state.data = self.bytes(DATA_BYTES).to_vec();
        if patch == Patch::StrictTensorMask && number % 2 == 1 {
            state.scalars[CLUSTER_REGISTER.index()] = 1 << 24 | 1 << 12;
        }
        prepare(self, state, instruction);
    }

    fn global_access(&mut self, state: &mut State, instruction: &Instruction) {
        let offset = instruction.field(Field::Offset).unwrap_or(0);
        let base = DATA.wrapping_add_signed(-i64::from(offset));
        let dword_of = |address: u64, dword: usize| (address >> (32 * dword)) as u32;
        // For a load into LDS, this operand is the address there.
        let lds = self.rng.u32(..1024) * 16;
        state.set(register(instruction, Role::Vdst), |_, lane, _| {
            (lds + 16 * lane as u32).wrapping_sub(offset as u32)
        });
        let indices: [u64; LANES] = std::array::from_fn(|_| self.rng.u64(..200) * 16);
        let scalar_base = register(instruction, Role::Saddr);
        state.set(scalar_base, |dword, _, _| dword_of(base, dword));
        let vector_base = if scalar_base.is_some() { 0 } else { base };
        state.set(register(instruction, Role::Vaddr), |dword, lane, _| {
            dword_of(vector_base + indices[lane], dword)
        });
    }

    /// A small tile that may overhang its tensor (CDNA 5 ISA, 10.11.4).
    fn tensor_load(&mut self, state: &mut State, instruction: &Instruction) {
        const MASK_SIZE_AND_PADDING: u32 = 0xfff3_ffff;
        let [width, height, tile_width, tile_height] =
            [12, 3, 12, 3].map(|most| self.rng.u32(1..=most));
        let groups = [
            [
                1,
                self.rng.u32(..1 << 14) * 16,
                DATA as u32,
                (DATA >> 32) as u32 | 2 << 30,
                0,
                0,
                0,
                0,
            ],
            [
                self.rng.u32(..) & MASK_SIZE_AND_PADDING,
                width << 16,
                height << 16,
                tile_width << 16,
                tile_height,
                16,
                0,
                0,
            ],
            [0; 8],
            [0; 8],
        ];
        let operands: Vec<_> = instruction.operands().zip(groups).collect();
        for (operand, group) in operands.into_iter().rev() {
            state.set(operand.register(), |dword, _, _| group[dword]);
        }
    }

    fn lds_pair(&mut self, state: &mut State, instruction: &Instruction) {
        let is_exchange = instruction.mnemonic().contains("xchg");
        // Which of two lanes reaches a place first is not defined. Offsets never differ by a
        // small multiple of 8 * 257, so with this stride the lanes of an exchange never meet.
        let (stride, alignment) = if is_exchange { (2056, 8) } else { (self.rng.u32(..40), 1) };
        let base = self.rng.u32(..1 << 14) / alignment * alignment;
        state.set(register(instruction, Role::Vaddr), |_, lane, _| base + stride * lane as u32);
    }

    fn lds_by_lane(&mut self, state: &mut State, _: &Instruction) {
        let ignored = self.rng.u32(..) << 20;
        state.scalars[Reg::M0.index()] = ignored | self.rng.u32(..target().lds_bytes()) & !3;
    }

    /// Floats around the range of E5M3, many at or next to a tie.
    fn conversion(&mut self, state: &mut State, instruction: &Instruction) {
        let sources: &[Role] = match instruction.mnemonic() {
            "v_cvt_pk_fp8_f32" => &[Role::Src0, Role::Src1],
            "v_cvt_sr_fp8_f32" => &[Role::Src0],
            _ => &[],
        };
        for &role in sources {
            state.set(register(instruction, role), |_, _, noise| {
                let sign = u32::from(self.rng.u8(..8) == 0) << 31;
                let exponent = match self.rng.u8(..16) {
                    0 => 0,
                    1 => 255,
                    2 => noise >> 24,
                    3..7 => self.rng.u32(108..114),
                    7..10 => 143,
                    _ => self.rng.u32(105..147),
                };
                let round = (noise & 0x78_0000).wrapping_add_signed(self.rng.i32(-1..=1));
                let fraction = [0, noise, round, round][self.rng.usize(..4)] & 0x7f_ffff;
                sign | exponent << 23 | fraction
            });
        }
    }

    /// Finite numbers of like size, since one NaN or one huge term would hide all the others. Now
    /// and then there is one code for infinity.
    fn product(&mut self, state: &mut State, number: usize, instruction: &Instruction) {
        const BF8_INFINITY: u32 = 0x7c;
        state.scalars[Reg::EXEC.index()] = u32::MAX;
        state.mode &= !FP16_OVERFLOW;
        let name = instruction.mnemonic();
        if name.contains("_iu") {
            return;
        }
        let is_half = name.starts_with("v_wmma_f16");
        state.set(register(instruction, Role::Src2), |_, _, noise| {
            if is_half { noise & 0xbfff_bfff } else { noise & 0x81ff_ffff | 0x3e00_0000 }
        });
        for role in
            [Role::Src0, Role::Src1].into_iter().filter(|&it| element_bits(instruction, it) == 8)
        {
            let special =
                (number % 4 == 3).then(|| (self.rng.usize(..16), self.rng.usize(..LANES)));
            state.set(register(instruction, role), |dword, lane, noise| {
                noise & 0xbfbf_bf00
                    | if special == Some((dword, lane)) { BF8_INFINITY } else { noise & 0xbf }
            });
        }
        for (role, format) in
            [(Role::Scale0, Field::MatrixAScaleFormat), (Role::Scale1, Field::MatrixBScaleFormat)]
        {
            // Near one, in E8M0, E5M3 or E4M3.
            let (varied, fixed) = match instruction.field(format) {
                Some(0) => (0x03, 0x7c),
                Some(1) => (0x0f, 0x70),
                _ => (0x0f, 0x30),
            };
            state.set(register(instruction, role), |_, _, noise| {
                noise & (varied * 0x0101_0101) | (fixed * 0x0101_0101)
            });
        }
    }
}
