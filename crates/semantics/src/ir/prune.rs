//! Removes unused instructions and parameters.

use rustc_hash::FxHashMap;

use crate::ir::{Function, Terminator, Value};

pub fn prune(f: &mut Function) {
    let mut pending = Vec::new();
    let mut passed = FxHashMap::<Value, Vec<Value>>::default();
    for block in &f.blocks {
        pending.extend(block.body.iter().filter(|&&value| f[value].op.has_effect()));
        match &block.terminator {
            Terminator::Jump(target, args) => {
                for (&param, &arg) in f.blocks[*target].params.iter().zip(args) {
                    passed.entry(param).or_default().push(arg);
                }
            }
            terminator => pending.extend(terminator.uses()),
        }
    }
    let mut is_used = vec![false; f.insts.len()];
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut is_used[value.index()], true) {
            pending.extend(f[value].args.iter().chain(passed.get(&value).into_iter().flatten()));
            if f[value].op.is_floating() {
                f.floating.push(value);
            }
        }
    }
    let params: Vec<_> = f.blocks.iter().map(|block| block.params.clone()).collect();
    for block in &mut f.blocks {
        block.body.retain(|value| is_used[value.index()]);
        block.params.retain(|value| is_used[value.index()]);
        if let Terminator::Jump(target, args) = &mut block.terminator {
            let mut params = params[*target].iter();
            args.retain(|_| params.next().is_some_and(|param| is_used[param.index()]));
        }
    }
}
