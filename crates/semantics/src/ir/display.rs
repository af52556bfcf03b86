//! Lists a function as text, for people who debug a translation.

use std::fmt;

use super::{Function, Op, Terminator, Value};

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.0)
    }
}

impl Function {
    fn name(&self, value: Value) -> String {
        match self[value].op {
            Op::Const(bits) => format!("{bits:#x}"),
            Op::Table(index) => format!("table{index}"),
            Op::Get(reg) => format!("{reg:?}"),
            Op::Argument(index) => format!("argument{index}"),
            _ => format!("{value:?}"),
        }
    }

    fn names(&self, values: &[Value]) -> String {
        values.iter().map(|&value| self.name(value)).collect::<Vec<_>>().join(", ")
    }

    fn declaration(&self, value: Value) -> String {
        format!("{value:?}: {}{:?}", if self[value].varying { "v" } else { "" }, self[value].ty)
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, block) in self.blocks.iter().enumerate() {
            let params: Vec<_> =
                block.params.iter().map(|&param| self.declaration(param)).collect();
            writeln!(f, "block{index}({}):", params.join(", "))?;
            for &value in &block.body {
                let op = match self[value].op {
                    Op::Alu(alu) => format!("{alu:?}"),
                    Op::Call(helper) => helper.0.name.to_owned(),
                    Op::Product(_) => "Product".to_owned(),
                    op => format!("{op:?}"),
                };
                writeln!(
                    f,
                    "  {} = {op} {}",
                    self.declaration(value),
                    self.names(&self[value].args)
                )?;
            }
            match &block.terminator {
                Terminator::Jump(target, args) => {
                    writeln!(f, "  jump block{target}({})", self.names(args))?;
                }
                Terminator::Branch(condition, [then, otherwise]) => {
                    writeln!(
                        f,
                        "  branch {}, block{then}, block{otherwise}",
                        self.name(*condition)
                    )?;
                }
                Terminator::Exit(exit) => {
                    write!(f, "  exit {:?} {}", exit.stop, self.names(&[exit.pc, exit.mode]))?;
                    for &(reg, value) in &exit.sets {
                        write!(f, ", {reg:?} = {}", self.name(value))?;
                    }
                    writeln!(f)?;
                }
            }
        }
        Ok(())
    }
}
