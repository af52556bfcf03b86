//! Rules that span several operands or fields, which no one slot can express.

use arrayvec::ArrayVec;

use crate::code::Facts;
use crate::slot::{Kind, Syntax, Takes};
use crate::table::{Implicit, Traits};
use crate::{
    Encoding, Feature, Field, Generation, Instruction, Operand, OperandType, Register,
    RegisterFile, Role, Special, Value, Variant,
};

/// A rule that an instruction breaks although it can be encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{rule}")]
pub struct Violation {
    /// The operand or field to blame.
    pub culprit: Kind,
    /// What is wrong.
    pub rule: &'static str,
}

type Verdict = Result<(), Violation>;

fn require(holds: bool, culprit: Kind, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(Violation { culprit, rule }) }
}

fn overlap(a: Register, b: Register) -> bool {
    a.file == b.file
        && a.index < b.index + u16::from(b.dwords)
        && b.index < a.index + u16::from(a.dwords)
}

/// The distinct scalar values that a vector instruction reads.
#[derive(Default)]
struct ConstantBus {
    /// A literal that is read at two widths counts twice.
    values: ArrayVec<(Value, u8), 8>,
    last: Option<Role>,
}

impl ConstantBus {
    #[inline]
    fn add(&mut self, value: Value, dwords: u8) {
        if !self.values.contains(&(value, dwords)) {
            self.values.push((value, dwords));
        }
    }

    fn add_implicit(&mut self, special: Special, dwords: u8) {
        self.add(Value::Register(Register::special(special, dwords)), dwords);
    }
}

impl Instruction {
    /// Checks what the hardware asks of the operands and fields together.
    #[inline]
    pub fn check(&self) -> Verdict {
        use Encoding::*;
        match self.encoding() {
            Sop1 | Sop2 | Sopc | Sopk | Sopp | LdsDirect | Export | Interp => Ok(()),
            Smem => self.check_scalar_memory(),
            Vop1 | Vop2 | Vopc | Vop3 | Vop3p => self.check_vector(),
            Vopd => self.check_dual(),
            Ds | Mubuf | Mtbuf | Flat | Global | Scratch => self.check_vector_memory(),
            Image => self.check_image(),
        }
    }

    /// A quick look that finds most instructions free of odd tuples and light on the constant bus.
    #[inline(always)]
    fn has_plain_operands(&self) -> bool {
        self.scalar_sources().is_some_and(|count| count < 2)
    }

    /// At most how many scalars it reads, unless it may have an odd tuple.
    #[inline(always)]
    fn scalar_sources(&self) -> Option<u8> {
        const OFF_THE_BUS: Takes =
            Takes::VGPR.union(Takes::AGPR).union(Takes::INLINE).union(Takes::NULL);
        let (form, facts) = (self.template.form(), Facts::all(self.target));
        let mut scalars = u8::from(form.reads.intersects(Implicit::VCC | Implicit::M0));
        let mut has_odd_tuple = false;
        for slot in form.operands() {
            let code = self.code_in(slot).0;
            let is_source =
                matches!(slot.kind, Kind::Operand(Role::Src0 | Role::Src1 | Role::Src2));
            scalars +=
                u8::from(is_source & !OFF_THE_BUS.intersects(facts[code as usize % 1024].needs));
            has_odd_tuple |= (code & 0x101 == 0x101) & (self.dwords_in(slot) > 1);
        }
        (!(has_odd_tuple & self.target.has(Feature::AlignedVgprs))).then_some(scalars)
    }

    /// Checks the alignment of vector registers, and notes the scalars that are read.
    fn check_operands(&self, bus: &mut ConstantBus) -> Verdict {
        let aligns = self.target.has(Feature::AlignedVgprs);
        for slot in self.template.form().operands() {
            let Kind::Operand(role) = slot.kind else { continue };
            let dwords = self.dwords_in(slot);
            let must_align = aligns && dwords > 1 && !slot.takes.contains(Takes::UNALIGNED);
            let may_use_bus = matches!(role, Role::Src0 | Role::Src1 | Role::Src2)
                && slot.takes.intersects(Takes::SCALAR | Takes::LITERAL);
            if !must_align && !may_use_bus {
                continue;
            }
            match self.value_in(slot, dwords) {
                Some(Value::Register(Register {
                    file: RegisterFile::Vgpr | RegisterFile::Agpr,
                    index,
                    ..
                })) => {
                    require(
                        !must_align || index % 2 == 0,
                        slot.kind,
                        "vector register tuples must start at an even register",
                    )?;
                }
                Some(value)
                    if may_use_bus
                        && !value
                            .needs()
                            .intersects(Takes::INLINE | Takes::NULL | Takes::LDS_DIRECT) =>
                {
                    if slot.ty == OperandType::Mask && slot.syntax != Syntax::Operand {
                        bus.add_implicit(Special::Vcc, 2);
                    } else if let Value::Register(Register {
                        file: RegisterFile::Special(special),
                        ..
                    }) = value
                        && value.needs() == Takes::READ_ONLY
                        && special != Special::FlatScratchBase
                    {
                        bus.add_implicit(special, 1);
                    } else {
                        bus.add(value, dwords);
                    }
                    bus.last = Some(role);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn check_bus(&self, mut bus: ConstantBus) -> Verdict {
        let Some(last) = bus.last else { return Ok(()) };
        let reads = self.template.form().reads;
        if reads.contains(Implicit::VCC) {
            bus.add_implicit(Special::Vcc, 2);
        } else if reads.contains(Implicit::M0) {
            bus.add_implicit(Special::M0, 1);
        }
        if bus.values.len() < 2 {
            return Ok(());
        }
        let name = self.operation().name();
        let limit = match self.target.generation() {
            // The lane number has a path of its own when it is in M0.
            Generation::Gfx9 if name == "v_writelane_b32" => {
                1 + usize::from(
                    self.operand(Role::Src1).is_some_and(|lane| lane.value.needs() == Takes::M0),
                )
            }
            Generation::Gfx9 => 1,
            _ if matches!(name, "v_lshlrev_b64" | "v_lshrrev_b64" | "v_ashrrev_i64") => 1,
            _ => 2,
        };
        require(
            bus.values.len() <= limit,
            Kind::Operand(last),
            "too many scalar registers and literals for the constant bus",
        )
    }

    #[inline]
    fn check_vector(&self) -> Verdict {
        if !self.has_plain_operands() {
            let mut bus = ConstantBus::default();
            self.check_operands(&mut bus)?;
            self.check_bus(bus)?;
        }
        match self.template.variant() {
            Variant::Dpp | Variant::E64Dpp => self.check_dpp()?,
            Variant::Sdwa if self.operation().name().starts_with("v_mac") => {
                require(
                    self.field(Field::DstSel) == Some(6),
                    Kind::Field(Field::DstSel),
                    "dst_sel must be DWORD",
                )?;
            }
            _ => {}
        }
        if self.template.is(Traits::MFMA) {
            self.check_accumulator()?;
        }
        if self.target.generation() >= Generation::Gfx11 {
            self.check_half_selection()?;
        }
        Ok(())
    }

    fn check_dpp(&self) -> Verdict {
        const ROW_BROADCASTS: std::ops::Range<i32> = 0x150..0x160;
        let is_wide =
            |operand: Operand| operand.dwords == 2 && operand.value.needs() == Takes::VGPR;
        let allowed = !self.target.has(Feature::UnifiedAccumulators)
            || !self.operands().any(is_wide)
            || self.field(Field::DppCtrl).is_some_and(|control| ROW_BROADCASTS.contains(&control));
        require(allowed, Kind::Field(Field::DppCtrl), "64-bit DPP supports only row_newbcast")
    }

    fn check_accumulator(&self) -> Verdict {
        let register = |role| self.operand(role)?.register();
        let (Some(result), Some(addend)) = (register(Role::Vdst), register(Role::Src2)) else {
            return Ok(());
        };
        let allowed = result == addend
            || result.dwords <= 4
            || !overlap(result, addend)
            || self.operation().name().ends_with("f8f6f4");
        require(
            allowed,
            Kind::Operand(Role::Src2),
            "the accumulator must be the destination or lie clear of it",
        )
    }

    #[inline]
    fn check_half_selection(&self) -> Verdict {
        let culprit = Kind::Field(Field::OpSel);
        if self.template.is(Traits::DOT) && self.encoding() == Encoding::Vop3 {
            require(
                self.field(Field::OpSel).unwrap_or(0) & 3 == 0,
                culprit,
                "op_sel cannot apply to the packed sources",
            )?;
        }
        if self.encoding() == Encoding::Vop3p && self.target.generation() == Generation::Gfx1250 {
            let name = self.operation().name();
            let selected =
                self.field(Field::OpSel).unwrap_or(0) | self.field(Field::OpSelHi).unwrap_or(0);
            for (bit, role) in [Role::Src0, Role::Src1, Role::Src2].into_iter().enumerate() {
                let is_scalar = || {
                    self.operand(role)
                        .is_some_and(|source| source.value.needs().intersects(Takes::SCALAR))
                };
                let is_wrong = name.starts_with("v_pk_")
                    && name.ends_with("_f32")
                    && selected >> bit & 1 != 0
                    && is_scalar();
                require(!is_wrong, culprit, "op_sel and op_sel_hi must be 0 for a scalar source")?;
            }
        }
        Ok(())
    }

    fn check_dual(&self) -> Verdict {
        let Some([x, y]) = self.halves() else { return Ok(()) };
        if x.scalar_sources().zip(y.scalar_sources()).is_none_or(|(x, y)| x + y > 2) {
            let mut bus = ConstantBus::default();
            x.check_operands(&mut bus)?;
            y.check_operands(&mut bus)?;
            self.check_bus(bus)?;
        }

        let is_long = self.template.size() > 8;
        let [x_vgprs, y_vgprs] = [x, y].map(|half| {
            let mut vgprs = [None; Role::Src2 as usize + 1];
            for slot in half.template.form().operands() {
                let (Kind::Operand(role), code) = (slot.kind, half.code_in(slot).0) else {
                    continue;
                };
                vgprs[role as usize] = (code >= 256).then_some(Register::new(
                    RegisterFile::Vgpr,
                    code as u16 % 256,
                    half.dwords_in(slot),
                ));
            }
            vgprs
        });
        if let (Some(a), Some(b)) = (x_vgprs[Role::Vdst as usize], y_vgprs[Role::Vdst as usize]) {
            require(
                !overlap(a, b),
                Kind::Operand(Role::Vdst),
                "the two destinations must be distinct",
            )?;
        }
        // From gfx12 on, the second of two moves reads through another port.
        let moves = |vgprs: &[Option<Register>]| {
            vgprs[Role::Src1 as usize].is_none() && vgprs[Role::Src2 as usize].is_none()
        };
        if self.target.generation() >= Generation::Gfx12 && moves(&x_vgprs) && moves(&y_vgprs) {
            return Ok(());
        }
        for (role, banks) in
            [(Role::Src0, 4), (Role::Src1, 4), (Role::Src2, if is_long { 4 } else { 2 })]
        {
            let (Some(a), Some(b)) = (x_vgprs[role as usize], y_vgprs[role as usize]) else {
                continue;
            };
            let in_bank =
                |register: Register| Register { index: register.index & (banks - 1), ..register };
            // LLVM 22 allows this on gfx1250 alone, but later versions emit it for gfx12 too.
            let may_share = a == b && self.target.generation() >= Generation::Gfx12;
            require(
                may_share || !overlap(in_bank(a), in_bank(b)),
                Kind::Operand(role),
                "the two halves must read this source from different VGPR banks",
            )?;
        }
        Ok(())
    }

    #[inline]
    fn check_scalar_memory(&self) -> Verdict {
        let is_buffer = || self.operand(Role::Sbase).is_some_and(|base| base.dwords == 4);
        let is_negative = self.field(Field::Offset).is_some_and(|offset| offset < 0);
        require(
            !(is_negative && is_buffer()),
            Kind::Field(Field::Offset),
            "a buffer offset cannot be negative",
        )?;
        let has_near_and_far_hint = self.target.generation() >= Generation::Gfx12
            && matches!(self.field(Field::Th), Some(4..=6));
        require(
            !has_near_and_far_hint,
            Kind::Field(Field::Th),
            "scalar loads cannot have this temporal hint",
        )
    }

    #[inline]
    fn check_vector_memory(&self) -> Verdict {
        if self.target.has(Feature::AlignedVgprs) && !self.has_plain_operands() {
            self.check_operands(&mut ConstantBus::default())?;
        }
        let offset = Kind::Field(Field::Offset);
        match self.encoding() {
            Encoding::Mubuf | Encoding::Mtbuf => {
                let is_signed = self.target.generation() >= Generation::Gfx12;
                require(
                    !is_signed || self.field(Field::Offset).unwrap_or(0) >= 0,
                    offset,
                    "a buffer offset cannot be negative",
                )
            }
            // These share the field with the signed offsets of global and scratch instructions.
            Encoding::Flat => {
                self.template.slot(offset).filter(|slot| !slot.is_signed()).map_or(Ok(()), |slot| {
                    require(
                        self.field_in(slot) >> (slot.bit_count() - 1) == 0,
                        offset,
                        "the offset is too large for a flat instruction",
                    )
                })
            }
            Encoding::Ds
                if self.target.has(Feature::UnifiedAccumulators)
                    && self.template.slots().any(|slot| slot.syntax == Syntax::Required) =>
            {
                let data = self.operand(Role::Data0).and_then(|data| data.register());
                require(
                    data.is_none_or(|data| data.index % 2 == 0),
                    Kind::Operand(Role::Data0),
                    "the register must be even",
                )
            }
            _ => Ok(()),
        }
    }

    fn check_image(&self) -> Verdict {
        self.check_operands(&mut ConstantBus::default())?;
        let (channels, dmask) = (self.field(Field::Dmask), Kind::Field(Field::Dmask));
        if self.template.is(Traits::ATOMIC) {
            require(
                matches!(channels, Some(1 | 3 | 15)),
                dmask,
                "an atomic's dmask must be 0x1, 0x3 or 0xf",
            )?;
        }
        if self.template.is(Traits::GATHER) {
            require(
                matches!(channels, Some(1 | 2 | 4 | 8)),
                dmask,
                "a gather's dmask must have one bit set",
            )?;
        }
        let is_multisampled = matches!(self.field(Field::Dim), Some(6 | 7));
        require(
            is_multisampled || !self.template.is(Traits::MSAA),
            Kind::Field(Field::Dim),
            "dim must be multisampled",
        )
    }
}
