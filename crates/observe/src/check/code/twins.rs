//! Follows uninitialised data by computing everything twice.
//!
//! Each register has a twin, which holds the same bits where they are defined and garbage where
//! they are not. A value that differs from its twin really depends on uninitialised data, so masks,
//! selects, shuffles and matrix products need no rules of their own and raise no false alarms.

use rustc_hash::FxHashMap;
use wavesmith_analysis::Step;
use wavesmith_machine::Workgroup;
use wavesmith_semantics::ir::{Alu, Args, Builder, Expr, Op, Type, Value};
use wavesmith_semantics::region::Lifted;
use wavesmith_semantics::{Context, Reg};

use crate::check::undefined::garbage;

/// Where the kernel's arguments start, and how many bytes they have. These registers have no twins.
const KERNARG: Reg = Reg::EXEC;
const KERNARG_BYTES: Reg = Reg::FLAT_SCRATCH;

/// EXEC is checked when it is written, and the registers after SCC are the emulator's.
fn twin_of(reg: Reg, vectors: u16) -> Option<Reg> {
    reg.shadow(vectors).filter(|_| reg < Reg::EXEC || reg == Reg::SCC || reg.is_vector())
}

fn scalar_shadow(reg: Reg) -> Reg {
    reg.shadow(0).expect("every scalar register has a shadow")
}

/// Sets the twins of a workgroup whose waves start with values in so many SGPRs and VGPRs.
#[inline(always)]
pub fn give_garbage(group: &mut Workgroup, [sgprs, vgprs]: [usize; 2], kernarg: (u64, u32)) {
    const UNSET: [u32; Reg::OWN_SCALARS] = {
        let (mut all, mut index) = ([0; _], 0);
        while index < all.len() {
            all[index] = garbage(index as u64);
            index += 1;
        }
        all
    };
    let vectors = group.shape().context.registers.count;
    for index in 0..group.shape().waves {
        let mut wave = group.wave_mut(index);
        let (own, twins) = wave.scalars_mut().split_at_mut(Reg::OWN_SCALARS);
        twins[..Reg::EXEC.index()].copy_from_slice(&UNSET[..Reg::EXEC.index()]);
        for set in [0..sgprs, Reg::ttmp(0).index()..Reg::M0.index()] {
            twins[set.clone()].copy_from_slice(&own[set]);
        }
        twins[Reg::SCC.index()] = own[Reg::SCC.index()] ^ 1;
        twins[KERNARG.index()..][..2]
            .copy_from_slice(&[kernarg.0 as u32, (kernarg.0 >> 32) as u32]);
        twins[KERNARG_BYTES.index()] = kernarg.1;
        for number in 0..usize::from(vectors) {
            let Some(twin) = Reg::vgpr(number).shadow(vectors) else { break };
            if number < vgprs {
                wave.copy_register(Reg::vgpr(number), twin);
            } else {
                wave.register_mut(twin).fill(garbage(number as u64));
            }
        }
    }
}

/// The twins of one block's values.
pub struct Twins<'a> {
    b: &'a Builder,
    vectors: u16,
    known: FxHashMap<Value, Value>,
    /// For each load, what sets the twins of its dwords apart from them.
    loads: FxHashMap<Value, Vec<Expr<'a>>>,
    written: FxHashMap<Reg, Expr<'a>>,
}

impl<'a> Twins<'a> {
    pub fn new(b: &'a Builder, context: &Context) -> Self {
        let (known, loads, written) = Default::default();
        Self { b, vectors: context.registers.count, known, loads, written }
    }

    pub fn of(&self, value: Value) -> Expr<'a> {
        let op = self.b.function()[value].op;
        match (self.known.get(&value), op) {
            (Some(&twin), _) => self.b.expr(twin),
            (None, Op::Get(reg)) => match twin_of(reg, self.vectors) {
                Some(twin) if reg == Reg::SCC => self.b.get(twin).differs(0),
                Some(twin) => self.b.get(twin),
                None => self.b.expr(value),
            },
            _ => self.b.expr(value),
        }
    }

    /// The bits in which a value differs from its twin.
    pub fn difference(&self, value: Value) -> Expr<'a> {
        self.b.expr(value) ^ self.of(value)
    }

    /// Where a value depends on uninitialised data.
    pub fn is_undefined(&self, value: Value) -> Expr<'a> {
        let (real, twin) = (self.b.expr(value), self.of(value));
        match real.ty() {
            _ if real == twin => self.b.bool(false),
            Type::Bool => real ^ twin,
            _ => real.differs(twin),
        }
    }

    /// Whether a uniform address lies among the kernel's arguments.
    pub fn is_kernarg(&self, address: Expr<'a>) -> Expr<'a> {
        let [low, high, bytes] =
            [KERNARG, KERNARG.plus(1), KERNARG_BYTES].map(|reg| self.b.get(scalar_shadow(reg)));
        (address - low.pack(high)).lt_u(bytes.zero_extend())
    }

    /// Says how the dwords that a load or an atomic gives differ from their twins.
    pub fn note_load(&mut self, load: Value, differences: Vec<Expr<'a>>) {
        self.loads.insert(load, differences);
    }

    /// Makes the twin of a value that has just been appended.
    pub fn follow(&mut self, value: Value, step: &Step) {
        let (real, inst) = (self.b.expr(value), self.b.function()[value].clone());
        let twin = match (inst.op, inst.args.first().and_then(|load| self.loads.get(load))) {
            (Op::Part(dword), Some(differences)) => real ^ differences[usize::from(dword)],
            (Op::Atomic(..), _) => match self.loads.get(&value).map(Vec::as_slice) {
                Some(&[low]) => real ^ low,
                Some(&[low, high]) => real ^ low.pack(high),
                _ => return,
            },
            (op, _) if op.has_effect() => return,
            // Two kinds of garbage would mostly compare alike.
            (Op::Alu(Alu::Compare(_) | Alu::FCompare(_)), _) if step.name().contains("_cmp") => {
                real ^ (self.is_undefined(inst.args[0]) | self.is_undefined(inst.args[1]))
            }
            (op, _) => match inst.args.iter().map(|&arg| self.of(arg).value).collect::<Args>() {
                args if args == inst.args => return,
                args => self.b.op(op, &args),
            },
        };
        self.known.insert(value, twin.value);
    }

    /// Notes an instruction's writes. Returns the lanes that uninitialised data has turned on or
    /// off; the twins go on under the real EXEC.
    pub fn commit(&mut self, lifted: &Lifted) -> Expr<'a> {
        for &(reg, value) in &lifted.writes {
            let twin = self.of(value);
            self.written.extend(twin_of(reg, self.vectors).map(|reg| (reg, twin)));
        }
        let undecided = self.is_undefined(lifted.exec_after);
        let exec = lifted.writes.iter().filter(|it| it.0 == Reg::EXEC || it.0 == Reg::EXEC.plus(1));
        for value in exec.map(|it| it.1).chain([lifted.exec_after]) {
            self.known.insert(value, value);
        }
        undecided
    }

    /// Writes the twins of the registers, at the end of the block.
    pub fn finish(&mut self) {
        let mut written = Vec::from_iter(self.written.drain());
        written.sort_unstable_by_key(|it| it.0);
        for (reg, twin) in written {
            self.b.set(reg, if twin.ty() == Type::Bool { twin.as_flag() } else { twin });
        }
    }
}
