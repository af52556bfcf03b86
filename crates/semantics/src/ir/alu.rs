//! Pure operations within a lane, and the one definition of what each computes.

use half::f16;

use super::Type;

/// A comparison of integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum IntCond {
    Eq,
    Ne,
    LtU,
    LeU,
    LtS,
    LeS,
}

/// A comparison of floats, as the set of outcomes for which it holds. The bits are those of the
/// low four in a `v_cmp_*_f32` opcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FloatCond(pub u8);

#[allow(missing_docs)]
impl FloatCond {
    pub const LT: FloatCond = FloatCond(1);
    pub const EQ: FloatCond = FloatCond(2);
    pub const LE: FloatCond = FloatCond(3);
    pub const GT: FloatCond = FloatCond(4);
    pub const GE: FloatCond = FloatCond(6);
    pub const UNORDERED: FloatCond = FloatCond(8);

    fn holds<F: PartialOrd>(self, a: F, b: F) -> bool {
        let outcome = match a.partial_cmp(&b) {
            Some(std::cmp::Ordering::Less) => Self::LT,
            Some(std::cmp::Ordering::Equal) => Self::EQ,
            Some(std::cmp::Ordering::Greater) => Self::GT,
            None => Self::UNORDERED,
        };
        self.0 & outcome.0 != 0
    }
}

/// The direction in which to round to a whole number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Rounding {
    NearestEven,
    Down,
    Up,
    TowardZero,
}

/// A pure operation within a lane, on 32 or 64 bits unless it says otherwise.
///
/// Integers wrap. Float operations follow IEEE 754: they round to nearest even and keep
/// denormals. Their result is the first NaN argument, made quiet; an invalid operation gives the
/// quiet NaN with the sign bit set. The lifter builds every other MODE on these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Alu {
    Add,
    Sub,
    Mul,
    /// The upper half of an unsigned 32-bit product.
    MulHiU,
    /// The upper half of a signed 32-bit product.
    MulHiS,
    /// Also on `Bool`, like `Or` and `Xor`.
    And,
    Or,
    Xor,
    /// Shifts take a 32-bit amount, modulo the width.
    Shl,
    Shr,
    Sar,
    /// Rotates 32 bits to the right.
    Rotr,
    MinU,
    MaxU,
    MinS,
    MaxS,
    /// The three counts give an `I32`.
    CountOnes,
    /// Gives the width for zero, like `TrailingZeros`.
    LeadingZeros,
    TrailingZeros,
    Compare(IntCond),
    /// `(condition, then, otherwise)`.
    Select,
    /// `(low, high)`: joins two dwords.
    Pack,
    Low,
    High,
    FAdd,
    FSub,
    FMul,
    FDiv,
    Fma,
    FSqrt,
    FRound(Rounding),
    FCompare(FloatCond),
    /// A signed dword to the float of this width.
    IntToFloat(Type),
    /// Truncates to a signed dword; gives `i32::MIN` for NaN and out of range.
    FloatToInt,
    F32ToF64,
    F64ToF32,
    /// Reads the low 16 bits.
    F16ToF32,
    /// Leaves the high 16 bits zero.
    F32ToF16,
}

/// Receives an operation as a closure, so that a loop over lanes is compiled for each one.
pub trait Apply {
    /// What running the operation yields.
    type Output;

    /// Runs the operation. Its arguments and result are zero-extended; spare ones are ignored.
    fn apply(self, operation: impl Fn(u64, u64, u64) -> u64) -> Self::Output;
}

impl Apply for [u64; 3] {
    type Output = u64;

    fn apply(self, operation: impl Fn(u64, u64, u64) -> u64) -> u64 {
        operation(self[0], self[1], self[2])
    }
}

/// Applies a float operation of one width, with the NaN rule of [`Alu`].
macro_rules! float_operation {
    ($op:expr, $to:expr, $float:ty, $bits:ty) => {{
        const QUIET: u64 = 1 << (<$float>::MANTISSA_DIGITS - 2);
        let float = |bits: u64| <$float>::from_bits(bits as $bits);
        let finish = |result: $float, args: &[u64]| {
            if !result.is_nan() {
                return result.to_bits() as u64;
            }
            let first_nan = args.iter().copied().find(|&bits| float(bits).is_nan());
            first_nan.unwrap_or(<$float>::NEG_INFINITY.to_bits() as u64) | QUIET
        };
        match $op {
            Alu::FAdd => $to.apply(|a, b, _| finish(float(a) + float(b), &[a, b])),
            Alu::FSub => $to.apply(|a, b, _| finish(float(a) - float(b), &[a, b])),
            Alu::FMul => $to.apply(|a, b, _| finish(float(a) * float(b), &[a, b])),
            Alu::FDiv => $to.apply(|a, b, _| finish(float(a) / float(b), &[a, b])),
            Alu::Fma => {
                $to.apply(|a, b, c| finish(float(a).mul_add(float(b), float(c)), &[a, b, c]))
            }
            Alu::FSqrt => $to.apply(|a, _, _| finish(float(a).sqrt(), &[a])),
            Alu::FRound(rounding) => {
                let round = match rounding {
                    Rounding::NearestEven => <$float>::round_ties_even,
                    Rounding::Down => <$float>::floor,
                    Rounding::Up => <$float>::ceil,
                    Rounding::TowardZero => <$float>::trunc,
                };
                $to.apply(|a, _, _| finish(round(float(a)), &[a]))
            }
            Alu::FCompare(cond) => $to.apply(|a, b, _| cond.holds(float(a), float(b)).into()),
            Alu::FloatToInt => $to.apply(|a, _, _| {
                let whole = i32::try_from(float(a) as i64).ok().filter(|_| !float(a).is_nan());
                u64::from(whole.unwrap_or(i32::MIN) as u32)
            }),
            other => unreachable!("{other:?} is no float operation"),
        }
    }};
}

impl Alu {
    /// The type of the result, given that of the first argument that is not a condition.
    pub fn result_type(self, operand: Type) -> Type {
        match self {
            Alu::Compare(_) | Alu::FCompare(_) => Type::Bool,
            Alu::Pack | Alu::F32ToF64 => Type::I64,
            Alu::IntToFloat(ty) => ty,
            Alu::CountOnes | Alu::LeadingZeros | Alu::TrailingZeros => Type::I32,
            Alu::Low | Alu::High | Alu::FloatToInt | Alu::F64ToF32 => Type::I32,
            _ => operand,
        }
    }

    /// Whether swapping the two arguments gives the same bits.
    pub fn commutes(self) -> bool {
        use Alu::*;
        matches!(self, Add | Mul | MulHiU | MulHiS | And | Or | Xor | MinU | MaxU | MinS | MaxS)
            || matches!(self, Compare(IntCond::Eq | IntCond::Ne))
    }

    /// Whether the operation takes or gives a float.
    pub fn is_float(self) -> bool {
        use Alu::*;
        matches!(self, FAdd | FSub | FMul | FDiv | Fma | FSqrt | FRound(_) | FCompare(_))
            || matches!(
                self,
                IntToFloat(_) | FloatToInt | F32ToF64 | F64ToF32 | F16ToF32 | F32ToF16
            )
    }

    /// Hands `to` what this operation computes when its first argument has type `ty`.
    #[inline(always)]
    pub fn evaluate<A: Apply>(self, ty: Type, to: A) -> A::Output {
        let (ones, width) = (ty.ones(), u64::from(ty.bits()));
        let signed = |bits: u64| ((bits << (64 - width)) as i64) >> (64 - width);
        let amount = |bits: u64| bits & (width - 1);
        let f32_of = |bits: u64| f32::from_bits(bits as u32);
        match self {
            Alu::Add => to.apply(|a, b, _| a.wrapping_add(b) & ones),
            Alu::Sub => to.apply(|a, b, _| a.wrapping_sub(b) & ones),
            Alu::Mul => to.apply(|a, b, _| a.wrapping_mul(b) & ones),
            Alu::MulHiU => to.apply(|a, b, _| a.wrapping_mul(b) >> 32),
            Alu::MulHiS => to.apply(|a, b, _| signed(a).wrapping_mul(signed(b)) as u64 >> 32),
            Alu::And => to.apply(|a, b, _| a & b),
            Alu::Or => to.apply(|a, b, _| a | b),
            Alu::Xor => to.apply(|a, b, _| a ^ b),
            Alu::Shl => to.apply(|a, b, _| (a << amount(b)) & ones),
            Alu::Shr => to.apply(|a, b, _| a >> amount(b)),
            Alu::Sar => to.apply(|a, b, _| (signed(a) >> amount(b)) as u64 & ones),
            Alu::Rotr => to.apply(|a, b, _| (a as u32).rotate_right(b as u32).into()),
            Alu::MinU => to.apply(|a, b, _| a.min(b)),
            Alu::MaxU => to.apply(|a, b, _| a.max(b)),
            Alu::MinS => to.apply(|a, b, _| signed(a).min(signed(b)) as u64 & ones),
            Alu::MaxS => to.apply(|a, b, _| signed(a).max(signed(b)) as u64 & ones),
            Alu::CountOnes => to.apply(|a, _, _| a.count_ones().into()),
            Alu::LeadingZeros => to.apply(|a, _, _| u64::from(a.leading_zeros()) + width - 64),
            Alu::TrailingZeros => to.apply(|a, _, _| u64::from(a.trailing_zeros()).min(width)),
            Alu::Compare(IntCond::Eq) => to.apply(|a, b, _| (a == b).into()),
            Alu::Compare(IntCond::Ne) => to.apply(|a, b, _| (a != b).into()),
            Alu::Compare(IntCond::LtU) => to.apply(|a, b, _| (a < b).into()),
            Alu::Compare(IntCond::LeU) => to.apply(|a, b, _| (a <= b).into()),
            Alu::Compare(IntCond::LtS) => to.apply(|a, b, _| (signed(a) < signed(b)).into()),
            Alu::Compare(IntCond::LeS) => to.apply(|a, b, _| (signed(a) <= signed(b)).into()),
            Alu::Select => to.apply(|condition, a, b| if condition != 0 { a } else { b }),
            Alu::Pack => to.apply(|low, high, _| high << 32 | low),
            Alu::Low => to.apply(|a, _, _| a & Type::I32.ones()),
            Alu::High => to.apply(|a, _, _| a >> 32),
            Alu::IntToFloat(Type::I64) => to.apply(|a, _, _| f64::from(a as i32).to_bits()),
            Alu::IntToFloat(_) => to.apply(|a, _, _| (a as i32 as f32).to_bits().into()),
            Alu::F32ToF64 => to.apply(|a, _, _| f64::from(f32_of(a)).to_bits()),
            Alu::F64ToF32 => to.apply(|a, _, _| (f64::from_bits(a) as f32).to_bits().into()),
            Alu::F16ToF32 => to.apply(|a, _, _| f16::from_bits(a as u16).to_f32().to_bits().into()),
            Alu::F32ToF16 => to.apply(|a, _, _| f16::from_f32(f32_of(a)).to_bits().into()),
            _ if ty == Type::I64 => float_operation!(self, to, f64, u64),
            _ => float_operation!(self, to, f32, u32),
        }
    }
}
