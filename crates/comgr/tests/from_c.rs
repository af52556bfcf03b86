//! The library, as a C program sees it.

use std::process::Command;

#[test]
fn a_c_program_rewrites_an_object() {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"
        printf '.type f,@function\nf: ds_load_2addr_b32 v[0:1], v2 offset1:1\ns_endpgm' > in.s
        clang-22 -target amdgcn-amd-amdhsa -mcpu=gfx1250 -nostdlib in.s -o in.co
        ln -s "$LIBRARY" libamd_comgr.so.3
        clang-22 -Wall -Werror -I "$CRATE/include" "$CRATE/tests/caller.c" libamd_comgr.so.3 -o caller
        LD_LIBRARY_PATH=. ./caller < in.co > out.co
        llvm-objdump-22 -d out.co
        llvm-nm-22 -D caller"#;
    let output = Command::new("bash")
        .args(["-ec", script])
        .env("CRATE", env!("CARGO_MANIFEST_DIR"))
        .env("LIBRARY", std::env::current_exe().unwrap().with_file_name("libamd_comgr.so"))
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(!text.contains("2addr") && text.contains("ds_load_b32 v1, v2 offset:4"), "{text}");
    assert!(text.contains("hotswap_rewrite@amd_comgr_3.2"), "{text}");
    assert!(text.contains("hotswap_rewrite_with_options@amd_comgr_3.4"), "{text}");
}
