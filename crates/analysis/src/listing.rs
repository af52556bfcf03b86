//! From a function's bytes to a [`Routine`].

use rustc_hash::FxHashMap;
use wavesmith_isa::{Role, Value, decode};

use crate::{Banks, Class, Destination, Graph, Platform, Routine, Span, Step, VgprBanks};

/// How far after `s_getpc_b64` its additions and its jump are sought.
pub const PC_REACH: usize = 16;

/// A decoder starts afresh once it knows this many instructions.
const MAX_KNOWN: usize = 1 << 17;

/// Decodes functions. Libraries repeat their instructions, so each is summed up only once.
#[derive(Default)]
pub struct Decoder {
    platform: Option<Platform>,
    steps: Vec<Step>,
    /// Indices in `steps`, by the first dword if that is the whole instruction, or else by two.
    short: FxHashMap<u32, u32>,
    long: FxHashMap<u64, u32>,
}

/// A decoded function.
pub struct Listing<'a> {
    /// Its instructions. A dword that does not decode is an opaque one.
    pub steps: Vec<&'a Step>,
    /// Where each starts.
    pub offsets: Vec<u32>,
    /// Their control flow, from the first.
    pub graph: Graph,
    platform: Platform,
    is_callee: bool,
}

impl Listing<'_> {
    /// The function as analyses take it.
    pub fn routine(&self) -> Routine<'_> {
        let Self { platform, is_callee, .. } = *self;
        Routine { platform, steps: &self.steps, graph: &self.graph, is_callee }
    }
}

impl Decoder {
    /// The index and the size of the instruction at the start of `code`.
    #[inline]
    fn next(&mut self, platform: Platform, code: &[u8]) -> (u32, usize) {
        let dwords = code.as_chunks().0;
        let dword = |at: usize| dwords.get(at).copied().map(u32::from_le_bytes);
        let first = dword(0).unwrap_or(0);
        if let Some(&index) = self.short.get(&first).filter(|_| !dwords.is_empty()) {
            return (index, 4);
        }
        let pair = u64::from(first) | u64::from(dword(1).unwrap_or(0)) << 32;
        if let Some(&index) = self.long.get(&pair)
            && let Some(known) = &self.steps[index as usize].instruction
            && known.words().iter().enumerate().all(|(at, &word)| dword(at) == Some(word))
        {
            return (index, known.size());
        }
        let index = self.steps.len() as u32;
        let Ok(instruction) = decode(platform.target, platform.wave_size, code) else {
            return (0, 4);
        };
        self.steps.push(Step::new(instruction));
        match instruction.size() {
            4 => self.short.insert(first, index),
            _ => self.long.insert(pair, index),
        };
        (index, instruction.size())
    }

    /// Decodes a kernel, or a function that others call.
    pub fn decode(&mut self, platform: Platform, code: &[u8], is_kernel: bool) -> Listing<'_> {
        if self.platform.replace(platform) != Some(platform) || self.steps.len() > MAX_KNOWN {
            self.steps.clear();
            self.steps.push(Step::opaque());
            self.short.clear();
            self.long.clear();
        }
        let room = code.len() / 4;
        let (mut indices, mut offsets) = (Vec::with_capacity(room), Vec::with_capacity(room));
        let mut offset = 0;
        while offset < code.len() {
            let (index, size) = self.next(platform, &code[offset..]);
            indices.push(index as usize);
            offsets.push(offset as u32);
            offset += size;
        }
        let steps: Vec<&Step> = indices.iter().map(|&index| &self.steps[index]).collect();
        let graph = Graph::new(&steps, [0], |at| {
            let offset = destination(&steps, &offsets, at).and_then(|it| u32::try_from(it).ok());
            let found = offset.and_then(|offset| offsets.binary_search(&offset).ok());
            found.map_or(Destination::Outside, Destination::Inside)
        });
        for (at, step) in in_context(&steps, &graph, false) {
            indices[at] = self.steps.len();
            self.steps.push(step);
        }
        let steps: Vec<&Step> = indices.iter().map(|&index| &self.steps[index]).collect();
        let returns = |block: &crate::Block| {
            steps[block.statements.end - 1].is(Class::BRANCH)
                && block.destination == Some(Destination::Outside)
        };
        let is_callee = !is_kernel && graph.blocks().iter().any(returns);
        Listing { steps, offsets, graph, platform, is_callee }
    }
}

/// The offset that the jump, branch or call `at` leads to.
fn destination(steps: &[&Step], offsets: &[u32], at: usize) -> Option<i64> {
    if let Some(distance) = steps[at].instruction?.branch_offset() {
        return Some(i64::from(offsets[at]) + distance);
    }
    let after = |at: usize| Some(i64::from(offsets[at]) + steps[at].instruction?.size() as i64);
    let Some(pc) = steps[at].span(Role::Src0) else {
        return after(at)?.checked_add(distance_added(steps[at], None)?);
    };
    let start = (at.saturating_sub(PC_REACH)..at).rfind(|&it| steps[it].name() == "s_getpc_b64");
    let start = start.filter(|&it| steps[it].span(Role::Sdst) == Some(pc))?;
    let (steps, mut total, mut held) = (&steps[start..at], None, None);
    for (index, step) in steps.iter().enumerate() {
        let result = step.span(Role::Sdst);
        let reaches_pc = |result: Span| {
            result.overlaps(pc)
                || steps[index + 1..].iter().any(|it| it.reads(result) && it.writes(pc))
        };
        let literal = distance_added(step, Some(pc)).filter(|_| result.is_some_and(reaches_pc));
        let distance = match (literal, addend(step, pc, held)) {
            (Some(distance), _) | (None, Some(Addend::Constant(distance))) => distance,
            (None, Some(Addend::Index)) => return None,
            (None, None) => continue,
        };
        held = result.filter(|it| !it.overlaps(pc)).or(held);
        total = Some(total.unwrap_or(0i64).checked_add(distance)?);
    }
    after(start)?.checked_add(total?)
}

/// What is added to a copy of the program counter.
#[derive(Clone, Copy)]
pub enum Addend {
    /// So many bytes.
    Constant(i64),
    /// A register: the index into a table of code.
    Index,
}

/// What `step` adds to or takes from `pc`, other than the `distance` that is known already.
pub fn addend(step: &Step, pc: Span, distance: Option<Span>) -> Option<Addend> {
    let sign = if step.name().starts_with("s_sub_") { -1 } else { 1 };
    let result = step.span(Role::Sdst).filter(|it| it.numbers().start == pc.numbers().start)?;
    if !(sign < 0 || step.name().starts_with("s_add_")) || !step.reads(result) {
        return None;
    }
    let is_known = |span: Span| pc.overlaps(span) || distance.is_some_and(|it| it.overlaps(span));
    if step.uses.iter().any(|it| it.reads && it.role.is_some() && !is_known(it.span)) {
        return Some(Addend::Index);
    }
    step.instruction.as_ref()?.operands().find_map(|it| match it.value {
        Value::Integer(value) => Some(Addend::Constant(sign * i64::from(value))),
        Value::Literal(bits) => Some(Addend::Constant(sign * i64::from(bits as i32))),
        _ => None,
    })
}

/// What `step` adds to the program counter or to its copy in `pc`, if it has a literal for that.
/// TensileLite first adds the distance up in another register, with `s_add_i32`.
pub fn distance_added(step: &Step, pc: Option<Span>) -> Option<i64> {
    let name = step.name();
    let adds = matches!(name, "s_add_i32" | "s_add_pc_i64")
        || name.starts_with("s_add_u") && pc.is_some_and(|pc| step.reads(pc));
    let (mut has_literal, mut sum) = (false, 0i64);
    for operand in step.instruction.as_ref().filter(|_| adds)?.operands() {
        has_literal |= matches!(operand.value, Value::Literal(_) | Value::Literal64(_));
        sum = sum.wrapping_add(match operand.value {
            Value::Literal(bits) => (bits as i32).into(),
            Value::Literal64(bits) => bits as i64,
            Value::Integer(value) => value.into(),
            _ => 0,
        });
    }
    has_literal.then_some(sum)
}

/// The instructions whose registers depend on earlier ones, as they then are: under gfx1250's VGPR
/// banks (unless they have their full numbers already), or under gfx9's `s_set_gpr_idx_on`.
pub fn in_context(steps: &[&Step], graph: &Graph, has_full_numbers: bool) -> Vec<(usize, Step)> {
    let banks = (!has_full_numbers).then(|| VgprBanks::new(steps, graph, Banks::ZERO, Banks::ZERO));
    let (mut changed, mut is_indexing) = (Vec::new(), false);
    for (at, &step) in steps.iter().enumerate() {
        let banks = banks.as_ref().map_or(Banks::ZERO, |banks| banks.before(at));
        if step.is(Class::PINNED) && matches!(step.name(), "s_set_gpr_idx_on" | "s_set_gpr_idx_off")
        {
            is_indexing = step.name() == "s_set_gpr_idx_on";
        } else if is_indexing && step.is(Class::VALU) {
            changed.push((
                at,
                Step { class: step.class | Class::INDEXED | Class::PINNED, ..step.clone() },
            ));
        } else if banks != Banks::ZERO
            && let Some(instruction) = step.instruction
            && step.uses.iter().any(|it| it.span.is_vector())
        {
            let under = |unknown: u8| {
                let bank = |pair: u8| banks.of_operand(pair).unwrap_or(unknown) << (2 * pair);
                Step::new(instruction.with_vgpr_banks((0..4).map(bank).sum()))
            };
            let mut new = Step { tokens: step.tokens, ..under(0) };
            if banks.get().is_none() && under(3).uses != new.uses {
                new.class |= Class::INDEXED | Class::PINNED;
            }
            changed.push((at, new));
        }
    }
    changed
}
