//! The `wavesmith` command. It is linked as a shared object (see `build.rs`), so all else belongs
//! in the library, whose code is position-independent.

/// The linker names a loader only in executables.
#[used]
#[unsafe(link_section = ".interp")]
static LOADER: [u8; 28] = *b"/lib64/ld-linux-x86-64.so.2\0";

fn main() -> std::process::ExitCode {
    wavesmith::main()
}
