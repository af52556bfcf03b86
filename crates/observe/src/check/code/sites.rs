//! Puts a hook in front of each access. Loads that differ only in their offsets share one.

use rustc_hash::{FxHashMap, FxHashSet};
use wavesmith_analysis::Class;
use wavesmith_semantics::ir::{Access, Builder, Expr, MAX_HELPER_OUTPUTS, Op, Space, Stop, Value};
use wavesmith_semantics::region::{Ending, GuestBlock, Lifted};

use super::twins::Twins;
use super::{Summary, bits};
use crate::check::memory::model::{Kind, Scope, scope_of};
use crate::check::memory::site::{Member, Site};
use crate::check::undefined::Use;

/// A hook, and the accesses that it is for.
struct Planned {
    site: Site,
    values: Vec<Value>,
}

pub struct Sites<'a> {
    b: &'a Builder,
    /// By their first access.
    planned: FxHashMap<Value, Planned>,
    /// The EXEC and the address of each access so far.
    addresses: FxHashSet<[Value; 4]>,
}

fn access_of(op: Op) -> Option<Access> {
    match op {
        Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) => Some(access),
        _ => None,
    }
}

fn kind_of(op: Op, name: &str) -> Kind {
    match op {
        Op::Load(_) => Kind::Read,
        Op::Store(_) => Kind::Write,
        _ if ["swap", "xchg", "cmpst"].iter().any(|verb| name.contains(verb)) => Kind::Swap,
        _ => Kind::Update,
    }
}

impl<'a> Sites<'a> {
    pub fn plan(block: &GuestBlock<'a>, summaries: &[Summary]) -> Self {
        let (b, f) = (block.builder, block.builder.function());
        let mut planned = FxHashMap::<Value, Planned>::default();
        // The first of each kind of load that later ones can still join.
        let mut open = FxHashMap::<(&[Value], Access), Value>::default();
        let interrupts = matches!(block.ending, Ending::Leave(Stop::Interrupt, _));
        let end = summaries[summaries.len() - 1].after;
        for (index, (lifted, summary)) in block.instructions.iter().zip(summaries).enumerate() {
            let Summary { step, before, receipts, .. } = summary;
            if step.is(Class::SIGNAL | Class::INVALIDATE | Class::ATOMIC) {
                open.clear();
            } else if step.wait.is_for_more_than_lds() {
                open.retain(|(_, access), _| access.space == Space::Global);
            }
            let signal = summaries[index..].iter().find(|it| it.step.is(Class::SIGNAL));
            let is_open = !signal.map_or(&end, |it| &it.before).has_finished(receipts[0]);
            let mut counts_drops = step.is(Class::BUFFER);
            for &value in &lifted.body {
                let Some(access) = access_of(f[value].op) else { continue };
                let (kind, scope) = (kind_of(f[value].op, step.name()), scope_of(step));
                // A store in front of an interrupt is to a signal's mailbox, which all waves share.
                let scope = if interrupts && kind == Kind::Write { Scope::Device } else { scope };
                let is_transfer = step.is(Class::TRANSFER);
                let member =
                    Member { pc: lifted.pc, offset: access.offset, receipts: *receipts, is_open };
                let key = (&f[value].args[..4], Access { offset: 0, pc: 0, ..access });
                let can_share = kind == Kind::Read
                    && scope == Scope::Wave
                    && !(access.scalar || is_transfer || step.is(Class::BUFFER));
                let host = open.get(&key).and_then(|first| planned.get_mut(first));
                let has_room = |it: &&mut Planned| {
                    (it.values.len() + 1) * access.dwords() <= MAX_HELPER_OUTPUTS
                };
                if let Some(host) = host.filter(|_| can_share).filter(has_room) {
                    host.site.members.push(member);
                    host.values.push(value);
                    continue;
                }
                if can_share {
                    open.insert(key, value);
                } else if kind != Kind::Read {
                    let is_apart = |space| {
                        space != access.space && ![space, access.space].contains(&Space::Flat)
                    };
                    open.retain(|(_, other), _| is_apart(other.space));
                }
                let site = Site {
                    id: Site::next_id(),
                    access,
                    kind,
                    scope,
                    is_transfer,
                    returns: kind == Kind::Read
                        || kind != Kind::Write && step.uses.iter().any(|it| it.writes)
                        || step.is(Class::GDS),
                    counts_drops: std::mem::take(&mut counts_drops),
                    has_high: f[f[value].args[3]].varying,
                    stretch: *before,
                    members: vec![member],
                    may_be_put_off: false.into(),
                    reach: 0..0,
                };
                planned.insert(value, Planned { site, values: vec![value] });
            }
        }
        Self { b, planned, addresses: FxHashSet::default() }
    }

    /// Adds what belongs in front of a value.
    pub fn watch(&mut self, value: Value, lifted: &Lifted, twins: &mut Twins<'a>) {
        let Some(Planned { site, values }) = self.planned.remove(&value) else { return };
        let (b, access, args) = (self.b, site.access, self.b.function()[value].args.clone());
        let [mask, base, low, high] = [0, 1, 2, 3].map(|index| b.expr(args[index]));
        if self.addresses.insert([lifted.exec, args[1], args[2], args[3]]) {
            let parts = args[1..4].iter().map(|&part| twins.is_undefined(part));
            let is_wild = parts.fold(b.bool(false), |any, part| any | part);
            Use::Address.forbid(b, lifted.pc, mask & is_wild | twins.is_undefined(mask.value));
        }
        let scaled = |index: Expr<'a>| base + (index << u64::from(access.scale));
        if access.scalar {
            let address = scaled(low.pack(high));
            let is_wanted = !twins.is_kernarg(address + i64::from(access.offset) as u64);
            let hook = b.hook(is_wanted, site.finish(), &[b.u64(1), address, b.u64(0)], &[], 1);
            let dword = |dword| is_wanted.select(hook.part(0).permute(dword as u64), 0);
            return twins.note_load(value, (0..access.dwords()).map(dword).collect());
        }

        let (mut vectors, data) = (vec![low], &args[4..]);
        vectors.extend(site.has_high.then_some(high));
        let base = if site.has_high { base } else { scaled(b.u32(0).pack(high)) };
        let stored_bits = u64::from(u32::MAX >> (32 - 8 * access.bytes.min(4)));
        let differences = Vec::from_iter(data.iter().map(|&it| twins.difference(it) & stored_bits));
        let undefined = differences.iter().fold(b.u32(0), |any, &bits| any | bits).differs(0);
        if site.kind == Kind::Write {
            vectors.extend(data.iter().map(|&dword| b.expr(dword)).chain(differences));
        }
        let mut scalars = vec![bits(mask), base, bits(mask & undefined)];
        scalars.extend(site.counts_drops.then(|| bits(b.expr(lifted.exec))));
        let dwords = if site.returns { access.dwords() } else { 0 };
        let hook = b.hook(b.bool(true), site.finish(), &scalars, &vectors, dwords * values.len());
        for (index, load) in values.into_iter().enumerate() {
            let parts = (index * dwords..).take(dwords).map(|part| hook.part(part));
            let is_varying = b.expr(load).is_varying();
            twins.note_load(
                load,
                parts.map(|it| if is_varying { it } else { it.permute(0) }).collect(),
            );
        }
    }
}
