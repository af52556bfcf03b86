//! Removes instructions whose results nothing uses, such as those for a strip that is known to be
//! inactive.

use super::mir::{Kind, Program, Terminator};

pub fn prune(program: &mut Program) {
    let mut is_used = vec![false; program.vregs.len()];
    for block in &program.blocks {
        if let Terminator::Jump(_, args) = &block.terminator {
            args.iter().for_each(|arg| is_used[arg.index()] = true);
        }
    }
    // Apart from arguments, every use comes after its definition.
    for block in program.blocks.iter_mut().rev() {
        block.insts.reverse();
        block.insts.retain_mut(|inst| {
            let is_pure = matches!(
                inst.kind,
                Kind::X86(_) | Kind::Fma(_) | Kind::Move(_) | Kind::Collect { .. }
            );
            let is_dead = is_pure && inst.def().is_some_and(|def| !is_used[def.index()]);
            if !is_dead {
                inst.uses_mut().for_each(|vreg| is_used[vreg.index()] = true);
            }
            !is_dead
        });
        block.insts.reverse();
    }
}
