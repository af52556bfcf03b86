//! The builder's rewrites and both back ends, against each operation's definition.

use fastrand::Rng;
use wavesmith_semantics::Reg;
use wavesmith_semantics::ir::{Alu, Builder, Expr, FloatCond, IntCond, Rounding, Type};

use super::{Runner, State, VECTOR_REGISTERS, engines, seeds};

/// A value, and what it should be in each lane.
#[derive(Clone)]
struct Known<'a> {
    expr: Expr<'a>,
    lanes: Vec<u64>,
}

struct Generator<'a> {
    b: &'a Builder,
    rng: Rng,
    values: Vec<Known<'a>>,
}

fn edge_dword(rng: &mut Rng) -> u32 {
    const EDGES: [u32; 16] = [
        0,
        1,
        2,
        31,
        32,
        33,
        64,
        0xffff,
        0x7c01,
        0x7fff_ffff,
        0x3f80_0000,
        0x4f00_0000,
        0x7f80_0000,
        0x7fc0_0001,
        0x7f80_0002,
        0x7ff0_0000,
    ];
    let edge = rng.choice(EDGES).unwrap();
    match rng.u8(0..8) {
        0 | 1 => edge,
        2 => !edge,
        3 => edge ^ 1 << 31,
        4 => (rng.f32() * 200.0 - 100.0).to_bits(),
        5 => rng.u32(..) >> rng.u32(0..32),
        _ => rng.u32(..),
    }
}

impl<'a> Generator<'a> {
    fn pick(&mut self, ty: Type) -> Known<'a> {
        let fitting: Vec<_> = self.values.iter().filter(|value| value.expr.ty() == ty).collect();
        if fitting.is_empty() || self.rng.u8(0..6) == 0 {
            let high = if self.rng.bool() { edge_dword(&mut self.rng) } else { 0 };
            let bits = (u64::from(high) << 32 | u64::from(edge_dword(&mut self.rng))) & ty.ones();
            return Known { expr: self.b.constant(ty, bits), lanes: vec![bits; self.b.lanes()] };
        }
        let oldest = if self.rng.bool() { fitting.len().saturating_sub(3) } else { 0 };
        fitting[self.rng.usize(oldest..fitting.len())].clone()
    }

    fn alu(&mut self) -> Known<'a> {
        use {Alu::*, IntCond::*, Rounding::*, Type::*};
        let rng = &mut self.rng;
        let (any, int) =
            (rng.choice([Bool, I32, I64]).unwrap(), rng.choice([I32, I32, I64]).unwrap());
        let rounding = rng.choice([NearestEven, Down, Up, TowardZero]).unwrap();
        let cond = rng.choice([Eq, Ne, LtU, LeU, LtS, LeS]).unwrap();
        let families: [(&[Alu], &[Type]); 12] = [
            (&[Add, Sub, Mul, MinU, MaxU, MinS, MaxS], &[int, int]),
            (&[And, Or, Xor], &[any, any]),
            (&[MulHiU, MulHiS, Rotr, Pack, Pack], &[I32, I32]),
            (&[Shl, Shr, Sar], &[int, I32]),
            (
                &[CountOnes, LeadingZeros, TrailingZeros, FSqrt, FRound(rounding), FloatToInt],
                &[int],
            ),
            (&[Compare(cond), FCompare(FloatCond(rng.u8(0..16)))], &[int, int]),
            (&[Select], &[Bool, any, any]),
            (&[Low, High, F64ToF32], &[I64]),
            (&[FAdd, FSub, FMul, FDiv], &[int, int]),
            (&[Fma], &[int, int, int]),
            (&[IntToFloat(int), F32ToF64, F16ToF32, F32ToF16], &[I32]),
            (&[Pack], &[I32, I32]),
        ];
        let (ops, types) = rng.choice(families).unwrap();
        let alu = *rng.choice(ops).unwrap();
        let args: Vec<_> = types.iter().map(|&ty| self.pick(ty)).collect();
        let at =
            |lane: usize| std::array::from_fn(|arg| args.get(arg).map_or(0, |arg| arg.lanes[lane]));
        let others: Vec<_> = args[1..].iter().map(|arg| arg.expr).collect();
        let lanes =
            (0..self.b.lanes()).map(|lane| alu.evaluate::<[u64; 3]>(types[0], at(lane))).collect();
        Known { expr: args[0].expr.alu(alu, &others), lanes }
    }

    /// What is lowered or simplified as a whole: carries, nested choices, and the two arms of a branch.
    fn idiom(&mut self) -> Known<'a> {
        let (old, new, b) = (self.pick(Type::I32), self.pick(Type::I32), self.b);
        let (condition, step) = (self.pick(Type::Bool), self.rng.choice([1, 2, u32::MAX]).unwrap());
        let first = self.rng.u64(..);
        let second = if self.rng.bool() { !first } else { self.rng.u64(..) };
        let write =
            |bits: u64, old| b.constant(b.mask_type(), bits).to_mask().select(new.expr, old);
        let (outer, other) = (self.pick(Type::Bool), self.pick(Type::Bool));
        let leaves = [(); 5].map(|()| self.rng.choice([0, 1, u64::from(u32::MAX)]).unwrap());
        let cond = self.rng.choice([IntCond::Eq, IntCond::Ne, IntCond::LtU, IntCond::LeS]).unwrap();
        let choice =
            |by: &Known<'a>, at: usize| by.expr.select(b.u32(leaves[at + 1] as u32), leaves[at]);
        let nested = outer.expr.select(choice(&other, 2), choice(&condition, 0));
        let carry = (old.expr + u64::from(step)).binary(Alu::Compare(IntCond::LtU), old.expr);
        let (expr, lane): (_, &dyn Fn(usize) -> u64) = match self.rng.u8(..4) {
            0 => (carry.select(new.expr + 1, new.expr), &|lane| {
                (new.lanes[lane] + ((old.lanes[lane] + u64::from(step)) >> 32)) & Type::I32.ones()
            }),
            1 => (nested.binary(Alu::Compare(cond), leaves[4]), &|lane| {
                let at = match outer.lanes[lane] {
                    0 => condition.lanes[lane],
                    _ => 2 + other.lanes[lane],
                };
                Alu::Compare(cond).evaluate(Type::I32, [leaves[at as usize], leaves[4], 0])
            }),
            2 => (condition.expr.select(old.expr + u64::from(step), old.expr), &|lane| {
                (old.lanes[lane] + condition.lanes[lane] * u64::from(step)) & Type::I32.ones()
            }),
            _ => (write(second, write(first, old.expr)), &|lane| {
                if (first | second) >> lane & 1 != 0 { new.lanes[lane] } else { old.lanes[lane] }
            }),
        };
        Known { expr, lanes: (0..b.lanes()).map(lane).collect() }
    }

    fn across_lanes(&mut self) -> Known<'a> {
        let (count, mask) = (self.b.lanes(), self.pick(Type::Bool));
        let bits = mask.lanes.iter().rev().fold(0, |bits, set| bits << 1 | set);
        let (value, from, integer) =
            (self.pick(Type::I32), self.pick(Type::I32), self.pick(self.b.mask_type()));
        let (expr, lane): (_, &dyn Fn(usize) -> u64) = match self.rng.u8(0..4) {
            0 => (mask.expr.to_bits(), &|_| bits),
            1 => (mask.expr.any(), &|_| (bits != 0).into()),
            2 if !integer.expr.is_varying() => {
                (integer.expr.to_mask(), &|lane| integer.lanes[0] >> lane & 1)
            }
            _ => (value.expr.permute(from.expr), &|lane| {
                value.lanes[from.lanes[lane] as usize % count]
            }),
        };
        Known { expr, lanes: (0..count).map(lane).collect() }
    }
}

#[test]
fn every_engine_computes_what_the_operations_define() {
    for seed in seeds(1500) {
        let mut rng = Rng::with_seed(seed);
        let lanes = rng.choice([32, 64]).unwrap();
        let (b, mut before) = (Builder::new(lanes), State::new(lanes));
        let mut values = vec![Known { expr: b.lane_id(), lanes: (0..lanes as u64).collect() }];
        for reg in (0..rng.usize(1..20)).flat_map(|index| [Reg::sgpr(index), Reg::vgpr(index)]) {
            before.register(reg).fill_with(|| edge_dword(&mut rng));
            let each = before.register(reg).iter().cycle().take(lanes).map(|&dword| dword.into());
            values.push(Known { expr: b.get(reg), lanes: each.collect() });
        }
        let mut generator = Generator { b: &b, rng: rng.fork(), values };
        for _ in 0..rng.choice([4, 30, 250]).unwrap() {
            let value = match rng.u8(0..16) {
                0 | 1 => generator.across_lanes(),
                2 => generator.idiom(),
                _ => generator.alu(),
            };
            generator.values.push(value);
        }
        // Results overwrite the inputs, in any order.
        let mut expected = before.clone();
        for Known { expr, lanes } in generator.values.iter().rev().take(rng.usize(1..100)) {
            let (dword, shift) = match expr.ty() {
                Type::Bool => (expr.select(b.u32(1), 0), 0),
                Type::I32 => (*expr, 0),
                Type::I64 if rng.bool() => (expr.low(), 0),
                Type::I64 => (expr.high(), 32),
            };
            let index = rng.usize(..VECTOR_REGISTERS);
            let reg =
                if dword.is_varying() || rng.bool() { Reg::vgpr(index) } else { Reg::sgpr(index) };
            b.set(reg, dword);
            expected
                .register(reg)
                .iter_mut()
                .zip(lanes)
                .for_each(|(to, bits)| *to = (bits >> shift) as u32);
        }
        drop(generator);
        let function = b.finish().into();
        for kind in engines() {
            let mut state = before.clone();
            Runner::new(&function, kind).run(&mut state).unwrap();
            for reg in (0..VECTOR_REGISTERS).flat_map(|index| [Reg::sgpr(index), Reg::vgpr(index)])
            {
                let (found, expected) = (state.register(reg), expected.register(reg));
                assert!(
                    found == expected,
                    "seed {seed}, {kind}, {reg:?}:\n{found:x?}\n{expected:x?}\n{function}"
                );
            }
        }
    }
}
