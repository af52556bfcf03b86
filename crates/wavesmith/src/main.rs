//! The `wavesmith` command.

fn main() -> std::process::ExitCode {
    wavesmith::main()
}
