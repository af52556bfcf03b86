//! Unmodified HIP programs under `wavesmith run`, on two versions of ROCm.
//!
//! The `system` tests use the `hipcc` on the path. The `recent` ones are ignored unless asked for,
//! since they need the folder that `scripts/rocm-root` builds.

mod assembly;
mod bad_input;
mod checked;
mod gemm;
mod inspection;
mod programs;
mod soak;
mod toolchain;

use self::toolchain::Rocm;

/// Makes a test of each function for the ROCm that is named, or for both.
macro_rules! tests {
    (
        both: [$($module:ident::$test:ident,)*]
        system: [$($old_module:ident::$old_test:ident,)*]
        recent: [$($new_module:ident::$new_test:ident,)*]
    ) => {
        mod system {
            tests!(@system $($module::$test,)* $($old_module::$old_test,)*);
        }
        mod recent {
            tests!(@recent $($module::$test,)* $($new_module::$new_test,)*);
        }
    };
    (@system $($module:ident::$test:ident,)*) => {
        $(#[test]
        fn $test() {
            super::$module::$test(super::Rocm::System);
        })*
    };
    (@recent $($module:ident::$test:ident,)*) => {
        $(#[test]
        #[ignore = "needs scripts/rocm-root; .ci/run runs it"]
        fn $test() {
            super::$module::$test(super::Rocm::Recent);
        })*
    };
}

tests! {
    both: [
        gemm::generated_kernels_run_through_hip_module_load,
        programs::rocminfo_lists_the_gpus,
        programs::kernels_give_the_hosts_results,
        programs::wave64_kernels_give_the_hosts_results_on_rdna,
        programs::runtime_features_work,
        programs::textures_and_surfaces_work,
        programs::one_worker_thread_is_enough,
        programs::lockstep_hides_a_missing_barrier_and_dispatches_show_in_order,
        programs::the_gpu_comes_from_the_programs_code,
        programs::the_gpu_comes_from_a_librarys_code,
        programs::statistics_are_merged_over_child_processes,
        programs::memory_is_shared_between_gpus_and_processes,
        programs::hip_can_be_opened_privately_by_a_program_with_its_own_fault_handler,
        programs::the_runtime_can_be_told_to_take_the_gpu_for_another,
        programs::the_runtime_can_start_again_after_a_shutdown_or_a_reset,
        inspection::faults_and_traces_name_the_programs_own_lines,
        inspection::profiles_are_merged_over_child_processes,
        inspection::a_capture_has_what_pointers_lead_to_and_replays_without_rocm,
        inspection::poison_fills_every_allocation,
        inspection::correct_programs_pass_in_another_order,
        checked::mistakes_of_the_host_are_found_and_their_twins_are_not,
        checked::a_finding_names_the_argument_and_the_hosts_calls,
        checked::a_plain_fault_names_the_argument_and_its_allocation,
        checked::correct_programs_have_no_findings,
        soak::threads_allocate_launch_and_free_while_the_process_forks,
        soak::a_kill_in_mid_kernel_leaves_no_file,
        assembly::hipcc_output_assembles_and_runs,
        bad_input::a_wild_pointer_is_reported_with_its_lane,
        bad_input::host_memory_is_out_of_reach,
        bad_input::memory_that_is_gone_is_a_fault,
        bad_input::traps_and_garbage_are_reported,
        bad_input::a_script_cannot_hide_a_fault,
        bad_input::a_timeout_shows_where_the_waves_are,
        bad_input::a_run_without_kernels_fails_if_a_dispatch_is_required,
        bad_input::missing_code_is_named_with_the_targets_held,
        bad_input::a_damaged_program_gets_a_plain_error,
    ]
    system: [
        bad_input::a_runtime_that_does_not_know_the_gpu_is_named,
    ]
    recent: [
        programs::kernels_can_be_compiled_at_run_time,
        programs::gfx1250_code_runs_in_disguise,
        programs::gfx1250_modules_load_in_disguise,
        programs::rocprim_scans_and_sorts,
    ]
}
