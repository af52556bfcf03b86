//! Peels the start of TensileLite's main loop, so that its accumulators need no clearing.
//!
//! The copy runs on the first trip, takes 0 for each accumulator's first input, and then joins the
//! loop. That is the same only if the accumulators held 0, or nothing of value.

use wavesmith_analysis::{Class, Span};
use wavesmith_isa::{Role, Value};

use super::Context;
use crate::{Error, Function, Node, Op, Result};

const HEAD: &str = "label_LoopBeginL";

pub(super) fn run(function: &mut Function, _: &mut Context) -> Result<()> {
    let nodes = &function.nodes;
    let Some(head) = nodes.iter().position(|node| node.as_label() == Some(HEAD)) else {
        return Ok(());
    };
    let is_plain = |node: &Node| {
        node.as_label().is_none()
            && node.as_op().is_none_or(|op| {
                node.free_op().is_some() && !op.step.is(Class::BRANCH | Class::CALL | Class::END)
            })
    };
    let (mut touched, mut copy, mut length) = (Vec::<Span>::new(), Vec::new(), (0, 0));
    for (at, node) in nodes.iter().enumerate().skip(head + 1).take_while(|it| is_plain(it.1)) {
        let Some(op) = node.as_op() else { continue };
        let mut new = op.clone();
        let accumulator = op.step.span(Role::Vdst).filter(|&it| {
            op.step.is(Class::MATRIX)
                && !op.step.is(Class::SPARSE)
                && op.step.span(Role::Src2) == Some(it)
        });
        if accumulator.is_some_and(|span| !touched.iter().any(|it| it.overlaps(span))) {
            let mut operands = op.operands();
            operands
                .iter_mut()
                .filter(|it| it.role == Role::Src2)
                .for_each(|it| it.value = Value::Integer(0));
            if !new.set_operands(operands) || new.instruction().is_none() {
                return Err(Error::at(node, "this cannot take 0 for its accumulator"));
            }
            new.extra = None;
            length = (copy.len() + 1, at + 1);
        }
        touched.extend(op.step.uses.iter().filter(|it| it.writes).map(|it| it.span));
        copy.push(new);
    }
    let (count, join) = length;
    if count == 0 {
        return Ok(());
    }
    let label = function.fresh_label("first_trip_joins", 0);
    copy.truncate(count);
    copy.push(Op::branch(function.platform.control("s_branch", 0), &label));
    function.insert(
        copy.into_iter()
            .map(|op| (head, Node::op(op)))
            .chain([(join, Node::label(&label))])
            .collect(),
    )
}
