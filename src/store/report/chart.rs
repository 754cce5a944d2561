//! Line charts over epochs, as inline SVG.

use maud::{Markup, html};

/// The plot's edges in a 360 × 240 picture.
const LEFT: f64 = 54.0;
const RIGHT: f64 = 344.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 200.0;
/// More points than this would run together as dots.
const MOST_DOTS: usize = 40;

/// One line.
pub struct Series {
    pub name: &'static str,
    /// Epochs and values. A line that starts at epoch 0 is a level to compare with, and gets no dots.
    pub points: Vec<(usize, f64)>,
}

pub struct Chart {
    pub title: String,
    /// The last epoch.
    pub epochs: usize,
    /// The epoch to mark.
    pub best: Option<usize>,
    pub series: Vec<Series>,
}

impl Chart {
    pub fn render(mut self) -> Markup {
        self.series.iter_mut().for_each(|series| series.points.retain(|(_, value)| value.is_finite()));
        self.series.retain(|series| !series.points.is_empty());
        let values = self.series.iter().flat_map(|series| &series.points).map(|&(_, value)| value);
        let (low, high) = (values.clone().reduce(f64::min).unwrap_or(0.0), values.reduce(f64::max).unwrap_or(0.0));
        // A flat line gets some room above and below.
        let room = if high - low > high.abs() * 1e-6 { 0.0 } else { (high.abs() * 0.05).max(1e-3) };
        let across = Axis::new(0.0, self.epochs.max(1) as f64, 1.0, [LEFT, RIGHT]);
        let up = Axis::new(low - room, high + room, 0.0, [BOTTOM, TOP]);
        let place = |&(epoch, value): &(usize, f64)| (across.place(epoch as f64), up.place(value));
        html! {
            figure {
                figcaption { (self.title) }
                svg viewBox="0 0 360 240" role="img" aria-label=(self.title) {
                    @for (y, label) in up.ticks() {
                        line.grid x1=(LEFT) x2=(RIGHT) y1=(y) y2=(y) {}
                        text x=(LEFT - 6.0) y=(y) dy="4" text-anchor="end" { (label) }
                    }
                    @for (x, label) in across.ticks() { text x=(x) y=(BOTTOM + 16.0) text-anchor="middle" { (label) } }
                    text x=((LEFT + RIGHT) / 2.0) y=(BOTTOM + 34.0) text-anchor="middle" { "epoch" }
                    @if let Some(x) = self.best.map(|best| across.place(best as f64)) {
                        line.best x1=(x) x2=(x) y1=(TOP) y2=(BOTTOM) {}
                    }
                    @for (number, Series { points, .. }) in self.series.iter().enumerate() {
                        g class={ "series" (number) } {
                            polyline points={ @for (x, y) in points.iter().map(place) { (x) "," (y) " " } } {}
                            @if points.len() <= MOST_DOTS && points[0].0 > 0 {
                                @for point in points {
                                    circle cx=(place(point).0) cy=(place(point).1) r="2.5" {
                                        title { (format!("epoch {}: {:.4}", point.0, point.1)) }
                                    }
                                }
                            }
                        }
                    }
                }
                p.legend {
                    @for (number, series) in self.series.iter().enumerate() {
                        span class={ "series" (number) } { (series.name) }
                    }
                    @if let Some(best) = self.best { span.best { "best epoch: " (best) } }
                }
            }
        }
    }
}

/// A scale from `first × step` to `last × step`, with a tick at each step.
struct Axis {
    step: f64,
    first: i64,
    last: i64,
    ends: [f64; 2],
}

impl Axis {
    /// Spans `low` to `high` in a few steps of 1, 2 or 5 times a power of ten, none below `least_step`.
    fn new(low: f64, high: f64, least_step: f64, ends: [f64; 2]) -> Self {
        let rough = ((high - low) / 6.0).max(least_step);
        let power = 10f64.powf(rough.log10().floor());
        let step = power * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= rough).unwrap_or(10.0);
        Self { step, first: (low / step).floor() as i64, last: (high / step).ceil() as i64, ends }
    }

    /// Where a value lies in the picture, to a tenth of a unit.
    fn place(&self, value: f64) -> f64 {
        let share = (value / self.step - self.first as f64) / (self.last - self.first) as f64;
        ((self.ends[0] + share * (self.ends[1] - self.ends[0])) * 10.0).round() / 10.0
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let decimals = (-self.step.log10().floor()).max(0.0) as usize;
        let label =
            move |value: f64| if self.step < 1e6 { format!("{value:.decimals$}") } else { format!("{value:.1e}") };
        (self.first..=self.last).map(|n| n as f64 * self.step).map(move |value| (self.place(value), label(value)))
    }
}
