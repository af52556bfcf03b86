//! `wavesmith gemm`, with the command line of rocRoller's client.

fn main() -> std::process::ExitCode {
    wavesmith::rocroller::main()
}
