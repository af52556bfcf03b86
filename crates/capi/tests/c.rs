//! Keeps the header in step with the source, and runs C programs against the installed library.

use std::fs;
use std::path::Path;
use std::process::Command;

use cbindgen::{Builder, Config, DocumentationStyle, Language, Style};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");
const HANDLES: [&str; 7] = [
    "rj_vm",
    "rj_code_executable",
    "rj_code_object",
    "rj_code_decoder",
    "rj_code_inst_list",
    "rj_code_basic_block_list",
    "rj_code_basic_block",
];

fn header() -> String {
    // A macro defines these, where cbindgen cannot see them.
    let counting = |handle| {
        ["retain", "release", "destroy"]
            .map(|verb| format!("void {handle}_{verb}({handle}_t *handle);\n"))
    };
    let trailer = format!(
        "#ifdef __cplusplus\nextern \"C\" {{\n#endif\n\n\
         // A handle is freed once it has been destroyed and has no references. These accept null.\n\
         {}\n#ifdef __cplusplus\n}}\n#endif",
        HANDLES.map(counting).as_flattened().concat()
    );
    let config = Config {
        header: Some("// Generated: UPDATE_HEADER=1 cargo test -p wavesmith-capi".into()),
        trailer: Some(trailer),
        language: Language::C,
        style: Style::Both,
        documentation_style: DocumentationStyle::C99,
        pragma_once: true,
        cpp_compat: true,
        usize_is_size_t: true,
        no_includes: true,
        sys_includes: vec!["stddef.h".into(), "stdint.h".into()],
        ..Config::default()
    };
    let mut text = Vec::new();
    let builder = Builder::new().with_config(config).with_src(Path::new(CRATE).join("src/lib.rs"));
    builder.generate().unwrap().write(&mut text);
    String::from_utf8(text).unwrap()
}

#[test]
fn the_header_is_up_to_date() {
    let path = Path::new(CRATE).join("include/wavesmith.h");
    if std::env::var_os("UPDATE_HEADER").is_some() {
        fs::write(&path, header()).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == header(), "run this test with UPDATE_HEADER=1");
}

fn run_c(program: &str) {
    let folder = tempfile::tempdir().unwrap();
    let library = std::env::current_exe().unwrap().with_file_name("libwavesmith_capi.so");
    let script = r#"
        "$CRATE/../../scripts/install-library" "$PWD/usr" "$LIBRARY"
        clang-22 -cl-std=CL2.0 -target amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -O2 -w "$CRATE/tests/kernels.cl" -o kernels.hsaco
        clang-22 -x c++ -Wall -Werror -fsyntax-only usr/include/wavesmith.h -Wno-pragma-once-outside-header
        # Debian ships linux/kfd_ioctl.h without a header that it wants only integer types from.
        mkdir usr/include/drm; echo '#include <linux/types.h>' > usr/include/drm/drm.h
        cc -Wall -Werror -pthread "$CRATE/tests/$0.c" -Iusr/include -Lusr/lib -lrocjitsu -Wl,-rpath,"$PWD/usr/lib" -o program
        ./program"#;
    let mut shell = Command::new("sh");
    shell.args(["-ec", script, program]).env("CRATE", CRATE).env("LIBRARY", library);
    let output = shell.current_dir(&folder).output().unwrap();
    assert!(
        output.status.success(),
        "{}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
}

#[test]
fn a_checkpoint_in_mid_run_gives_the_same_result() {
    run_c("checkpoint");
}

#[test]
fn a_kernel_runs_through_the_device_calls() {
    run_c("device");
}

#[test]
fn code_is_decoded() {
    run_c("code");
}
