//! Links the command as a shared object that has an entry point, so that it can preload itself:
//! `cargo install` installs no libraries. This does not link with LTO.

fn main() {
    let exports = concat!(env!("CARGO_MANIFEST_DIR"), "/exports.map");
    println!("cargo::rerun-if-changed=exports.map");
    let script = std::fs::read_to_string(exports).expect("exports.map is part of the package");
    let (_, names) = script.split_once("global:").expect("the script has a global part");
    let (names, _) = names.split_once("local:").expect("the script has a local part");

    let link = |argument: &str| println!("cargo::rustc-link-arg-bin=wavesmith={argument}");
    link("-Wl,--no-pie,-shared,-e,_start");
    link("-Xlinker");
    link(&format!("--version-script={exports}"));
    // Nothing calls most hooks, so the linker would leave them in the archive.
    for name in names.split([';', ' ', '\n']).filter(|name| !name.is_empty()) {
        link(&format!("-Wl,-u,{name}"));
    }
}
