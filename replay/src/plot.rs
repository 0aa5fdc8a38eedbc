//! Hit ratio against memory, as an SVG picture.

use anyhow::{Result, ensure};
use plotters::prelude::*;

use crate::report::{Outcome, memory_size};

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

/// A line for each policy. Memory is on a logarithmic axis.
pub fn svg(title: &str, outcomes: &[Outcome]) -> Result<String> {
    let mut lines: Vec<(&str, Vec<(f64, f64)>)> = Vec::new();
    for outcome in outcomes.iter().filter(|outcome| outcome.maxmemory > 0) {
        let point = ((outcome.maxmemory as f64).log2(), 100.0 * outcome.hit_ratio());
        match lines.iter_mut().find(|(policy, _)| *policy == outcome.policy) {
            Some((_, points)) => points.push(point),
            None => lines.push((&outcome.policy, vec![point])),
        }
    }
    ensure!(!lines.is_empty(), "there is nothing to plot without a memory limit");
    let points = || lines.iter().flat_map(|(_, points)| points);
    let (left, right) = bounds(points().map(|point| point.0), 1.0);
    let (bottom, top) = bounds(points().map(|point| point.1), 5.0);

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
            .build_cartesian_2d(left..right, bottom.min(95.0)..top.min(100.0))?;
        chart
            .configure_mesh()
            .x_labels((right - left) as usize + 1)
            .x_label_formatter(&|log| memory_size(log.exp2().round() as u64))
            .y_label_formatter(&|percent| format!("{}%", (percent * 10.0).round() / 10.0))
            .x_desc("maxmemory")
            .y_desc("hit ratio")
            .label_style((FONT, 16))
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .draw()?;
        for ((policy, points), colour) in lines.iter_mut().zip(COLOURS.iter().cycle()) {
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            let stroke = colour.stroke_width(2);
            chart.draw_series(points.iter().map(|&at| Circle::new(at, 3, colour.filled())))?;
            chart
                .draw_series(LineSeries::new(points.iter().copied(), stroke))?
                .label(*policy)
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
