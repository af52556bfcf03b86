//! AQL packets: the HSA standard's, and AMD's vendor-specific ones.

use std::array::from_fn;

use crate::QueueError;

/// The bytes that every packet takes.
pub const SIZE: u64 = 64;

const VENDOR: u8 = 0;
/// The type of a slot that holds no packet.
pub const INVALID: u8 = 1;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;

const VENDOR_PM4: u8 = 1;
const VENDOR_BARRIER_VALUE: u8 = 2;
const VENDOR_EXTENDED_DISPATCH: u8 = 3;

const INDIRECT_BUFFER_HEADER: u32 = 0xc002_3f00;
const INDIRECT_BUFFER_VALID: u32 = 1 << 23;
/// The barrier bit and both fences at system scope, which is how every packet behaves here.
const ORDERED: u8 = 0b1_0101;

/// A packet. Signals are addresses, and 0 is no signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet {
    /// What it does.
    pub command: Command,
    /// The signal that is decremented when it is done.
    pub completion: u64,
}

/// What a packet does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    /// Runs a kernel.
    Dispatch(Launch),
    /// Waits until each of these signals has been 0.
    BarrierAnd([u64; 5]),
    /// Waits until one of these signals is 0.
    BarrierOr([u64; 5]),
    /// Waits for a signal's masked value to compare with `value`.
    BarrierValue {
        /// The signal.
        signal: u64,
        /// What to compare with.
        value: i64,
        /// The bits of the signal that count.
        mask: i64,
        /// 0 for equal, 1 for not equal, 2 for less, 3 for greater or equal.
        condition: u32,
    },
    /// Executes PM4 packets.
    Pm4 {
        /// Where they are.
        address: u64,
        /// Their length.
        dwords: u32,
    },
}

impl Command {
    /// The signals that it waits for, among which 0 is none.
    pub fn awaited_signals(&self) -> &[u64] {
        match self {
            Self::BarrierAnd(signals) | Self::BarrierOr(signals) => signals,
            Self::BarrierValue { signal, .. } => std::slice::from_ref(signal),
            Self::Dispatch(launch) => std::slice::from_ref(&launch.dependency),
            Self::Pm4 { .. } => &[],
        }
    }
}

/// What a dispatch packet asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    /// The address of the kernel's descriptor.
    pub kernel: u64,
    /// The address of its arguments.
    pub kernarg: u64,
    /// How many dimensions the kernel is told of.
    pub dimensions: u8,
    /// Work-items in the grid.
    pub grid: [u32; 3],
    /// Work-items in a workgroup.
    pub workgroup: [u16; 3],
    /// Workgroups in a cluster. With this the packet is an extended dispatch, whose grid is a whole
    /// number of clusters.
    pub cluster: Option<[u8; 3]>,
    /// Static and dynamic LDS.
    pub lds_bytes: u32,
    /// Scratch for each work-item.
    pub scratch_bytes: u32,
    /// A signal that must be 0 first. Only an extended dispatch has one.
    pub dependency: u64,
}

impl Launch {
    /// A grid with no arguments, LDS or scratch.
    pub fn new(kernel: u64, grid: [u32; 3], workgroup: [u16; 3]) -> Self {
        let dimensions = grid.iter().rposition(|&size| size > 1).unwrap_or(0) as u8 + 1;
        Self {
            kernel,
            kernarg: 0,
            dimensions,
            grid,
            workgroup,
            cluster: None,
            lds_bytes: 0,
            scratch_bytes: 0,
            dependency: 0,
        }
    }

    /// The workgroups along each axis. No size may be 0.
    pub fn workgroups(&self) -> [u32; 3] {
        from_fn(|axis| self.grid[axis].div_ceil(self.workgroup[axis].into()))
    }
}

struct Bytes([u8; SIZE as usize]);

impl Bytes {
    fn get(&self, offset: usize, size: usize) -> u64 {
        let mut bytes = [0; 8];
        bytes[..size].copy_from_slice(&self.0[offset..][..size]);
        u64::from_le_bytes(bytes)
    }

    fn set(&mut self, offset: usize, size: usize, value: impl Into<u64>) {
        self.0[offset..][..size].copy_from_slice(&value.into().to_le_bytes()[..size]);
    }

    /// The fields that both kinds of dispatch keep in the same places.
    fn launch(&self, dimensions: u8, grid: [u32; 3]) -> Launch {
        let workgroup = from_fn(|axis| self.get(4 + 2 * axis, 2) as u16);
        Launch {
            dimensions: dimensions & 3,
            scratch_bytes: self.get(24, 4) as u32,
            lds_bytes: self.get(28, 4) as u32,
            kernarg: self.get(40, 8),
            ..Launch::new(self.get(32, 8), grid, workgroup)
        }
    }

    fn extended_launch(&self) -> Result<Launch, QueueError> {
        let counts = [self.get(12, 4), self.get(16, 2), self.get(18, 2)];
        let cluster: [u8; 3] = from_fn(|axis| self.0[20 + axis]);
        let mut launch = self.launch(self.0[3], [0; 3]);
        for axis in 0..3 {
            let (count, size, items) = (counts[axis], cluster[axis], launch.workgroup[axis]);
            let total = count * u64::from(size) * u64::from(items);
            launch.grid[axis] = total.try_into().map_err(|_| {
                QueueError::Packet(format!(
                    "{count} clusters of {size} workgroups of {items} work-items overflow the grid"
                ))
            })?;
        }
        Ok(Launch { cluster: Some(cluster), dependency: self.get(48, 8), ..launch })
    }

    fn set_launch(&mut self, launch: &Launch) {
        (0..3).for_each(|axis| self.set(4 + 2 * axis, 2, launch.workgroup[axis]));
        self.set(24, 4, launch.scratch_bytes);
        self.set(28, 4, launch.lds_bytes);
        self.set(32, 8, launch.kernel);
        self.set(40, 8, launch.kernarg);
        let Some(cluster) = launch.cluster else {
            (self.0[0], self.0[2]) = (DISPATCH, launch.dimensions);
            (0..3).for_each(|axis| self.set(12 + 4 * axis, 4, launch.grid[axis]));
            return;
        };
        (self.0[2], self.0[3]) = (VENDOR_EXTENDED_DISPATCH, launch.dimensions);
        for (axis, (offset, size)) in [(12, 4), (16, 2), (18, 2)].into_iter().enumerate() {
            let items = u32::from(cluster[axis]) * u32::from(launch.workgroup[axis]);
            self.set(offset, size, launch.grid[axis].checked_div(items).unwrap_or(0));
            self.0[20 + axis] = cluster[axis];
        }
        self.set(48, 8, launch.dependency);
    }
}

impl Packet {
    /// Reads a packet, or names the kind that we do not model.
    pub fn decode(bytes: [u8; SIZE as usize]) -> Result<Self, QueueError> {
        let bytes = Bytes(bytes);
        let signals = || from_fn(|index| bytes.get(8 + 8 * index, 8));
        let refuse = |text| Err(QueueError::Packet(text));
        let command = match (bytes.0[0], bytes.0[2]) {
            (DISPATCH, setup) => {
                let grid = from_fn(|axis| bytes.get(12 + 4 * axis, 4) as u32);
                Command::Dispatch(bytes.launch(setup, grid))
            }
            (BARRIER_AND, _) => Command::BarrierAnd(signals()),
            (BARRIER_OR, _) => Command::BarrierOr(signals()),
            (VENDOR, VENDOR_EXTENDED_DISPATCH) => Command::Dispatch(bytes.extended_launch()?),
            (VENDOR, VENDOR_BARRIER_VALUE) => Command::BarrierValue {
                signal: bytes.get(8, 8),
                value: bytes.get(16, 8) as i64,
                mask: bytes.get(24, 8) as i64,
                condition: bytes.get(32, 4) as u32,
            },
            (VENDOR, VENDOR_PM4) => match bytes.get(4, 4) as u32 {
                INDIRECT_BUFFER_HEADER => Command::Pm4 {
                    address: bytes.get(8, 6) & !3,
                    dwords: bytes.get(16, 4) as u32 & 0xf_ffff,
                },
                other => return refuse(format!("PM4 header {other:#010x} is no indirect buffer")),
            },
            (VENDOR, format) => return refuse(format!("vendor format {format} is not modelled")),
            (other, _) => return refuse(format!("packet type {other} is not modelled")),
        };
        Ok(Self { command, completion: bytes.get(56, 8) })
    }

    /// Its bytes in a ring.
    pub fn encode(&self) -> [u8; SIZE as usize] {
        let mut bytes = Bytes([0; _]);
        bytes.0[1] = ORDERED;
        bytes.set(56, 8, self.completion);
        match self.command {
            Command::Dispatch(launch) => bytes.set_launch(&launch),
            Command::BarrierAnd(signals) | Command::BarrierOr(signals) => {
                let is_and = matches!(self.command, Command::BarrierAnd(_));
                bytes.0[0] = if is_and { BARRIER_AND } else { BARRIER_OR };
                (0..5).for_each(|index| bytes.set(8 + 8 * index, 8, signals[index]));
            }
            Command::BarrierValue { signal, value, mask, condition } => {
                bytes.0[2] = VENDOR_BARRIER_VALUE;
                bytes.set(8, 8, signal);
                bytes.set(16, 8, value as u64);
                bytes.set(24, 8, mask as u64);
                bytes.set(32, 4, condition);
            }
            Command::Pm4 { address, dwords } => {
                bytes.0[2] = VENDOR_PM4;
                bytes.set(4, 4, INDIRECT_BUFFER_HEADER);
                bytes.set(8, 8, address);
                bytes.set(16, 4, INDIRECT_BUFFER_VALID | dwords);
            }
        }
        bytes.0
    }
}
