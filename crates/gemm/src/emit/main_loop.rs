//! The loop over the whole tiles along K.
//!
//! With prefetching, tile `i` is multiplied while tile `i + 1` is written to LDS and tile `i + 2` is
//! loaded. The barrier comes before the last matrix instructions, which then cover the first reads
//! of the next tile.

use super::Kernel;
use super::builder::{Code, Regs, emit};
use super::feed::Feed;
use super::multiply::{Fragments, Schedule};
use super::tiles::Work;

/// The labels around the loop, by which it is found in the finished code.
pub const LABELS: [&str; 2] = ["main_loop", "main_loop_end"];

struct Loop<'a> {
    kernel: &'a Kernel<'a>,
    feeds: Vec<Feed<'a>>,
    fragments: Fragments<'a>,
}

/// Multiplies `count` tiles, of which there is at least one, and counts it down.
pub fn emit(code: &mut Code, kernel: &Kernel, work: &Work, count: Regs) {
    let plan = kernel.plan;
    let operands = 0..plan.operands.len();
    let feeds: Vec<_> = operands.map(|at| Feed::new(code, kernel, work, at, count)).collect();
    // Two tiles make a trip where consecutive tiles use different registers or buffers.
    let alternates = plan.buffers() == 2
        || !plan.groups.is_multiple_of(kernel.sets)
        || feeds.iter().any(Feed::bypasses_lds);
    let tiles = if plan.prefetch > 0 && alternates { 2 } else { 1 };
    let loaded = feeds.iter().enumerate().map(|(at, feed)| {
        Fragments::sets(code, plan, at, if feed.bypasses_lds() { plan.groups * tiles } else { 0 })
    });
    let loaded = loaded.collect();
    let this = Loop { kernel, fragments: Fragments::new(code, kernel, tiles, loaded), feeds };

    let [start, end] = LABELS.map(|name| code.label(name));
    if plan.prefetch > 0 {
        code.comment("Fill the pipeline");
        this.fill(code);
    }
    code.place(start);
    for tile in 0..tiles {
        let schedule =
            if plan.prefetch > 0 { this.pipelined(code, tile) } else { this.plain(code) };
        this.fragments.multiply(code, tile, schedule);
        if plan.prefetch == 0 {
            kernel.barrier(code);
        }
        emit!(code, "s_sub_u32", count, count, 1);
        match tile + 1 == tiles {
            true => code.jump_if("lg_u32", count, 0, start),
            false => code.jump_if("eq_u32", count, 0, end),
        }
    }
    code.place(end);
    if plan.prefetch > 0 {
        code.comment("What was fetched ahead must land before LDS is used again");
        kernel.barrier(code);
    }
}

impl<'a> Loop<'a> {
    fn load(&self, code: &mut Code, which: fn(&Feed<'a>) -> bool, tile: u32, lead: u32) {
        let feeds = self.feeds.iter().filter(|feed| which(feed));
        feeds.for_each(|feed| feed.load(code, &self.fragments, tile, lead));
    }

    fn write(&self, code: &mut Code, tile: u32, lead: Option<u32>) {
        self.feeds.iter().for_each(|feed| feed.write(code, tile, lead));
    }

    fn plain(&self, code: &mut Code) -> Schedule {
        self.load(code, |_| true, 0, 0);
        self.write(code, 0, None);
        self.kernel.barrier(code);
        self.fragments.read_alone(code)
    }

    fn fill(&self, code: &mut Code) {
        self.load(code, |_| true, 0, 0);
        self.write(code, 0, Some(1));
        self.kernel.barrier(code);
        if self.kernel.plan.buffers() == 2 {
            self.load(code, Feed::is_direct, 1, 1);
        }
        let mut schedule = Schedule::default();
        self.fragments.read(code, &mut schedule, 0, 0..0, None);
        code.lines.extend(schedule.into_lines());
    }

    fn pipelined(&self, code: &mut Code, tile: u32) -> Schedule {
        let (plan, size) = (self.kernel.plan, self.fragments.per_group());
        let (end, mut schedule) = (size * plan.groups, Schedule::default());
        let barrier = |code: &mut Code| code.capture(|code| self.kernel.barrier(code));
        let reads_end = self.fragments.read_rest(code, &mut schedule, tile);
        // The last matrix instructions, which cover the first reads of the next tile.
        let cover = size.min(end / 2);

        let handover = if plan.buffers() == 2 {
            let handover = reads_end.max(end - cover * 3 / 4);
            let copies = code.capture(|code| {
                self.load(code, Feed::bypasses_lds, tile + 1, 1);
                self.write(code, tile + 1, Some(2));
            });
            schedule.spread(0..handover - handover / 8, copies);
            schedule.at(handover, barrier(code));
            schedule.spread(
                handover..end,
                code.capture(|it| self.load(it, Feed::is_direct, tile + 2, 2)),
            );
            handover
        } else {
            let released = end.min(reads_end + size / 8);
            let handover = released.max(end - cover / 2);
            schedule.spread(
                0..released,
                code.capture(|it| self.load(it, Feed::bypasses_lds, tile + 1, 1)),
            );
            schedule.at(released, barrier(code));
            schedule.at(released, code.capture(|it| self.load(it, Feed::is_direct, tile + 1, 1)));
            let writes_end = handover - (handover - released) / 4;
            schedule
                .spread(released..writes_end, code.capture(|it| self.write(it, tile + 1, Some(2))));
            schedule.at(handover, barrier(code));
            handover
        };
        let (next, positions) = ((tile + 1) * plan.groups, handover..handover.midpoint(end));
        self.fragments.read(code, &mut schedule, next, positions, Some(end - size));
        schedule
    }
}
