//! Gives the library the name and the symbol versions that programs linked against comgr ask for.

fn main() {
    let versions = concat!(env!("CARGO_MANIFEST_DIR"), "/versions.map");
    println!("cargo::rerun-if-changed=versions.map");
    for argument in
        ["-Wl,-soname,libamd_comgr.so.3", "-Xlinker", &format!("--version-script={versions}")]
    {
        println!("cargo::rustc-link-arg-cdylib={argument}");
    }
}
