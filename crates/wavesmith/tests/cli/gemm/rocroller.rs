//! `rocroller-gemm`

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{Outcome, wavesmith_path};

const SMALL: &str = "--m 130 --N=70 --k 200";

#[track_caller]
fn client(folder: &Path, arguments: &str) -> Outcome {
    let mut command = Command::new(wavesmith_path().with_file_name("rocroller-gemm"));
    Outcome::of(command.current_dir(folder).args(arguments.split_whitespace()))
}

#[test]
fn generates_and_validates_in_one_step_or_two() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &str| client(folder.path(), arguments).succeeds();
    for settings in [
        "",
        "--arch gfx90a --hgemm --trans_A T --wgts=128x64x32 --mi=32x32x8x1 --prefetch --lds=AB",
        "--arch gfx1201 --hgemm --wgs=64x2 --streamk --workgroupMappingDim 1",
        "--arch gfx942 --d2lds=AB --padLDS_A=2048,4 --streamK=TwoTileDPFirst --workgroupRemapXCC",
        "--arch gfx950 --type_A fp4 --type_B FP8 --type_C half --type_D half --mac_K 128 --trans_A T \
         --scale_A Separate --scaleType_A E8M0 --scale_B SingleScale --scaleBlockSize 32",
    ] {
        let problem = format!("{SMALL} --numWGs 4 --scaleValue_B 0.5");
        run(&format!("generate {settings} validate {problem}")).prints(&["Result: Correct"]);
        for (option, file) in [("--co", "k.co"), ("--asm", "k.s")] {
            run(&format!("generate {option} {file} {settings}"));
            run(&format!("validate --load {file} {problem}")).prints(&["Result: Correct"]);
        }
    }
}

#[test]
fn settings_files_are_read_as_they_are_written_or_as_people_save_them() {
    let folder = tempfile::tempdir().unwrap();
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    client(folder.path(), "example e.yaml --arch gfx90a --mac_m 128 --padLDS_B 256,16").succeeds();
    let example = read("e.yaml");
    assert!(example.contains("\nmac_m: 128\n") && example.contains("\npadLDS_B: [256,16]\n"));
    let saved =
        format!("\u{feff}# mine\n\n{}", example.replace("mac_m", "MAC_M")).replace('\n', "\r\n");
    fs::write(folder.path().join("saved.yaml"), saved).unwrap();
    client(folder.path(), "generate --config saved.yaml --co k.co").succeeds();
    assert_eq!(read("k.yaml").replace(", ", ","), example.replace(", ", ","));

    let older = "loadLDS_A: false\nstoreLDS_D: false\nstreamK: true\nworkgroupMapping: [0, 2]\n";
    fs::write(folder.path().join("older.yaml"), older).unwrap();
    client(folder.path(), "generate --config older.yaml --asm k.s").succeeds();
    for flag in ["--load-a registers", "--store registers", "--stream-k standard", "--mapping m,2"]
    {
        assert!(read("k.s").contains(flag), "{flag}");
    }
}

#[test]
fn exit_statuses_are_rocrollers() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("bad.yaml"), "mac_m: 64\nmac_q: 1\n").unwrap();
    client(folder.path(), "generate --co k.co --asm k.s").succeeds();
    for (arguments, status, message) in [
        ("generate --asm both --co both", 1, "named for two results"),
        ("generate --mac_k 1024", 1, "bytes of LDS"),
        ("generate --wgts 64x64x64 --mac_m 64", 1, "set the same thing"),
        ("generate --config bad.yaml", 1, "bad.yaml: line 2: there is no setting \"mac_q\""),
        ("generate --config", 1, "--config needs a file"),
        ("example", 1, "example needs a file"),
        (&format!("validate --load k.co {SMALL} --trans_A T --m 64 --k 64"), 2, "are wrong"),
        ("generate --arch gfx90a --type_A fp4 --type_B fp4", 3, "no matrix instruction"),
        ("generate --pretileScale", 3, "not supported"),
        ("benchmark", 3, "say nothing"),
    ] {
        client(folder.path(), arguments).exits_with(status).reports(&[message]);
    }
}
