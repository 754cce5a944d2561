//! Trains MixGCF with a loss of one's own, as `docs/own-loss.md` explains.
//!
//!     cargo run --release --example own_loss -- DATA

use anyhow::{Context, Result};
use mgcf_engine::config::{ModelKind, Settings};
use mgcf_engine::data::Source;
use mgcf_engine::nn::{PairLoss, check_gradient};
use mgcf_engine::train::{Hardware, Trainer};

/// max(0, margin + ⟨user, negative − positive⟩)².
struct SquaredHinge {
    margin: f64,
}

impl PairLoss for SquaredHinge {
    fn loss(
        &self,
        [user, positive, negative]: [&[f64]; 3],
        [on_user, on_positive, on_negative]: [&mut [f64]; 3],
    ) -> f64 {
        let gap: f64 = (0..user.len()).map(|n| user[n] * (negative[n] - positive[n])).sum();
        let excess = (self.margin + gap).max(0.0);
        for n in 0..user.len() {
            on_user[n] = 2.0 * excess * (negative[n] - positive[n]);
            on_positive[n] = -2.0 * excess * user[n];
            on_negative[n] = 2.0 * excess * user[n];
        }
        excess * excess
    }
}

fn main() -> Result<()> {
    let loss = SquaredHinge { margin: 1.0 };
    check_gradient(&loss)?;

    let data = Source::new(std::env::args().nth(1).unwrap_or("demo".into())).load()?;
    let settings = Settings { model: ModelKind::Mixgcf, ..Settings::default() };
    let trainer = || Trainer::new(data.clone(), &settings, Hardware::default());
    for (name, trainer) in [("BPR", trainer()?), ("Squared hinge", trainer()?.with_loss(loss)?)] {
        let valid = trainer.train()?.summary.valid.context("the data has no validation pairs")?;
        println!("{name}: validation Recall@20 {:.4}", valid["recall@20"]);
    }
    Ok(())
}
