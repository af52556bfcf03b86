//! Symbols, and the values of expressions over them.

use rustc_hash::FxHashMap;

use wavesmith_isa::{Encoding, Instruction, Target};

use crate::expression::Operator;

/// How deep a value may depend on others that were unknown when it was written.
const MAX_DEPTH: u32 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SymbolId(u32);

/// A byte of a section.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Address {
    pub section: u32,
    pub offset: i64,
}

/// An expression, evaluated as far as was possible when it was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expr {
    Number(i64),
    Address(Address),
    /// An index into [`Symbols::nodes`].
    Pending(u32),
}

#[derive(Clone, Copy)]
enum Node {
    Symbol(SymbolId),
    Binary(Operator, Expr, Expr),
}

pub struct Symbol {
    pub name: Box<str>,
    /// What a use from now on means.
    value: Option<Expr>,
    /// What the uses before its first definition mean.
    first_value: Option<Expr>,
    pub is_label: bool,
}

/// Why an expression has no value.
pub enum Unknown {
    Undefined(SymbolId),
    /// It needs the sections' addresses.
    Layout,
    Invalid(&'static str),
}

/// A value once the sections have their addresses.
#[derive(Clone, Copy)]
pub struct Resolved {
    pub value: i64,
    /// The place, if it is an address, which moves with the loaded code.
    pub address: Option<Address>,
}

#[derive(Default)]
pub struct Symbols {
    ids: FxHashMap<Box<str>, SymbolId>,
    all: Vec<Symbol>,
    nodes: Vec<Node>,
    /// The nodes that have been evaluated. Sharing them keeps evaluation linear.
    known: FxHashMap<u32, Expr>,
    /// How often each numeric label has been defined.
    numeric_labels: FxHashMap<i64, u32>,
    /// The value of `.`.
    pub here: Address,
    pub target: Option<Target>,
    /// One more than the highest VGPR and SGPR that instructions have named.
    pub next_free: [i64; 2],
    /// The value of [`PADDING`].
    pub padding: u64,
}

/// The symbol whose value flips the meaningless bits of the VOP3 and VOP3P instructions after it.
///
/// Assemblers differ in how they fill unused operands. With this a disassembly of any of them stays
/// readable and still gives the same bytes; LLVM sees only a symbol, and gives the same meaning.
pub const PADDING: &str = ".Lpadding";

/// Whether [`PADDING`] applies to `instruction`.
#[inline]
pub fn takes_padding(instruction: &Instruction) -> bool {
    matches!(instruction.encoding(), Encoding::Vop3 | Encoding::Vop3p)
}

const NEXT_FREE: [&str; 2] = [".amdgcn.next_free_vgpr", ".amdgcn.next_free_sgpr"];

impl Symbols {
    pub fn id(&mut self, name: &str) -> SymbolId {
        self.ids.get(name).copied().unwrap_or_else(|| {
            let id = SymbolId(self.all.len() as u32);
            self.all.push(Symbol {
                name: name.into(),
                value: None,
                first_value: None,
                is_label: false,
            });
            self.ids.insert(name.into(), id);
            id
        })
    }

    pub fn get(&self, id: SymbolId) -> &Symbol {
        &self.all[id.0 as usize]
    }

    pub fn ids(&self) -> impl Iterator<Item = SymbolId> + use<> {
        (0..self.all.len() as u32).map(SymbolId)
    }

    pub fn value(&self, id: SymbolId) -> Option<Expr> {
        self.get(id).value
    }

    pub fn is_defined(&self, name: &str) -> bool {
        self.ids.get(name).is_some_and(|&id| self.value(id).is_some())
    }

    pub fn define(&mut self, id: SymbolId, value: Expr, is_label: bool) -> Result<(), String> {
        let symbol = &mut self.all[id.0 as usize];
        if symbol.value.is_some() && (is_label || symbol.is_label) {
            return Err(format!("`{}` is already defined", symbol.name));
        }
        if let (Some(file), Expr::Number(count)) =
            (NEXT_FREE.iter().position(|&name| *name == *symbol.name), value)
        {
            self.next_free[file] = count;
            return Ok(());
        }
        if let (PADDING, Expr::Number(flips)) = (&*symbol.name, value) {
            self.padding = flips as u64;
        }
        symbol.first_value.get_or_insert(value);
        (symbol.value, symbol.is_label) = (Some(value), is_label);
        Ok(())
    }

    /// The symbol for the last (`ahead` = 0) or next (1) definition of a label such as `1:`.
    pub fn numeric_label(&mut self, number: i64, ahead: u32) -> SymbolId {
        let count = self.numeric_labels.get(&number).copied().unwrap_or(0);
        self.id(&format!(".L{number}:{}", count + ahead))
    }

    pub fn define_numeric_label(&mut self, number: i64) -> SymbolId {
        *self.numeric_labels.entry(number).or_default() += 1;
        self.numeric_label(number, 0)
    }

    /// What `name` means here.
    #[inline]
    pub fn lookup(&mut self, name: &str) -> Expr {
        if let Some(value) = self.ids.get(name).and_then(|&id| self.value(id)) {
            return value;
        }
        self.built_in(name).unwrap_or_else(|| {
            let id = self.id(name);
            self.reference(id)
        })
    }

    fn built_in(&self, name: &str) -> Option<Expr> {
        if name == "." {
            return Some(Expr::Address(self.here));
        }
        let version = self.target.map(Target::version);
        Some(Expr::Number(match name {
            ".amdgcn.gfx_generation_number" => version?.0.into(),
            ".amdgcn.gfx_generation_minor" => version?.1.into(),
            ".amdgcn.gfx_generation_stepping" => version?.2.into(),
            _ => match NEXT_FREE.iter().position(|&known| known == name) {
                Some(file) => self.next_free[file],
                None => crate::syntax::version::constant(name)?.into(),
            },
        }))
    }

    pub fn reference(&mut self, id: SymbolId) -> Expr {
        self.value(id).unwrap_or_else(|| self.pending(Node::Symbol(id)))
    }

    fn pending(&mut self, node: Node) -> Expr {
        self.nodes.push(node);
        Expr::Pending(self.nodes.len() as u32 - 1)
    }

    #[inline]
    pub fn binary(
        &mut self,
        operator: Operator,
        left: Expr,
        right: Expr,
    ) -> Result<Expr, &'static str> {
        match fold(operator, left, right) {
            Ok(value) => Ok(value),
            Err(Unknown::Invalid(reason)) => Err(reason),
            Err(_) => Ok(self.pending(Node::Binary(operator, left, right))),
        }
    }

    /// The number or address that `expr` is, given what is defined so far.
    #[inline]
    pub fn evaluate(&mut self, expr: Expr) -> Result<Expr, Unknown> {
        match expr {
            Expr::Pending(_) => self.reduce(expr, &[], 0),
            known => Ok(known),
        }
    }

    /// The final value of `expr`, given each section's address.
    pub fn resolve(&mut self, expr: Expr, bases: &[u64]) -> Result<Resolved, Unknown> {
        Ok(match self.reduce(expr, bases, 0)? {
            Expr::Address(address @ Address { section, offset }) => Resolved {
                value: offset.wrapping_add_unsigned(bases[section as usize]),
                address: Some(address),
            },
            Expr::Number(value) => Resolved { value, address: None },
            Expr::Pending(_) => unreachable!("reduced expressions are not pending"),
        })
    }

    fn reduce(&mut self, expr: Expr, bases: &[u64], depth: u32) -> Result<Expr, Unknown> {
        let Expr::Pending(index) = expr else { return Ok(expr) };
        if let Some(&known) = self.known.get(&index) {
            return Ok(known);
        }
        if depth > MAX_DEPTH {
            return Err(Unknown::Invalid(
                "the value depends on itself, or on a chain of over 1000 others",
            ));
        }
        match self.nodes[index as usize] {
            Node::Symbol(id) => self.reduce(
                self.get(id).first_value.ok_or(Unknown::Undefined(id))?,
                bases,
                depth + 1,
            ),
            Node::Binary(operator, left, right) => {
                let (left, right) =
                    (self.reduce(left, bases, depth + 1)?, self.reduce(right, bases, depth + 1)?);
                let value = match fold(operator, left, right) {
                    Err(Unknown::Layout) if !bases.is_empty() => {
                        across_sections(operator, left, right, bases)
                    }
                    folded => folded,
                }?;
                self.known.insert(index, value);
                Ok(value)
            }
        }
    }

    /// Parts `symbol + number`, or else gives `expr` and zero.
    pub fn split_addend(&self, expr: Expr) -> (Expr, i64) {
        match if let Expr::Pending(index) = expr { Some(self.nodes[index as usize]) } else { None }
        {
            Some(Node::Binary(Operator::Add, symbol, Expr::Number(addend))) => (symbol, addend),
            Some(Node::Binary(Operator::Subtract, symbol, Expr::Number(addend))) => {
                (symbol, addend.wrapping_neg())
            }
            _ => (expr, 0),
        }
    }

    /// The symbol that `expr` is, if it has no definition.
    pub fn as_import(&self, expr: Expr) -> Option<SymbolId> {
        let Expr::Pending(index) = expr else { return None };
        match self.nodes[index as usize] {
            Node::Symbol(id) if self.value(id).is_none() => Some(id),
            _ => None,
        }
    }

    /// A use of `name` that stays apart from any number that is added to it.
    pub fn unfolded(&mut self, name: &str) -> Expr {
        let id = self.id(name);
        self.pending(Node::Symbol(id))
    }

    pub fn explain(&self, unknown: Unknown) -> String {
        match unknown {
            Unknown::Undefined(id) => format!("`{}` is not defined", self.get(id).name),
            Unknown::Layout => "the value depends on where a section is loaded".into(),
            Unknown::Invalid(reason) => reason.into(),
        }
    }
}

#[inline]
fn fold(operator: Operator, left: Expr, right: Expr) -> Result<Expr, Unknown> {
    let moved = |address: Address, by: i64| {
        Expr::Address(Address { offset: address.offset.wrapping_add(by), ..address })
    };
    match (operator, left, right) {
        (_, Expr::Number(left), Expr::Number(right)) => {
            operator.apply(left, right).map(Expr::Number).map_err(Unknown::Invalid)
        }
        (Operator::Add, Expr::Address(address), Expr::Number(by))
        | (Operator::Add, Expr::Number(by), Expr::Address(address)) => Ok(moved(address, by)),
        (Operator::Subtract, Expr::Address(address), Expr::Number(by)) => {
            Ok(moved(address, by.wrapping_neg()))
        }
        (Operator::Subtract, Expr::Address(a), Expr::Address(b)) if a.section == b.section => {
            Ok(Expr::Number(a.offset.wrapping_sub(b.offset)))
        }
        _ => Err(Unknown::Layout),
    }
}

/// Sections move together, so the distance between two addresses is a number.
fn across_sections(
    operator: Operator,
    left: Expr,
    right: Expr,
    bases: &[u64],
) -> Result<Expr, Unknown> {
    let place =
        |address: Address| address.offset.wrapping_add_unsigned(bases[address.section as usize]);
    match (operator, left, right) {
        (Operator::Subtract, Expr::Address(a), Expr::Address(b)) => {
            Ok(Expr::Number(place(a).wrapping_sub(place(b))))
        }
        _ => Err(Unknown::Layout),
    }
}
