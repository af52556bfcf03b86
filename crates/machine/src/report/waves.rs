//! Where a machine's waves are.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, MutexGuard};

use wavesmith_engine::WaveStatus;

use super::{Namer, printable};
use crate::dispatch::Dispatch;
use crate::machine::Shared;
use crate::packet::Command;
use crate::queue::Activity;
use crate::signal;
use crate::workers::Executor;

/// The most places that are listed for one dispatch.
const MAX_PLACES: usize = 16;

/// What each busy queue was doing at one moment. Waves at the same place are counted together.
#[derive(Clone, Debug)]
pub struct WaveReport {
    lines: Vec<String>,
}

impl WaveReport {
    pub(crate) fn new(shared: &Shared, executors: &[MutexGuard<Executor>]) -> Self {
        let mut lines = Vec::new();
        for queue in shared.queues.all() {
            let Activity { read_index, packet, dispatch, awaited } = queue.activity();
            let heading = format!("{}, packet {read_index}", queue.id);
            if let Some(dispatch) = dispatch {
                describe_dispatch(&mut lines, &heading, &dispatch, shared, executors);
            } else if let Some(packet) = packet {
                lines.push(format!("{heading}: waits for {}", awaited_by(&packet.command, shared)));
            } else if let Some(address) = awaited {
                lines.push(format!("{heading}: waits for the word at {address:#x}"));
            }
        }
        Self { lines }
    }
}

fn awaited_by(command: &Command, shared: &Shared) -> String {
    if let Command::Pm4 { address, .. } = command {
        return format!("its PM4 packets at {address:#x}");
    }
    let signals = command.awaited_signals();
    let describe = |&signal: &u64| match shared.space.load_u64(signal.wrapping_add(signal::VALUE)) {
        Ok(value) => format!("signal {signal:#x} (now {})", value as i64),
        Err(_) => format!("signal {signal:#x}"),
    };
    signals.iter().filter(|&&signal| signal != 0).map(describe).collect::<Vec<_>>().join(", ")
}

fn describe_dispatch(
    lines: &mut Vec<String>,
    heading: &str,
    dispatch: &Arc<Dispatch>,
    shared: &Shared,
    executors: &[MutexGuard<Executor>],
) {
    let jobs = executors.iter().flat_map(|executor| &executor.jobs);
    let jobs = jobs.filter(|job| Arc::ptr_eq(&job.dispatch, dispatch));
    let (mut finished, mut running) = (dispatch.totals().workgroups, 0);
    // For each program counter and state: how many waves, and the lowest of them.
    let mut places = BTreeMap::new();
    for job in jobs {
        finished += job.totals.workgroups;
        running += job.suspended.len();
        for resident in &job.suspended {
            let ([x, y, z], workgroup) = (dispatch.grid.id(&resident.place), &resident.workgroup);
            for wave in
                (0..dispatch.shape.waves).filter(|&w| workgroup.status(w) != WaveStatus::Ended)
            {
                let key =
                    (workgroup.wave(wave).pc(), workgroup.status(wave) == WaveStatus::AtBarrier);
                let (count, lowest) = places.entry(key).or_insert((0, (z, y, x, wave)));
                (*count, *lowest) = (*count + 1, (z, y, x, wave).min(*lowest));
            }
        }
    }
    let namer = Namer::new(dispatch, shared);
    lines.push(format!("{heading}: kernel {}", printable(&namer.kernel())));
    lines.push(format!(
        "  of {} workgroups, {finished} have finished and {running} are running (the device holds {})",
        dispatch.grid.workgroups(),
        dispatch.residency,
    ));
    for (&(pc, at_barrier), &(count, (z, y, x, wave))) in places.iter().take(MAX_PLACES) {
        let waves = if count == 1 { "wave" } else { "waves" };
        let state = if at_barrier { "at the barrier before" } else { "at" };
        lines.push(format!("  {count} {waves} {state} {}", namer.locate(pc)));
        lines.push(format!("    first: workgroup ({x}, {y}, {z}), wave {wave}"));
    }
    if places.len() > MAX_PLACES {
        lines.push(format!("  and waves at {} more places", places.len() - MAX_PLACES));
    }
}

impl fmt::Display for WaveReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.lines.is_empty() {
            return f.write_str("no kernel is running");
        }
        f.write_str(&self.lines.join("\n"))
    }
}
