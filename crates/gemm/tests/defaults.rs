//! The default kernels, and the advice for choices that do not work.

use wavesmith_gemm::{
    DataType, Layout, Limit, LoadPath, Options, Padding, Problem, Scale, Section, Swizzle,
    VerifyError, generate,
};

const TARGETS: [&str; 8] =
    ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1151", "gfx1201", "gfx1250"];

fn options(target: &str, input: DataType) -> Options {
    Options::new(target.parse().unwrap(), input)
}

/// Each target with each of its types, in each layout.
fn defaults() -> impl Iterator<Item = Options> {
    let all = TARGETS.into_iter().flat_map(|target| DataType::INPUTS.map(|ty| options(target, ty)));
    all.filter(|options| !options.instruction_shapes().is_empty())
        .flat_map(|it| Layout::ALL.iter().map(move |&layout| Options { layout, ..it.clone() }))
}

#[test]
fn default_kernels_have_no_conflicts_in_the_main_loop() {
    let mut faults = Vec::new();
    for options in defaults() {
        let kernel = generate(&options).unwrap();
        let (report, main_loop) = (kernel.lds_report(), kernel.main_loop());
        assert!(report.instructions.iter().any(|it| it.section == Section::MainLoop));
        if main_loop.conflict_cycles != 0 || !kernel.complaints().is_empty() {
            faults.push(format!("{}\n{:?}\n{report}", kernel.options(), kernel.complaints()));
        }
    }
    assert_eq!(defaults().count(), 46 * Layout::ALL.len());
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_search_removes_conflicts_by_swizzle_or_by_padding() {
    let plain =
        Options { tile: Some([64; 3]), prefetch: Some(0), ..options("gfx942", DataType::F32) };
    let kernel = |swizzle, padding| {
        generate(&Options { swizzle, padding: [padding; 2], ..plain.clone() }).unwrap()
    };
    let dense = kernel(Swizzle::None, None);
    let (swizzled, padded) =
        (kernel(Swizzle::Auto, None), kernel(Swizzle::None, Some(Padding::Auto)));
    let conflicts = [&dense, &swizzled, &padded].map(|it| it.main_loop().conflict_cycles);
    assert!(conflicts[1] == 0 && conflicts[2] < conflicts[0] / 4, "{conflicts:?}");
    assert!(swizzled.lds_bytes() == dense.lds_bytes() && padded.lds_bytes() > dense.lds_bytes());
}

#[test]
fn verification_notices_another_kernel() {
    let small = Options { tile: Some([32; 3]), ..options("gfx1201", DataType::F16) };
    let kernel = generate(&small).unwrap();
    let object = |options| generate(&options).unwrap().code_object();
    let problem = Problem::new([40, 40, 40]);
    kernel.verify(&kernel.code_object(), &problem, &Default::default()).unwrap();

    let turned = object(Options { layout: Layout::Nn, ..small.clone() });
    let outcome = kernel.verify(&turned, &problem, &Default::default());
    assert!(matches!(outcome, Err(VerifyError::Wrong { .. })), "{outcome:?}");

    // These two differ only in the constants of their address arithmetic.
    let padded = |bytes| Options {
        swizzle: Swizzle::None,
        padding: [Some(Padding::Fixed { every: 64, bytes }); 2],
        ..small.clone()
    };
    let outcome = generate(&padded(16)).unwrap().verify_lds_model(&object(padded(32)));
    assert!(matches!(outcome, Err(VerifyError::Address { .. })), "{outcome:?}");
}

#[test]
fn an_impossible_choice_names_its_limit_and_the_nearest_that_works() {
    use DataType::*;
    let half = options("gfx942", F16);
    let with = |change: fn(&mut Options)| {
        let mut options = half.clone();
        change(&mut options);
        options
    };
    let cases = [
        (options("gfx1100", F32), "no matrix instruction for f32 by f32", "--type f16"),
        (options("gfx908", F64), "no matrix instruction for f64", "--type f32"),
        (
            with(|it| it.instruction = Some([32, 32, 16])),
            "it has 16x16x16, 32x32x8",
            "--instruction 32,32,8",
        ),
        (with(|it| it.scales = [Scale::Block; 2]), "with scales", "--scale-a none --scale-b none"),
        (
            with(|it| it.tile = Some([100, 64, 64])),
            "a multiple of the instruction's",
            "--tile 96,64,64",
        ),
        (with(|it| it.tile = Some([256, 256, 128])), "131072 bytes of LDS", "--tile 256,256,64"),
        (
            with(|it| (it.tile, it.prefetch) = (Some([256, 256, 64]), Some(2))),
            "bytes of LDS",
            "--prefetch 1",
        ),
        (
            with(|it| (it.tile, it.workgroup) = (Some([256, 256, 16]), Some(64))),
            "1024 accumulator registers",
            "no --workgroup",
        ),
        (with(|it| it.workgroup = Some(100)), "a multiple of 64 work-items", "no --workgroup"),
        (
            with(|it| it.loads[0] = Some(LoadPath::Tensor)),
            "gfx942 has no tensor loads",
            "--load-a lds",
        ),
        (
            with(|it| it.padding[1] = Some(Padding::Fixed { every: 6, bytes: 4 })),
            "multiples of 4",
            "no --pad-b",
        ),
        (with(|it| it.results = [Int32, F16]), "can be f32, f16, bf16", "--type-c f16"),
        (with(|it| it.name = "a b".into()), "a C identifier", "--name gemm"),
    ];
    for (options, limit, advice) in cases {
        let error = generate(&options).err().unwrap_or_else(|| panic!("{options} works"));
        let (message, advice) = (error.to_string(), format!("that works is {advice}"));
        assert!(message.contains(limit) && message.contains(&advice), "{options}: {message}");
        generate(&error.nearest.unwrap()).unwrap();
    }
    let error = generate(&options("gfx1030", F16)).err().unwrap();
    assert_eq!(error.limit, Limit::Instruction("gfx1030 has no matrix instructions".into()));
}

#[test]
fn sizes_beyond_the_kernels_arithmetic_are_refused() {
    let kernel = generate(&options("gfx1201", DataType::F16)).unwrap();
    let geometry = |size| kernel.geometry(&Problem::new(size));
    assert_eq!(geometry([129, 256, 1]).unwrap().workgroups, 4);
    assert_eq!(geometry([0, 256, 1]).unwrap().workgroups, 0);
    assert!(geometry([128, 128, (1 << 23) - 1]).is_ok());
    assert!(geometry([128, 128, 1 << 23]).unwrap_err().to_string().contains("2 GiB"));
    assert!(geometry([1 << 20, 1 << 20, 1]).unwrap_err().to_string().contains("2^32 work-items"));
}
