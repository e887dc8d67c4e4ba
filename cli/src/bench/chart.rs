//! The speed of a sweep as an SVG chart, over the size of its arrays or over its threads.

use std::collections::BTreeMap;

use anyhow::Result;
use plotters::prelude::*;

use super::measurement::Measurement;
use crate::info::Cache;
use crate::print;

const SIZE: (u32, u32) = (900, 520);
const FONT: &str = "sans-serif";
/// These stay apart for readers who confuse red and green.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];
const GREY: RGBColor = RGBColor(110, 110, 110);

/// `series` has the measurements of each name. If sizes vary, each thread count gets a curve of its own.
pub fn draw(
    processor: &str,
    series: &[(&str, Vec<Measurement>)],
    is_by_size: bool,
    caches: &[Cache],
) -> Result<String> {
    let x_of = |m: &Measurement| match is_by_size {
        true => ((m.input_bytes + m.output_bytes) as f64).log2(),
        false => m.most_threads.unwrap_or(1) as f64,
    };
    let bound_of = |m: &Measurement| m.gb_per_second / m.share_of_bound;
    let all = || series.iter().flat_map(|(_, measurements)| measurements);
    let (left, right) = (all().map(x_of).fold(f64::MAX, f64::min).floor(), all().map(x_of).fold(0.0, f64::max).ceil());
    let top = 1.1 * all().map(|m| m.gb_per_second.max(bound_of(m))).fold(0.0, f64::max);

    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        area.fill(&WHITE)?;
        let title = format!("{} on {processor}. Dashed: the bound that holds", series[0].1[0].target);
        let mut builder = ChartBuilder::on(&area);
        builder.caption(title, (FONT, 18)).margin(20).x_label_area_size(45).y_label_area_size(60);
        let mut chart = builder.build_cartesian_2d(left - 0.25..right + 0.25, 0.0..top)?;
        let label = |&x: &f64| match (x.fract() == 0.0, is_by_size) {
            (false, _) => String::new(),
            (true, false) => x.to_string(),
            (true, true) => print::bytes(1 << x as u32).replace(".0", ""),
        };
        let x_title = if is_by_size { "Inputs and outputs" } else { "Threads" };
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0).label_style((FONT, 14)).x_label_formatter(&label).y_label_formatter(&f64::to_string);
        mesh.x_desc(x_title).y_desc("GB/s of input").draw()?;

        for Cache { level, bytes } in caches.iter().filter(|_| is_by_size) {
            let x = (*bytes as f64).log2();
            if (left..=right).contains(&x) {
                chart.draw_series([PathElement::new([(x, 0.0), (x, top)], GREY.stroke_width(2))])?;
                let text = Text::new(
                    format!("L{level}, {}", print::bytes(*bytes)),
                    (5, 4),
                    (FONT, 14).into_font().color(&GREY),
                );
                chart.draw_series([EmptyElement::at((x, top)) + text])?;
            }
        }
        let curves = series.iter().flat_map(|(name, measurements)| curves(name, measurements, is_by_size));
        for ((name, points), &colour) in curves.zip(COLOURS.iter().cycle()) {
            let (bound, line) = (points.iter().map(|m| (x_of(m), bound_of(m))), colour.stroke_width(2));
            chart.draw_series(DashedLineSeries::new(bound.collect::<Vec<_>>(), 5, 5, colour.into()))?;
            let speed = LineSeries::new(points.iter().map(|m| (x_of(m), m.gb_per_second)), line.filled()).point_size(3);
            chart.draw_series(speed)?.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], line));
        }
        let mut legend = chart.configure_series_labels();
        legend
            .position(SeriesLabelPosition::LowerLeft)
            .label_font((FONT, 14))
            .background_style(WHITE.mix(0.8))
            .draw()?;
        area.present()?;
    }
    Ok(svg)
}

fn curves<'m>(name: &str, measurements: &'m [Measurement], is_by_size: bool) -> Vec<(String, Vec<&'m Measurement>)> {
    let mut by_threads: BTreeMap<Option<usize>, Vec<&Measurement>> = BTreeMap::new();
    measurements.iter().for_each(|m| by_threads.entry(m.most_threads.filter(|_| is_by_size)).or_default().push(m));
    let named = |(threads, points): (Option<usize>, _)| {
        (threads.map_or(name.to_owned(), |threads| format!("{name}, {threads} thread(s)")), points)
    };
    by_threads.into_iter().map(named).collect()
}
