//! Line charts over epochs, time or a setting, as inline SVG.

use maud::{Markup, html};

/// The plot's edges in a 360 × 240 picture.
const LEFT: f64 = 54.0;
const RIGHT: f64 = 344.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 200.0;
/// More points than this would run together as dots.
const MOST_DOTS: usize = 40;
/// The lines that can be told apart by colour.
pub const COLOURS: usize = 8;

/// Lines of one colour, with one entry in the legend.
pub struct Series {
    pub name: String,
    /// Each line's places across and values. A line that starts at 0 is a level to compare with, and gets no dots.
    pub lines: Vec<Vec<(f64, f64)>>,
    pub dashed: bool,
}

/// What runs across a chart.
#[derive(Clone)]
pub enum Across {
    /// Epochs up to this one.
    Epochs(usize),
    /// Training time, up to the last point.
    Seconds,
    /// A setting, whose values lie at 1, 2 and so on.
    Values(String, Vec<String>),
}

pub struct Chart {
    pub title: String,
    pub across: Across,
    /// The epoch to mark.
    pub best: Option<usize>,
    pub series: Vec<Series>,
}

impl Chart {
    pub fn render(mut self) -> Markup {
        for Series { lines, .. } in &mut self.series {
            lines.iter_mut().for_each(|line| line.retain(|(_, value)| value.is_finite()));
            lines.retain(|line| !line.is_empty());
        }
        self.series.retain(|series| !series.lines.is_empty());
        let points = self.series.iter().flat_map(|series| series.lines.iter().flatten());
        let values = points.clone().map(|&(_, value)| value);
        let (low, high) = (values.clone().reduce(f64::min).unwrap_or(0.0), values.reduce(f64::max).unwrap_or(0.0));
        // A flat line gets some room above and below.
        let room = if high - low > high.abs() * 1e-6 { 0.0 } else { (high.abs() * 0.05).max(1e-3) };
        let (unit, end, least_step) = match &self.across {
            Across::Epochs(last) => ("epoch", *last.max(&1) as f64, 1.0),
            Across::Values(name, values) => (name.as_str(), values.len() as f64 + 1.0, 1.0),
            Across::Seconds => ("seconds of training", points.map(|&(x, _)| x).fold(1e-3, f64::max), 0.0),
        };
        let across = Axis::new(0.0, end, least_step, [LEFT, RIGHT]);
        let up = Axis::new(low - room, high + room, 0.0, [BOTTOM, TOP]);
        let place = |&(x, value): &(f64, f64)| (across.place(x), up.place(value));
        let crowded = self.series.iter().map(|series| series.lines.len()).sum::<usize>() > 3;
        let dotted = |line: &[(f64, f64)]| {
            line.len() <= if crowded && !matches!(self.across, Across::Values(..)) { 1 } else { MOST_DOTS }
                && line[0].0 > 0.0
        };
        let hint = |&(x, value): &(f64, f64)| match &self.across {
            Across::Values(name, values) => format!("{name} {}: {value:.4}", values[x as usize - 1]),
            Across::Epochs(_) => format!("epoch {x}: {value:.4}"),
            Across::Seconds => format!("{x:.2} s: {value:.4}"),
        };
        let ticks: Vec<_> = match &self.across {
            Across::Values(_, values) => {
                let ticks = (1..).map(|at| across.place(at.into())).zip(values.iter().cloned());
                ticks.step_by(values.len().div_ceil(8).max(1)).collect()
            }
            _ => across.ticks().collect(),
        };
        html! {
            figure {
                figcaption { (self.title) }
                svg viewBox="0 0 360 240" role="img" aria-label=(self.title) {
                    @for (y, label) in up.ticks() {
                        line.grid x1=(LEFT) x2=(RIGHT) y1=(y) y2=(y) {}
                        text x=(LEFT - 6.0) y=(y) dy="4" text-anchor="end" { (label) }
                    }
                    @for (x, label) in ticks { text x=(x) y=(BOTTOM + 16.0) text-anchor="middle" { (label) } }
                    text x=((LEFT + RIGHT) / 2.0) y=(BOTTOM + 34.0) text-anchor="middle" { (unit) }
                    @if let Some(x) = self.best.map(|best| across.place(best as f64)) {
                        line.best x1=(x) x2=(x) y1=(TOP) y2=(BOTTOM) {}
                    }
                    @for (number, Series { lines, dashed, .. }) in self.series.iter().enumerate() {
                        g.{ "series" (number) }.dashed[*dashed] {
                            @for points in lines {
                                polyline points={ @for (x, y) in points.iter().map(place) { (x) "," (y) " " } } {}
                                @for point in points.iter().filter(|_| dotted(points)) {
                                    circle cx=(place(point).0) cy=(place(point).1) r="2.5" { title { (hint(point)) } }
                                }
                            }
                        }
                    }
                }
                p.legend {
                    @for (number, series) in self.series.iter().enumerate() {
                        span.{ "series" (number) }.dashed[series.dashed] { (series.name) }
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
