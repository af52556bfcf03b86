//! Evidence that passes have kept a module's meaning.
//!
//! The emulator does everything at issue, so it cannot miss a wait or a NOP. Those are checked
//! statically; the runs check the order and the operands.

mod run;

use std::fmt;

use run::{Outcome, Subject};
use wavesmith_analysis::Class;
use wavesmith_isa::{Feature, Generation};

use crate::{Function, FunctionKind, Module};

/// How many different states each function starts from.
const SEEDS: u64 = 3;

/// What was learnt of a function that nothing speaks against.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Both versions ran and agreed.
    Agrees {
        /// From how many states.
        runs: u64,
        /// How many dwords of memory and of registers those runs changed.
        changed: u64,
    },
    /// The original could not be run, for this reason. Only the static check was made.
    NotRun(String),
}

/// A function that passes have broken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{function}: {how}")]
pub struct Mismatch {
    /// Its name.
    pub function: String,
    /// What is wrong.
    pub how: String,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Agrees { runs, changed } => {
                write!(f, "same results from {runs} seeded states ({changed} dwords changed)")
            }
            Self::NotRun(why) => write!(f, "waits and hazards checked, but not run: {why}"),
        }
    }
}

/// Checks `after`, as it reads back from its own text, against `before`. Callees are run only as
/// part of the kernels that call them.
pub fn verify(before: &Module, after: &Module) -> Result<Vec<(String, Verdict)>, Mismatch> {
    let has_kernels = before.functions.iter().any(|it| it.kind == FunctionKind::Kernel);
    let objects = has_kernels.then(|| (object_of(before), object_of(after)));
    let mut verdicts = Vec::new();
    for (old, new) in before.functions.iter().zip(&after.functions) {
        let name = if old.name.is_empty() { "code" } else { &old.name };
        let mismatch = |how: String| Mismatch { function: name.into(), how };
        let is_ours = |it: &crate::Complaint| {
            it.rule != "unknown-instruction" && new.nodes[it.node].hold != crate::Hold::Outside
        };
        if let Some(complaint) = new.check().into_iter().find(is_ours) {
            let node = &new.nodes[complaint.node];
            let line = node.line().map(|line| format!("line {line}: ")).unwrap_or_default();
            return Err(mismatch(format!(
                "{line}{}: {}: {}",
                after.text_of(node),
                complaint.rule,
                complaint.message
            )));
        }
        let verdict = match (old.kind, &objects) {
            _ if old.ops().all(|op| op.step.is(Class::OPAQUE)) => continue,
            (FunctionKind::Kernel, Some((Ok(_), Err(why)))) => {
                return Err(mismatch(format!("the result does not assemble: {why}")));
            }
            (FunctionKind::Kernel, Some((Err(why), _))) => Verdict::NotRun(why.clone()),
            (FunctionKind::Kernel, Some((Ok(old), Ok(new)))) => compare([old, new].map(|object| {
                Subject { object, kernel: name, is_fragment: false, shows_registers: false }
            }))
            .map_err(mismatch)?,
            (FunctionKind::Callee, _) if has_kernels => continue,
            (FunctionKind::Callee, _) => Verdict::NotRun("no kernel here calls it".into()),
            _ => match (wrap(before, old), wrap(after, new)) {
                (Ok(first), Ok(second)) => {
                    let shows_registers = !new.is_renumbered;
                    compare([&first, &second].map(|object| Subject {
                        object,
                        kernel: "fragment",
                        is_fragment: true,
                        shows_registers,
                    }))
                    .map_err(mismatch)?
                }
                (Err(why), _) => Verdict::NotRun(why),
                (_, Err(why)) => return Err(mismatch(why)),
            },
        };
        verdicts.push((name.to_owned(), verdict));
    }
    Ok(verdicts)
}

fn object_of(module: &Module) -> Result<Vec<u8>, String> {
    let text = module.to_assembly().map_err(|error| error.to_string())?;
    assemble(&text, &module.options)
}

fn assemble(text: &str, options: &wavesmith_asm::Options) -> Result<Vec<u8>, String> {
    let first_error = |found: wavesmith_asm::Diagnostics| {
        found
            .0
            .into_iter()
            .find(|it| it.is_error)
            .map(|it| format!("line {}: {}", it.line, it.message))
    };
    wavesmith_asm::assemble(text, options)
        .map(|it| it.object)
        .map_err(|found| first_error(found).unwrap_or_default())
}

fn text_section(object: &[u8]) -> wavesmith_object::Result<Vec<u8>> {
    let sections = wavesmith_object::CodeObject::parse(object)?.sections()?;
    Ok(sections.iter().filter(|it| it.executable).flat_map(|it| it.bytes).copied().collect())
}

/// Makes a kernel of loose code.
fn wrap(module: &Module, function: &Function) -> Result<Vec<u8>, String> {
    let mut function = function.clone();
    function.select_banks().map_err(|error| error.to_string())?;
    let code = match (function.encode(), &module.functions[..]) {
        (Ok(code), _) => code,
        // Only the assembler knows its data, and the symbols that are defined after their use.
        (Err(_), [_]) => text_section(&object_of(module)?).map_err(|error| error.to_string())?,
        (Err(error), _) => return Err(error.to_string()),
    };
    let (target, lanes) = (function.platform.target, function.platform.wave_size.lanes());
    let words: String = code
        .as_chunks()
        .0
        .iter()
        .map(|&word| format!(".long {}\n", u32::from_le_bytes(word)))
        .collect();
    let (vgprs, more) = match target.generation() {
        Generation::Gfx9 if target.has(Feature::UnifiedAccumulators) => {
            (512, ".amdhsa_accum_offset 256".into())
        }
        Generation::Gfx9 | Generation::Gfx1250 => (target.addressable_vgprs(), String::new()),
        _ => (256, format!(".amdhsa_wavefront_size32 {}", u8::from(lanes == 32))),
    };
    let text = format!(
        ".text\n.globl fragment\n.p2align 8\n.type fragment,@function\nfragment:\n{words}s_endpgm\n.rodata\n.p2align 6\n\
         .amdhsa_kernel fragment\n.amdhsa_next_free_vgpr {vgprs}\n.amdhsa_next_free_sgpr 96\n{more}\n.end_amdhsa_kernel\n"
    );
    assemble(&text, &wavesmith_asm::Options { target: Some(target), ..Default::default() })
}

fn compare([before, after]: [Subject; 2]) -> Result<Verdict, String> {
    let (mut runs, mut changed, mut obstacle) = (0, 0, String::new());
    for seed in 0..SEEDS {
        let mut windows = Vec::new();
        let expected = match before.explore(seed, &mut windows) {
            Ok(outcome) => outcome,
            Err(why) => {
                obstacle = why;
                continue;
            }
        };
        let differs = |outcome: Result<Outcome, String>| {
            outcome.map_or_else(Some, |it| expected.difference(&it))
        };
        if let Some(difference) = differs(after.run(seed, &windows)) {
            // Code that reads a clock differs from itself.
            if differs(before.run(seed, &windows)).is_none() {
                return Err(format!("from seeded state {seed}, {difference}"));
            }
            obstacle = "its results change from run to run".into();
            continue;
        }
        (runs, changed) = (runs + 1, changed + expected.changed);
    }
    Ok(if runs == 0 { Verdict::NotRun(obstacle) } else { Verdict::Agrees { runs, changed } })
}
