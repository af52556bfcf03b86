//! The list of passes.

use super::*;

macro_rules! passes {
    ($($name:ident [$arguments:literal $(; $ignores:literal)?] $run:expr, $summary:literal;)*) => {
        &[$(Pass {
            name: stringify!($name),
            summary: $summary,
            arguments: $arguments,
            ignores: concat!($($ignores)?),
            run: $run,
        },)*]
    };
}

/// Upstream builds graphs, chains and SSA form as passes. Ours are worked out where they are used.
fn plumbing(_: &mut Function, _: &mut Context) -> Result<()> {
    Ok(())
}

/// Every pass.
#[rustfmt::skip]
pub static PASSES: &[Pass] = passes! {
    RemoveWaitAlu [""] remove::wait_alu, "Removes s_wait_alu, except hold_cnt, and switches of expert scheduling";
    RemoveDelayAlu [""] remove::delays, "Removes s_delay_alu";
    StinkyRemoveNop ["vNopOnly"] remove::nops, "Removes s_nop and v_nop";
    StinkyRemoveWaitCnt ["keepTensor removeXcnt removeKmcnt all"] remove::waits, "Removes waits for loads, LDS and transfers";
    RemoveInstruction ["*"] remove::named, "Removes every instruction with the given mnemonics";
    RemoveDscnt ["threshold"] remove::old_lds_waits, "Removes LDS waits in loops that the timing model deems met (unsafe)";

    StinkyWaitCntInsertion [""; "enableLoopCarriedTokenDeps mergeWaitsInWmmaRuns"] waits::counters, "Inserts the weakest waits for memory";
    InsertWaitAlu [""; "enableESM2TrackValuVsrc sharedOrderCountFollowers xdlCountFromNextWmma assumeInOrderVaVdstAcrossPipes noTrackValuVsrc waitHide"] waits::expert, "Turns on expert scheduling, and inserts the s_wait_alu that it needs";
    Gfx1250Hazard ["profile"] waits::replay, "Inserts s_wait_xcnt where a replay would read changed registers";
    InsertCoexecHazard [""] |function, _| hazards::insert(function), "Inserts the NOPs and other fillers that any hazard needs";
    InsertDelayAlu [""] |function, _| delays::insert(function), "Inserts s_delay_alu hints";
    InsertVgprMsb [""] |function, context| banks::lower(function, context.settings), "Inserts s_set_vgpr_msb";
    RaiseVgprMsb [""] |function, _| banks::raise(function), "Removes s_set_vgpr_msb, and gives VGPRs their full numbers";
    SetMatrixReuse [""] matrix_reuse::run, "Marks matrix operands that the next WMMA uses again";
    FormClauses [""] |function, _| clauses::form(function), "Puts s_clause in front of runs of loads";
    InsertInitialUnclausedVmem [""] prefetch::prologue, "Starts a kernel with a prefetch outside any clause";
    SwInstructionPrefetchRelStatic [""] prefetch::in_layout_order, "Prefetches long code, every 4 KiB";
    SwInstructionPrefetchRelDynamic [""] prefetch::along_paths, "Prefetches long code, also after jumps past a prefetch";
    InsertClusterBarrier ["waveIdx"; "streamKMulticast pgr producerDrain"] barriers::cluster, "Synchronises the cluster before tensor loads";
    TDMLoadWaveSync [""] barriers::between_tensor_loads, "Puts a barrier between urgent and deferrable tensor loads";

    StinkyDAGScheduler [""] |function, _| { schedule::run(function); Ok(()) }, "Reorders instructions to hide latencies";
    StinkyMergeBarrier [""] barriers::merge, "Fuses nearby barriers in loops whose tokens differ";
    WaitAwareScheduleRepair ["kSlotsToMovePastAnchor"] sink::past_waits, "Moves ALU work behind a wait and its matrix instruction";
    EpilogueStoreSink [""; "noStoreGroup noGuard"] sink::stores, "Moves buffer stores behind up to ten VALUs";
    PrefetchBridgeSubstitution [""] prefetch::bridge, "Makes a group's last prefetch a flat one, where that saves a wait";
    RegionClone [""] region_clone::run, "Peels the start of label_LoopBeginL, with 0 for the accumulators (assumes that they are 0)";
    DeadCodeElimination [""] |function, _| { dead_code::remove(function, |_| true); Ok(()) }, "Removes results that are overwritten unread";
    RedundantMovElimination [""] |function, _| { moves::remove_repeated(function); Ok(()) }, "Removes moves that repeat an earlier one";
    AsmMovePropagation [""] |function, _| { moves::propagate(function); Ok(()) }, "Reads the sources of moves instead of their copies";
    PeepholeOptimization [""] peephole::run, "Folds the constants of chained float operations (changes rounding)";
    RegisterAllocation ["shadow apply force classes pinReg report emitRegisterMap"; "allocator regionEnd unbankable quadrant rules noRule noRules ruleAudit emitSymbolBreadcrumbs dumpBlocks noVerify"] registers::run, "Renumbers values so that those whose lives do not overlap share a register";

    StinkyUnreachableBlockElim [""] remove::unreachable, "Removes code that nothing leads to";
    StinkyBuildImplicitDependency [""] inspect::show_tokens, "Checks tokens, and shows them as registers in the IR";
    MemTokenConsistencyCheck [""] inspect::check_tokens, "Fails if a block has LDS accesses with and without tokens";
    StinkyIRVerifier [""] inspect::check_operands, "Fails if no encoding has an instruction's operands";
    HazardGapAnalysis ["verbose"] inspect::check_gaps, "Fails if a wait or a hazard's gap is missing";
    LoopRegionRemark [""] inspect::loops, "Reports each loop's instructions, regions, NOPs, branches and cycles";
    AccumulateInstructionSize [""] inspect::size, "Reports the bytes of code";
    AccumulateInstructionSizeDebug [""] inspect::sizes, "Reports the bytes of each instruction";
    DumpStinkyModule ["stdout"; "ssaForm ssaLive"] inspect::dump, "Writes dump_module.stir";
    DumpMemTokenIRStructure [""] inspect::dump_tokens, "Writes dump_memtoken_ir_structure.txt";

    CFGBuilder [""] plumbing, "Accepted; not needed";
    FlattenCFG [""] plumbing, "Accepted; not needed";
    LongBranchLowering [""] plumbing, "Accepted; not needed";
    BuildUseDefChain [""; "includePseudo noClearExisting"] plumbing, "Accepted; not needed";
    RemoveDefUseAnalysis [""] plumbing, "Accepted; not needed";
    LiftAsmRegistersToSSA [""; "classes strictLiveIns noVerify"] plumbing, "Accepted; not needed";
    TieExecMaskedWrites [""] plumbing, "Accepted; not needed";
};
