//! The end of a run: the model's arrays, the test score and the summary.

use std::borrow::Cow;

use anyhow::{Result, ensure};

use super::engine::{Engine, Part};
use super::session::Session;
use super::{Event, Interrupted, blending};
use crate::config::Config;
use crate::data::{Csr, Dataset};
use crate::rank::blend::{Blend, Choice};
use crate::rank::resident::{NotFinite, in_range};
use crate::rank::{Basis, Scorer, Task, Who};
use crate::store::Model;
use crate::summary::Summary;

/// Takes the model out of an engine that has trained on `pairs`, if it trains at all, and scores it on test.
pub fn conclude(mut session: Session<'_>, engine: Option<Box<dyn Engine>>, pairs: &Csr) -> Result<(Tables, Summary)> {
    let Session { config, data, device, .. } = session;
    let mut tables = engine.map(|engine| Tables::of(&session, engine, pairs)).transpose()?.unwrap_or_default();
    if session.progress.choice.is_none() {
        blending::settle(&mut session, &tables)?;
    }
    let Choice { blend, valid } = session.progress.choice.take().unwrap_or_default();
    let (task, ks) = (Task::new(&data.test, vec![&data.train, &data.valid], pairs), [config.k]);
    let mut test_with = |blend: Option<&Blend>| {
        let (scorer, mut done) = (Scorer::of_all(device, &tables.basis(config, pairs), blend)?, 0);
        task.score(&ks, |users, excluded, k| {
            ensure!((session.observer)(Event::Testing { done, users: task.users().len() }).is_continue(), Interrupted);
            done += users.len();
            scorer.top_k(Who::Users(users), excluded, k)
        })
    };
    let (test, blended) = (test_with(blend.as_ref())?, blend.is_some() && config.trains());
    let test_unblended = if blended { test_with(None)? } else { None };
    let (valid_popularity, test_popularity) = (session.validation.popularity(&ks)?, task.popularity(&ks)?);

    session.count_time();
    let (best, progress) = (session.best_epoch().cloned(), session.progress);
    let learned = best.as_ref().and_then(|best| best.valid.clone());
    let summary = Summary {
        model: config.model,
        device: device.kind().into(),
        device_name: device.name().into(),
        threads: rayon::current_num_threads(),
        config: config.clone(),
        data: data.report.clone(),
        best_epoch: best.as_ref().map_or(progress.epochs.len(), |best| best.epoch),
        epochs: progress.epochs,
        refit_epochs: progress.refit_epochs.unwrap_or_default(),
        blend: blend.clone().map(|blend| Blend { reranker: None, ..blend }),
        reranked: blend.as_ref().is_some_and(|blend| blend.reranker.is_some()),
        valid: valid.filter(|_| blend.is_some()).or(learned.clone()),
        test,
        valid_unblended: learned.filter(|_| blended),
        test_unblended,
        valid_popularity,
        test_popularity,
        seconds: progress.seconds,
        checkpoint_seconds: progress.checkpoint_seconds,
    };
    tables.blend = blend;
    Ok((tables, summary))
}

/// The arrays and the blend of a [`Model`].
#[derive(Default)]
pub struct Tables {
    blend: Option<Blend>,
    table: Vec<f32>,
    weights: Vec<f32>,
    users: Vec<f32>,
    items: Vec<f32>,
    history: Vec<f32>,
}

impl Tables {
    /// The best epoch's tables, or without validation the last one's.
    pub fn of(session: &Session<'_>, mut engine: Box<dyn Engine>, pairs: &Csr) -> Result<Self> {
        let (dim, stride) = (session.config.dim, session.config.layout().stride());
        engine.retire()?;
        let nodes: Vec<u32> = (0..(pairs.rows() + pairs.columns()) as u32).collect();
        let mut table = vec![0.0; nodes.len() * dim];
        engine.restore_best()?;
        for (&node, row) in engine.order().nodes.iter().zip(engine.read(Part::Values)?.chunks(stride)) {
            table[node as usize * dim..][..dim].copy_from_slice(&row[..dim]);
        }
        let weights = engine.weights(Part::Values)?;
        engine.propagate()?;

        let (user_nodes, item_nodes) = nodes.split_at(pairs.rows());
        let (users, items) = (engine.pool(user_nodes)?, engine.pool(item_nodes)?);
        ensure!(in_range(&users) && in_range(&items), NotFinite);
        Ok(Self { blend: None, table, weights, users, items, history: engine.history(item_nodes)? })
    }

    /// What scores are made from, if the tables were trained on `pairs`.
    pub fn basis<'a>(&'a self, config: &'a Config, pairs: &'a Csr) -> Basis<'a> {
        Basis { config, trained: Cow::Borrowed(pairs), users: &self.users, items: &self.items, history: &self.history }
    }

    pub fn into_model(self, config: Config, data: Dataset) -> Model {
        let Self { blend, table, weights, users: user_vectors, items: item_vectors, history: history_vectors } = self;
        let Dataset { users, items, train, valid, test, .. } = data;
        Model {
            config,
            blend,
            users,
            items,
            train,
            valid,
            test,
            table,
            weights,
            user_vectors,
            item_vectors,
            history_vectors,
        }
    }
}
