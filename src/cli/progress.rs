//! Showing a run's progress: a bar on a terminal, and plain lines in a log.

use std::time::{Duration, Instant};

use crate::config::{Config, Optimizer, Stopping};
use crate::metrics::Metrics;
use crate::train::Choice;
use crate::train::Epoch;
use crate::train::Event;
use anyhow::Result;
use indicatif::{DecimalBytes, HumanCount, ProgressBar, ProgressStyle};

use super::note;

/// Ranking that takes longer than this is worth a line in a log.
const LONG: Duration = Duration::from_secs(30);

pub struct Progress {
    bar: ProgressBar,
    /// Whether a run starts by saying what was read.
    shows_data: bool,
    k: usize,
    validation: String,
    last_line: Instant,
}

/// The main settings, in one line.
pub fn settings(config: &Config) -> String {
    let Config { optimizer: Optimizer { batch, lr, .. }, l2, valid_users, .. } = config;
    let Stopping { epochs, patience, eval_every } = config.stopping;
    let (dim, layers, candidates) = (config.dim(), config.layers(), config.negatives.candidates());
    if !config.trains() {
        return format!("{}, without training", config.model.name());
    }
    let blend = if config.second_stage.is_some() { "; then a second stage" } else { "" };
    let end = match valid_users {
        0 => format!("{epochs} epochs"),
        _ => format!(
            "at most {epochs} epochs, validated every {eval_every} on {} users, patience {patience}",
            HumanCount(*valid_users as u64)
        ),
    };
    let negatives =
        if config.negatives.is_mixed() { format!("{candidates} candidates") } else { "uniform negatives".into() };
    let near =
        config.negatives.window().map(|window| format!(", mostly from the nearest {window} items")).unwrap_or_default();
    let contrast = config.info_nce().map(|term| format!(", InfoNCE at {}", term.weight)).unwrap_or_default();
    let model = config.model.name();
    format!(
        "{model}: dim {dim}, {layers} layers, batch {batch}, lr {lr}, l2 {l2}, {negatives}{near}{contrast}; {end}{blend}"
    )
}

/// Recall and NDCG.
pub fn headline(metrics: &Metrics, k: usize) -> String {
    format!("Recall@{k} {:.4}  NDCG@{k} {:.4}", metrics[&format!("recall@{k}")], metrics[&format!("ndcg@{k}")])
}

impl Progress {
    pub fn new() -> Result<Self> {
        let style = ProgressStyle::with_template("{wide_bar} {eta:>3} left  {msg}")?;
        Ok(Self {
            bar: ProgressBar::no_length().with_style(style),
            shows_data: true,
            k: 0,
            validation: String::new(),
            last_line: Instant::now(),
        })
    }

    /// For runs on data that has been described already.
    pub fn without_data(mut self) -> Self {
        self.shows_data = false;
        self
    }

    pub fn show(&mut self, event: Event) {
        match event {
            Event::Started { data, config, device, memory } => {
                self.k = config.k;
                if self.shows_data {
                    note(&data);
                }
                note(format_args!("Model    {}", settings(&config)));
                if config.valid_users < data.valid_users {
                    note("Note     validation uses a fixed sample of the users, so that it does not outweigh training");
                }
                note(format_args!("Device   {device}\nMemory   about {} beside the data", DecimalBytes(memory)));
                self.validation.clear();
                self.bar.reset();
            }
            Event::Refitting { epochs } => {
                self.line(format!("Training again on train plus validation, for {epochs} epochs"));
                self.validation.clear();
                self.bar.reset();
            }
            Event::Stepped { done, expected } => self.advance(done, expected),
            Event::Epoch(epoch) => self.end_epoch(&epoch),
            Event::Blending { done, lists } => {
                self.rank("fitting the second stage on validation", done, lists, "lists")
            }
            Event::Blended(choice) => {
                let Choice { blend, valid, sources, .. } = *choice;
                let evidence = if sources.is_empty() {
                    "fixed weights".into()
                } else {
                    Vec::from_iter(sources.into_keys()).join(", ")
                };
                let reranked = if blend.is_some_and(|blend| blend.reranker.is_some()) { "; reranked" } else { "" };
                let scores =
                    valid.as_ref().map(|valid| format!("; valid {}", headline(valid, self.k))).unwrap_or_default();
                self.line(format!("Score    {evidence}{reranked}{scores}"));
            }
            Event::Testing { done, users } => self.rank("scoring the test pairs", done, users, "users"),
        }
    }

    /// Takes the bar off the screen, until another run starts.
    pub fn clear(&self) {
        self.bar.set_message("");
        self.bar.finish_and_clear();
    }

    fn rank(&mut self, work: &'static str, done: usize, all: usize, unit: &str) {
        if done == 0 {
            self.bar.reset();
            self.bar.set_message(work);
        } else if self.bar.is_hidden() && self.last_line.elapsed() > LONG {
            self.line(format!("{work}: {done} of {all} {unit}"));
        }
        self.advance(done, all);
    }

    fn advance(&self, done: usize, all: usize) {
        let resumed = self.bar.position() == 0;
        self.bar.set_length(all as u64);
        self.bar.set_position(done as u64);
        if resumed {
            self.bar.reset_eta();
        }
    }

    fn end_epoch(&mut self, epoch: &Epoch) {
        let line = format!("epoch {:>3}  loss {:.4}", epoch.epoch, epoch.loss);
        let scores = epoch.valid.as_ref().map(|metrics| format!("  valid {}", headline(metrics, self.k)));
        if self.bar.is_hidden() {
            self.line(format!("{line}  {:.2} s{}", epoch.seconds, scores.as_deref().unwrap_or_default()));
        }
        self.validation = scores.unwrap_or(std::mem::take(&mut self.validation));
        self.bar.set_message(line + &self.validation);
    }

    fn line(&mut self, line: String) {
        self.bar.suspend(|| note(line));
        self.last_line = Instant::now();
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
