//! Lists the instructions that chosen waves execute, with the values that they write.

mod values;

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, Write};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use values::{Format, Item};
use wavesmith_analysis::Class;
use wavesmith_machine::{
    DispatchInfo, DispatchObserver, Instrument, Interval, Namer, Observer, Selection, Workgroup,
    WorkgroupBox, WorkgroupId, printable,
};
use wavesmith_semantics::ir::{Builder, Expr, Hook, HookCall, Op, Space};
use wavesmith_semantics::region::{GuestBlock, Lifted};
use wavesmith_semantics::{Context, Reg};

use crate::inspect::{place, signed_hex, whole_accesses};
use crate::{Chooser, Record, Sink};

const HOOKS: u32 = 1 << 8;
/// Values start in this column, unless the instruction is longer.
const VALUE_COLUMN: usize = 56;
/// Only transfers of blocks and tensors, and image instructions, have more accesses.
const MAX_ACCESSES: usize = 2;

/// One instruction of one wave.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    wave: String,
    source: String,
    text: String,
}

/// Writes steps, with a heading wherever the wave or the source line changes.
#[derive(Default)]
pub struct Printer {
    last: Option<Step>,
}

impl Printer {
    /// Writes one step, in one piece.
    pub fn print(&mut self, step: Step, output: &mut dyn Write) -> io::Result<()> {
        let (mut text, last) = (String::new(), self.last.as_ref());
        let same_wave = last.filter(|last| last.wave == step.wave);
        if same_wave.is_none() {
            _ = writeln!(text, "{}{}", if last.is_some() { "\n" } else { "" }, step.wave);
        }
        if !step.source.is_empty() && same_wave.is_none_or(|last| last.source != step.source) {
            _ = writeln!(text, "; {}", step.source);
        }
        text += &self.last.insert(step).text;
        output.write_all(text.as_bytes())
    }

    /// Whether it has written nothing.
    pub fn is_empty(&self) -> bool {
        self.last.is_none()
    }
}

pub(crate) struct Tracer {
    chooser: Chooser,
    waves: Vec<Interval>,
    sink: Sink,
}

impl Tracer {
    /// Unless others are chosen, it follows the first wave of the first workgroup.
    pub fn new(selection: &Selection, waves: &[Interval], sink: Sink) -> Self {
        const FIRST: Interval = Interval { first: 0, last: 0 };
        let mut selection = selection.clone();
        if selection.workgroups.is_empty() {
            selection.workgroups.push(WorkgroupBox([FIRST; 3]));
        }
        let waves = if waves.is_empty() { vec![FIRST] } else { waves.into() };
        Self { chooser: Chooser::new(&selection), waves, sink }
    }
}

impl Observer for Tracer {
    fn dispatch_started(self: Arc<Self>, info: &DispatchInfo) -> Option<Arc<dyn DispatchObserver>> {
        let (number, namer) = (self.chooser.choose(info)?, (info.namer)());
        let title = format!("dispatch {number} of {}", printable(&namer.kernel()));
        let traced = Traced { tracer: self, title, entry: info.entry, namer };
        Some(Arc::new(Attacher(Arc::new(traced))))
    }
}

/// A dispatch that is being traced.
struct Traced {
    tracer: Arc<Tracer>,
    title: String,
    entry: u64,
    namer: Namer,
}

/// What a traced workgroup belongs to, and its id.
#[derive(Default)]
struct Attached(Option<(Arc<Traced>, [u32; 3])>);

struct Attacher(Arc<Traced>);

impl DispatchObserver for Attacher {
    fn workgroup_started(&self, id: WorkgroupId, workgroup: &mut Workgroup) {
        if self.0.tracer.chooser.selection.has_workgroup(id.position) {
            workgroup.add_hooks(HOOKS);
            *workgroup.attachments().get() = Attached(Some((self.0.clone(), id.position)));
        }
    }
}

impl Instrument for Tracer {
    fn instrument(&self, block: &mut GuestBlock<'_>) {
        let (b, context) = (block.builder, block.entry.context);
        if block.entry.hooks & HOOKS != 0 {
            block.rewrite(|_, lifted| {
                lifted.body.iter().for_each(|&value| b.keep(value));
                let mut shown = Shown { b, context, items: Vec::new(), dwords: Vec::new() };
                shown.add_accesses(lifted);
                shown.add_writes(lifted);
                let reporter =
                    Reporter { pc: lifted.pc, items: shown.items, place: OnceLock::new() };
                b.hook(b.bool(true), reporter, &[], &shown.dwords, 0);
            });
        }
    }
}

/// What is shown of an instruction, and the hook's arguments for that.
struct Shown<'a> {
    b: &'a Builder,
    context: Context,
    items: Vec<Item>,
    dwords: Vec<Expr<'a>>,
}

impl<'a> Shown<'a> {
    fn add(&mut self, name: String, format: Format, mask: Option<Expr<'a>>, dwords: &[Expr<'a>]) {
        let mut place = |dword| place(&mut self.dwords, dword);
        let (mask, dwords) = (mask.map(&mut place), dwords.iter().copied().map(place).collect());
        self.items.push(Item { name, format, mask, dwords, lanes: self.b.lanes() });
    }

    fn add_accesses(&mut self, lifted: &Lifted) {
        for (op, access, args) in whole_accesses(self.b, lifted).into_iter().take(MAX_ACCESSES) {
            let (mask, offset) =
                ((!access.scalar).then_some(args[0]), i64::from(access.offset) as u64);
            let address = args[1] + (args[2].pack(args[3]) << u64::from(access.scale)) + offset;
            let halves = [address.low(), address.high()];
            let (name, halves) = match access.space {
                Space::Lds => ("LDS address", &halves[..1]),
                Space::Scratch => ("scratch address", &halves[..1]),
                Space::Global | Space::Flat => ("address", &halves[..]),
            };
            self.add(name.into(), Format::Bits, mask, halves);
            if let Op::Store(_) = op {
                let stored = u64::from(u32::MAX >> (32 - 8 * u32::from(access.bytes.min(4))));
                for (index, &dword) in args[4..].iter().enumerate() {
                    let name =
                        if args.len() == 5 { "data".into() } else { format!("data[{index}]") };
                    self.add(name, Format::Data, mask, &[dword & stored]);
                }
            }
        }
    }

    fn add_writes(&mut self, lifted: &Lifted) {
        let (b, class) = (self.b, Class::of(&lifted.instruction));
        let ignores_exec = class.intersects(Class::MATRIX | Class::ONE_LANE);
        let mask = if ignores_exec { b.bool(true) } else { b.expr(lifted.exec) };
        let mut writes = BTreeMap::from_iter(lifted.writes.iter().copied());
        // The others are the emulator's own.
        writes.retain(|reg, _| reg.is_vector() || *reg < Reg::SIGNALLED);
        while let Some((reg, value)) = writes.pop_first() {
            let format = Format::of(&lifted.instruction, reg);
            let is_pair = format.takes_pairs(&lifted.instruction) && reg != Reg::SCC;
            let high = is_pair.then(|| writes.remove(&reg.plus(1))).flatten();
            let dwords = Vec::from_iter([value].into_iter().chain(high).map(|it| b.expr(it)));
            let name = values::register_name(reg, high.is_some(), &self.context);
            self.add(name, format, reg.is_vector().then_some(mask), &dwords);
        }
    }
}

/// Runs after one instruction.
struct Reporter {
    pc: u64,
    items: Vec<Item>,
    /// Its text and its source line.
    place: OnceLock<(String, String)>,
}

impl Hook for Reporter {
    fn run(&self, call: HookCall<'_>) {
        let Attached(Some((traced, [x, y, z]))) = call.attachments.get() else { return };
        if !traced.tracer.waves.iter().any(|waves| waves.contains(call.wave as u64)) {
            return;
        }
        let (instruction, source) = self.place.get_or_init(|| {
            let location = traced.namer.locate(self.pc);
            let line = location.source.line();
            let source = line.map(|line| format!("{}:{}", printable(&line.file), line.line));
            (location.instruction.unwrap_or_default(), source.unwrap_or_default())
        });
        let offset = signed_hex(self.pc.wrapping_sub(traced.entry) as i64);
        let mut text = format!("{offset:>8}  {instruction}");
        values::append(&mut text, VALUE_COLUMN, &self.items, call.vectors);
        let wave = format!("{}, workgroup ({x}, {y}, {z}), wave {}", traced.title, call.wave);
        (traced.tracer.sink)(Record::Trace(Step { wave, source: source.clone(), text }));
    }
}
