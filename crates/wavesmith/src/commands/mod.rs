//! The subcommands, one file each.

mod asm;
mod check;
mod completions;
mod disasm;
mod gemm;
mod gpus;
mod info;
mod launch;
mod opt;
mod rewrite;
mod run;

use std::process::ExitCode;

/// Each subcommand's help is the doc comment of its arguments.
#[derive(clap::Subcommand)]
pub enum Command {
    Run(run::Run),
    Launch(launch::Launch),
    Asm(asm::Asm),
    Disasm(disasm::Disasm),
    Info(info::Info),
    Opt(opt::Opt),
    Check(check::Check),
    Gemm(gemm::Gemm),
    Gpus(gpus::Gpus),
    Rewrite(rewrite::Rewrite),
    Completions(completions::Completions),
}

impl Command {
    /// An error is bad input or a fault in the guest: the caller prints it and exits with 1.
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(command) => command.execute(),
            Self::Launch(command) => command.execute(),
            Self::Asm(command) => command.execute(),
            Self::Disasm(command) => command.execute(),
            Self::Info(command) => command.execute(),
            Self::Opt(command) => command.execute(),
            Self::Check(command) => command.execute(),
            Self::Gemm(command) => command.execute(),
            Self::Gpus(command) => command.execute(),
            Self::Rewrite(command) => command.execute(),
            Self::Completions(command) => command.execute(),
        }
    }
}
