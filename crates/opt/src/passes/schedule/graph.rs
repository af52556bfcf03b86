//! Which instructions of a region must precede which, and by how many cycles.

use wavesmith_analysis::hazards::Rules;
use wavesmith_analysis::{Class, Span, Step, Tokens};

/// Memory counts as registers past the real ones: global memory, the order of issue, and LDS.
const GLOBAL: usize = Span::LIMIT;
const ORDER: usize = GLOBAL + 1;
const LDS: usize = ORDER + 1;
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub from: u32,
    pub to: u32,
    pub delay: u16,
}

/// The tables that building needs, which are kept from region to region.
pub(super) struct Builder {
    writers: Vec<u32>,
    readers: Vec<Vec<u32>>,
    is_written: Vec<bool>,
    /// Whether waits count on the order of memory instructions.
    keeps_order: bool,
    has_tokens: bool,
}

impl Builder {
    pub fn new(keeps_order: bool, has_tokens: bool) -> Self {
        let count = LDS + 64;
        Self {
            writers: vec![NONE; count],
            readers: vec![Vec::new(); count],
            is_written: vec![false; count],
            keeps_order,
            has_tokens,
        }
    }

    /// Lists each resource of `step`, and whether it is written.
    fn resources(&self, step: &Step, list: &mut Vec<(usize, bool)>) {
        for it in &step.uses {
            list.extend(it.span.numbers().map(|number| (number, it.writes)));
        }
        if !step.is(Class::MEMORY) {
            return;
        }
        let writes = step.is(Class::STORE | Class::COHERENT | Class::TRANSFER);
        list.extend(
            (step.is(Class::VMEM | Class::SMEM) || writes && !step.is(Class::STORE))
                .then_some((GLOBAL, writes)),
        );
        list.push((ORDER, self.keeps_order || step.is(Class::COHERENT | Class::ATOMIC)));
        if step.is(Class::LDS | Class::FLAT | Class::TRANSFER) {
            let regions =
                if self.has_tokens { step.tokens } else { Tokens::from_iter([0]) }.regions();
            list.extend(regions.map(|region| (LDS + region, writes)));
        }
    }

    /// The edges, in the order of their later instructions.
    pub fn edges(&mut self, steps: &[&Step], rules: &Rules) -> Vec<Edge> {
        let (mut resources, mut ends) = (Vec::new(), Vec::with_capacity(steps.len()));
        for step in steps {
            self.resources(step, &mut resources);
            ends.push(resources.len());
        }
        resources.iter().for_each(|&(resource, writes)| self.is_written[resource] |= writes);
        let mut edges = Vec::new();
        let mut last_successor = vec![NONE; steps.len()];
        let mut start = 0;
        for (to, end) in (0..).zip(ends) {
            let step = steps[to as usize];
            let mut link = |from: u32| {
                if from != NONE
                    && from != to
                    && std::mem::replace(&mut last_successor[from as usize], to) != to
                {
                    let first = steps[from as usize];
                    let awaits = |it: &wavesmith_analysis::Use| {
                        it.writes
                            && (step.reads(it.span)
                                || first.is(Class::MEMORY) && step.writes(it.span))
                    };
                    let latency =
                        if first.uses.iter().any(awaits) { first.timing.latency } else { 1 };
                    edges.push(Edge {
                        from,
                        to,
                        delay: latency.max(u16::from(rules.distance(first, step)) + 1),
                    });
                }
            };
            for &(resource, writes) in
                resources[start..end].iter().filter(|it| self.is_written[it.0])
            {
                link(self.writers[resource]);
                if writes {
                    self.readers[resource].drain(..).for_each(&mut link);
                    self.writers[resource] = to;
                } else {
                    self.readers[resource].push(to);
                }
            }
            start = end;
        }
        for &(resource, _) in &resources {
            (self.writers[resource], self.is_written[resource]) = (NONE, false);
            self.readers[resource].clear();
        }
        edges
    }
}
