//! Operators and methods that let an instruction's meaning read as one expression.

use super::{Alu, Builder, FloatCond, IntCond, Op, Rounding, Type, Value};

/// A value, with the builder that makes more of them.
///
/// Operators are the unsigned, wrapping ones. A number beside an expression takes its type.
#[derive(Clone, Copy)]
pub struct Expr<'a> {
    /// The builder that holds the value.
    pub builder: &'a Builder,
    /// The value.
    pub value: Value,
}

impl PartialEq for Expr<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

/// An expression, or a number that becomes a constant.
pub trait Operand<'a>: Copy {
    /// The operand as an expression, of type `ty` if it is a number.
    fn into_expr(self, builder: &'a Builder, ty: Type) -> Expr<'a>;
}

impl<'a> Operand<'a> for Expr<'a> {
    fn into_expr(self, _: &'a Builder, _: Type) -> Expr<'a> {
        self
    }
}

/// Integers are bit patterns.
impl<'a> Operand<'a> for u64 {
    fn into_expr(self, builder: &'a Builder, ty: Type) -> Expr<'a> {
        builder.constant(ty, self)
    }
}

/// A float is rounded to the width of the type.
impl<'a> Operand<'a> for f64 {
    fn into_expr(self, builder: &'a Builder, ty: Type) -> Expr<'a> {
        let bits = if ty == Type::I64 { self.to_bits() } else { (self as f32).to_bits().into() };
        builder.constant(ty, bits)
    }
}

macro_rules! operators {
    ($($trait:ident::$method:ident => $body:ident($alu:expr);)*) => {$(
        impl<'a, T: Operand<'a>> std::ops::$trait<T> for Expr<'a> {
            type Output = Expr<'a>;

            fn $method(self, other: T) -> Expr<'a> {
                self.$body($alu, other)
            }
        }
    )*};
}

operators! {
    Add::add => binary(Alu::Add);
    Sub::sub => binary(Alu::Sub);
    Mul::mul => binary(Alu::Mul);
    BitAnd::bitand => binary(Alu::And);
    BitOr::bitor => binary(Alu::Or);
    BitXor::bitxor => binary(Alu::Xor);
    Shl::shl => shift(Alu::Shl);
    Shr::shr => shift(Alu::Shr);
}

impl<'a> std::ops::Not for Expr<'a> {
    type Output = Expr<'a>;

    fn not(self) -> Expr<'a> {
        self ^ u64::MAX
    }
}

macro_rules! methods {
    (unary: $($name:ident => $op:expr,)*) => {$(
        #[doc = concat!("`", stringify!($op), "`.")]
        pub fn $name(self) -> Expr<'a> {
            self.builder.op($op, &[self.value])
        }
    )*};
    ($body:ident: $($name:ident => $alu:expr,)*) => {$(
        #[doc = concat!("`", stringify!($alu), "` (", stringify!($body), ").")]
        pub fn $name(self, other: impl Operand<'a>) -> Expr<'a> {
            self.$body($alu, other)
        }
    )*};
}

impl<'a> Expr<'a> {
    methods! { unary:
        low => Op::Alu(Alu::Low),
        high => Op::Alu(Alu::High),
        count_ones => Op::Alu(Alu::CountOnes),
        leading_zeros => Op::Alu(Alu::LeadingZeros),
        trailing_zeros => Op::Alu(Alu::TrailingZeros),
        fsqrt => Op::Alu(Alu::FSqrt),
        float_to_int => Op::Alu(Alu::FloatToInt),
        f32_to_f64 => Op::Alu(Alu::F32ToF64),
        f64_to_f32 => Op::Alu(Alu::F64ToF32),
        f16_to_f32 => Op::Alu(Alu::F16ToF32),
        f32_to_f16 => Op::Alu(Alu::F32ToF16),
        to_bits => Op::ToBits,
        to_mask => Op::ToMask,
        any => Op::Any,
    }

    methods! { binary:
        pack => Alu::Pack,
        mul_hi_u => Alu::MulHiU,
        mul_hi_s => Alu::MulHiS,
        min_u => Alu::MinU,
        max_u => Alu::MaxU,
        min_s => Alu::MinS,
        max_s => Alu::MaxS,
        equals => Alu::Compare(IntCond::Eq),
        differs => Alu::Compare(IntCond::Ne),
        lt_u => Alu::Compare(IntCond::LtU),
        le_u => Alu::Compare(IntCond::LeU),
        lt_s => Alu::Compare(IntCond::LtS),
        le_s => Alu::Compare(IntCond::LeS),
        fadd => Alu::FAdd,
        fsub => Alu::FSub,
        fmul => Alu::FMul,
        fdiv => Alu::FDiv,
    }

    methods! { swapped:
        gt_u => Alu::Compare(IntCond::LtU),
        ge_u => Alu::Compare(IntCond::LeU),
        gt_s => Alu::Compare(IntCond::LtS),
        ge_s => Alu::Compare(IntCond::LeS),
    }

    methods! { shift:
        sar => Alu::Sar,
        rotr => Alu::Rotr,
    }

    /// The type of the value.
    pub fn ty(self) -> Type {
        self.builder.function()[self.value].ty
    }

    /// Whether lanes may differ.
    pub fn is_varying(self) -> bool {
        self.builder.function()[self.value].varying
    }

    /// The bits, if the value is a uniform constant.
    pub fn constant(self) -> Option<u64> {
        self.builder.function().constant(self.value)
    }

    /// A constant of the same type.
    pub fn like(self, constant: impl Operand<'a>) -> Expr<'a> {
        constant.into_expr(self.builder, self.ty())
    }

    /// Any operation, with this value first and then `others`.
    pub fn alu(self, alu: Alu, others: &[Expr<'a>]) -> Expr<'a> {
        let args: super::Args = [self].iter().chain(others).map(|arg| arg.value).collect();
        self.builder.op(Op::Alu(alu), &args)
    }

    /// Any operation on two values of the same type.
    pub fn binary(self, alu: Alu, other: impl Operand<'a>) -> Expr<'a> {
        self.builder.op(Op::Alu(alu), &[self.value, self.like(other).value])
    }

    fn swapped(self, alu: Alu, other: impl Operand<'a>) -> Expr<'a> {
        self.like(other).binary(alu, self)
    }

    fn shift(self, alu: Alu, amount: impl Operand<'a>) -> Expr<'a> {
        let amount = amount.into_expr(self.builder, Type::I32);
        self.builder.op(Op::Alu(alu), &[self.value, amount.value])
    }

    /// `then` where this condition holds, else `otherwise`.
    pub fn select(self, then: Expr<'a>, otherwise: impl Operand<'a>) -> Expr<'a> {
        assert!(self.ty() == Type::Bool, "a condition is a Bool");
        self.builder.op(Op::Alu(Alu::Select), &[self.value, then.value, then.like(otherwise).value])
    }

    /// A value that equals this one in the lanes of `mask`, and is unspecified in the others.
    ///
    /// Reading VGPRs through it keeps earlier writes under the same EXEC from being merged with
    /// the registers' old contents, which is most of the cost of divergence.
    pub fn within(self, mask: Expr<'a>) -> Expr<'a> {
        match self.alu_args(Alu::Select) {
            Some([condition, then, _]) if mask.implies(condition) => then.within(mask),
            _ => self,
        }
    }

    /// The bits that can be set, in any lane.
    pub fn possible_bits(self) -> u64 {
        self.builder.possible_bits.borrow()[self.value.index()]
    }

    /// The value in 64 bits, as an unsigned number.
    pub fn zero_extend(self) -> Expr<'a> {
        if self.ty() == Type::I64 { self } else { self.pack(0) }
    }

    /// The value in 64 bits, as a signed number.
    pub fn sign_extend(self) -> Expr<'a> {
        if self.ty() == Type::I64 { self } else { self.pack(self.sar(31)) }
    }

    /// `self * factor + addend`, rounded once.
    pub fn fma(self, factor: impl Operand<'a>, addend: impl Operand<'a>) -> Expr<'a> {
        let args = [self.value, self.like(factor).value, self.like(addend).value];
        self.builder.op(Op::Alu(Alu::Fma), &args)
    }

    /// Compares floats.
    pub fn fcompare(self, cond: FloatCond, other: impl Operand<'a>) -> Expr<'a> {
        self.binary(Alu::FCompare(cond), other)
    }

    /// Rounds a float to a whole number.
    pub fn fround(self, rounding: Rounding) -> Expr<'a> {
        self.builder.op(Op::Alu(Alu::FRound(rounding)), &[self.value])
    }

    /// Converts a signed dword to the float of width `ty`.
    pub fn int_to_float(self, ty: Type) -> Expr<'a> {
        self.builder.op(Op::Alu(Alu::IntToFloat(ty)), &[self.value])
    }

    /// The dword that another lane holds, active or not. Uniform if `lane` is.
    pub fn permute(self, lane: impl Operand<'a>) -> Expr<'a> {
        assert!(self.ty() == Type::I32, "lanes exchange dwords");
        self.builder.op(Op::Permute, &[self.value, self.like(lane).value])
    }

    /// One dword of a load.
    pub fn part(self, index: usize) -> Expr<'a> {
        self.builder.op(Op::Part(index as u8), &[self.value])
    }

    /// The arguments, if `op` defines this value.
    pub fn args<const N: usize>(self, op: Op) -> Option<[Expr<'a>; N]> {
        let args: [Value; N] = self.builder.function().matches(self.value, op)?;
        Some(args.map(|value| self.builder.expr(value)))
    }

    /// The arguments, if `alu` defines this value.
    pub fn alu_args<const N: usize>(self, alu: Alu) -> Option<[Expr<'a>; N]> {
        self.args(Op::Alu(alu))
    }
}
