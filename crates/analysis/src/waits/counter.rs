//! The counters, and the instructions that wait for them.

use wavesmith_isa::{Field, Generation, Instruction, Register, Role, Special, Target, Value};

use crate::Platform;
use crate::platform::Family;

/// Something that a wave can wait for. The names are gfx12's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// Vector loads. Earlier `vmcnt`, which on gfx9 counts stores too.
    Load,
    /// Vector stores. Earlier `vscnt`.
    Store,
    /// LDS. Earlier `lgkmcnt`, which counts scalar memory and messages too.
    Ds,
    /// Scalar memory and messages.
    Km,
    /// Exports and parameter loads.
    Export,
    /// Image samples.
    Sample,
    /// Ray intersections.
    Bvh,
    /// Tensor transfers.
    Tensor,
    /// Asynchronous transfers.
    Async,
    /// Address translations.
    X,
    /// Vector ALU instructions that have yet to write their VGPRs.
    VaVdst,
    /// Vector ALU instructions that have yet to write their SGPRs.
    VaSdst,
    /// Vector ALU instructions that have yet to read their SGPRs.
    VaSsrc,
    /// The hold count.
    Hold,
    /// Memory instructions that have yet to read their VGPRs.
    VmVsrc,
    /// Vector ALU instructions that have yet to write VCC.
    VaVcc,
    /// Scalar ALU instructions that have yet to write their SGPRs.
    SaSdst,
}

use Counter::*;

const COUNT: usize = SaSdst as usize + 1;

/// The counters of memory instructions, and gfx12's instruction for each.
pub const MEMORY_COUNTERS: [(Counter, &str); 10] = [
    (Load, "s_wait_loadcnt"),
    (Store, "s_wait_storecnt"),
    (Ds, "s_wait_dscnt"),
    (Km, "s_wait_kmcnt"),
    (Export, "s_wait_expcnt"),
    (Sample, "s_wait_samplecnt"),
    (Bvh, "s_wait_bvhcnt"),
    (Tensor, "s_wait_tensorcnt"),
    (Async, "s_wait_asynccnt"),
    (X, "s_wait_xcnt"),
];

/// The fields of `s_wait_alu`, with their names and lowest bits.
pub const ALU_COUNTERS: [(Counter, &str, u8); 7] = [
    (VaVdst, "va_vdst", 12),
    (VaSdst, "va_sdst", 9),
    (VaSsrc, "va_ssrc", 8),
    (Hold, "hold_cnt", 7),
    (VmVsrc, "vm_vsrc", 2),
    (VaVcc, "va_vcc", 1),
    (SaSdst, "sa_sdst", 0),
];

const COMBINED: [(Counter, &str); 2] =
    [(Load, "s_wait_loadcnt_dscnt"), (Store, "s_wait_storecnt_dscnt")];

const WITH_REGISTER: [(Counter, &str); 4] = [
    (Store, "s_waitcnt_vscnt"),
    (Load, "s_waitcnt_vmcnt"),
    (Ds, "s_waitcnt_lgkmcnt"),
    (Export, "s_waitcnt_expcnt"),
];

/// The pieces of `s_waitcnt`: a counter, its lowest bit in the immediate and in the count, a width.
fn waitcnt_layout(generation: Generation) -> &'static [(Counter, u8, u8, u8)] {
    match generation {
        Generation::Gfx9 => &[(Load, 0, 0, 4), (Load, 14, 4, 2), (Export, 4, 0, 3), (Ds, 8, 0, 4)],
        Generation::Gfx10 => &[(Load, 0, 0, 4), (Load, 14, 4, 2), (Export, 4, 0, 3), (Ds, 8, 0, 6)],
        _ => &[(Load, 10, 0, 6), (Export, 0, 0, 3), (Ds, 4, 0, 6)],
    }
}

impl Counter {
    /// Its largest value. A wait for that value waits for nothing.
    pub fn capacity(self, target: Target) -> u8 {
        match self {
            Ds if target.generation() == Generation::Gfx9 => 15,
            Load | Store | Ds | Sample | Tensor | Async | X => 63,
            Km => 31,
            VaVdst => 15,
            Export | Bvh | VaSdst | VmVsrc => 7,
            VaSsrc | Hold | VaVcc | SaSdst => 1,
        }
    }

    /// The counter that does its job on `target`.
    pub fn on(self, target: Target) -> Self {
        match (self, target.generation()) {
            (_, Generation::Gfx12 | Generation::Gfx1250) => self,
            (Sample | Bvh, _) | (Store, Generation::Gfx9) => Load,
            (Km, _) => Ds,
            _ => self,
        }
    }
}

/// The values that some counters must fall to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait([u8; COUNT]);

impl Wait {
    /// Waits for nothing.
    pub const NONE: Self = Self([u8::MAX; COUNT]);

    /// Waits until the counters are zero.
    pub const fn drain(mut counters: &[Counter]) -> Self {
        let mut wait = Self::NONE;
        while let [counter, rest @ ..] = counters {
            wait.0[*counter as usize] = 0;
            counters = rest;
        }
        wait
    }

    /// The value that `counter` must fall to.
    pub fn get(&self, counter: Counter) -> Option<u8> {
        Some(self.0[counter as usize]).filter(|&count| count != u8::MAX)
    }

    /// Also waits until `counter` is at most `count`.
    pub fn add(&mut self, counter: Counter, count: u8) {
        self.0[counter as usize] = self.0[counter as usize].min(count);
    }

    /// No longer waits for `counter`, and returns what it did wait for.
    pub fn take(&mut self, counter: Counter) -> Option<u8> {
        let count = self.get(counter);
        self.0[counter as usize] = u8::MAX;
        count
    }

    /// Waits until the counters that it waits for are zero.
    pub fn drained(self) -> Self {
        Self(self.0.map(|count| if count == u8::MAX { count } else { 0 }))
    }

    /// Whether it waits for anything but LDS instructions and scalar memory.
    pub fn is_for_more_than_lds(&self) -> bool {
        !Self::drain(&[Ds, Km]).implies(*self)
    }

    /// Waits for both.
    pub fn and(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].min(other.0[index])))
    }

    /// Whether it waits for all that `other` does.
    pub fn implies(self, other: Self) -> bool {
        self.and(other) == self
    }

    /// What an instruction is sure to wait for.
    pub fn of(instruction: &Instruction) -> Self {
        let (name, target) = (instruction.operation().name(), instruction.target());
        let immediate = instruction.field(Field::Simm16).unwrap_or(0) as u32;
        let mut wait = Self::NONE;
        let mut add = |counter: Counter, bits: u32| {
            let capacity = counter.capacity(target);
            if bits as u8 & capacity != capacity {
                wait.add(counter, bits as u8 & capacity);
            }
        };
        let named =
            |rows: &[(Counter, &str)]| rows.iter().find(|row| row.1 == name).map(|row| row.0);
        if name == "s_waitcnt" {
            for counter in [Load, Export, Ds] {
                let pieces =
                    waitcnt_layout(target.generation()).iter().filter(|it| it.0 == counter);
                let bits =
                    pieces.map(|(_, from, to, bits)| (immediate >> from & ((1 << bits) - 1)) << to);
                add(counter, bits.sum());
            }
        } else if name == "s_waitcnt_depctr" {
            ALU_COUNTERS.iter().for_each(|&(counter, _, shift)| add(counter, immediate >> shift));
        } else if name == "s_wait_idle" {
            return Self([0; COUNT]);
        } else if let Some(counter) = named(&MEMORY_COUNTERS) {
            add(counter, immediate);
        } else if let Some(counter) = named(&COMBINED) {
            add(counter, immediate >> 8);
            add(Ds, immediate);
        } else if let Some(counter) = named(&WITH_REGISTER) {
            let register = instruction.operand(Role::Src0).and_then(|it| it.register());
            if register.is_none_or(|it| it.file == null().file) {
                add(counter, immediate);
            }
        } else if let Some(count) = instruction.field(Field::WaitExp) {
            add(Export, count as u32);
        }
        wait
    }

    /// The fewest instructions that wait for it.
    pub fn instructions(mut self, platform: Platform) -> Vec<Instruction> {
        let target = platform.target;
        let mut code = Vec::new();
        if target.generation() < Generation::Gfx12 {
            if [Load, Export, Ds].iter().any(|&counter| self.get(counter).is_some()) {
                let pieces = waitcnt_layout(target.generation()).iter();
                let bits = pieces.map(|&(counter, to, from, bits)| {
                    (u16::from(self.0[counter as usize]) >> from & ((1 << bits) - 1)) << to
                });
                code.push(platform.control("s_waitcnt", bits.sum()));
            }
            let stores = |count: u8| {
                platform.build("s_waitcnt_vscnt", &[Value::Register(null())], count.into())
            };
            code.extend(self.get(Store).and_then(stores));
        } else {
            for (counter, mnemonic) in COMBINED {
                if let (Some(count), Some(ds)) = (self.get(counter), self.get(Ds)) {
                    code.push(platform.control(mnemonic, u16::from_le_bytes([ds, count])));
                    self.take(counter);
                    self.take(Ds);
                }
            }
            let single =
                |&(counter, mnemonic)| platform.build(mnemonic, &[], self.get(counter)?.into());
            code.extend(MEMORY_COUNTERS.iter().filter_map(single));
        }
        // Unused bits are clear, as LLVM leaves them. RDNA 1 has no hold count.
        let idle: u16 = if Family::of(target) == Family::RDNA1 { 0xff1f } else { 0xff9f };
        let fields = ALU_COUNTERS.iter().fold(idle, |bits, &(counter, _, shift)| {
            let capacity = counter.capacity(target);
            bits & !(u16::from(capacity & !self.get(counter).unwrap_or(capacity)) << shift)
        });
        if fields != idle {
            code.extend(platform.build("s_waitcnt_depctr", &[], fields));
        }
        code
    }
}

pub(crate) const fn null() -> Register {
    Register::special(Special::Null, 1)
}
