//! Rows that lie past 2³² elements. A small graph sits at the end of eight million users without pairs, and must
//! give what it gives alone. Only the pages in use are ever touched.

use anyhow::Result;
use mgcf_engine::backend::{
    Backend, Batch, Clock, Graph, Layers, Layout, Loss, Output, Parameter, Pooling, Precision, Propagate, Rows,
    SampleGradients, Skip, Units,
};
use mgcf_engine::data::Csr;

use crate::graphs::skewed;
use crate::support::scene::{Shape, encoded, inject, random_matrix, random_samples};

const USERS: usize = 20;
const ITEMS: usize = 12;

pub fn rows_past_four_billion_elements_are_right(backend: &impl Backend) -> Result<()> {
    // At mixed precision the table and its moments are the huge arrays, and in f32 the layers.
    for precision in [Precision::Mixed, Precision::F32] {
        let layout = Layout { dim: 512, precision };
        let alone = results(backend, layout, 0)?;
        assert!(alone.iter().all(|values| values.iter().any(|&value| value != 0.0)));
        assert!(alone == results(backend, layout, (1 << 32) / layout.stride())?);
    }
    Ok(())
}

/// What the operations that index by node give when `padding` users come first.
fn results<B: Backend>(backend: &B, layout: Layout, padding: usize) -> Result<Vec<Vec<f32>>> {
    let (small, shape) = (skewed(USERS as u32, ITEMS as u32, 1), Shape { layout, layers: 1, batch: 7, candidates: 5 });
    let (users, nodes) = (padding + USERS, padding + USERS + ITEMS);
    let pairs = Csr::from_pairs(users, ITEMS, small.pairs().map(|(user, item)| (user + padding as u32, item)));
    let mut graph = Graph::new(backend, users, ITEMS, pairs.len())?;
    graph.fill(backend, &pairs, layout)?;
    let mut rows = [Rows::new(backend, nodes, layout)?, Rows::new(backend, nodes, layout)?];
    backend.write(
        &mut rows[0].words,
        padding * layout.words(),
        &encoded(&random_matrix(1, USERS + ITEMS, layout.dim), layout),
    )?;

    let mut samples = random_samples(&small, shape);
    for sample in &mut samples {
        sample.candidates.iter_mut().chain([&mut sample.user, &mut sample.positive]).for_each(|node| *node += padding);
    }
    let (mut batch, mut active) = (Batch::new(backend, shape.batch, shape.candidates, 2)?, backend.zeros(users)?);
    inject(backend, &mut batch, &samples, users)?;
    backend.mark(&batch, &mut active)?;

    let mixed = layout.precision == Precision::Mixed;
    let mut table = Parameter::new(backend, if mixed { nodes * layout.stride() } else { 0 })?;
    let (clock, [input, layer]) = (backend.upload(&[Clock::start(0.1, 0.5)])?, &mut rows);
    // The second update reads what the first wrote.
    for _ in 0..2 {
        let output =
            if mixed { Output::Adam { table: &mut table, clock: &clock, layer } } else { Output::Layer(layer) };
        let skip = Skip::Outputs(&active);
        backend.propagate(Propagate { skip, ..Propagate::of(&graph, input, output) })?;
    }

    let layers = Layers::new(&graph, Pooling::Mean, &rows);
    let (mut pooled, mut units) = (backend.zeros((USERS + ITEMS) * layout.dim)?, Units::new(backend, ITEMS, layout)?);
    backend.pool(layers, &backend.upload(&(padding as u32..nodes as u32).collect::<Vec<_>>())?, &mut pooled)?;
    backend.normalize(layers, &mut units)?;
    let (mut winners, mut losses) = (backend.zeros(2 * shape.batch)?, backend.zeros(shape.batch)?);
    backend.select(layers, &batch, &mut winners)?;
    let gradients = &mut SampleGradients::new(backend, &batch, nodes, layout, Pooling::Mean)?;
    backend.loss(Loss {
        layers,
        batch: &batch,
        winners: &winners,
        l2: 0.1,
        rince: None,
        losses: &mut losses,
        gradients,
    })?;
    Ok(vec![
        backend.read(&pooled)?.to_vec(),
        backend.read(&units.inverse_norms)?.to_vec(),
        backend.read(&losses)?.concat(),
    ])
}
