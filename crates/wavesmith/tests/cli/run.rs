//! `wavesmith run` as a wrapper of any program. These tests need no ROCm.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Outcome, wavesmith, wavesmith_path};

fn shell(options: &[&str], script: &str) -> Command {
    let mut command = wavesmith();
    command.arg("run").args(options).args(["--", "sh", "-c", script]);
    command
}

/// Starts a command, and waits for its first line.
fn started(command: &mut Command) -> (Child, String) {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    (child, line)
}

#[test]
fn streams_and_exit_status_pass_through_with_nothing_added() {
    let mut command = shell(&[], "cat; echo complaint >&2; exit 42");
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(b"\xff\0input").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        (&output.stdout[..], &output.stderr[..]),
        (&b"\xff\0input"[..], &b"complaint\n"[..])
    );
    assert_eq!(output.status.code(), Some(42));
}

#[test]
fn options_after_the_program_are_its_own() {
    Outcome::of(wavesmith().args(["run", "echo", "--gpu", "--", "--help"]))
        .succeeds()
        .prints(&["--gpu -- --help"]);
}

#[test]
fn death_by_a_signal_passes_through() {
    for signal in [Signal::SEGV, Signal::TERM, Signal::PIPE, Signal::KILL] {
        let outcome =
            Outcome::of(&mut shell(&[], &format!("ulimit -c 0; kill -{} $$", signal.as_raw())));
        assert_eq!(outcome.status.signal(), Some(signal.as_raw()), "{outcome}");
    }
}

#[test]
fn signals_reach_the_program() {
    let (mut child, _) =
        started(&mut shell(&[], "trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done"));
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(9));
}

#[test]
fn no_file_or_process_is_left_behind() {
    let script = "test -c /dev/kfd && exec 3<>/dev/kfd && echo $WAVESMITH_SESSION";
    let folder = Outcome::of(&mut shell(&[], script)).succeeds().prints(&["wavesmith-"]).stdout;
    assert!(!Path::new(folder.trim_end()).exists());

    let (mut child, folder) = started(&mut shell(&[], "echo $WAVESMITH_SESSION; exec sleep 600"));
    assert!(Path::new(&folder).exists());
    child.kill().unwrap();
    child.wait().unwrap();
    // The pipe closes when the program has died too.
    child.stdout.unwrap().read_to_end(&mut Vec::new()).unwrap();
    let mut looks = (0..3000).inspect(|_| std::thread::sleep(std::time::Duration::from_millis(10)));
    assert!(looks.any(|_| !Path::new(&folder).exists()));
}

#[test]
fn a_timeout_ends_the_programs_children_too() {
    // Reading the output to its end would wait for any that survived.
    let script = "(sleep 20; echo survived) & (setsid sh -c 'sleep 20; echo survived' &); sleep 20";
    let outcome = Outcome::of(&mut shell(&["--timeout", "0.3"], script))
        .exits_with(1)
        .reports(&["timed out after 0.3 s"]);
    assert_eq!(outcome.stdout, "");
}

#[test]
fn the_topology_describes_the_chosen_gpus() {
    let script = "cd /; ls /sys/class/kfd/kfd/topology/nodes; cat /sys/devices/virtual/kfd/kfd/topology/nodes/2/properties";
    Outcome::of(&mut shell(&["--gpu", "GFX90A", "--gpus", "2"], script)).succeeds().prints(&[
        "0\n1\n2\n",
        "gfx_target_version 90010\n",
        "wave_front_size 64\n",
    ]);
}

#[test]
fn hardware_blocks_are_listed_under_the_render_node() {
    let script = r#"minor=$(sed -n 's/drm_render_minor //p' /sys/class/kfd/kfd/topology/nodes/1/properties)
        core=/sys/class/drm/renderD$minor/device/ip_discovery/die/0/11/0
        cat $core/major $core/minor $core/revision"#;
    Outcome::of(&mut shell(&["--gpu", "mi300x"], script)).succeeds().prints(&["9\n4\n3\n"]);
}

#[test]
fn each_gpu_is_a_pci_device_with_a_card_and_the_firmware_that_rccl_asks_for() {
    let script = r#"cd /; device=/sys/bus/pci/devices/1002:04:00.0
        cat $device/device $device/mem_info_vram_total $device/fw_version/mec_fw_version
        card=$(ls $device/drm | grep card)
        ls /sys/class/drm | grep -qx $card && readlink /sys/class/drm/$card/device"#;
    Outcome::of(&mut shell(&["--gpu", "mi300x", "--gpus", "2", "--vram", "1G"], script))
        .succeeds()
        .prints(&["0x74a1\n1073741824\n0x000003ff\n../../../1002:04:00.0\n"]);
}

#[test]
fn other_processes_see_device_memory_as_used_while_its_owner_lives() {
    let script = r#"used="cat /sys/bus/pci/devices/1002:03:00.0/mem_info_vram_used"
        perl -e 'open(my $kfd, "+<", "/dev/kfd") or die $!;
            my $three_pages_of_vram = pack("QQQQLL", 0, 12288, 0, 0, 1001, 1);
            ioctl($kfd, 0xc0284b16, $three_pages_of_vram) or die $!;
            system("$ARGV[0] /sys/class/kfd/kfd/proc/$$/vram_1001")' "$used"
        $used; ls /sys/class/kfd/kfd/proc"#;
    assert_eq!(Outcome::of(&mut shell(&[], script)).succeeds().stdout, "12288\n12288\n0\n");
}

#[test]
fn an_allocation_is_not_shared_virtual_memory() {
    let script = r#"open(my $kfd, "+<", "/dev/kfd") or die $!;
        my $page = syscall(9, 0, 8192, 3, 0x22, -1, 0);
        ioctl($kfd, 0xc0284b16, my $allocate = pack("QQQQLL", $page, 4096, 0, 0, 1001, 2)) or die $!;
        my ($handle, $gpus) = (unpack("x16Q", $allocate), pack("L", 1001));
        ioctl($kfd, 0xc0184b18, my $map = pack("QPLL", $handle, $gpus, 1, 0)) or die $!;
        for my $start ($page, $page + 4096) {
            print ioctl($kfd, 0xc0184b20, my $ask = pack("QQLL", $start, 4096, 1, 0)) ? "shared\n" : "$!\n";
        }"#;
    let outcome = Outcome::of(&mut shell(&[], &format!("perl -e '{script}'")));
    assert_eq!(outcome.succeeds().stdout, "Address already in use\nshared\n");
}

#[test]
fn the_users_own_preloads_come_first_and_any_install_path_works() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let copy = folder.path().join("wave smith:$LIB");
    Outcome::of(Command::new("cp").arg(wavesmith_path()).arg(&copy)).succeeds();
    let mut command = Command::new(copy);
    command
        .args(["run", "sh", "-c", "test -e /dev/kfd && echo $LD_PRELOAD"])
        .env("LD_PRELOAD", "libm.so.6");
    assert_eq!(Outcome::of(&mut command).succeeds().prints(&["libm.so.6:/"]).stderr, "");
}

#[test]
fn an_unmodelled_ioctl_fails_and_is_named() {
    let script = r#"open(my $kfd, "+<", "/dev/kfd") or die $!;
        my $argument = "\0" x 64;
        ioctl($kfd, 0x80084b01, $argument) or die $!;
        print join(".", unpack("LL", $argument)), "\n";
        ioctl($kfd, 0xc0384b22, $argument) or print "refused\n";
        ioctl($kfd, 0x80084b01, 1 << 46) or print $! + 0, "\n";
        if (fork() == 0) { ioctl($kfd, 0x80084b01, $argument) or print $! + 0, "\n" } else { wait }"#;
    let (efault, enodev) = (14, 19);
    Outcome::of(wavesmith().args(["run", "perl", "-e", script]))
        .succeeds()
        .prints(&[&format!("1.15\nrefused\n{efault}\n{enodev}\n")])
        .reports(&["KFD ioctl 0x22 (CRIU_OP)", "not modelled"]);
}

#[test]
fn what_cannot_work_is_refused_before_the_program_starts() {
    Outcome::of(wavesmith().args(["run", "./absent"]))
        .exits_with(1)
        .reports(&["./absent", "No such file"]);
    let unwritable = Outcome::of(&mut shell(&["--stats", "/absent/stats.json"], "echo started"));
    assert_eq!(unwritable.exits_with(1).reports(&["/absent/stats.json"]).stdout, "");
    Outcome::of(&mut shell(&["--gpu", "gfx9000"], "true"))
        .exits_with(2)
        .reports(&["gfx9000", "gfx942"]);
}

#[test]
fn a_dispatch_can_be_required() {
    Outcome::of(&mut shell(&["--require-dispatch"], "true"))
        .exits_with(1)
        .reports(&["dispatched no kernel"]);
    Outcome::of(&mut shell(&["--require-dispatch"], "exit 5")).exits_with(5);
}
