//! What each term of the blend, and the reranker, gain on validation, for a model that is already trained.
//!
//! `cargo bench --bench blend -- RUN [--hops N] [--ablate] [--save FILE]`. The run must have held out validation pairs
//! and not have been refitted. Its test pairs are not scored.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use mgcf_engine::cli::Flags;
use mgcf_engine::config::MAX_HOPS;
use mgcf_engine::metrics::EvalSet;
use mgcf_engine::model::Model;
use mgcf_engine::score::{Blend, FeatureGroup};
use mgcf_engine::score::{Scorer, Who};
use mgcf_engine::serve::device_for;
use mgcf_engine::train::Hardware;
use mgcf_engine::train::ranker::{Examples, choose, rerank};

const ABLATIONS: [&[&str]; 7] = [
    &["hop 4", "hop 3"],
    &["hop 4", "hop 3", "hop 2"],
    &["hop 4", "hop 3", "hop 2", "hop 1"],
    &["neighbours"],
    &["history"],
    &["length"],
    &["degree"],
];

#[derive(Parser)]
#[group(skip)]
struct Args {
    /// A run's folder, or a model file
    run: PathBuf,
    /// The degree of the filter
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=MAX_HOPS as i64))]
    hops: u8,
    /// Also fit the blend without each of its terms, and the reranker without each group of features
    #[arg(long)]
    ablate: bool,
    /// Write the model, with the score that validation chose, to this file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
    #[command(flatten)]
    hardware: Flags<Hardware>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    args.hardware.pool()?.install(|| run(&args))
}

fn run(args: &Args) -> Result<()> {
    let model = Model::load(&args.run)?;
    ensure!(model.config.valid_users > 0 && !model.config.refit, "the model must have unseen validation pairs");
    let (graph, hops, k) = (model.graph(), args.hops.into(), model.config.k);
    let eval_set = EvalSet::new(&model.valid, vec![&model.train], &model.train).sampled(model.config.valid_users);
    let device = device_for(args.hardware.device, &model, eval_set.users().len())?.0;
    let show_as = |name: &str, blend: Option<&Blend>, strangers: bool| {
        let (began, scorer) = (Instant::now(), Scorer::of_all(&device, &graph, blend)?);
        let scores = eval_set.score(&[k], |users, histories, k| {
            scorer.top_k(if strangers { Who::Histories(histories) } else { Who::Users(users) }, histories, k)
        })?;
        let (scores, seconds) = (scores.context("nobody was scored")?, began.elapsed().as_secs_f64());
        let [recall, ndcg] = ["recall", "ndcg"].map(|name| scores[&format!("{name}@{k}")]);
        let weights = blend.map(Blend::to_string).unwrap_or_default();
        println!("| {name:<30} | {recall:.4} | {ndcg:.4} | {seconds:5.2} | {weights} |");
        anyhow::Ok(())
    };
    let show = |name: &str, blend: Option<&Blend>| show_as(name, blend, false);

    let began = Instant::now();
    let choice = choose(&device, &graph, (hops, k), &eval_set, |_, _| Ok(()))?;
    println!("Chosen on {} users in {:.1} s\n", eval_set.users().len(), began.elapsed().as_secs_f64());
    println!("| {:<30} | Recall | NDCG   | Time  | Weights |\n|---|---|---|---|---|", "Score");
    if model.config.trains() {
        show("Learned alone", None)?;
    }
    show("Chosen", choice.blend.as_ref())?;
    if args.ablate {
        show("One hop alone", Some(&Blend::one_hop()))?;
        show("Fixed weights", Some(&Blend::fixed()))?;
        let examples = Examples::gather(&device, &graph, hops, &eval_set, &mut |_| Ok(()))?;
        for dropped in ABLATIONS {
            let name = format!("Without {}", dropped[dropped.len() - 1]);
            show(&if dropped.len() > 1 { name + " and later" } else { name }, Some(&examples.fit(dropped)?))?;
        }
    }
    let reranked = |dropped: &[FeatureGroup]| {
        let began = Instant::now();
        let choice = rerank(&device, &graph, (choice.clone(), k), &eval_set, dropped, |_, _| Ok(()))?;
        let scores = choice.valid.as_ref().context("nobody was scored")?;
        let [recall, ndcg] = ["recall", "ndcg"].map(|name| scores[&format!("{name}@{k}")]);
        let name = dropped.first().map_or("Reranked".into(), |group| format!("Reranked without {group:?}"));
        let kept = if choice.blend.as_ref().is_some_and(|blend| blend.reranker.is_some()) { "" } else { "declined" };
        println!("| {name:<30} | {recall:.4} | {ndcg:.4} | {:5.2} | {kept} |", began.elapsed().as_secs_f64());
        anyhow::Ok(choice.blend)
    };
    let blend = reranked(&[])?;
    if args.ablate {
        for group in [FeatureGroup::User, FeatureGroup::History, FeatureGroup::Candidates] {
            reranked(&[group])?;
        }
    }
    if args.ablate && !model.embeddings.history.is_empty() {
        show_as("Chosen, from histories", choice.blend.as_ref(), true)?;
        show_as("Reranked, from histories", blend.as_ref(), true)?;
    }
    args.save.iter().try_for_each(|file| Model { blend: blend.clone(), ..model.clone() }.save(file))
}
