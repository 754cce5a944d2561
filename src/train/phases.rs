//! The course of a run, from wherever its checkpoint left it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Error, Result};
use rayon::prelude::*;

use super::event::Reporter;
use super::init::WarmStart;
use super::{Checkpoints, Choice, Event, Phase, Progress, Summary, Trained, ranker};
use crate::backend::Device;
use crate::config::Config;
use crate::data::{Csr, Dataset, Report};
use crate::error::Interrupted;
use crate::fs::tensors::{Reader, Tensor};
use crate::metrics::EvalSet;
use crate::model::Model;
use crate::nn::PairLoss;
use crate::score::ranker::migrate::refit_hops;
use crate::score::{Blend, EmbeddedGraph, Embeddings, Past, Tables};
use crate::serve::Evaluator;

/// A run in progress.
pub struct Session<'a> {
    pub config: &'a Config,
    pub device: &'a Device,
    pub warm_start: Option<WarmStart>,
    pub own_loss: Option<Arc<dyn PairLoss>>,
    pub reporter: &'a Reporter,
    pub checkpoints: Option<&'a mut dyn Checkpoints>,
    /// The checkpoint that is being resumed, until a phase has taken its state.
    pub saved: Option<Reader>,
    pub progress: Progress,
    /// What the last training gave; empty during training.
    pub embeddings: Arc<Embeddings>,
    /// What the second stage is fitted with, from when it is made and while the final model can use the same.
    pub tables: Option<Arc<Tables>>,
    /// When the time in `progress.seconds` was last brought up to date.
    pub counted: Instant,
}

impl Session<'_> {
    /// Walks the phases that are left.
    pub fn walk(mut self, data: Dataset) -> Result<Trained> {
        let config = self.config;
        let seen = if data.evidence.rules.repeats { Vec::new() } else { vec![&data.train] };
        let fallback = config.second_stage.map(|_| self.graph(&data, &[&data.train]).past.fallback());
        let validation =
            EvalSet::new(&data.valid, seen, &data.train).with_fallback(fallback).sampled(config.valid_users);
        if let Some(file) = self.saved.take_if(|file| file.has("item_vectors")) {
            self.embeddings = Embeddings::read(&file, config, [data.users.len(), data.items.len()], true)?.into();
        }
        loop {
            self.progress.phase = match self.progress.phase {
                Phase::Train if config.trains() => {
                    // The tables need no embeddings, and the processor is free while a GPU trains.
                    let early = matches!(self.device, Device::Cuda(_)) && config.second_stage.is_some();
                    let (graph, mut tables) = (early.then(|| self.graph(&data, &[&data.train])), None);
                    let embeddings = rayon::in_place_scope(|scope| {
                        scope.spawn(|_| tables = graph.map(|graph| tables_of(&graph, None, &data)));
                        self.train(&data.train, Some(&validation))
                    });
                    (self.embeddings, self.tables) = (embeddings?.into(), tables.transpose()?);
                    Phase::FitRanker
                }
                Phase::Train => Phase::FitRanker,
                Phase::FitRanker => {
                    self.fit_ranker(&data, &validation).map_err(|error| self.save_if_interrupted(error))?;
                    if config.refit && config.trains() { Phase::Refit } else { Phase::Test }
                }
                Phase::Refit => {
                    self.reporter.tell(Event::Refitting { epochs: self.last_epoch() });
                    self.embeddings = self.train(&data.train.union(&data.valid), None)?.into();
                    Phase::Test
                }
                Phase::Test | Phase::Done => break,
            };
            self.begin_phase(&data)?;
        }
        let valid_popularity = validation.popularity(&[config.k])?;
        let (blend, tables) = self.settle(&data)?;
        let Dataset { users, items, train, valid, test, seen, evidence, report } = data;
        let inherited = self.warm_start.take().map(|start| start.inherited).unwrap_or_default();
        let (config, embeddings, epochs) =
            (config.clone(), self.embeddings.clone(), self.progress.chosen_epochs(config.k));
        let model = Model {
            config,
            embeddings,
            blend,
            users,
            items,
            train,
            valid,
            test,
            seen,
            inherited,
            evidence,
            tables,
            epochs,
        };
        let summary = self.test(&model, report).map_err(|error| self.save_if_interrupted(error))?;
        Ok(Trained { model, summary: Summary { valid_popularity, ..summary } })
    }

    /// The present embeddings with the first `parts` of the data, and no tables.
    fn graph(&self, data: &Dataset, parts: &[&Csr]) -> EmbeddedGraph {
        let pairs = Arc::new(parts[1..].iter().fold(parts[0].clone(), |all, part| all.union(part)));
        let past = Past::new(&data.evidence, parts, pairs.clone()).into();
        EmbeddedGraph { past, ..EmbeddedGraph::new(self.config.clone(), pairs, self.embeddings.clone()) }
    }

    /// Chooses the score, with embeddings that have not seen the validation pairs.
    fn fit_ranker(&mut self, data: &Dataset, validation: &EvalSet<'_>) -> Result<()> {
        let &mut Self { config, device, reporter, .. } = self;
        if config.second_stage.is_none() || self.progress.choice.is_some() {
            self.tables = None;
            return Ok(());
        }
        let mut graph = self.graph(data, &[&data.train]);
        let choice = if config.model.is_baseline() {
            let (blend, valid) = ranker::baseline(config.model, device, &graph, validation, true)?
                .map(|it| (it.blend, it.valid))
                .unzip();
            Choice { blend, valid: valid.flatten(), ..Choice::default() }
        } else {
            graph.tables = self.tables.take().map_or_else(|| tables_of(&graph, None, data), Ok)?;
            let earlier = self.warm_start.as_ref().and_then(|start| start.blend.as_ref());
            let choice = ranker::choose(device, &mut graph, validation, earlier, |done, lists| {
                reporter.ask(Event::Blending { done, lists })
            })?;
            self.tables = (!config.refit && config.trains()).then_some(graph.tables);
            choice
        };
        reporter.tell(Event::Blended(choice.clone().into()));
        self.progress.choice = Some(choice);
        Ok(())
    }

    /// The final model's blend, and its tables.
    fn settle(&mut self, data: &Dataset) -> Result<(Option<Blend>, Arc<Tables>)> {
        let (blend, kept) = (self.progress.choice.as_ref().and_then(|choice| choice.blend.clone()), self.tables.take());
        let Some(mut blend) = blend.clone().filter(|_| kept.is_none()) else {
            return Ok((blend, kept.unwrap_or_default()));
        };
        let mut graph = self.graph(data, &data.parts()[..1 + usize::from(self.config.refit)]);
        graph.tables = tables_of(&graph, Some(&blend), data)?;
        if self.progress.old_hops {
            blend = refit_hops(&graph, &blend)?;
        }
        Ok((Some(blend), graph.tables))
    }

    /// Scores the test pairs, as `evaluate` does, and sums up the run.
    fn test(&mut self, model: &Model, data: Report) -> Result<Summary> {
        let &mut Self { config, device, reporter, .. } = self;
        let proceed = |done, users| reporter.ask(Event::Testing { done, users });
        let Choice { valid, groups, sources, mut baselines, .. } = self.progress.choice.clone().unwrap_or_default();
        // A model keeps only the tables that its own blend reads.
        baselines.retain(|it| {
            ["near", "ease"].iter().all(|table| model.tables.get(table).is_some() || !it.blend.uses(&[table]))
        });
        let mut scores = None;
        if !model.test.is_empty() {
            let evaluator = Evaluator::new(model)?;
            scores = Some(evaluator.score_watched(device, &[config.k], |_, _| Ok(()), proceed)?);
            baselines.par_iter_mut().try_for_each(|baseline| {
                evaluator.score_blend(device, &[config.k], &baseline.blend).map(|scores| baseline.test = scores)
            })?;
        }

        self.count_time();
        let (progress, best) = (&self.progress, self.progress.best_epoch(config.k));
        let learned = best.and_then(|best| best.valid.clone());
        let blend = model.blend.clone();
        Ok(Summary {
            model: config.model,
            device: device.kind().into(),
            device_name: device.name().into(),
            threads: rayon::current_num_threads(),
            config: config.clone(),
            data,
            epochs: progress.epochs.clone(),
            refit_epochs: progress.refit_epochs.clone(),
            best_epoch: model.epochs,
            reranked: blend.as_ref().is_some_and(|blend| blend.reranker.is_some()),
            valid: valid.filter(|_| blend.is_some()).or(learned.clone()),
            valid_unblended: learned.filter(|_| blend.is_some()),
            valid_popularity: None,
            blend: blend.map(|blend| Blend { reranker: None, ..blend }),
            test: scores.as_ref().map(|scores| scores.test.clone()),
            test_popularity: scores.as_ref().map(|scores| scores.test_popularity.clone()),
            valid_groups: groups,
            test_groups: scores.as_ref().map(|scores| scores.test_groups.clone()).unwrap_or_default(),
            sources,
            baselines,
            updated: false,
            test_unblended: scores.and_then(|scores| scores.test_unblended),
            seconds: progress.seconds,
            checkpoint_seconds: progress.checkpoint_seconds,
        })
    }

    /// Writes a checkpoint between phases, if one is due and the new phase has work to do.
    fn begin_phase(&mut self, data: &Dataset) -> Result<()> {
        let has_work = match self.progress.phase {
            Phase::FitRanker => self.config.second_stage.is_some(),
            Phase::Test => !data.test.is_empty(),
            _ => true,
        };
        if self.progress.phase == Phase::Refit {
            self.embeddings = Arc::default();
        }
        if has_work && self.is_due(self.embeddings.ego.len()) { self.save_embeddings() } else { Ok(()) }
    }

    fn save_if_interrupted(&mut self, error: Error) -> Error {
        if error.is::<Interrupted>() { self.save_embeddings().err().unwrap_or(error) } else { error }
    }

    fn save_embeddings(&mut self) -> Result<()> {
        let (embeddings, config) = (self.embeddings.clone(), self.config);
        self.save(|| Ok(embeddings.tensors(config)))
    }

    /// Whether it is time for a checkpoint, which takes about four times the `values` of the ego embeddings.
    pub fn is_due(&self, values: usize) -> bool {
        self.checkpoints.as_ref().is_some_and(|checkpoints| checkpoints.is_due(16 * values))
    }

    /// Writes a checkpoint, if the run keeps them.
    pub fn save<'t>(&mut self, state: impl FnOnce() -> Result<Vec<Tensor<'t>>>) -> Result<()> {
        self.count_time();
        let Some(checkpoints) = &mut self.checkpoints else { return Ok(()) };
        checkpoints.save(&mut self.progress, state()?, self.counted)
    }

    /// Where temporary files go.
    pub fn folder(&self) -> PathBuf {
        self.checkpoints.as_ref().map_or_else(std::env::temp_dir, |checkpoints| checkpoints.folder())
    }

    fn count_time(&mut self) {
        self.progress.seconds += std::mem::replace(&mut self.counted, Instant::now()).elapsed().as_secs_f64();
    }
}

fn tables_of(graph: &EmbeddedGraph, blend: Option<&Blend>, data: &Dataset) -> Result<Arc<Tables>> {
    Tables::new(graph, blend, data.evidence.catalogue.as_ref().zip(Some(&data.items))).map(Arc::new)
}
