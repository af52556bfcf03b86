//! Each pass, where it acts and where it must not.

use wavesmith_opt::{Invocation, Settings, Verdict, verify};

use crate::{brief, label, module, run, sides};

const LOAD: &str = "tensor_load_to_lds s[0:3], s[4:11]";
const WMMA: &str = "v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], v[0:7]";

fn acts(pass: &str, cases: &[&str]) {
    for case in cases {
        let [input, output] = sides(case);
        let mut module = module("gfx1250", &input);
        run(&mut module, pass).unwrap();
        assert_eq!(brief(&module), output, "{pass}");
    }
}

macro_rules! cases {
    ($($test:ident $pass:literal [$($case:literal),* $(,)?])*) => {$(
        #[test]
        fn $test() {
            acts($pass, &[$(&format!($case)),*]);
        }
    )*};
}

cases! {
    remove_wait_alu "RemoveWaitAlu" [
        "-s_setreg_imm32_b32 hwreg(26,0,2), 2 ; s_setreg_imm32_b32 hwreg(26,4,1), 1 ; -s_wait_alu depctr_va_vdst(0)",
        "-s_wait_alu depctr_hold_cnt(0) depctr_vm_vsrc(0) ; +s_wait_alu depctr_hold_cnt(0)",
    ]
    remove_delays "RemoveDelayAlu" ["-s_delay_alu instid0(VALU_DEP_1) ; s_nop 0"]
    remove_nops "RemoveNop" ["-s_nop 3 ; -v_nop ; s_sleep 1"]
    remove_waits "RemoveWaitCnt" ["-s_wait_dscnt 0 ; -s_wait_tensorcnt 0 ; s_wait_kmcnt 0 ; s_wait_storecnt 0 ; s_wait_xcnt 0"]
    remove_other_waits "RemoveWaitCnt=keepTensor,removeKmcnt" ["s_wait_tensorcnt 0 ; -s_wait_kmcnt 0"]
    remove_by_name "RemoveInstruction=s_sleep,no_such" ["-s_sleep 1 ; s_nop 0"]
    remove_old_lds_waits "RemoveDscnt=threshold=16" [
        "top: ; ds_load_b32 v1, v0 ; s_nop 15 ; -s_wait_dscnt 0 ; ds_load_b32 v1, v0 ; s_wait_dscnt 0 ; s_branch top",
        "ds_load_b32 v1, v0 ; s_nop 15 ; s_wait_dscnt 0",
    ]
    remove_unreachable "UnreachableBlockElim" ["s_branch b ; -a: ; -s_nop 1 ; b: ; s_endpgm", "s_add_i32 s0, a, 4 ; s_endpgm ; a: ; s_nop 1"]
    insert_waits "WaitCntInsertion" ["ds_load_b32 v1, v0 ; v_mov_b32 v2, v0 ; +s_wait_dscnt 0x0 ; v_mov_b32 v2, v1"]
    insert_expert_waits "InsertWaitAlu" [
        "+s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2 ; v_mov_b32 v0, 0 ; v_mov_b32 v2, v0 ; v_rcp_f32 v3, v4 ; +s_wait_alu depctr_va_vdst(1) ; ds_load_b32 v1, v0",
        "s_setreg_imm32_b32 hwreg(26,0,2), 2 ; ds_load_b32 v1, v0 ; v_mov_b32 v2, v0 ; +s_wait_alu depctr_vm_vsrc(0) ; v_mov_b32 v0, 0",
    ]
    insert_replay_waits "Gfx1250Hazard" [
        "global_load_b32 v1, v0, s[0:1] ; +s_wait_xcnt 0x0 ; global_atomic_add_u32 v0, v2, s[0:1]",
        "global_load_b32 v1, v0, s[0:1] ; global_load_b32 v2, v0, s[0:1]",
    ]
    insert_nops "InsertCoexecHazard" ["v_rcp_f32 v0, v1 ; +v_nop ; v_rcp_f32 v2, v0", "v_rcp_f32 v0, v1 ; v_rcp_f32 v2, v1"]
    insert_delays "InsertDelayAlu" [
        "v_mov_b32 v0, 0 ; v_mov_b32 v1, 0 ; +s_delay_alu instid0(VALU_DEP_2) | instskip(NEXT) | instid1(VALU_DEP_1) ; v_mov_b32 v2, v0 ; v_mov_b32 v3, v2",
        "v_mov_b32 v0, 0 ; ds_load_b32 v5, v4 ; v_mov_b32 v2, v0",
    ]
    raise_banks "RaiseVgprMsb" ["-s_set_vgpr_msb 1 ; -v_mov_b32 v0, v1 ; +v_mov_b32 v0, v257 ; s_mov_b32 s0, s1"]
    lower_banks "RaiseVgprMsb InsertVgprMsb" [
        "s_set_vgpr_msb 1 ; -v_mov_b32 v0, v1 ; +v_mov_b32 v0, v[257-256] ; -s_set_vgpr_msb 0 ; +s_set_vgpr_msb 0x100 ; v_mov_b32 v2, v3",
        "-s_set_vgpr_msb 4 ; v_mov_b32 v0, v1",
    ]
    reuse_matrices "SetMatrixReuse" [
        "-{WMMA} ; +{WMMA} matrix_a_reuse ; v_mov_b32 v16, 0 ; {WMMA}",
        "{WMMA} ; s_swap_pc_i64 s[0:1], s[2:3] ; {WMMA}",
    ]
    start_unclaused "InsertInitialUnclausedVmem" ["k: ; +s_mov_b64 s[64:65], 0 ; +v_nop ; +global_prefetch_b8 v0, s[64:65] scope:SCOPE_SE ; s_endpgm", "k:"]
    synchronise_cluster "InsertClusterBarrier=waveIdx=20" [
        "+s_cmp_eq_u32 s20, 0 ; +s_cbranch_scc0 .L_cluster_signalled_0 ; +s_barrier_signal -3 ; +.L_cluster_signalled_0: ; +s_barrier_wait 0xfffd ; {LOAD} ; {LOAD}",
        "ds_load_b32 v1, v0",
    ]
    synchronise_tensor_loads "TDMLoadWaveSync" [
        "{LOAD} // st.token:0 ; +s_barrier_signal -1 ; +s_barrier_wait 0xffff ; {LOAD} // st.token:1 ; s_barrier_signal -1 // st.token:0",
        "{LOAD} // st.token:0 ; {LOAD} // st.token:0 ; s_barrier_signal -1 // st.token:0",
    ]
    schedule "DAGScheduler" [
        "ds_load_b32 v1, v0 ; +ds_load_b32 v3, v0 ; v_mov_b32 v2, v1 ; -ds_load_b32 v3, v0 ; v_mov_b32 v4, v3",
        "ds_load_b32 v1, v0 ; ds_store_b32 v5, v1 ; ds_load_b32 v3, v0 ; v_mov_b32 v4, v3",
        "ds_load_b32 v1, v0 // st.token:0 ; +ds_load_b32 v3, v0 // st.token:1 ; ds_store_b32 v5, v1 // st.token:0 ; -ds_load_b32 v3, v0 // st.token:1 ; v_mov_b32 v4, v3",
        "ds_load_b32 v1, v0 ; v_mov_b32 v2, v1 ; .set x, 1 ; ds_load_b32 v3, v0 ; v_mov_b32 v4, v3",
        "ds_load_b32 v1, v0 ; v_mov_b32 v2, v1 ; .long 0 ; ds_load_b32 v3, v0 ; v_mov_b32 v4, v3",
    ]
    repair_schedule "WaitAwareScheduleRepair" [
        "-v_mov_b32 v30, 0 ; s_wait_dscnt 0 ; {WMMA} ; +v_mov_b32 v30, 0",
        "v_mov_b32 v8, 0 ; s_wait_dscnt 0 ; {WMMA}",
    ]
    sink_stores "EpilogueStoreSink" [
        "+v_mov_b32 v2, 0 ; buffer_store_b32 v1, v0, s[0:3], null offen ; -v_mov_b32 v2, 0 ; v_mov_b32 v1, 0",
    ]
    clone_region "RegionClone" [
        "+v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], 0 ; +s_branch .L_first_trip_joins_0 ; label_LoopBeginL: ; {WMMA} ; +.L_first_trip_joins_0: ; {WMMA}",
        "label_Other: ; {WMMA}",
    ]
    remove_dead_code "DeadCodeElimination" [
        "-v_mov_b32 v1, 1 ; -v_mov_b32 v0, v1 ; v_mov_b32 v0, 2 ; v_mov_b32 v1, 3",
        "v_mov_b32 v0, 1 ; s_mov_b32 exec_lo, 1 ; v_mov_b32 v0, 2",
        "ds_load_b32 v0, v1 ; v_mov_b32 v0, 2",
        "s_mov_b32 s0, 1 ; s_cmov_b32 s0, 2",
        "s_add_co_u32 s0, s1, s2 ; s_mov_b32 s0, 2",
    ]
    remove_repeated_moves "RedundantMovElimination" [
        "v_mov_b32 v0, v1 ; v_add_f32 v2, v0, v0 ; -v_mov_b32 v0, v1",
        "v_mov_b32 v0, v1 ; v_add_f32 v1, v0, v0 ; v_mov_b32 v0, v1",
        "v_mov_b32 v0, v1 ; s_mov_b32 exec_lo, -1 ; v_mov_b32 v0, v1",
    ]
    propagate_moves "AsmMovePropagation" [
        "-v_mov_b32 v0, v1 ; -v_add_f32 v2, v0, v3 ; +v_add_f32 v2, v1, v3 ; v_mov_b32 v0, 0 ; -s_mov_b32 s0, s0",
        "v_mov_b32 v0, v1 ; v_mov_b32 v1, 0 ; v_add_f32 v2, v0, v3",
        "v_mov_b32 v0, v1 ; v_readlane_b32 s0, v0, 3",
    ]
    fold_constants "PeepholeOptimization" [
        "-v_mul_f32 v0, 2.0, v1 ; -v_mul_f32 v0, 2.0, v0 ; +v_mul_f32 v0, 4.0, v1",
        "-v_fma_f32 v0, v1, v2, 1.0 ; -v_add_f32 v0, 1.0, v0 ; +v_fma_f32 v0, v1, v2, 2.0",
        "-v_add_f32 v0, 0.5, v1 ; -v_mul_f32 v0, 2.0, v0 ; +v_fma_f32 v0, 2.0, v1, 1.0",
        "v_mul_f32 v0, 2.0, v1 ; v_mul_f32 v2, 2.0, v0",
        "-v_mul_f32 v0, 2.0, v1 ; -v_mul_f32 v2, 2.0, v0 ; +v_mul_f32 v2, 4.0, v1 ; s_endpgm",
    ]
    allocate_registers "RegisterAllocation=apply,classes=v" [
        "-v_mov_b32 v9, 1 ; +v_mov_b32 v1, 1 ; -ds_store_b32 v0, v9 ; +ds_store_b32 v0, v1 ; s_endpgm",
        "ds_store_b32 v0, v9 ; s_endpgm",
        "v_mov_b32 v9, 1 ; ds_store_b32 v0, v9 ; s_setpc_b64 s[30:31]",
        "s_setpc_b64 s[0:1] ; ds_store_b32 v9, v9 ; s_endpgm",
    ]
    allocate_each_life "RegisterAllocation=apply,classes=s" [
        "-s_mov_b32 s7, 1 ; -s_mov_b32 m0, s7 ; -s_mov_b32 s5, 2 ; -s_mov_b32 s7, 3 ; -s_cmp_eq_u32 s5, s7 ; +s_mov_b32 s0, 1 ; +s_mov_b32 m0, s0 ; +s_mov_b32 s0, 2 ; +s_mov_b32 s1, 3 ; +s_cmp_eq_u32 s0, s1 ; s_endpgm",
        "-s_load_b64 s[8:9], s[0:1], 0x0 ; +s_load_b64 s[2:3], s[0:1], 0x0 ; s_endpgm",
    ]
    allocate_in_shadow "RegisterAllocation" ["v_mov_b32 v9, 1 ; ds_store_b32 v0, v9 ; s_endpgm"]
}

#[test]
fn barriers_merge_only_in_loops_and_with_other_tokens() {
    let barrier = |token| {
        format!("s_barrier_signal -1 // st.token:{token} ; s_barrier_wait -1 // st.token:{token}")
    };
    for (second, end, barriers) in
        [(1, "s_branch top", 1), (0, "s_branch top", 2), (1, "s_endpgm", 2)]
    {
        let mut module =
            module("gfx1250", &format!("top: ; {} ; {} ; {end}", barrier(0), barrier(second)));
        run(&mut module, "MergeBarrier").unwrap();
        assert_eq!(brief(&module).matches("s_barrier_signal").count(), barriers);
        assert_eq!(brief(&module).contains("st.token:0,1"), barriers == 1);
    }
}

#[test]
fn the_cluster_barrier_spares_a_live_scc() {
    for (after, copies) in [("s_cselect_b32 s20, 1, 0", 2), ("s_cmp_eq_u32 s20, 0", 1)] {
        let mut module = module("gfx1250", &format!("s_barrier_wait -1 ; {LOAD} ; {after}"));
        run(&mut module, "InsertClusterBarrier").unwrap();
        let text = brief(&module);
        assert_eq!(text.matches("s_barrier_signal -3").count(), copies, "{text}");
        assert_eq!(
            text.contains("s_cmp_eq_u32 0, 0") && text.contains("s_cmp_lg_u32 0, 0"),
            copies == 2
        );
    }
}

#[test]
fn a_region_leaves_what_the_code_around_it_expects() {
    for (passes, case) in [
        (
            "RemoveWaitCnt WaitCntInsertion",
            "a: ; ds_load_b32 v1, v0 ; -s_wait_dscnt 0 ; v_mov_b32 v2, 0 ; +s_wait_dscnt 0x0 ; b: ; v_mov_b32 v3, v1",
        ),
        (
            "RemoveWaitCnt WaitCntInsertion",
            "a: ; ds_load_b32 v1, v0 ; -s_wait_dscnt 0 ; b: ; v_mov_b32 v3, v2",
        ),
        (
            "RemoveNop InsertCoexecHazard",
            "a: ; v_rcp_f32 v1, v0 ; -v_nop ; s_mov_b32 s0, 0 ; +v_nop ; b: ; v_mov_b32 v3, v1",
        ),
        ("RemoveWaitAlu", "a: ; s_setreg_imm32_b32 hwreg(26,0,2), 0 ; b: ; v_mov_b32 v3, v1"),
        (
            "InsertVgprMsb",
            "s_set_vgpr_msb 1 ; a: ; v_mov_b32 v0, v1 ; -s_set_vgpr_msb 0 ; +s_set_vgpr_msb 0x100 ; v_mov_b32 v0, v1 ; -s_set_vgpr_msb 2 ; +s_set_vgpr_msb 2 ; b: ; v_mov_b32 v0, v1",
        ),
    ] {
        let [input, output] = sides(case);
        let mut module = module("gfx1250", &input);
        module.restrict("a", &label("b")).unwrap();
        run(&mut module, passes).unwrap();
        assert_eq!(brief(&module), output, "{passes}");
    }
}

#[test]
fn prefetches_depend_on_distance() {
    let count = |pass, source: String, text| {
        let mut module = module("gfx1250", &source);
        run(&mut module, pass).unwrap();
        brief(&module).matches(text).count()
    };
    for (nops, in_order, along_paths) in [(8000, 0, 0), (8500, 1, 2), (9500, 2, 3)] {
        let source = format!("s_cbranch_scc0 end ; {}end: ; s_endpgm", "s_nop 0 ; ".repeat(nops));
        assert_eq!(
            count("SwInstructionPrefetchRelStatic", source.clone(), "s_prefetch_inst"),
            in_order
        );
        assert_eq!(
            count("SwInstructionPrefetchRelDynamic", source, "s_prefetch_inst"),
            along_paths
        );
    }
    for (loads, bridges) in [(10, 0), (11, 1)] {
        let source = format!(
            "global_prefetch_b8 v[0:1], off ; {}v_mov_b32 v0, 0",
            "ds_load_b32 v3, v2 ; ".repeat(loads)
        );
        assert_eq!(count("PrefetchBridgeSubstitution", source, "flat_prefetch"), bridges);
    }
}

#[test]
fn clauses_hold_only_independent_loads() {
    let [input, output] = sides(
        "+s_clause 0x1 ; global_load_b32 v1, v0, s[0:1] ; global_load_b32 v2, v0, s[0:1] ; global_load_b32 v0, v0, s[0:1]",
    );
    let mut module = module("gfx1100", &input);
    run(&mut module, "FormClauses").unwrap();
    assert_eq!(brief(&module), output);
}

#[test]
fn analyses_report_and_fail() {
    let outcome = |pass, source| run(&mut module("gfx1250", source), pass);
    assert!(
        outcome(
            "MemTokenConsistencyCheck",
            "ds_load_b32 v1, v0 // st.token:0 ; ds_load_b32 v2, v0 // st.token:1"
        )
        .is_ok()
    );
    assert_eq!(
        outcome(
            "MemTokenConsistencyCheck",
            "ds_load_b32 v1, v0 // st.token:0 ; ds_load_b32 v2, v0"
        )
        .unwrap_err()
        .line,
        Some(2)
    );
    assert!(outcome("HazardGapAnalysis", "v_rcp_f32 v0, v1 ; v_nop ; v_mov_b32 v2, v0").is_ok());
    assert!(outcome("HazardGapAnalysis", "v_rcp_f32 v0, v1 ; v_mov_b32 v2, v0").is_err());
    assert!(outcome("Gfx1250Hazard", "s_load_b64 s[0:1], s[0:1], 0").is_err());
    assert!(outcome("Gfx1250Hazard", "s_load_b32 s0, s[0:1], 0").is_ok());
    let mixed = "ds_load_b32 v1, v0 // st.token:0 ; ds_load_b32 v2, v0";
    assert!(outcome("BuildImplicitDependency", mixed).is_err());
    assert_eq!(
        outcome("AccumulateInstructionSize", "s_nop 0 ; s_mov_b32 s0, 1000").unwrap(),
        "STINKY_TOTAL_INST_BYTES = 12\n"
    );
    assert!(
        outcome("LoopRegionRemark", "top: ; s_nop 2 ; s_branch top")
            .unwrap()
            .contains("top: 2 instructions, 0 regions, 3 NOP cycles, 1 branches")
    );
    assert_eq!(outcome("LoopRegionRemark", "top: ; s_nop 2").unwrap(), "");
}

#[test]
fn dumps_show_the_region() {
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join(format!("dumps-{}", std::process::id()));
    std::fs::create_dir_all(&folder).unwrap();
    let settings = Settings { dump_directory: folder.clone(), ..Settings::default() };
    let mut module =
        module("gfx1250", "s_nop 0 ; a: ; ds_load_b32 v1, v0 // st.token:2 ; v_nop ; b:");
    module.restrict("a", &label("b")).unwrap();
    let mut report = String::new();
    for pass in ["AccumulateInstructionSizeDebug", "DumpStinkyModule", "DumpMemTokenIRStructure"] {
        module.run(&pass.parse().unwrap(), &settings, &mut report).unwrap();
    }
    assert!(report.contains("0x4  8 line 3: ds_load_b32") && !report.contains("s_nop"), "{report}");
    let read = |name| std::fs::read_to_string(folder.join(name)).unwrap();
    assert_eq!(read("dump_module.stir"), module.to_ir());
    let tokens = read("dump_memtoken_ir_structure.txt");
    assert!(
        tokens.contains("ds_load_b32 v1, v0 tokens [2]") && !tokens.contains("v_nop"),
        "{tokens}"
    );
    std::fs::remove_dir_all(folder).unwrap();
}

#[test]
fn unknown_names_get_a_suggestion() {
    let error = |text: &str| text.parse::<Invocation>().err().unwrap().message;
    assert!(error("RemoveWaitAlouPass").ends_with("did you mean 'RemoveWaitAluPass'?"));
    assert!(error("remove-wait-cnt=keepTenser").ends_with("did you mean 'keepTensor'?"));
}

#[test]
fn verification_catches_broken_passes() {
    let before = module(
        "gfx942",
        "ds_read_b32 v1, v0 ; s_waitcnt lgkmcnt(0) ; v_add_u32 v2, v1, v1 ; v_mov_b32 v1, 3",
    );
    let verdict = |damage: fn(&mut wavesmith_opt::Function)| {
        let mut after = before.clone();
        damage(&mut after.functions[0]);
        verify(&before, &after)
    };
    assert!(matches!(
        verdict(|_| {}).unwrap()[..],
        [(_, Verdict::Agrees { runs: 3, changed: 1.. })]
    ));
    assert!(verdict(|it| it.nodes.swap(2, 3)).unwrap_err().how.contains("of v2 was"));
    assert!(verdict(|it| it.remove(|at, _| at == 1)).unwrap_err().how.contains("missing-wait"));
}
