//! A loss of one's own, and its gradient checker.

use mgcf_engine::config::{ModelKind, Settings};
use mgcf_engine::data::Source;
use mgcf_engine::nn::{PairLoss, check_gradient};
use mgcf_engine::train::{Hardware, Trainer};

use crate::support::Scratch;

/// BPR, with the gradient on the positive multiplied by this.
struct Bpr(f64);

impl PairLoss for Bpr {
    fn loss(
        &self,
        [user, positive, negative]: [&[f64]; 3],
        [on_user, on_positive, on_negative]: [&mut [f64]; 3],
    ) -> f64 {
        let margin: f64 = (0..user.len()).map(|n| user[n] * (negative[n] - positive[n])).sum();
        let slope = 1.0 / (1.0 + (-margin).exp());
        for n in 0..user.len() {
            on_user[n] = slope * (negative[n] - positive[n]);
            (on_positive[n], on_negative[n]) = (-self.0 * slope * user[n], slope * user[n]);
        }
        margin.exp().ln_1p()
    }
}

struct Flat;

impl PairLoss for Flat {
    fn loss(&self, _: [&[f64]; 3], _: [&mut [f64]; 3]) -> f64 {
        7.0
    }
}

fn trainer(model: ModelKind) -> Trainer {
    let precision = Some(mgcf_engine::config::Precision::F32);
    let settings = Settings { model, precision, dim: Some(40), epochs: Some(3), ..Settings::default() };
    let scratch = Scratch::with_log(200, 150, 4000);
    Trainer::new(Source::new(scratch.path("log.csv")).load().unwrap(), &settings, Hardware::default()).unwrap()
}

#[test]
fn the_checker_accepts_a_right_gradient_and_names_a_wrong_one() {
    check_gradient(&Bpr(1.0)).unwrap();
    for factor in [1.001, -1.0, f64::NAN] {
        let error = check_gradient(&Bpr(factor)).unwrap_err().to_string();
        assert!(error.contains("column 0 of the positive"), "{error}");
    }
    assert!(trainer(ModelKind::Mgcf).with_loss(Bpr(2.0)).is_err());
    assert!(trainer(ModelKind::Ngcf).with_loss(Bpr(1.0)).is_err_and(|error| error.to_string().contains("ngcf")));
}

#[test]
fn bpr_of_ones_own_trains_as_the_built_in_one_does() {
    for model in [ModelKind::Lightgcn, ModelKind::Gtn] {
        let [own, built_in] =
            [trainer(model).with_loss(Bpr(1.0)).unwrap(), trainer(model)].map(|run| run.train().unwrap());
        let near = |(a, b): (&f32, &f32)| (a - b).abs() < 1e-4;
        assert!(own.model.embeddings.ego.iter().zip(&built_in.model.embeddings.ego).all(near), "{model:?}");
    }
    let flat = trainer(ModelKind::Lightgcn).with_loss(Flat).unwrap().train().unwrap();
    assert_eq!(flat.summary.epochs[0].bpr, 7.0);
}
