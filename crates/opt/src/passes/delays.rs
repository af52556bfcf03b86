//! Inserts `s_delay_alu`, which lets other waves run while this one would stall in the ALU.

use wavesmith_analysis::{Class, Span};
use wavesmith_isa::Generation;

use crate::{Function, Hold, Node, Result};

/// For VALUs, transcendentals and scalar cycles: how far back a hint reaches, and its first code.
const KINDS: [(u32, u16); 3] = [(4, 0), (3, 4), (3, 8)];
const VALU: usize = 0;
const TRANS: usize = 1;
const SALU: usize = 2;
/// The most instructions between two hints that share an `s_delay_alu`.
const MAX_SKIP: u16 = 5;

/// The instruction that last wrote a register.
#[derive(Clone, Copy, Default)]
struct Writer {
    kind: usize,
    /// Its number among those of its kind.
    number: u32,
    ready: u64,
}

pub(crate) fn insert(function: &mut Function) -> Result<()> {
    let platform = function.platform;
    if platform.target.generation() < Generation::Gfx11 {
        return Ok(());
    }
    let mut writers = vec![Writer::default(); Span::LIMIT];
    let (mut now, mut counts, mut awaited) = (0, [0; 3], [0; 3]);
    let mut hints: Vec<(usize, u16)> = Vec::new();
    // How many instructions have followed a hint that has room for another.
    let mut skipped = None;
    let mut has_own_hint = false;
    for (index, node) in function.nodes.iter().enumerate() {
        let Some(step) = node.step() else {
            skipped = skipped.filter(|_| node.as_label().is_none());
            continue;
        };
        if step.is(Class::DELAY) {
            (has_own_hint, skipped) = (true, None);
            continue;
        } else if step.is(Class::VMEM | Class::LDS | Class::EXPORT | Class::OPAQUE | Class::CALL) {
            awaited = counts;
        }
        let mut nearest = [None::<Writer>; 3];
        let sources = step.uses.iter().filter(|it| it.reads && step.is(Class::VALU | Class::SALU));
        for writer in sources.flat_map(|it| &writers[it.span.numbers()]) {
            if writer.ready > now
                && writer.number
                    > awaited[writer.kind].max(nearest[writer.kind].map_or(0, |it| it.number))
            {
                nearest[writer.kind] = Some(*writer);
            }
        }
        let mut codes = [TRANS, VALU, SALU].into_iter().filter_map(|kind| {
            let writer = nearest[kind]?;
            let distance = if kind == SALU {
                writer.ready.saturating_sub(now) as u32
            } else {
                counts[kind] + 1 - writer.number
            };
            (now, awaited[kind]) = (now.max(writer.ready), writer.number);
            (1..=KINDS[kind].0).contains(&distance).then(|| KINDS[kind].1 + distance as u16)
        });
        let is_allowed = node.hold == Hold::Free && !std::mem::take(&mut has_own_hint);
        match (codes.next().filter(|_| is_allowed), codes.next(), skipped, hints.last_mut()) {
            (Some(code), None, Some(skip), Some(hint)) => {
                hint.1 |= skip << 4 | code << 7;
                skipped = None;
            }
            (Some(first), second, ..) => {
                hints.push((index, first | second.unwrap_or(0) << 7));
                skipped = second.is_none().then_some(0);
            }
            _ => {}
        }
        skipped = skipped
            .map(|skip| skip + 1)
            .filter(|&skip| skip <= MAX_SKIP && !step.is(Class::BRANCH | Class::CALL));
        if step.is(Class::VALU | Class::SALU) {
            let is_long = step.is(Class::TRANS)
                || step.is(Class::XDL) && platform.target.generation() == Generation::Gfx1250;
            let kind = if is_long {
                TRANS
            } else if step.is(Class::VALU) {
                VALU
            } else {
                SALU
            };
            counts[kind] += 1;
            let writer =
                Writer { kind, number: counts[kind], ready: now + u64::from(step.timing.latency) };
            step.uses
                .iter()
                .filter(|it| it.writes)
                .for_each(|it| writers[it.span.numbers()].fill(writer));
        }
        now += u64::from(step.wait_states());
    }
    function.insert(
        hints
            .into_iter()
            .map(|(at, code)| (at, Node::from(platform.control("s_delay_alu", code))))
            .collect(),
    )
}
