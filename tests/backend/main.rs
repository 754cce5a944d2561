//! Both back ends against the f64 reference. One body serves every device.
//!
//! The `cuda` tests are ignored by default, since they need a driver: `scripts/test` runs them on the stand-in
//! driver, and `scripts/gpu-check` on a GPU. They skip the self-test, so that each fault shows in its own test.

mod baselines;
mod blend;
mod golden;
mod graphs;
mod huge;
mod models;
mod operations;
mod ranking;
mod rerank;
mod steps;
#[path = "../support/mod.rs"]
mod support;

use anyhow::Result;
use mgcf_engine::backend::Device;
use mgcf_engine::backend::cpu::Cpu;
use mgcf_engine::backend::cuda::{Build, Cuda};

macro_rules! on_every_device {
    ($($module:ident :: $test:ident),* $(,)?) => {
        mod cpu {
            $(#[test]
            fn $test() -> anyhow::Result<()> {
                super::Cpu::all().iter().try_for_each(super::$module::$test)
            })*
        }
        mod cuda {
            $(#[test]
            #[ignore = "needs a CUDA driver"]
            fn $test() -> anyhow::Result<()> {
                super::$module::$test(&super::Cuda::open_untested(0)?)
            })*
        }
    };
}

on_every_device!(
    operations::propagation_matches_in_every_form,
    operations::a_graph_can_be_refilled_in_place,
    operations::sampling_draws_the_specified_unseen_items,
    operations::selection_picks_the_best_mixed_candidate,
    operations::the_first_candidate_wins_a_tie,
    operations::losses_and_their_gradients_match,
    operations::pooling_and_normalising_match,
    operations::dense_layers_and_dropout_match,
    operations::contrast_matches_in_groups_of_any_size,
    operations::grouping_is_a_stable_sort,
    operations::adam_and_the_clock_match,
    operations::a_sweep_reads_every_word,
    ranking::top_k_matches_a_full_sort,
    ranking::the_lower_item_wins_a_tie,
    ranking::vectors_that_are_not_finite_are_refused,
    steps::the_whole_gradient_passes_finite_differences,
    steps::mixed_precision_stays_near_f32,
    steps::an_epoch_visits_each_pair_once,
    steps::replayed_steps_equal_plain_ones_bit_for_bit,
    golden::three_steps_match_the_golden_file,
    baselines::each_baseline_passes_finite_differences,
    baselines::each_baseline_matches_its_golden_file,
    baselines::each_baseline_has_the_vectors_of_its_equations,
    baselines::each_baseline_replays_bit_for_bit,
    baselines::unclipped_gtn_is_a_lazy_walk,
);

#[test]
fn no_kernel_spills_on_any_architecture() {
    let log = include_str!(concat!(env!("OUT_DIR"), "/ptxas.log"));
    let frames: Vec<_> = log.lines().filter(|line| line.contains("stack frame")).map(str::trim).collect();
    assert!(
        Build::of_this_binary().is_some() && !frames.is_empty(),
        "this test needs nvcc, which scripts/test fetches"
    );
    assert_eq!(frames.len(), log.matches("Compiling entry function").count());
    assert!(
        frames.iter().all(|&frame| frame == "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"),
        "{log}"
    );
}

#[test]
fn screening_changes_no_list() -> Result<()> {
    Cpu::all().into_iter().try_for_each(|cpu| ranking::screening_changes_no_list(&Device::Cpu(cpu)))
}

#[test]
#[ignore = "needs a CUDA driver"]
fn cuda_ranks_exactly_as_the_cpu_does() -> Result<()> {
    ranking::screening_changes_no_list(&Device::Cuda(Cuda::open_untested(0)?))?;
    ranking::two_devices_agree_bit_for_bit([Device::Cuda(Cuda::open_untested(0)?), Device::Cpu(Cpu::new()?)])
}

#[test]
#[ignore = "maps 60 GB of address space"]
fn huge_offsets_are_right_on_the_cpu() -> Result<()> {
    huge::rows_past_four_billion_elements_are_right(&Cpu::new()?)
}

#[test]
#[ignore = "needs a GPU with 64 GB, or the stand-in driver with STAND_IN_EDGE_BLOCKS"]
fn huge_offsets_are_right_on_the_gpu() -> Result<()> {
    huge::rows_past_four_billion_elements_are_right(&Cuda::open_untested(0)?)
}
