//! The matrix instructions of one tile, the reads that feed them, and what goes between them.

use std::ops::Range;

use wavesmith_isa::Role;

use super::Kernel;
use super::addresses::LdsAddresses;
use super::builder::{Code, Line, Regs};
use crate::Scale;
use crate::plan::Plan;
use crate::plan::operand::Route;

/// Lines to go between a tile's matrix instructions. Position `p` is in front of the `p`th.
#[derive(Default)]
pub struct Schedule(Vec<(u32, Line)>);

impl Schedule {
    /// Spreads lines evenly over some positions. They follow what is at a position already.
    pub fn spread(&mut self, positions: Range<u32>, lines: Vec<Line>) {
        let (room, count) = (positions.len(), lines.len());
        let position = |index: usize| positions.start + (index * room / count) as u32;
        self.0.extend(lines.into_iter().enumerate().map(|(index, line)| (position(index), line)));
    }

    pub fn at(&mut self, position: u32, lines: Vec<Line>) {
        self.spread(position..position, lines);
    }

    /// Its lines, in the order in which they were added.
    pub fn into_lines(self) -> impl Iterator<Item = Line> {
        self.0.into_iter().map(|line| line.1)
    }
}

/// The registers of all fragments.
pub struct Fragments<'a> {
    kernel: &'a Kernel<'a>,
    plan: &'a Plan,
    addresses: LdsAddresses,
    /// For each operand, the sets of registers that its groups take in turn.
    sets: Vec<Vec<Regs>>,
}

impl<'a> Fragments<'a> {
    /// Prepares for `tiles` tiles in turn, each with its own LDS buffers where there are that many.
    /// `loaded` holds the sets of the operands that bypass LDS.
    pub fn new(
        code: &mut Code,
        kernel: &'a Kernel,
        tiles: u32,
        mut loaded: Vec<Vec<Regs>>,
    ) -> Self {
        let plan = kernel.plan;
        let addresses = plan.shared().flat_map(|(at, _, shared)| {
            let buffers = (0..tiles.min(plan.buffers())).map(move |tile| kernel.buffer(at, tile));
            let reads = || shared.reads.iter().flatten().flatten();
            buffers.flat_map(move |buffer| reads().map(move |read| buffer.address(read)))
        });
        let addresses = LdsAddresses::new(code, addresses);
        for (at, ..) in plan.shared() {
            loaded[at] = Self::sets(code, plan, at, kernel.sets.min(plan.groups * tiles));
        }
        Self { kernel, plan, addresses, sets: loaded }
    }

    /// Takes the registers for `count` groups of an operand.
    pub fn sets(code: &mut Code, plan: &Plan, operand: usize, count: u32) -> Vec<Regs> {
        let operand = &plan.operands[operand];
        let dwords = plan.shape.repeats[operand.side] * operand.fragment_dwords;
        (0..count).map(|_| code.vgprs(dwords)).collect()
    }

    /// The registers of one fragment. Groups are counted on through the tiles.
    pub fn of(&self, operand: usize, group: u32, repeat: u32) -> Regs {
        let (sets, dwords) = (&self.sets[operand], self.plan.operands[operand].fragment_dwords);
        sets[group as usize % sets.len()].slice(repeat * dwords, dwords)
    }

    /// The matrix instructions in a group.
    pub fn per_group(&self) -> u32 {
        self.plan.steps * self.plan.shape.repeats[0] * self.plan.shape.repeats[1]
    }

    /// Schedules the LDS reads of a group over `positions`, and says where the last one is.
    ///
    /// The group before it starts at `previous`, if that is in this schedule.
    pub fn read(
        &self,
        code: &mut Code,
        schedule: &mut Schedule,
        group: u32,
        positions: Range<u32>,
        previous: Option<u32>,
    ) -> u32 {
        let (plan, [rows, columns]) = (self.plan, self.plan.shape.repeats);
        let last_step = (plan.steps - 1) * rows * columns;
        // Each fragment with its first and last use, within its group.
        let a = (0..rows).map(|row| (0, row, row, (columns - 1) * rows + row));
        let b = (0..columns).map(|column| (1, column, column * rows, column * rows + rows - 1));
        let mut order: Vec<_> =
            a.chain(b).filter(|it| matches!(plan.operands[it.0].route, Route::Lds(_))).collect();
        order.sort_by_key(|it| it.2);
        let mut last = positions.start;
        for (index, &(operand, repeat, _, last_use)) in order.iter().enumerate() {
            let Route::Lds(shared) = &plan.operands[operand].route else { continue };
            let buffer = self.kernel.buffer(operand, group / plan.groups);
            let lines = code.capture(|code| {
                for read in &shared.reads[(group % plan.groups) as usize][repeat as usize] {
                    self.addresses.read(code, &buffer, read, self.of(operand, group, repeat));
                }
            });
            let even = positions.start + (index * positions.len() / order.len()) as u32;
            let in_use = previous.filter(|_| self.sets[operand].len() == 1);
            let position =
                in_use.map_or(even, |start| positions.start.max(start + last_step + last_use + 1));
            schedule.at(position, lines);
            last = last.max(position);
        }
        last
    }

    /// Schedules the reads of all groups of a tile but its first, and says where the last one is.
    pub fn read_rest(&self, code: &mut Code, schedule: &mut Schedule, tile: u32) -> u32 {
        let (size, groups) = (self.per_group(), self.plan.groups);
        let read = |group: u32| {
            let start = (group - 1) * size;
            self.read(code, schedule, tile * groups + group, start..start + size / 2, Some(start))
        };
        (1..groups).map(read).max().unwrap_or(0)
    }

    /// Schedules all reads of the only tile.
    pub fn read_alone(&self, code: &mut Code) -> Schedule {
        let mut schedule = Schedule::default();
        self.read(code, &mut schedule, 0, 0..0, None);
        self.read_rest(code, &mut schedule, 0);
        schedule
    }

    /// Emits a tile's matrix instructions, and the schedule's lines between them.
    pub fn multiply(&self, code: &mut Code, tile: u32, Schedule(mut between): Schedule) {
        between.sort_by_key(|line| line.0);
        let mut between = between.into_iter().peekable();
        let (size, [rows, columns]) = (self.per_group(), self.plan.shape.repeats);
        for position in 0..size * self.plan.groups {
            while let Some((_, line)) = between.next_if(|line| line.0 <= position) {
                code.lines.push(line);
            }
            let (group, step) = (position / size, position % size / (rows * columns));
            let repeats = [position % rows, position / rows % columns];
            self.instruction(code, tile * self.plan.groups + group, step, repeats);
        }
        code.lines.extend(between.map(|line| line.1));
    }

    fn instruction(&self, code: &mut Code, group: u32, step: u32, repeats: [u32; 2]) {
        let plan = self.plan;
        let dwords = plan.result_dwords();
        let first = (repeats[1] * plan.shape.repeats[0] + repeats[0]) * dwords;
        let sum = self.kernel.accumulators.slice(first, dwords).into();
        let mut operands = vec![(Role::Vdst, sum), (Role::Src2, sum)];
        let mut block_scales = 2..;
        for (side, repeat) in repeats.into_iter().enumerate() {
            let fragment = self.of(side, group, repeat);
            let dwords = fragment.count / plan.steps;
            let place = side ^ usize::from(plan.output.is_swapped);
            operands.push((
                [Role::Src0, Role::Src1][place],
                fragment.slice(step * dwords, dwords).into(),
            ));
            let scale = match plan.options.scales[side] {
                Scale::Block => block_scales.next().map(|at| self.of(at, group, repeat)),
                _ => self.kernel.single_scales[side],
            };
            operands.extend(scale.map(|scale| ([Role::Scale0, Role::Scale1][place], scale.into())));
        }
        code.build(plan.instruction.operation.name(), &operands, &plan.instruction.fields);
    }
}
