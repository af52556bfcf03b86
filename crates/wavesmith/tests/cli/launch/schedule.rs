//! `--schedule-seed` and `--poison`.

use std::time::Duration;

use wavesmith_machine::packet::{Command, Packet};
use wavesmith_machine::runtime::{Config, Runtime, Value};
use wavesmith_machine::{Device, Options, Schedule};
use wavesmith_object::CodeObject;

use super::{Folder, TARGETS};
use crate::support::engines;

const SOURCE: &str = "
    kernel void arrive(global uint *count, global uint *order) {
        if (LOCAL(x) % 64 == 0) order[ADD(count, 1)] = GROUP(x) * 4 + LOCAL(x) / 64;
    }
    kernel void racy_count(volatile global uint *count) { if (LOCAL(x) % 64 == 0) *count += 1; }
    // Each workgroup reduces in LDS, and then waits for the sum of those before it.
    kernel void scan(global uint *sums) {
        local uint shared[256];
        uint i = LOCAL(x), before = 0;
        shared[i] = i;
        for (uint step = 128; step > 0; step /= 2) {
            BARRIER();
            if (i < step) shared[i] += shared[i + step];
        }
        if (i > 0) return;
        while (GROUP(x) > 0 && !(before = LOAD(sums + GROUP(x) - 1))) __builtin_amdgcn_s_sleep(1);
        ADD(sums + GROUP(x), before + shared[0]);
    }
    kernel void stale(global uint *out, uint zero) {
        volatile local uint shared[4];
        volatile uint own[4];
        uint reg;
        __asm volatile(\"\" : \"={v20}\"(reg));
        shared[zero + 1] = own[zero + 1] = 1;
        out[0] = shared[zero], out[1] = own[zero], out[2] = reg, out[3] = LOCAL(x);
    }";

#[test]
fn a_seed_decides_the_order_of_workgroups_and_waves() {
    let folder = Folder::with_kernel("gfx942", SOURCE);
    let order = |options: &str| {
        let line = "k.hsaco arrive --grid 100 --block 256 out:count:u32:1 out:order:u32:400";
        folder.launch(&format!("{line} {options}")).succeeds();
        folder.words("order")
    };
    let [plain, first, again, second] =
        ["--threads 1", "--schedule-seed 1", "--schedule-seed 1", "--schedule-seed 2"].map(order);
    assert!(first == again && first != second && first != plain);
    let waves_of = |group| Vec::from_iter(first.iter().filter(|&it| it / 4 == group));
    assert!(
        (0..100).any(|group| !waves_of(group).is_sorted())
            && first[..8].iter().any(|it| it / 4 > 8)
    );
    let mut sorted = first.clone();
    sorted.sort();
    assert_eq!(sorted, Vec::from_iter(0..400));
}

#[test]
fn a_seed_brings_out_a_race_and_leaves_a_correct_kernel_correct() {
    for target in TARGETS {
        let folder = Folder::with_kernel(target, SOURCE);
        let count = |options: &str| {
            folder
                .launch(&format!("k.hsaco racy_count --grid 50 --block 256 out:n:u32:1 {options}"))
                .succeeds();
            folder.words("n")[0]
        };
        assert_eq!(count("--threads 1"), 200);
        for (seed, engine) in engines().iter().enumerate() {
            let options = format!("--schedule-seed {seed} --engine {engine}");
            assert!(count(&options) < 200, "{target} {engine}");
            folder
                .launch(&format!("k.hsaco scan --grid 100 --block 256 out:sums:u32:100 {options}"))
                .succeeds();
            assert_eq!(folder.words("sums"), Vec::from_iter((1..=100).map(|it| it * 255 * 128)));
        }
    }
}

#[test]
fn a_kernel_starts_only_when_something_that_is_awaited_needs_it() {
    let bytes = Folder::with_kernel("gfx942", SOURCE).read("k.hsaco");
    let object = CodeObject::parse(&bytes).unwrap();
    let schedule = Some(Schedule { seed: 0, patience: Duration::MAX });
    let options = Options { schedule, ..Options::default() };
    let mut runtime = Runtime::stepped(Device::for_target(object.target()), &options).unwrap();
    let (module, counts) = (runtime.load(&object).unwrap(), runtime.allocate(16).unwrap());
    let streams = [(); 3].map(|()| runtime.create_stream().unwrap());
    let signals = [(); 4].map(|()| runtime.create_signal(1).unwrap());
    // The third kernel waits for the first, but not for the second after it. The last is apart.
    for (index, stream) in [0, 0, 1, 2].map(|it| streams[it]).into_iter().enumerate() {
        if index == 2 {
            let command = Command::BarrierAnd([signals[0], 0, 0, 0, 0]);
            stream.submit(runtime.machine(), &Packet { command, completion: 0 }).unwrap();
        }
        let (config, count) =
            (Config::new([1; 3], [1; 3]), Value::pointer(counts + 4 * index as u64));
        let command =
            Command::Dispatch(runtime.prepare(&module, "racy_count", &config, &[count]).unwrap());
        stream.submit(runtime.machine(), &Packet { command, completion: signals[index] }).unwrap();
    }
    let have_run = || {
        while runtime.machine().step() {}
        [0, 4, 8, 12].map(|offset| runtime.space().load_u32(counts + offset).unwrap())
    };
    assert_eq!(have_run(), [0, 0, 0, 0]);
    runtime.wait(signals[2], None).unwrap();
    assert_eq!(have_run(), [1, 0, 1, 0]);
    runtime.wait(signals[3], None).unwrap();
    assert_eq!(have_run(), [1, 0, 1, 1]);
}

#[test]
fn poison_fills_lds_scratch_registers_and_buffers() {
    for target in ["gfx1030", "gfx942"] {
        let folder = Folder::with_kernel(target, SOURCE);
        for (option, fresh) in [("", 0), ("--poison", u32::MAX)] {
            folder
                .launch(&format!("k.hsaco stale --grid 1 --block 1 out:out:u32:5 u32:0 {option}"))
                .succeeds();
            assert_eq!(folder.words("out"), [fresh, fresh, fresh, 0, fresh], "{target}");
        }
    }
}
