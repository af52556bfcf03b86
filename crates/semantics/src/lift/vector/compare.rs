//! Vector compares, and the conditions that scalar compares share with them.

use wavesmith_isa::Role;

use crate::Reg;
use crate::ir::{Expr, FloatCond};
use crate::lift::name::Kind;
use crate::lift::{Lifter, Rule, rule};

pub fn find(name: &str) -> Option<Rule> {
    let (family, rest) = name.split_at_checked(name.find("_cmp")?)?;
    let [_, form, condition, ty] = rest.split('_').collect::<Vec<_>>()[..] else { return None };
    let deliver: for<'a> fn(&Lifter<'a>, Expr<'a>) = match (family, form) {
        ("v", "cmp") => |l, holds| l.write_mask(Role::Sdst, holds),
        ("v", "cmpx") => write_exec,
        ("s", "cmp") => |l, holds| l.set(Reg::SCC, holds),
        _ => return None,
    };
    match Kind::parse(ty)? {
        Kind::Integer(ty) => {
            let holds = integer_condition(condition, ty.signed)?;
            rule(move |l| deliver(l, holds([0, 1].map(|index| l.integer(index, ty, None)))))
        }
        Kind::Float(format) if condition == "class" => {
            rule(move |l| deliver(l, l.unflushed(0, format, None).is_in_classes(l.source(1))))
        }
        Kind::Float(format) => {
            let condition = float_condition(condition)?;
            rule(move |l| deliver(l, l.float(0, format).compare(condition, l.float(1, format))))
        }
    }
}

fn write_exec<'a>(l: &Lifter<'a>, holds: Expr<'a>) {
    if l.operand(Role::Sdst).is_some() {
        l.write_mask(Role::Sdst, holds);
    }
    l.set_exec((l.written_lanes() & holds).to_bits());
}

pub type Condition = for<'a> fn([Expr<'a>; 2]) -> Expr<'a>;

pub fn integer_condition(name: &str, signed: bool) -> Option<Condition> {
    Some(table! { (name, signed);
        ("f", _) => |a| a.builder.bool(false),
        ("t", _) => |a| a.builder.bool(true),
        ("eq", _) => |a, b| a.equals(b),
        ("ne" | "lg", _) => |a, b| a.differs(b),
        ("lt", true) => |a, b| a.lt_s(b),
        ("le", true) => |a, b| a.le_s(b),
        ("gt", true) => |a, b| a.gt_s(b),
        ("ge", true) => |a, b| a.ge_s(b),
        ("lt", false) => |a, b| a.lt_u(b),
        ("le", false) => |a, b| a.le_u(b),
        ("gt", false) => |a, b| a.gt_u(b),
        ("ge", false) => |a, b| a.ge_u(b),
    })
}

fn float_condition(name: &str) -> Option<FloatCond> {
    const IN_ORDER_OF_BITS: [&str; 16] = [
        "f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq",
        "nlt", "tru",
    ];
    IN_ORDER_OF_BITS.iter().position(|&known| known == name).map(|bits| FloatCond(bits as u8))
}
