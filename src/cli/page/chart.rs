//! A chart as SVG, drawn by `plotters`, with the values that show on hover.

use std::ops::Range;

use maud::{Markup, PreEscaped, html};
use plotters::prelude::*;

use crate::jobs::inspect::wording::{cut, short};

const HOVER_WIDTH: i32 = 8;
/// A greater magnitude is drawn as this.
const LARGEST: f64 = 1e30;
/// `style.css` replaces these and each [`Role`]'s.
const AXIS: RGBColor = RGBColor(0, 0, 0x10);
const GRID: RGBColor = RGBColor(0, 0, 0x11);

/// What a series is for, which gives it its colour.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Raw,
    Main,
    Second,
    Mark,
    Wrong,
}

struct Series {
    name: &'static str,
    role: Role,
    is_line: bool,
    /// Finite, and from left to right.
    points: Vec<(f64, f64)>,
}

pub struct Chart {
    title: String,
    axes: [&'static str; 2],
    size: (u32, u32),
    series: Vec<Series>,
}

impl Chart {
    pub fn new(title: &str, axes: [&'static str; 2]) -> Self {
        Self {
            title: cut(title, 200),
            axes,
            size: (380, 220),
            series: Vec::new(),
        }
    }

    pub fn wide(self) -> Self {
        Self {
            size: (540, 270),
            ..self
        }
    }

    pub fn line(
        self,
        name: &'static str,
        role: Role,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> Self {
        self.with(name, role, true, points)
    }

    pub fn dots(
        self,
        name: &'static str,
        role: Role,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> Self {
        self.with(name, role, false, points)
    }

    fn with(
        mut self,
        name: &'static str,
        role: Role,
        is_line: bool,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> Self {
        let finite = points
            .into_iter()
            .filter(|(x, y)| x.is_finite() && y.is_finite());
        let mut points: Vec<_> = finite
            .map(|(x, y)| (x.clamp(-LARGEST, LARGEST), y.clamp(-LARGEST, LARGEST)))
            .collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.series.extend((!points.is_empty()).then_some(Series {
            name,
            role,
            is_line: is_line && points.len() > 1,
            points,
        }));
        self
    }

    /// Nothing, if there is no point.
    pub fn render(&self) -> Markup {
        let mut drawing = String::new();
        let Some(hovers) = self.draw(&mut drawing) else {
            return html! {};
        };
        let (width, height) = self.size;
        html! {
            figure {
                figcaption {
                    (self.title)
                    @for series in self.series.iter().filter(|_| self.series.len() > 1) { " " span class={ "key s" (series.role as u8) } { (series.name) } }
                }
                svg viewBox={ "0 0 " (width) " " (height) } role="img" aria-label=(self.title) {
                    // It holds no text but our own labels and numbers.
                    (PreEscaped(drawing))
                    @for (left, text) in hovers {
                        g.hover { rect x=(left) y="20" width=(HOVER_WIDTH) height=(height - 60) {} text x="2" y="14" { (text) } }
                    }
                }
            }
        }
    }

    /// Returns the left edge and the text of each strip that has a point.
    fn draw(&self, drawing: &mut String) -> Option<Vec<(i32, String)>> {
        let points = || self.series.iter().flat_map(|series| &series.points);
        let (xs, ys) = (
            span(points().map(|point| point.0))?,
            span(points().map(|point| point.1))?,
        );
        let is_logarithmic = ys.start > 0.0
            && ys.end > 1e4 * ys.start
            && points().all(|point| point.1 > 0.0)
            && self.axes[1] == "value";
        let height = |y: f64| if is_logarithmic { y.log10() } else { y };
        let area = SVGBackend::with_string(drawing, self.size).into_drawing_area();
        let mut builder = ChartBuilder::on(&area);
        builder
            .margin_top(20)
            .margin_right(22)
            .x_label_area_size(40)
            .y_label_area_size(70);
        let mut chart = builder
            .build_cartesian_2d(
                padded(xs, 0.01),
                padded(height(ys.start)..height(ys.end), 0.05),
            )
            .ok()?;
        let x_label = |x: &f64| tick(*x);
        let y_label = |y: &f64| match *y {
            y if is_logarithmic => tick(10f64.powf(y)),
            // The ticks are sums, which miss zero by a rounding error.
            y if y.abs() < 1e-12 * (ys.end - ys.start) => tick(0.0),
            y => tick(y),
        };
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(self.axes[0])
            .y_desc(if is_logarithmic {
                "value, logarithmic"
            } else {
                self.axes[1]
            })
            .x_labels(6)
            .y_labels(6)
            .max_light_lines(0);
        mesh.x_label_formatter(&x_label)
            .y_label_formatter(&y_label)
            .label_style(("sans-serif", 15))
            .axis_style(AXIS)
            .bold_line_style(GRID)
            .draw()
            .ok()?;

        let mut strips: std::collections::BTreeMap<i32, String> = Default::default();
        for series in &self.series {
            let column = |point: &(f64, f64)| chart.backend_coord(&(point.0, height(point.1))).0;
            for strip in series
                .points
                .chunk_by(|a, b| column(a) / HOVER_WIDTH == column(b) / HOVER_WIDTH)
            {
                let (values, last) = (
                    span(strip.iter().map(|point| point.1))?,
                    strip[strip.len() - 1],
                );
                let text = strips
                    .entry(column(&last) / HOVER_WIDTH * HOVER_WIDTH)
                    .or_insert_with(|| format!("{} {}", self.axes[0], tick(last.0)));
                *text += &match series.role {
                    Role::Raw if values.start < values.end => format!(
                        " · {} {} to {}",
                        series.name,
                        short(values.start),
                        short(values.end)
                    ),
                    _ => format!(" · {} {}", series.name, short(last.1)),
                };
            }
            let kept: Vec<_> = series
                .points
                .chunk_by(|a, b| column(a) == column(b))
                .flat_map(extremes)
                .map(|(x, y)| (x, height(y)))
                .collect();
            let colour = RGBColor(0, 0, series.role as u8);
            if series.is_line {
                chart
                    .draw_series(LineSeries::new(
                        kept,
                        colour.stroke_width(if series.role == Role::Raw { 1 } else { 2 }),
                    ))
                    .ok()?;
            } else {
                let radius = if series.role == Role::Wrong {
                    5
                } else if kept.len() > 60 {
                    2
                } else {
                    3
                };
                chart
                    .draw_series(
                        kept.into_iter()
                            .map(|point| Circle::new(point, radius, colour.filled())),
                    )
                    .ok()?;
            }
        }
        area.present().ok()?;
        Some(strips.into_iter().collect())
    }
}

/// The lowest and the highest of the points in one column of pixels, in their order, so that no spike is lost.
fn extremes(points: &[(f64, f64)]) -> impl Iterator<Item = (f64, f64)> {
    let by_value = |a: &usize, b: &usize| points[*a].1.total_cmp(&points[*b].1);
    let ends = [
        (0..points.len()).min_by(by_value),
        (0..points.len()).max_by(by_value),
    ];
    std::collections::BTreeSet::from_iter(ends.into_iter().flatten())
        .into_iter()
        .map(|place| points[place])
}

fn span(values: impl Iterator<Item = f64>) -> Option<Range<f64>> {
    values
        .map(|value| value..value)
        .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
}

/// An axis needs some length, even for one value.
fn padded(range: Range<f64>, share: f64) -> Range<f64> {
    let magnitude = range.start.abs().max(range.end.abs());
    let margin = match range.end - range.start {
        _ if magnitude < 1e-30 => 1.0,
        length if length < 1e-6 * magnitude => 0.1 * magnitude,
        length => share * length,
    };
    range.start - margin..range.end + margin
}

fn tick(value: f64) -> String {
    let (number, prefix) = match value.abs() {
        1e6..1e10 => (short(value / 1e6), "M"),
        1e4..1e6 => (short(value / 1e3), "k"),
        _ => (short(value), ""),
    };
    format!("{}{prefix}", number.trim_end_matches(".0"))
}

/// A row of a chart of intervals. `shares` are the low end, the point and the high end, each from 0 to 1.
pub fn bar(label: &str, shares: [f64; 3], value: &str) -> Markup {
    let [low, point, high] = shares.map(|share| {
        format!(
            "{:.1}%",
            100.0
                * if share.is_nan() {
                    0.5
                } else {
                    share.clamp(0.0, 1.0)
                }
        )
    });
    html! {
        div.bar title=(value) {
            span { (cut(label, 200)) }
            svg { line x1=(low) x2=(high) y1="8" y2="8" {} circle cx=(point) cy="8" r="5" {} }
            span.number { (value) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spike_among_many_points_is_kept() {
        let points = (0..100_000).map(|step| {
            (
                f64::from(step),
                if step == 54_321 {
                    777.0
                } else {
                    f64::from(step % 7)
                },
            )
        });
        let chart = Chart::new("", ["steps", "reward"])
            .line("episodes", Role::Raw, points)
            .render()
            .into_string();
        assert!(
            chart.contains("episodes 0.0 to 777") && chart.len() < 30_000,
            "{}",
            chart.len()
        );
    }

    #[test]
    fn any_numbers_can_be_drawn() {
        for values in [
            [0.0, 0.0],
            [f64::MAX, f64::MIN],
            [1e-320, 2e-320],
            [1.0, 1.0 + 1e-15],
            [f64::NAN, 1.0],
            [1e-300, 1e300],
        ] {
            assert!(
                Chart::new("", ["steps", "value"])
                    .line("a", Role::Main, values.map(|value| (value, value)))
                    .render()
                    .0
                    .contains("<svg")
            );
        }
    }
}
