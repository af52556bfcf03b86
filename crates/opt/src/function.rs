//! A function, its control flow, and the edits that all passes make.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use wavesmith_analysis::waits::Wait;
use wavesmith_analysis::{
    Class, Destination, Estimate, Finding, Graph, Platform, Repair, Routine, Step, in_context,
};
use wavesmith_object::KernelDescriptor;

use crate::{Error, Hold, Item, Node, Op, Result};

/// How a function is entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    /// By the hardware.
    Kernel,
    /// By a call.
    Callee,
    /// It is a piece of something larger.
    Fragment,
}

/// A kernel, a function or loose code.
#[derive(Clone, Debug)]
pub struct Function {
    /// Its symbol, if it has one.
    pub name: String,
    /// What it runs on.
    pub platform: Platform,
    /// How it is entered.
    pub kind: FunctionKind,
    /// A kernel's descriptor, where that is known.
    pub descriptor: Option<KernelDescriptor>,
    /// Its code.
    pub nodes: Vec<Node>,
    /// Whether its VGPR numbers still lack the `s_set_vgpr_msb` that they need.
    pub(crate) is_raised: bool,
    /// What the code outside the region expects of the banks, while its switches are gone.
    pub(crate) borders: Option<crate::passes::banks::Borders>,
    /// Whether nothing reads its registers after its last instruction, as in the IR.
    pub(crate) is_closed: bool,
    /// Whether it may end with other values in its registers than it did.
    pub(crate) is_renumbered: bool,
}

/// A function's instructions, without its other nodes, and their control flow.
pub struct Flow<'a> {
    function: &'a Function,
    /// The instructions.
    pub steps: Vec<&'a Step>,
    /// The index of each one's node.
    pub nodes: Vec<usize>,
    /// Their blocks.
    pub graph: Graph,
}

impl Flow<'_> {
    /// The function as analyses take it.
    pub fn routine(&self) -> Routine<'_> {
        let Function { platform, kind, .. } = *self.function;
        Routine {
            platform,
            steps: &self.steps,
            graph: &self.graph,
            is_callee: kind == FunctionKind::Callee,
        }
    }

    /// The node of an instruction.
    pub fn node(&self, step: usize) -> &Node {
        &self.function.nodes[self.nodes[step]]
    }

    /// What to insert, and before which nodes, to repair `findings`. What the code outside the
    /// region needs because of the code inside goes to the region's exits.
    pub(crate) fn repairs(&self, findings: Vec<Finding>) -> Vec<(usize, Node)> {
        let platform = self.function.platform;
        let is_outside = |at: usize| self.node(at).hold == Hold::Outside;
        let (mut repairs, mut drain, mut fillers) = (Vec::new(), Wait::NONE, Vec::new());
        for Finding { at, cause, repair, .. } in findings {
            match repair {
                Repair::Wait(wait) if let Some(head) = self.head_of_glued(at, cause) => {
                    let code = wait.drained().instructions(platform).into_iter();
                    repairs.extend(code.map(|it| (head, it.into())));
                }
                _ if !is_outside(at) => {
                    let code = repair.instructions(platform).into_iter();
                    repairs.extend(code.map(|it| (self.nodes[at], it.into())));
                }
                _ if cause.is_none_or(is_outside) => {}
                Repair::Wait(wait) => drain = drain.and(wait.drained()),
                Repair::Code(code) => fillers.extend(code),
            }
        }
        fillers.extend(drain.instructions(platform));
        if !fillers.is_empty() {
            for exit in self.function.exits() {
                repairs.extend(fillers.iter().map(|&it| (exit, it.into())));
            }
        }
        repairs.sort_by_key(|it| it.0);
        repairs
    }

    /// Where a wait can go that cannot go in front of the glued instruction `at`: the start of
    /// its run, if no label and not the `cause` lie between.
    fn head_of_glued(&self, at: usize, cause: Option<usize>) -> Option<usize> {
        let (nodes, index) = (&self.function.nodes, self.nodes[at]);
        let head = (0..=index).rev().take(64).find(|&it| nodes[it].hold != Hold::Glued)?;
        let is_inside = cause.is_some_and(|it| (head..=index).contains(&self.nodes[it]));
        let is_entered = nodes[head..index].iter().any(|node| node.as_label().is_some());
        (head < index && !is_inside && !is_entered).then_some(head)
    }

    /// For each instruction, whether it lies between a backward branch and its destination.
    pub(crate) fn in_loops(&self) -> Vec<bool> {
        let mut ends = vec![0; self.steps.len()];
        for block in self.graph.blocks() {
            if let Some(Destination::Inside(head)) = block.destination {
                ends[head] = ends[head].max(block.statements.end);
            }
        }
        let mut end = 0;
        ends.into_iter()
            .enumerate()
            .map(|(at, new)| {
                end = end.max(new);
                at < end
            })
            .collect()
    }
}

impl Function {
    pub(crate) fn new(name: &str, platform: Platform, kind: FunctionKind) -> Self {
        Self {
            name: name.into(),
            platform,
            kind,
            descriptor: None,
            nodes: Vec::new(),
            is_raised: false,
            borders: None,
            is_closed: false,
            is_renumbered: false,
        }
    }

    /// An empty kernel, whose instructions are to have full VGPR numbers and no `s_set_vgpr_msb`.
    pub fn kernel(name: &str, platform: Platform) -> Self {
        Self { is_raised: true, ..Self::new(name, platform, FunctionKind::Kernel) }
    }

    /// Its instructions.
    pub fn ops(&self) -> impl Iterator<Item = &Op> {
        self.nodes.iter().filter_map(Node::as_op)
    }

    /// Whether it has an instruction of any of the classes.
    pub fn has(&self, class: Class) -> bool {
        self.ops().any(|op| op.step.is(class))
    }

    /// Its control flow as it is now.
    pub fn flow(&self) -> Flow<'_> {
        let (mut steps, mut nodes) =
            (Vec::with_capacity(self.nodes.len()), Vec::with_capacity(self.nodes.len()));
        let mut labels = FxHashMap::default();
        for (index, node) in self.nodes.iter().enumerate() {
            match &node.item {
                Item::Op(op) => {
                    steps.push(&op.step);
                    nodes.push(index);
                }
                Item::Label(name) => drop(labels.insert(&**name, steps.len())),
                _ => {}
            }
        }
        let graph = Graph::new(&steps, [0], |at| {
            let label = self.nodes[nodes[at]].as_op().and_then(|op| op.destination.as_deref());
            label
                .and_then(|label| labels.get(label))
                .map_or(Destination::Outside, |&at| Destination::Inside(at))
        });
        Flow { function: self, steps, nodes, graph }
    }

    /// Its estimated cycles. The ranges count instructions, as [`Flow::steps`] does.
    pub fn estimate(&self) -> Estimate {
        Estimate::new(&self.flow().routine())
    }

    /// The nodes that passes were given.
    pub(crate) fn region(&self) -> Range<usize> {
        let is_outside = |node: &&Node| node.hold == Hold::Outside;
        let start = self.nodes.iter().take_while(is_outside).count();
        start..start + self.nodes[start..].iter().take_while(|it| !is_outside(it)).count()
    }

    /// Whether it has instructions outside the region, other than ends of the program.
    pub(crate) fn has_code_outside(&self) -> bool {
        let is_code = |node: &Node| node.as_op().is_some() && !node.is(Class::END);
        self.nodes.iter().any(|node| node.hold == Hold::Outside && is_code(node))
    }

    /// The nodes that every way out of the region passes last: its last one, and branches.
    fn exits(&self) -> Vec<usize> {
        let Range { start, end } = self.region();
        let before_last = &self.nodes[start..end.max(start + 1) - 1];
        let inside: FxHashSet<&str> = before_last.iter().filter_map(Node::as_label).collect();
        let leaves = |op: &Op| {
            op.step.is(Class::BRANCH)
                && op.destination.as_deref().is_some_and(|it| !inside.contains(it))
        };
        (start..end)
            .filter(|&at| at + 1 == end || self.nodes[at].as_op().is_some_and(leaves))
            .collect()
    }

    /// The runs of nodes that execute in a row and hold only comments and plain instructions.
    /// A jump may lead to the address that `s_getpc_b64` reads, so that ends one too. So does a stop,
    /// at which a debugger may read any register.
    pub(crate) fn stretches(&self) -> Vec<Range<usize>> {
        let ends = |node: &Node| match &node.item {
            Item::Op(op) => {
                op.step.is(Class::BRANCH
                    | Class::CALL
                    | Class::END
                    | Class::OPAQUE
                    | Class::INDEXED)
                    || crate::addresses::is_getpc(node)
                    || matches!(op.step.name(), "s_trap" | "s_sethalt")
            }
            Item::Label(_) => true,
            Item::Directive(_) | Item::Comment => false,
        };
        let mut start = 0;
        let ranges = self.nodes.split(ends).map(|run| {
            let range = start..start + run.len();
            start = range.end + 1;
            range
        });
        ranges.filter(|range| !range.is_empty()).collect()
    }

    /// Puts nodes in front of those with the given indices, which are in order.
    pub(crate) fn insert(&mut self, mut additions: Vec<(usize, Node)>) -> Result<()> {
        additions
            .retain(|(at, _)| self.nodes.get(*at).is_none_or(|node| node.hold != Hold::Outside));
        if let Some((at, _)) = additions
            .iter()
            .find(|it| self.nodes.get(it.0).is_some_and(|node| node.hold == Hold::Glued))
        {
            let why = "an instruction is needed inside a macro that has directives other than assignments and data, or inside code of a fixed length";
            return Err(Error::at(&self.nodes[*at], why));
        }
        // From the back, so that each node moves once.
        let mut unmoved = self.nodes.len();
        self.nodes.resize(unmoved + additions.len(), Node::new(Item::Comment));
        while let Some((at, node)) = additions.pop() {
            let shift = additions.len() + 1;
            (at..unmoved).rev().for_each(|index| self.nodes.swap(index, index + shift));
            self.nodes[at + shift - 1] = node;
            unmoved = at;
        }
        Ok(())
    }

    /// Removes the free instructions that `is_unwanted` picks, by their index and themselves.
    pub fn remove(&mut self, mut is_unwanted: impl FnMut(usize, &Op) -> bool) {
        let mut indices = 0..;
        self.nodes.retain(|node| {
            let index = indices.next().unwrap_or_default();
            !node.free_op().is_some_and(|op| is_unwanted(index, op))
        });
    }

    /// A name for a new label.
    pub(crate) fn fresh_label(&self, stem: &str, number: usize) -> String {
        let owner: String =
            self.name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').collect();
        let mut name = format!(".L{owner}_{stem}_{number}");
        while self.nodes.iter().any(|node| node.as_label() == Some(&name)) {
            name.push('_');
        }
        name
    }

    /// Works out what code that has just been read means: its addresses and its registers.
    pub(crate) fn interpret(&mut self, text_of: impl Fn(&Node) -> String) {
        self.link_addresses(text_of);
        let returns = |op: &Op| op.step.is(Class::BRANCH) && op.destination.is_none();
        if self.kind == FunctionKind::Callee && !self.ops().any(returns) {
            self.kind = FunctionKind::Fragment;
        }
        let flow = self.flow();
        let has_full_numbers = self.is_raised || !self.has(Class::SET_BANKS);
        let (changed, nodes) = (in_context(&flow.steps, &flow.graph, has_full_numbers), flow.nodes);
        for (at, step) in changed {
            if let Item::Op(op) = &mut self.nodes[nodes[at]].item {
                op.step = step;
            }
        }
    }

    /// Removes each `s_clause` whose instructions are no longer all of one kind.
    pub(crate) fn drop_broken_clauses(&mut self) {
        const KIND: Class = Class::MEMORY
            .union(Class::VALU)
            .union(Class::STORE)
            .union(Class::FLAT)
            .union(Class::SAMPLE);
        let is_broken = |at: usize| {
            let length = usize::from(self.nodes[at].step().map_or(0, Step::immediate) & 63) + 1;
            let steps = self.nodes[at + 1..]
                .iter()
                .filter_map(Node::step)
                .filter(|it| !it.is(Class::S_NOP | Class::SET_BANKS));
            let mut kinds = steps.map(|step| step.class & KIND);
            let first = kinds.next().filter(|kind| !kind.is_empty());
            // NOPs within a clause count towards its length.
            let nops = self.nodes[at + 1..]
                .iter()
                .filter_map(Node::step)
                .take(length)
                .filter(|it| it.is(Class::S_NOP | Class::SET_BANKS));
            let rest = length.saturating_sub(nops.count() + 1);
            first.is_none()
                || kinds
                    .take(rest)
                    .filter(|&kind| Some(kind - Class::STORE) == first.map(|it| it - Class::STORE))
                    .count()
                    != rest
        };
        let broken: Vec<usize> = (0..self.nodes.len())
            .filter(|&at| self.nodes[at].is(Class::CLAUSE) && is_broken(at))
            .collect();
        if !broken.is_empty() {
            self.remove(|at, _| broken.binary_search(&at).is_ok());
        }
    }

    /// Its machine code.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut function = self.clone();
        function.resolve_addresses(true)?;
        let mut code = Vec::new();
        for node in &function.nodes {
            match node.as_op().map(|op| {
                op.instruction().filter(|_| op.address().is_none_or(|it| !it.is_symbolic))
            }) {
                Some(Some(instruction)) => instruction.encode(&mut code),
                Some(None) => return Err(Error::at(node, "this has no encoding of its own")),
                None => (0..node.size() / 4)
                    .for_each(|_| self.platform.control("s_nop", 0).encode(&mut code)),
            }
        }
        Ok(code)
    }
}
