//! Matrix products, which host kernels compute on arrays of whole registers.
//!
//! A factor is stored to the frame as it is converted, once for all the products that use it. A
//! chain of products updates its accumulators in one array. If those come from the wave's registers
//! and leave with them, that is where the array is.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavesmith_matrix::{Product, Vectors};
use wavesmith_semantics::ir::{ByAddress, Op, Value};

use super::Lowering;
use super::accumulators::{Accumulators, Home, operands};
use crate::jit::mir::{Base, Class, Inst, Kind, Operand, VReg};
use crate::wave;

/// The start of an array.
#[derive(Clone, Copy, PartialEq)]
struct Array(Base, i32);

#[derive(Default)]
pub(super) struct Products {
    accumulators: Accumulators,
    /// Where each product leaves D.
    results: FxHashMap<Value, Array>,
    /// The arrays of the block's factors, and the last product that reads each.
    factors: FxHashMap<Vec<Value>, (Option<Array>, Value)>,
    /// Arrays that are no longer needed, by their registers. The last is the likeliest to be cached.
    spare: FxHashMap<usize, Vec<Array>>,
    /// Where the next product expects values that are yet to be stored.
    wanted: FxHashMap<Value, SmallVec<[Array; 1]>>,
}

impl Products {
    pub(super) fn new(accumulators: Accumulators) -> Products {
        Products { accumulators, ..Products::default() }
    }
}

impl Array {
    fn plus(self, dwords: usize) -> Array {
        Array(self.0, self.1 + 4 * dwords as i32)
    }

    fn operand(self) -> Operand {
        Operand::Memory(self.0, self.1)
    }

    fn at(operand: Operand) -> Array {
        let Operand::Memory(base, displacement) = operand else { unreachable!("it is in memory") };
        Array(base, displacement)
    }
}

impl Lowering<'_> {
    /// Lowers a block's instructions. Each product ends a stretch of phases.
    pub(super) fn body(&mut self, body: &[Value]) {
        let f = self.f;
        let product_of = |value: Value| match f[value].op {
            Op::Product(ByAddress(product)) => Some(product),
            _ => None,
        };
        for &value in body.iter().filter(|&&value| product_of(value).is_some()) {
            let [a, b, _] = operands(f, value);
            self.products.factors.extend([a, b].map(|factor| (factor.to_vec(), (None, value))));
        }
        for stretch in body.split_inclusive(|&value| product_of(value).is_some()) {
            let last = stretch[stretch.len() - 1];
            let call = product_of(last).map(|product| (product, self.place_operands(last)));
            for phase in self.phases(&stretch[..stretch.len() - usize::from(call.is_some())]) {
                self.phase(&phase);
                phase.iter().for_each(|value| self.forget_stored(*value));
            }
            if let Some((product, arrays)) = call {
                self.call(last, product, arrays);
            }
        }
    }

    fn new_array(&mut self, registers: usize) -> Array {
        let spare = self.products.spare.get_mut(&registers).and_then(Vec::pop);
        spare.unwrap_or_else(|| {
            self.program.reserved += (4 * registers * self.f.lanes) as i32;
            Array::at(Operand::frame(-self.program.reserved))
        })
    }

    /// A new array, in which these values will be stored.
    fn array_of(&mut self, values: &[Value]) -> Array {
        let array = self.new_array(values.len());
        for (index, &value) in values.iter().enumerate() {
            self.products.wanted.entry(value).or_default().push(array.plus(index * self.f.lanes));
        }
        array
    }

    /// The arrays of A, B, C and D.
    fn place_operands(&mut self, product: Value) -> [Array; 4] {
        let [a, b, c] = operands(self.f, product);
        let [a, b] = [a, b].map(|factor| {
            let (known, last) = self.products.factors[factor];
            let array = known.unwrap_or_else(|| self.array_of(factor));
            self.products.factors.insert(factor.to_vec(), (Some(array), last));
            array
        });
        let (home, is_in_place) = self.products.accumulators.of(product);
        let addend = match home {
            Home::Wave(first) => Array::at(Operand::wave(wave::place(first, self.f.lanes))),
            Home::Result(earlier) => self.products.results[&earlier],
            Home::None => self.array_of(c),
        };
        let result = if is_in_place { addend } else { self.new_array(c.len()) };
        self.products.results.insert(product, result);
        [a, b, addend, result]
    }

    /// Stores a strip where the next product wants it, if it does.
    pub(super) fn store_operand(&mut self, value: Value, strip: usize) {
        for array in self.products.wanted.get(&value).cloned().unwrap_or_default() {
            let from = self.vector(value, strip);
            self.store_vector(array.plus(strip * self.width).operand(), from, None);
        }
    }

    fn forget_stored(&mut self, value: Value) {
        if self.is_set_early(value) {
            self.products.wanted.remove(&value);
        }
    }

    fn call(&mut self, value: Value, product: &'static Product, arrays: [Array; 4]) {
        for &arg in &self.f[value].args {
            (0..self.strips).for_each(|strip| self.store_operand(arg, strip));
            self.products.wanted.remove(&arg);
        }
        let kernel = product.kernel(self.isa.pick(Vectors::Avx512, Vectors::Avx2));
        let kind = Kind::Call { function: kernel as usize, last: (&raw const *product).addr() };
        self.local.insts.push(Inst::new(kind, &arrays.map(Array::operand)));
        let Products { factors, spare, .. } = &mut self.products;
        for (factor, array) in operands(self.f, value).into_iter().zip(arrays).take(2) {
            if factors.get(factor).is_some_and(|&(_, last)| last == value) {
                factors.remove(factor);
                spare.entry(factor.len()).or_default().push(array);
            }
        }
    }

    /// A strip of a register of D, if `source` is a product. It stays where the kernel has left it.
    pub(super) fn product_part(&mut self, source: Value, part: u8, strip: usize) -> Option<VReg> {
        let dword = usize::from(part) * self.f.lanes + strip * self.width;
        let home = self.products.results.get(&source)?.plus(dword).operand();
        Some(self.vreg(Class::Vector, Some(home)))
    }
}
