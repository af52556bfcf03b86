//! Matrix products whose shapes A0 lacks.

use wavesmith_isa::{Field, Register, Role, Value};

use super::{Draft, Outcome, Patch};
use crate::body::{Body, Registers};

/// The values of `matrix_a_fmt` and `matrix_b_fmt`.
pub const BF8: i32 = 1;
pub const FP4: i32 = 4;

/// The registers of a 16 by 16 result in f32, and of a 16 by 128 factor in FP4.
const HALF_DWORDS: u8 = 8;

/// D = A B + C. It has no reuse hints: those are about the instruction that used to follow.
#[derive(Clone)]
pub struct Product {
    pub d: Register,
    pub a: Register,
    pub b: Register,
    pub c: Value,
    /// `neg_lo` and `neg_hi`, which negate C and take its magnitude.
    pub c_modifiers: [i32; 2],
    pub formats: Option<[i32; 2]>,
    pub scales: Option<Scales>,
}

#[derive(Clone, Copy)]
pub struct Scales {
    pub values: [Value; 2],
    /// Which half of the lanes holds them.
    lanes: [i32; 2],
    formats: [i32; 2],
}

impl Product {
    pub fn of(d: &mut Draft) -> Result<Self, &'static str> {
        use Field::*;
        d.resolve_banks()?;
        let product = Self {
            d: d.register(Role::Vdst)?,
            a: d.register(Role::Src0)?,
            b: d.register(Role::Src1)?,
            c: d.value(Role::Src2)?,
            c_modifiers: [NegLo, NegHi].map(|field| d.field(field)),
            formats: d.instruction.field(MatrixAFormat).map(|a| [a, d.field(MatrixBFormat)]),
            scales: d.value(Role::Scale0).and_then(|a| Ok([a, d.value(Role::Scale1)?])).ok().map(
                |values| Scales {
                    values,
                    lanes: [MatrixAScale, MatrixBScale].map(|field| d.field(field)),
                    formats: [MatrixAScaleFormat, MatrixBScaleFormat].map(|field| d.field(field)),
                },
            ),
        };
        let scales = product.scales.iter().flat_map(|scales| scales.values);
        let mut inputs = [product.a, product.b].map(Value::Register).into_iter().chain(scales);
        if inputs.any(|input| input.overlaps(Value::Register(product.d))) {
            return Err("its result overlaps a factor, which the second part would need");
        }
        if product.c_modifiers.iter().any(|bits| bits & 3 != 0) {
            return Err("it negates a factor, which these formats do not allow");
        }
        Ok(product)
    }

    /// The same product, added to its own result instead of C.
    pub fn accumulating(self) -> Self {
        Self { c: Value::Register(self.d), c_modifiers: [0; 2], ..self }
    }

    /// Its parts with 16 rows each.
    pub fn by_rows(self) -> Result<Vec<Self>, &'static str> {
        if self.d.dwords == HALF_DWORDS {
            return Ok(vec![self]);
        }
        if self.scales.is_some_and(|scales| scales.lanes[0] != 0) {
            return Err("it selects lanes for the scales of A, which fill all lanes");
        }
        let mut halves = [0, 1].map(|half| Self {
            d: self.d.part(half, HALF_DWORDS),
            a: self.a.part(half, HALF_DWORDS),
            c: self.c.part(half, HALF_DWORDS),
            formats: Some([FP4; 2]),
            scales: self.scales.map(|it| Scales { lanes: [half.into(), it.lanes[1]], ..it }),
            ..self
        });
        // Where C is D shifted, one order reads each half of C before it is overwritten.
        if Value::Register(halves[0].d).overlaps(halves[1].c) {
            halves.reverse();
        }
        Ok(halves.into())
    }

    pub fn emit(&self, body: &mut Body, mnemonic: &str) {
        use Field::*;
        let mut operands = [self.d, self.a, self.b].map(Value::Register).to_vec();
        operands.push(self.c);
        let mut fields = vec![(NegLo, self.c_modifiers[0]), (NegHi, self.c_modifiers[1])];
        if let Some([a, b]) = self.formats {
            fields.extend([(MatrixAFormat, a), (MatrixBFormat, b)]);
        }
        if let Some(Scales { values, lanes, formats }) = self.scales {
            operands.extend(values);
            fields.extend([(MatrixAScale, lanes[0]), (MatrixBScale, lanes[1])]);
            fields.extend([(MatrixAScaleFormat, formats[0]), (MatrixBScaleFormat, formats[1])]);
        }
        body.emit(mnemonic, &operands, &fields);
    }

    /// Emits it with 16 rows and K = 128, in its formats.
    pub fn emit_f8f6f4(&self, body: &mut Body) {
        match self.scales {
            Some(_) => self.emit(body, "v_wmma_scale_f32_16x16x128_f8f6f4"),
            None => self.emit(body, "v_wmma_f32_16x16x128_f8f6f4"),
        }
    }
}

pub fn split_depth(d: &mut Draft) -> Outcome {
    let whole = Product::of(d)?;
    let mnemonic = d.instruction.mnemonic().replace("x128", "x64");
    let half = |index| Product {
        a: whole.a.part(index, whole.a.dwords / 2),
        b: whole.b.part(index, whole.b.dwords / 2),
        ..whole
    };
    half(0).emit(d, &mnemonic);
    half(1).accumulating().emit(d, &mnemonic);
    Ok(Some(Patch::SplitK))
}

pub fn split_rows(d: &mut Draft) -> Outcome {
    Product::of(d)?.by_rows()?.iter().for_each(|half| half.emit_f8f6f4(d));
    Ok(Some(Patch::SplitM))
}

/// The hardware reads the prefix's unused third source as an SGPR, and stalls, unless it names a
/// VGPR. Decoding has set it so.
pub fn scale_prefix(d: &mut Draft) -> Outcome {
    let product = d.instruction;
    let original = &d.function.code[d.span.clone()];
    if product.words().iter().flat_map(|word| word.to_le_bytes()).eq(original.iter().copied()) {
        return Ok(None);
    }
    d.copy(&product);
    Ok(Some(Patch::ScalePrefix))
}
