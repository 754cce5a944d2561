//! InfoNCE within groups.

use mgcf_engine::backend::{Backend, Contrast, Rows, Side};

use super::super::assert_close;
use super::super::reference::{self, Matrix, add, dot};
use super::super::scene::{Scene, random_matrix};
use super::{Checked, checked};

const WEIGHT: f64 = 0.3;
const TEMPERATURE: f64 = 0.2;

/// The users of one view against the items of another, as the second of two terms.
pub fn contrast<'a, B: Backend>(scene: &'a Scene<'a, B>, group: usize, rince: Option<[f64; 2]>) -> Checked<'a> {
    let (backend, layout, nodes, size) = (scene.backend, scene.shape.layout, scene.graph.nodes(), scene.shape.batch);
    let unit = |row: &Vec<f64>| reference::scaled(1.0 / reference::norm(row), row);
    let [left, right] =
        [40, 41].map(|seed| scene.upload(&random_matrix(seed, nodes, layout.dim).iter().map(unit).collect()));
    let directions = [left?, right?];
    let (left, right) = (scene.download(&directions[0])?, scene.download(&directions[1])?);

    let (mut expected, mut on_left, mut on_right) = (Vec::new(), Matrix::new(), vec![vec![0.0; layout.dim]; nodes]);
    let scale = WEIGHT / TEMPERATURE / size as f64;
    for samples in scene.samples.chunks(group) {
        let others: std::collections::BTreeSet<_> = samples.iter().map(|sample| sample.positive).collect();
        for sample in samples {
            let (user, positive) = (&left[sample.user], &right[sample.positive]);
            let powers: Vec<_> = others.iter().map(|&other| (dot(user, &right[other]) / TEMPERATURE).exp()).collect();
            let total: f64 = powers.iter().sum();
            let own = dot(user, positive) / TEMPERATURE;
            let (all, alone) = rince.map_or((1.0, 1.0), |[q, lambda]| ((lambda * total).powf(q), (q * own).exp()));
            expected.push(1.0 + rince.map_or(total.ln() - own, |[q, _]| (all - alone) / q));
            let mut pull = vec![0.0; layout.dim];
            for (&other, power) in others.iter().zip(powers) {
                let slope = scale * (all * power / total - alone * f64::from(other == sample.positive));
                add(&mut pull, slope, &right[other]);
                add(&mut on_right[other], slope, user);
            }
            on_left.push(pull);
        }
    }

    let buffers = (
        backend.upload(&vec![[1.0; 3]; size])?,
        Rows::new(backend, 4 * size, layout)?,
        backend.zeros(4 * size)?,
        backend.zeros(2 * size)?,
    );
    let run = move |(losses, pulls, targets, scratch): &mut (_, _, _, _)| {
        let sides = [0, 1].map(|n| Side {
            directions: &directions[n],
            member: n,
            first_node: n * scene.graph.users,
            first_key: n * nodes,
        });
        let (batch, weight, temperature) = (&scene.batch, WEIGHT as f32, TEMPERATURE as f32);
        backend.contrast(Contrast {
            batch,
            sides,
            group,
            weight,
            temperature,
            rince: rince.map(|both| both.map(|value| value as f32)),
            losses,
            pulls,
            targets,
            first: 2 * size,
            scratch,
        })
    };
    checked(buffers, run, |(losses, pulls, targets, _)| {
        let what = format!("contrast in groups of {group} at {:?}", scene.shape);
        let losses: Vec<_> = backend.read(losses)?.iter().map(|terms| f64::from(terms[2])).collect();
        assert_close(&what, &losses, &expected, Scene::<B>::SUMMING);
        let keys = scene
            .samples
            .iter()
            .map(|sample| sample.user)
            .chain(scene.samples.iter().map(|sample| nodes + sample.positive));
        assert!(backend.read(targets)?[2 * size..].iter().map(|&key| key as usize).eq(keys), "{what}: targets");
        let (pulls, mut by_node) = (scene.download(pulls)?, vec![vec![0.0; layout.dim]; nodes]);
        scene
            .samples
            .iter()
            .zip(&pulls[3 * size..])
            .for_each(|(sample, row)| add(&mut by_node[sample.positive], 1.0, row));
        // The two parts of a pull have size `scale` and can cancel, so that is the size that errors are measured by.
        let with_scale = |rows: &[Vec<f64>]| [rows.concat(), vec![scale]].concat();
        assert_close(&what, &with_scale(&pulls[2 * size..3 * size]), &with_scale(&on_left), scene.rounding());
        // A node sums several rounded rows.
        assert_close(&what, &with_scale(&by_node), &with_scale(&on_right), 8.0 * scene.rounding());
        Ok(())
    })
}
