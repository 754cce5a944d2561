//! The end of a run: the model's arrays, the test score and the summary.

use std::io::Read;

use anyhow::{Result, ensure};

use super::engine::{Engine, Part};
use super::session::Session;
use super::{Event, Interrupted};
use crate::config::Config;
use crate::data::{Csr, Dataset};
use crate::rank::resident::{NotFinite, in_range};
use crate::rank::{Ranker, Task, gather};
use crate::store::Model;
use crate::summary::Summary;

/// Takes the model out of an engine that has trained on `pairs`, and scores it on test.
pub fn conclude(mut session: Session<'_>, engine: Box<dyn Engine>, pairs: &Csr) -> Result<(Tables, Summary)> {
    let Session { config, data, device, .. } = session;
    let tables = Tables::of(&mut session, engine, pairs)?;
    let task = Task::new(&data.test, vec![&data.train, &data.valid], pairs);
    let ranker = Ranker::new(device, &tables.items, config.width(), &pairs.occupied_columns())?;
    let (mut done, ks) = (0, [config.k]);
    let test = task.score(&ks, |users, excluded, k| {
        ensure!((session.observer)(Event::Testing { done, users: task.users().len() }).is_continue(), Interrupted);
        done += users.len();
        ranker.top_k(&gather(&tables.users, config.width(), users), excluded, k)
    })?;
    let (valid_popularity, test_popularity) = (session.validation.popularity(&ks)?, task.popularity(&ks)?);

    session.count_time();
    let (best, progress) = (session.best_epoch().cloned(), session.progress);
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
        valid: best.and_then(|best| best.valid),
        test,
        valid_popularity,
        test_popularity,
        seconds: progress.seconds,
        checkpoint_seconds: progress.checkpoint_seconds,
    };
    Ok((tables, summary))
}

/// The arrays of a [`Model`].
pub struct Tables {
    table: Vec<f32>,
    weights: Vec<f32>,
    users: Vec<f32>,
    items: Vec<f32>,
    history: Vec<f32>,
}

impl Tables {
    /// The best epoch's tables, or without validation the last one's.
    fn of(session: &mut Session<'_>, mut engine: Box<dyn Engine>, pairs: &Csr) -> Result<Self> {
        let (dim, stride) = (session.config.dim, session.config.layout().stride());
        engine.retire()?;
        let nodes: Vec<u32> = (0..(pairs.rows() + pairs.columns()) as u32).collect();
        let mut table = vec![0.0; nodes.len() * dim];
        let mut unpack = |rows: &mut dyn Read| {
            let mut row = vec![0.0f32; stride];
            engine.order().nodes.iter().try_for_each(|&node| {
                rows.read_exact(bytemuck::cast_slice_mut(&mut row))?;
                table[node as usize * dim..][..dim].copy_from_slice(&row[..dim]);
                anyhow::Ok(())
            })
        };
        let weights = match session.best.take() {
            Some(mut best) => unpack(&mut best.table.reader()?).map(|()| best.weights)?,
            None => {
                unpack(&mut bytemuck::cast_slice::<f32, u8>(&engine.read(Part::Values)?))?;
                engine.weights(Part::Values)?
            }
        };
        engine.set_weights(Part::Values, &weights)?;
        engine.write(Part::Values, &|node, row| row.copy_from_slice(&table[node as usize * dim..][..dim]))?;
        engine.propagate()?;

        let (user_nodes, item_nodes) = nodes.split_at(pairs.rows());
        let (users, items) = (engine.pool(user_nodes)?, engine.pool(item_nodes)?);
        ensure!(in_range(&users) && in_range(&items), NotFinite);
        Ok(Self { table, weights, users, items, history: engine.history(item_nodes)? })
    }

    pub fn into_model(self, config: Config, data: Dataset) -> Model {
        let Self { table, weights, users: user_vectors, items: item_vectors, history: history_vectors } = self;
        let Dataset { users, items, train, valid, test, .. } = data;
        Model { config, users, items, train, valid, test, table, weights, user_vectors, item_vectors, history_vectors }
    }
}
