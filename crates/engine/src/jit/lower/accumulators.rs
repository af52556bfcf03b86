//! Finds where each product's C is, and whether D may overwrite it there.

use rustc_hash::FxHashMap;
use wavesmith_semantics::Reg;
use wavesmith_semantics::ir::{Exit, Function, Op, Stop, Terminator, Value};

/// Where all registers of C lie side by side.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Home {
    /// In the wave, from this register on.
    Wave(Reg),
    /// Where this product has left its D.
    Result(Value),
    /// Nowhere yet.
    None,
}

#[derive(Default)]
pub(super) struct Accumulators(FxHashMap<Value, (Home, bool)>);

/// The registers of a product's A, B and C.
pub(super) fn operands(f: &Function, product: Value) -> [&[Value]; 3] {
    let Op::Product(description) = f[product].op else { unreachable!("it is a product") };
    let mut rest = &f[product].args[..];
    description.0.dwords().map(|dwords| rest.split_off(..dwords / f.lanes).unwrap_or_default())
}

/// The product of which `registers` are the whole D, in order.
fn source_of(f: &Function, registers: &[Value]) -> Option<Value> {
    let [source] = f.matches(registers[0], Op::Part(0))?;
    let is_part =
        |(index, &value): (u8, &Value)| f.matches(value, Op::Part(index)) == Some([source]);
    let is_whole = matches!(f[source].op, Op::Product(_))
        && operands(f, source)[2].len() == registers.len()
        && (0..).zip(registers).all(is_part);
    is_whole.then_some(source)
}

fn home_of(f: &Function, registers: &[Value]) -> Home {
    let is_run_from = |first: Reg| {
        (0..).zip(registers).all(|(index, &value)| f[value].op == Op::Get(first.plus(index)))
    };
    match f[registers[0]].op {
        Op::Get(first) if first.is_vector() && is_run_from(first) => Home::Wave(first),
        _ => source_of(f, registers).map_or(Home::None, Home::Result),
    }
}

/// By block, whether it can run after `start` has.
fn blocks_after(f: &Function, start: usize) -> Vec<bool> {
    let mut is_after = vec![false; f.blocks.len()];
    let mut pending = f.blocks[start].terminator.successors().to_vec();
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut is_after[block], true) {
            pending.extend(f.blocks[block].terminator.successors());
        }
    }
    is_after
}

/// What an exit writes to so many registers, if it writes all.
fn written(exit: &Exit, first: Reg, count: usize) -> Option<Vec<Value>> {
    let value_of = |reg: Reg| Some(exit.sets.iter().find(|set| set.0 == reg)?.1);
    (0..count).map(|index| value_of(first.plus(index))).collect()
}

impl Accumulators {
    /// Where a product's C is, and whether its D goes to the same place.
    pub fn of(&self, product: Value) -> (Home, bool) {
        self.0[&product]
    }

    pub fn new(f: &Function) -> Accumulators {
        let bodies = || f.blocks.iter().enumerate().map(|(index, block)| (index, &block.body));
        let products: Vec<(usize, Value)> = bodies()
            .flat_map(|(index, body)| body.iter().map(move |&value| (index, value)))
            .filter(|&(_, value)| matches!(f[value].op, Op::Product(_)))
            .collect();
        if products.is_empty() {
            return Accumulators::default();
        }
        let addends = products.iter().flat_map(|&(_, product)| operands(f, product)[2]);
        let mut users: FxHashMap<Value, Vec<usize>> = addends.map(|&it| (it, Vec::new())).collect();
        for (index, body) in bodies() {
            let args = body.iter().flat_map(|&value| f[value].args.iter().copied());
            for arg in args.chain(f.blocks[index].terminator.uses()) {
                users.entry(arg).and_modify(|blocks| blocks.push(index));
            }
        }
        let after: Vec<_> = (0..f.blocks.len()).map(|block| blocks_after(f, block)).collect();

        let mut found = FxHashMap::default();
        // By product, the first of its chain; and the chains that must not touch the wave.
        let (mut heads, mut unfit) = (FxHashMap::default(), Vec::new());
        for &(block, product) in &products {
            let addend = operands(f, product)[2];
            let home = home_of(f, addend);
            // Values are lowered lazily, so an earlier use of C may still read it afterwards.
            let is_on_path =
                |&&user: &&usize| user == block || after[user][block] || after[block][user];
            let is_only_user =
                addend.iter().all(|value| users[value].iter().filter(is_on_path).count() == 1);
            let is_fresh = !after[block][block]
                || matches!(home, Home::Result(earlier) if products.contains(&(block, earlier)));
            let is_in_place = home == Home::None || is_only_user && is_fresh;
            let head = if let Home::Result(earlier) = home { heads[&earlier] } else { product };
            heads.insert(product, head);
            unfit.extend((!is_in_place).then_some(head));
            found.insert(product, (home, is_in_place));
        }

        for &(block, product) in &products {
            let Home::Wave(first) = found[&product].0 else { continue };
            let count = operands(f, product)[2].len();
            // An exit that writes nothing at all is one after which no register matters.
            let keeps_chain = |exit: &Exit| {
                let last = written(exit, first, count).and_then(|values| source_of(f, &values));
                last.is_some_and(|last| heads[&last] == product)
                    || exit.stop == Stop::End && exit.sets.is_empty()
            };
            let mut later = (0..f.blocks.len()).filter(|&it| it == block || after[block][it]);
            let is_in_place = !unfit.contains(&product)
                && later.all(|later| match &f.blocks[later].terminator {
                    Terminator::Exit(exit) => keeps_chain(exit),
                    _ => true,
                });
            // An exit's own block may write registers long before its end.
            let is_overwritten = matches!(&f.blocks[block].terminator, Terminator::Exit(exit)
            if exit.sets.iter().any(|&(reg, value)| {
                (first..first.plus(count)).contains(&reg) && !matches!(f[value].op, Op::Part(_))
            }));
            let home = if is_overwritten { Home::None } else { Home::Wave(first) };
            found.insert(product, (home, is_in_place || is_overwritten));
        }
        Accumulators(found)
    }
}
