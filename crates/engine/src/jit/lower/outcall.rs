//! Operations that Rust does for the whole wave.

use iced_x86::Code::*;
use wavesmith_semantics::ir::{HookSite, Op, Type, Value};

use super::guard::Guarded;
use super::{Lowering, Site};
use crate::effects::dword_args;
use crate::jit::frame;
use crate::jit::mir::{Class, Cond, Inst, Kind, Operand, Request, VReg};
use crate::jit::plan::Plan;
use crate::jit::runtime::{HookRequest, serve_hook};

impl Lowering<'_> {
    pub(super) fn is_outcall(&self, value: Value) -> bool {
        matches!(self.f[value].op, Op::Call(_) | Op::Hook(_))
            || self.plan(value) == Some(Plan::Outcall)
    }

    pub(super) fn request(
        &mut self,
        value: Value,
        strip: usize,
        guarded: Option<&Guarded>,
    ) -> Request {
        let span_slot = guarded.and_then(|guarded| guarded.span_slot);
        let uniform_data =
            guarded.filter(|_| !self.f[value].varying).map(|guarded| guarded.displacement);
        let plan = self.plan(value).unwrap_or(Plan::Outcall);
        let site = *self.site_of.entry(value).or_insert_with(|| {
            self.sites.push(Site { value, plan, span_slot, uniform_data });
            self.sites.len() as u32 - 1
        });
        Request { site, first_lane: (strip * self.width) as u8, ring: None }
    }

    pub(super) fn fault_if(&mut self, value: Value) {
        let (request, cond) = (self.request(value, 0, None), self.flags(self.f[value].args[0]));
        self.local.insts.push(Inst::new(Kind::Outcall(request, Some(cond)), &[]));
    }

    pub(super) fn outcall(&mut self, value: Value) {
        let inst = &self.f[value];
        if let Op::Hook(site) = inst.op {
            return self.hook(value, site);
        }
        let mask = if inst.varying { self.mask_as_bits(inst.args[0]) } else { self.immediate(1) };
        self.effect(Mov_rm64_r64, &[Operand::frame(frame::MASK), mask.into()]);
        if !matches!(inst.op, Op::Call(_)) {
            let base = self.gpr(inst.args[1]);
            self.effect(Mov_rm64_r64, &[Operand::frame(frame::BASE), base.into()]);
        }
        for (index, &dword) in dword_args(inst).iter().enumerate() {
            for (strip, from) in self.registers(dword, inst.varying).into_iter().enumerate() {
                let to = Operand::frame(frame::argument(index, strip * self.width));
                match inst.varying {
                    true => self.store_vector(to, from, None),
                    false => self.effect(Mov_rm32_r32, &[to, from.into()]),
                }
            }
        }
        let request = self.request(value, 0, None);
        let may_be_idle =
            inst.varying && !self.f.is_ones(inst.args[0]) && self.plan(value).is_some();
        if may_be_idle {
            self.effect(Test_rm64_r64, &[mask.into(); 2]);
        }
        let cond = may_be_idle.then_some(Cond::NotEqual);
        self.local.insts.push(Inst::new(Kind::Outcall(request, cond), &[]));
        for strip in 0..if inst.varying { self.strips } else { 1 } {
            self.define_parts(value, strip);
            if !self.is_used[value.index()] || inst.op.parts().is_some() {
                continue;
            }
            let low = self.result(value, 0, strip);
            let registers = match (inst.ty == Type::I64).then(|| self.result(value, 1, strip)) {
                None => [low; 2],
                Some(high) if inst.varying => {
                    [0, 1].map(|half| self.interleave(&[low, high], half))
                }
                Some(high) => [self.pack_scalars(low, high); 2],
            };
            self.define(value, strip, registers);
        }
    }

    fn hook(&mut self, value: Value, site: HookSite) {
        let args = &self.f[value].args;
        let (scalars, vectors) = args[1..].split_at(site.scalars.into());
        for (index, &scalar) in scalars.iter().enumerate() {
            let from = self.gpr(scalar);
            self.effect(Mov_rm64_r64, &[Operand::frame(frame::hook_scalar(index)), from.into()]);
        }
        for (index, &dword) in vectors.iter().enumerate() {
            for (strip, from) in self.registers(dword, true).into_iter().enumerate() {
                let to = Operand::frame(frame::argument(index, strip * self.width));
                self.store_vector(to, from, None);
            }
        }
        let call = if self.f.is_ones(args[0]) {
            // Only live registers are saved for this, and each only once.
            let last = HookRequest { site, args: args.len() as u16 }.encode();
            let kind = Kind::Call { function: serve_hook as *const () as usize, last };
            Inst::new(kind, &[Operand::frame(frame::START), Operand::wave(0)])
        } else {
            let (request, cond) = (self.request(value, 0, None), self.flags(args[0]));
            Inst::new(Kind::Outcall(request, Some(cond)), &[])
        };
        self.local.insts.push(call);
        (0..self.strips).for_each(|strip| self.define_parts(value, strip));
    }

    fn define_parts(&mut self, value: Value, strip: usize) {
        for (dword, part) in self.parts.get(&value).cloned().unwrap_or_default() {
            let result = self.result(value, dword, strip);
            self.define(part, strip, [result; 2]);
        }
    }

    fn result(&mut self, value: Value, dword: usize, strip: usize) -> VReg {
        let from = Operand::frame(frame::result(dword, strip * self.width));
        match self.f[value].varying {
            true => self.load_vector(from, None),
            false => self.op(Class::Gpr, Mov_r32_rm32, &[from]),
        }
    }
}
