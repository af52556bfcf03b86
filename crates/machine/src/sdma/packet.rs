//! SDMA packets, laid out as in ROCr's `sdma_registers.h`.

use wavesmith_isa::Generation;

use crate::QueueError;

/// A box of bytes' first byte, and the distances between its rows and between its slices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub address: u64,
    pub row_pitch: u64,
    pub slice_pitch: u64,
}

/// What a packet asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Packet {
    /// Padding, or the flushing of a cache that we do not have.
    Nothing,
    Copy {
        from: u64,
        to: u64,
        bytes: u64,
    },
    CopyBox {
        from: Window,
        to: Window,
        row_bytes: u64,
        rows: u64,
        slices: u64,
    },
    Fill {
        to: u64,
        pattern: u32,
        bytes: u64,
    },
    /// Stores the packet's own dwords, from [`WRITE_DATA`] on.
    Write {
        to: u64,
        dwords: usize,
    },
    Fence {
        to: u64,
        value: u32,
    },
    /// Waits until `comparison` holds between the masked word and `reference`.
    Poll {
        address: u64,
        mask: u32,
        comparison: u32,
        reference: u32,
    },
    Add {
        to: u64,
        amount: u64,
    },
    Timestamp {
        to: u64,
    },
    Interrupt {
        event: u32,
    },
}

/// The dwords of the longest packet, padding aside.
pub const MAX_DWORDS: usize = 13;

pub const WRITE_DATA: usize = 4;

const ATOMIC_ADD_64: u64 = 47;

impl Packet {
    /// Returns the packet at the start of `words`, and its length in dwords.
    pub fn decode(
        words: &[u32; MAX_DWORDS],
        generation: Generation,
    ) -> Result<(Self, u64), QueueError> {
        let field =
            |word: usize, low: u32, bits: u32| u64::from(words[word]) >> low & ((1 << bits) - 1);
        let pair = |word: usize| u64::from(words[word]) | u64::from(words[word + 1]) << 32;
        let is_gfx12 = generation >= Generation::Gfx12;
        Ok(match (field(0, 0, 8), field(0, 8, 8)) {
            (0, _) => (Self::Nothing, 1 + field(0, 16, 14)),
            (1, 0) => (Self::Copy { from: pair(3), to: pair(5), bytes: field(1, 0, 30) + 1 }, 7),
            (1, 4) => {
                let (xy_bits, z_bits, pitch_low, slice_bits) =
                    if is_gfx12 { (16, 14, 16, 32) } else { (14, 11, 13, 28) };
                let element = 1 << field(0, 29, 3);
                let window = |at: usize| {
                    let row_pitch = (field(at + 3, pitch_low, 32 - pitch_low) + 1) * element;
                    let slice_pitch = (field(at + 4, 0, slice_bits) + 1) * element;
                    let (x, y, z) = (
                        field(at + 2, 0, xy_bits),
                        field(at + 2, 16, xy_bits),
                        field(at + 3, 0, z_bits),
                    );
                    let address =
                        pair(at).wrapping_add(x * element + y * row_pitch + z * slice_pitch);
                    Window { address, row_pitch, slice_pitch }
                };
                let row_bytes = (field(11, 0, xy_bits) + 1) * element;
                let (rows, slices) = (field(11, 16, xy_bits) + 1, field(12, 0, z_bits) + 1);
                (Self::CopyBox { from: window(1), to: window(6), row_bytes, rows, slices }, 13)
            }
            (2, 0) if field(3, 0, 20) < (MAX_DWORDS - WRITE_DATA) as u64 => {
                let dwords = field(3, 0, 20) as usize + 1;
                (Self::Write { to: pair(1), dwords }, (WRITE_DATA + dwords) as u64)
            }
            (5, 0) => (Self::Fence { to: pair(1), value: words[3] }, 4),
            (6, 0) => (Self::Interrupt { event: field(1, 0, 28) as u32 }, 2),
            (8, 0) if field(0, 31, 1) == 1 && field(0, 28, 3) < 7 => (
                Self::Poll {
                    address: pair(1),
                    reference: words[3],
                    mask: words[4],
                    comparison: field(0, 28, 3) as u32,
                },
                6,
            ),
            // ROCr's way to flush the host data path.
            (8, 0) if words[..6] == [8, 0, 1 << 31, 0, 0, 0] => (Self::Nothing, 6),
            (10, 0) if field(0, 25, 7) == ATOMIC_ADD_64 => {
                (Self::Add { to: pair(1), amount: pair(3) }, 8)
            }
            (11, 0) if field(0, 30, 2) == 2 => {
                (Self::Fill { to: pair(1), pattern: words[3], bytes: (field(4, 0, 30) | 3) + 1 }, 5)
            }
            (11, 0) if field(0, 30, 2) == 0 => {
                let pattern = u32::from_le_bytes([words[3] as u8; 4]);
                (Self::Fill { to: pair(1), pattern, bytes: field(4, 0, 30) + 1 }, 5)
            }
            (13, 1 | 2) => (Self::Timestamp { to: pair(1) }, 3),
            (17, _) => (Self::Nothing, 5),
            (operation, variant) => {
                let header = words[0];
                return Err(QueueError::Packet(format!(
                    "SDMA operation {operation}, variant {variant} (header {header:#010x}) is not modelled"
                )));
            }
        })
    }
}
