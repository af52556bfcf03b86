//! The elements of a function.

use std::ops::Range;

use wavesmith_analysis::{Class, Step};
use wavesmith_isa::Instruction;

use crate::Op;

/// What a node is.
#[derive(Clone, Debug)]
pub enum Item {
    /// An instruction, or something opaque in the place of one.
    Op(Op),
    /// A label.
    Label(Box<str>),
    /// A directive, across which nothing moves, and the bytes of padding that it gives.
    Directive(usize),
    /// Comments or debug information, which go with the next instruction.
    Comment,
}

/// What passes may do to a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    /// Anything.
    #[default]
    Free,
    /// They may only insert in front of it.
    Fixed,
    /// Nothing, and it is an error if something is needed in front of it.
    Glued,
    /// Nothing: it is outside the region that they were given.
    Outside,
}

/// Where a node came from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    /// Its bytes with their indentation, trailing comment and line end.
    pub whole: Range<u32>,
    pub statement: Range<u32>,
    /// A line of text, or an offset in a function's code.
    pub place: u32,
    /// Its index among the statements that one macro call gave, and their number.
    pub expansion: Option<(u32, u32)>,
    /// Its own text, if a macro call gave it and it has names that printing it afresh would lose.
    pub expanded_text: Option<Box<str>>,
}

impl Origin {
    /// The statement itself, where that is known, or else the call that gave it.
    pub fn text<'a>(&'a self, source: &'a str) -> &'a str {
        self.expanded_text.as_deref().unwrap_or(crate::text::slice(source, &self.statement))
    }
}

/// A label, an instruction or other text.
#[derive(Clone, Debug)]
pub struct Node {
    /// What it is.
    pub item: Item,
    /// What passes may do to it.
    pub hold: Hold,
    /// The builder's own number, which stays with the node. Inserted nodes have 0.
    pub tag: u64,
    /// The text of a comment, or a comment for the end of the line.
    pub note: Option<Box<str>>,
    pub(crate) origin: Option<Origin>,
    /// Whether its source no longer says what it is.
    pub(crate) is_edited: bool,
}

impl Node {
    pub(crate) fn new(item: Item) -> Self {
        Self { item, hold: Hold::Free, tag: 0, note: None, origin: None, is_edited: false }
    }

    /// An instruction.
    pub fn op(op: Op) -> Self {
        Self::new(Item::Op(op))
    }

    /// A label.
    pub fn label(name: &str) -> Self {
        Self::new(Item::Label(name.into()))
    }

    /// A comment on a line of its own.
    pub fn comment(text: &str) -> Self {
        Self { note: Some(text.into()), ..Self::new(Item::Comment) }
    }

    /// Its line in the source. In a code object, its offset in the function.
    pub fn line(&self) -> Option<u32> {
        self.origin.as_ref().map(|origin| origin.place)
    }

    /// Its instruction.
    pub fn as_op(&self) -> Option<&Op> {
        match &self.item {
            Item::Op(op) => Some(op),
            _ => None,
        }
    }

    /// Its name, if it is a label.
    pub fn as_label(&self) -> Option<&str> {
        match &self.item {
            Item::Label(name) => Some(name),
            _ => None,
        }
    }

    /// What its instruction does.
    pub fn step(&self) -> Option<&Step> {
        self.as_op().map(|op| &op.step)
    }

    /// Whether it is an instruction of any of the classes.
    pub fn is(&self, class: Class) -> bool {
        self.step().is_some_and(|step| step.is(class))
    }

    /// Its instruction, if passes may change, move or remove that.
    pub fn free_op(&self) -> Option<&Op> {
        self.as_op().filter(|op| self.hold == Hold::Free && !op.step.is(Class::OPAQUE))
    }

    /// Lets `change` edit a free instruction, and passes on whether it did.
    pub fn edit(&mut self, change: impl FnOnce(&mut Op) -> bool) -> bool {
        let has_changed = match &mut self.item {
            Item::Op(op) if self.hold == Hold::Free => change(op),
            _ => false,
        };
        self.is_edited |= has_changed;
        has_changed
    }

    /// Its length in bytes.
    pub fn size(&self) -> usize {
        match &self.item {
            Item::Op(op) => op.size(),
            Item::Directive(size) => *size,
            Item::Label(_) | Item::Comment => 0,
        }
    }

    pub(crate) fn restrict(&mut self, hold: Hold) {
        self.hold = self.hold.max(hold);
    }
}

impl From<Instruction> for Node {
    fn from(instruction: Instruction) -> Self {
        Self::op(Op::new(instruction))
    }
}
