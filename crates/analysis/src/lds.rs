//! LDS banks: how many cycles a wave's access takes, given its addresses.
//!
//! The LDS serves a wave in *phases*, each for a fixed set of lanes. A bank delivers one dword in a
//! cycle, to any number of lanes, so a phase lasts as long as its busiest bank has distinct dwords.
//!
//! The phases of reads on gfx942, gfx950, gfx1100 and gfx1201 are those measured in AMD's "Empirical
//! LDS Measurements" (nod-ai/amd-shark-ai), and the other members of a generation are taken to share
//! them. gfx1250 has 64 banks (CDNA 5 manual, chapter 11), and is taken to serve lanes in order.

use wavesmith_isa::{Encoding, Generation, Instruction, Role, Target, WaveSize};

const MAX_BANKS: usize = 64;

/// Which lanes share a phase: the phase of each four lanes, within a half of a wave64.
type Quads = [u8; 8];

/// 16-byte reads on 32 banks, before gfx12.
const CROSSED_EIGHTS: Quads = [0, 1, 2, 3, 1, 0, 3, 2];
/// 16-byte reads on gfx950.
const CROSSED_SIXTEENS: Quads = [0, 1, 1, 0, 1, 0, 0, 1];

/// Whether an access reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LdsDirection {
    /// From LDS to registers.
    Read,
    /// From registers to LDS.
    Write,
}

/// The time that the banks take for one instruction of one wave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LdsCost {
    /// All of it.
    pub cycles: u32,
    /// The part that addresses without conflicts would save.
    pub conflict_cycles: u32,
}

/// How a target serves one kind of LDS access.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LdsBanks {
    banks: u32,
    bytes: u32,
    /// The wave's lanes, one phase after another.
    lanes: Vec<u8>,
    lanes_per_phase: usize,
}

impl LdsBanks {
    /// The model for accesses of 1 to 16 `bytes` in each lane.
    pub fn new(target: Target, wave_size: WaveSize, direction: LdsDirection, bytes: u32) -> Self {
        assert!((1..=16).contains(&bytes), "no lane accesses {bytes} bytes");
        let (generation, is_read) = (target.generation(), direction == LdsDirection::Read);
        let is_cdna4 = generation == Generation::Gfx9 && target.lds_bytes() > 64 << 10;
        let is_wide = generation == Generation::Gfx1250 || is_cdna4 && is_read && bytes != 12;
        let banks = if is_wide { 64 } else { 32 };
        let lanes_per_phase = banks / bytes.div_ceil(4).next_power_of_two();

        let mut lanes: Vec<u8> = (0..wave_size.lanes() as u8).collect();
        if is_read && bytes > 8 && generation < Generation::Gfx12 {
            let quads = if is_wide { CROSSED_SIXTEENS } else { CROSSED_EIGHTS };
            lanes.sort_by_key(|&lane| (lane / 32, quads[usize::from(lane % 32 / 4)]));
        }
        Self { banks, bytes, lanes, lanes_per_phase: lanes_per_phase as usize }
    }

    /// The model for an LDS load or store that has one address in each lane.
    pub fn of(instruction: &Instruction) -> Option<Self> {
        if instruction.encoding() != Encoding::Ds {
            return None;
        }
        let mut words = instruction.operation().name().split('_').skip(1);
        let direction = match words.next()? {
            "read" | "load" => LdsDirection::Read,
            "write" | "store" => LdsDirection::Write,
            _ => return None,
        };
        instruction.operand(Role::Vaddr)?;
        let bits: u32 = words.find_map(|word| word.strip_prefix(['b', 'u', 'i'])?.parse().ok())?;
        Some(Self::new(instruction.target(), instruction.wave_size(), direction, bits / 8))
    }

    /// The bytes after which addresses come back to the same bank.
    pub fn period(&self) -> u32 {
        self.banks * 4
    }

    /// The cost of an access in which lane `i` has the byte address `addresses[i]`, and the bits of
    /// `active` say which lanes take part.
    pub fn cost(&self, addresses: &[u32], active: u64) -> LdsCost {
        let mut cost = LdsCost::default();
        for phase in self.lanes.chunks(self.lanes_per_phase) {
            let lanes = phase.iter().filter(|&&lane| active >> lane & 1 != 0);
            let cycles = self.busiest_bank(lanes.map(|&lane| addresses[usize::from(lane)]));
            cost.cycles += cycles;
            cost.conflict_cycles += cycles.saturating_sub(1);
        }
        cost
    }

    fn busiest_bank(&self, addresses: impl Iterator<Item = u32>) -> u32 {
        // A misaligned lane touches one dword more, which at most doubles a phase's dwords.
        // Each is linked to the one before it in its bank, and place 0 ends those chains.
        let (mut seen, mut count) = ([(0, 0u8); 2 * MAX_BANKS + 1], 0u8);
        let (mut latest, mut most) = ([0u8; MAX_BANKS], 0u8);
        for address in addresses {
            let last = address / 4 + (address % 4 + self.bytes - 1) / 4;
            for dword in address / 4..last + 1 {
                let latest = &mut latest[(dword & (self.banks - 1)) as usize];
                let (mut place, mut load) = (usize::from(*latest), 1);
                while place != 0 && seen[place].0 != dword {
                    (place, load) = (seen[place].1.into(), load + 1);
                }
                if place == 0 {
                    count += 1;
                    (seen[usize::from(count)], *latest) = ((dword, *latest), count);
                    most = most.max(load);
                }
            }
        }
        most.into()
    }
}
