//! A file, as functions.

use std::path::Path;
use std::sync::Arc;

use wavesmith_asm::Options;
use wavesmith_isa::Target;

use crate::passes::{Invocation, Settings};
use crate::{Error, Function, Hold, Node, Op, Result, ir, text};

/// The language of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// LLVM's assembly.
    Assembly,
    /// StinkyTofu's IR.
    Ir,
}

impl Format {
    /// The format that a file's extension names, if it names one.
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "s" | "asm" | "amdgcn" => Some(Self::Assembly),
            "stir" => Some(Self::Ir),
            _ => None,
        }
    }
}

/// The last node of a region.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RegionEnd {
    /// This label.
    Label(String),
    /// The last branch to this label, which closes its loop.
    LastBranchTo(String),
}

/// A file of assembly or IR.
#[derive(Clone, Debug)]
pub struct Module {
    /// Its code and all its other text, in order.
    pub functions: Vec<Function>,
    /// The lines that were not understood. They are opaque nodes.
    pub unknown_lines: Vec<Error>,
    /// The instruction set.
    pub target: Target,
    /// The language that it was read from.
    pub format: Format,
    /// How it was read.
    pub(crate) options: Options,
    pub(crate) source: Arc<str>,
    /// The bytes of each function as it was read.
    sizes: Vec<i64>,
}

impl Module {
    /// Reads a file. IR is for gfx1250, unless `options` name another target.
    pub fn read(source: &str, format: Format, options: &Options) -> Result<Self> {
        if u32::try_from(source.len()).is_err() {
            return Err(Error::new("the file is larger than 4 GiB"));
        }
        let mut unknown_lines = Vec::new();
        let (target, functions) = match format {
            Format::Assembly => text::read(source, options, &mut unknown_lines)?,
            Format::Ir => ir::read(source, options, &mut unknown_lines)?,
        };
        let sizes = functions.iter().map(size).collect();
        Ok(Self {
            functions,
            unknown_lines,
            target,
            format,
            options: options.clone(),
            source: source.into(),
            sizes,
        })
    }

    /// Keeps passes from touching anything before the label `from` or after `end`.
    pub fn restrict(&mut self, from: &str, end: &RegionEnd) -> Result<()> {
        let nodes = || self.functions.iter().flat_map(|it| &it.nodes).enumerate();
        let find = |label: &str| {
            let place = nodes().position(|it| it.1.as_label() == Some(label));
            place.ok_or_else(|| Error::new(format!("label '{label}' not found")))
        };
        let (last, what) = match end {
            RegionEnd::Label(to) => (find(to)?, format!("label '{to}'")),
            RegionEnd::LastBranchTo(to) => {
                let leads_there = |op: &Op| op.destination.as_deref() == Some(to);
                let last = nodes().filter(|it| it.1.as_op().is_some_and(leads_there)).last();
                let missing = || Error::new(format!("nothing branches to '{to}'"));
                (last.ok_or_else(missing)?.0, format!("the last branch to '{to}'"))
            }
        };
        let region = find(from)?..=last;
        if region.is_empty() {
            return Err(Error::new(format!("label '{from}' comes after {what}")));
        }
        let nodes = self.functions.iter_mut().flat_map(|it| &mut it.nodes).enumerate();
        nodes.filter(|it| !region.contains(&it.0)).for_each(|(_, node)| node.hold = Hold::Outside);
        Ok(())
    }

    /// Changes each function that has code in the region.
    pub fn change(&mut self, mut change: impl FnMut(&mut Function) -> Result<()>) -> Result<()> {
        let has_work = |node: &Node| node.as_op().is_some() && node.hold != Hold::Outside;
        for function in self.functions.iter_mut().filter(|it| it.nodes.iter().any(has_work)) {
            change(function)?;
            function.drop_broken_clauses();
            function.resolve_addresses(false)?;
        }
        let has_moved = !self.functions.iter().map(size).eq(self.sizes.iter().copied());
        match self.functions.iter().find_map(Function::numeric_reference) {
            Some(node) if has_moved => Err(Error::at(
                node,
                "this reaches outside its function by a number, so the code cannot change its length: use a label",
            )),
            _ => Ok(()),
        }
    }

    /// Runs a pass, and adds what it has to say to `report`.
    pub fn run(
        &mut self,
        invocation: &Invocation,
        settings: &Settings,
        report: &mut String,
    ) -> Result<()> {
        let source = self.source.clone();
        self.change(|function| invocation.run(function, &source, settings, report))
    }
}

fn size(function: &Function) -> i64 {
    function.nodes.iter().map(|node| node.size() as i64).sum()
}
