//! Hit ratios against memory or time, as SVG pictures.

use anyhow::{Context, Result, ensure};
use plotters::prelude::*;

use crate::offline::Change;
use crate::report::text::limit;
use crate::report::{Outcome, differ, duration, memory_size};

const FONT: &str = "sans-serif";
/// Okabe and Ito's palette, which stays distinct under colour blindness.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(213, 94, 0),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

/// A label, and points of which the second part is a hit ratio in percent.
type Line = (String, Vec<(f64, f64)>);

struct Axis<'a> {
    name: &'a str,
    range: (f64, f64),
    labels: usize,
    label: &'a dyn Fn(&f64) -> String,
    /// Places to draw an upright line at, with their names.
    marks: Vec<(f64, String)>,
}

/// A line for each policy and number of shards. Memory is on a logarithmic axis.
pub fn against_memory(title: &str, outcomes: &[Outcome]) -> Result<String> {
    let mut lines: Vec<Line> = Vec::new();
    for outcome in outcomes.iter().filter(|outcome| outcome.maxmemory > 0) {
        let point = ((outcome.maxmemory as f64).log2(), 100.0 * outcome.hit_ratio());
        let label = label(outcome, outcomes);
        match lines.iter_mut().find(|line| line.0 == label) {
            Some((_, points)) => points.push(point),
            None => lines.push((label, vec![point])),
        }
    }
    ensure!(!lines.is_empty(), "there is nothing to plot without a memory limit");
    lines.iter_mut().for_each(|(_, points)| points.sort_by(|a, b| a.0.total_cmp(&b.0)));
    let range = bounds(lines.iter().flat_map(|line| &line.1).map(|point| point.0), 1.0);
    let label = &|log: &f64| memory_size(log.exp2().round() as u64);
    let labels = (range.1 - range.0) as usize + 1;
    draw(title, &lines, &Axis { name: "maxmemory", range, labels, label, marks: Vec::new() }, 3)
}

/// A line for each outcome, and a mark for each change.
pub fn against_time(
    title: &str,
    outcomes: &[Outcome],
    changes: &[(u64, Change)],
) -> Result<String> {
    let line = |outcome: &Outcome| {
        let points = outcome.timeline.iter().map(|&(ms, ratio)| (ms as f64, 100.0 * ratio));
        (format!("{}, {}", limit(outcome.maxmemory), label(outcome, outcomes)), points.collect())
    };
    let lines: Vec<Line> = outcomes.iter().map(line).collect();
    let end = lines.iter().filter_map(|line| Some(line.1.last()?.0)).reduce(f64::max);
    let range = (0.0, end.context("there is nothing to plot without reads")?.max(1.0));
    let marks = changes.iter().map(|(ms, change)| (*ms as f64, change.to_string())).collect();
    let label = &|ms: &f64| duration(*ms as u64);
    draw(title, &lines, &Axis { name: "time", range, labels: 7, label, marks }, 0)
}

fn label(outcome: &Outcome, all: &[Outcome]) -> String {
    let mut label = outcome.policy.clone();
    if differ(all, |outcome| outcome.first_shards) {
        label += &format!(", {} shards", outcome.first_shards);
    }
    if all.iter().any(|outcome| !outcome.doubts.is_empty()) {
        label += " (hangs on a guess)";
    }
    label
}

fn draw(title: &str, lines: &[Line], axis: &Axis, dot_radius: u32) -> Result<String> {
    let (bottom, top) = bounds(lines.iter().flat_map(|line| &line.1).map(|point| point.1), 5.0);
    let (bottom, top) = (bottom.min(95.0), top.min(100.0));
    let mut svg = String::new();
    {
        let canvas = SVGBackend::with_string(&mut svg, (800, 480)).into_drawing_area();
        canvas.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&canvas)
            .caption(title.replace(char::is_control, " "), (FONT, 22))
            .margin(16)
            .margin_right(36)
            .x_label_area_size(48)
            .y_label_area_size(68)
            .build_cartesian_2d(axis.range.0..axis.range.1, bottom..top)?;
        chart
            .configure_mesh()
            .x_labels(axis.labels)
            .x_label_formatter(axis.label)
            .y_label_formatter(&|percent| format!("{}%", (percent * 10.0).round() / 10.0))
            .x_desc(axis.name)
            .y_desc("hit ratio")
            .label_style((FONT, 16))
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .draw()?;
        for (at, name) in &axis.marks {
            chart.draw_series(LineSeries::new([(*at, bottom), (*at, top)], BLACK.mix(0.5)))?;
            chart.draw_series([
                EmptyElement::at((*at, top)) + Text::new(name.clone(), (4, 4), (FONT, 14))
            ])?;
        }
        for ((label, points), colour) in lines.iter().zip(COLOURS.iter().cycle()) {
            let stroke = colour.stroke_width(2);
            let dots = points.iter().filter(|_| dot_radius > 0);
            chart.draw_series(dots.map(|&at| Circle::new(at, dot_radius, colour.filled())))?;
            chart
                .draw_series(LineSeries::new(points.iter().copied(), stroke))?
                .label(label)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], stroke));
        }
        chart
            .configure_series_labels()
            .position(SeriesLabelPosition::LowerRight)
            .label_font((FONT, 16))
            .background_style(WHITE)
            .border_style(BLACK.mix(0.2))
            .draw()?;
        canvas.present()?;
    }
    Ok(svg)
}

/// Two different multiples of `step` that enclose the values.
fn bounds(values: impl Iterator<Item = f64>, step: f64) -> (f64, f64) {
    let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), v| (low.min(v), high.max(v)));
    let low = (low / step).floor() * step;
    (low, ((high / step).ceil() * step).max(low + step))
}
