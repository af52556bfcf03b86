//! A generated kernel's choices, resources and launch, as a table.

use wavesmith_gemm::{Geometry, Kernel, Problem};

/// A few lines for a terminal.
pub fn summarise(kernel: &Kernel, problem: &Problem, geometry: Geometry) -> String {
    let (options, main_loop) = (kernel.options(), kernel.main_loop());
    let choice = |flag| {
        options.flags().into_iter().find(|it| it.0 == flag).and_then(|it| it.1).unwrap_or_default()
    };
    let ([a, b], [m, n, k]) = (options.inputs, problem.size);
    let Geometry { workgroups, workgroup_size, workspace_bytes } = geometry;
    let mut launch = format!(
        "{workgroups} workgroups of {workgroup_size} for {m}x{n}x{k}, batch {}",
        problem.batch
    );
    if workspace_bytes > 0 {
        launch += &format!("; a zeroed workspace of {workspace_bytes} bytes");
    }
    let arguments: Vec<_> = kernel.arguments().iter().map(|it| it.name.as_str()).collect();
    let mut rows = vec![
        (
            "kernel".into(),
            format!(
                "{}: {a} by {b} to {}, {}, on {}",
                options.name, options.results[1], options.layout, options.target
            ),
        ),
        (
            "tile".into(),
            format!(
                "{} in {} waves of {}",
                choice("--tile"),
                choice("--waves"),
                kernel.matrix_instruction()
            ),
        ),
        (
            "loads".into(),
            format!(
                "A {}, B {}, prefetch {}",
                choice("--load-a"),
                choice("--load-b"),
                choice("--prefetch")
            ),
        ),
    ];
    rows.extend(
        kernel
            .lds_layouts()
            .into_iter()
            .map(|(matrix, layout)| (format!("{matrix} in LDS"), layout)),
    );
    let (vgprs, agprs, sgprs, lds) = (kernel.vgprs, kernel.agprs, kernel.sgprs, kernel.lds_bytes());
    rows.extend([
        ("resources".into(), format!("{vgprs} VGPRs, {agprs} AGPRs, {sgprs} SGPRs, {lds} bytes of LDS; {} waves per SIMD", kernel.waves_per_simd())),
        ("main loop".into(), format!("{} instructions ({} matrix) and about {} cycles per tile", main_loop.instructions, main_loop.matrix_instructions, main_loop.cycles)),
        ("arguments".into(), arguments.join(", ")),
        ("launch".into(), launch),
    ]);
    rows.iter().map(|(title, text): &(String, String)| format!("{title:10} {text}\n")).collect()
}
