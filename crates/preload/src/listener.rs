//! Passes the machine's news on to the program and to its supervisor.

use std::io::Write;
use std::sync::Once;

use wavesmith_isa::Target;
use wavesmith_machine::{DispatchStats, Fault, Host};
use wavesmith_object::demangle;

use crate::report::{self, Report};
use crate::session::Config;
use crate::{RUNTIME_LIBRARY, disguise, loaded, process, signal_wait};

pub struct Listener {
    config: &'static Config,
    under_rocr: bool,
    is_disguised: bool,
    used_gpu: Once,
}

impl Listener {
    pub fn new(config: &'static Config) -> Self {
        let under_rocr = loaded::library(RUNTIME_LIBRARY).is_some();
        let is_disguised = config.disguise_here().is_some();
        Self { config, under_rocr, is_disguised, used_gpu: Once::new() }
    }
}

impl Host for Listener {
    fn signalled(&self, value_address: u64) {
        signal_wait::wake(value_address);
    }

    /// The runtime is not told. It would abort, or carry on in silence, depending on its version.
    fn fault(&self, fault: &Fault) {
        report::fail(
            process::observers().map_or_else(|| fault.to_string(), |it| it.heap.explain(fault)),
        );
    }

    /// ROCr's own kernels have no symbols, so they go by their addresses.
    fn is_built_in(&self, kernel: &str) -> bool {
        kernel.starts_with("__amd_rocclr_") || self.under_rocr && kernel.starts_with("0x")
    }

    fn code_target(&self, descriptor: u64) -> Option<Target> {
        let driver = process::driver().filter(|_| self.is_disguised)?;
        disguise::true_target(driver.machine().space(), descriptor)
    }

    fn dispatch_finished(&self, stats: DispatchStats) {
        if !self.is_built_in(&stats.kernel) {
            self.used_gpu.call_once(|| Report::UsedGpu.send());
            if self.config.show_dispatches {
                // Not through the supervisor, so that it keeps its place in the program's output.
                let line = format!("wavesmith: ran {}\n", demangle(&stats.kernel));
                _ = std::io::stderr().write_all(line.as_bytes());
            }
        }
        if self.config.statistics {
            Report::Dispatch(stats).send();
        }
    }
}
