//! Draws the splits in each batch of inserts as an SVG line chart.

use std::error::Error;
use std::path::Path;

use plotters::prelude::*;

const COLOURS: [RGBColor; 4] =
    [RGBColor(213, 94, 0), RGBColor(230, 159, 0), RGBColor(0, 114, 178), RGBColor(0, 158, 115)];

/// One line for each named list of splits per batch.
pub fn draw(path: &Path, lines: &[(&str, Vec<u64>)]) -> Result<(), Box<dyn Error>> {
    let area = SVGBackend::new(path, (800, 400)).into_drawing_area();
    area.fill(&WHITE)?;
    let peak = lines.iter().flat_map(|(_, splits)| splits).max().copied().unwrap_or(0);
    let mut chart = ChartBuilder::on(&area)
        .margin(15)
        .x_label_area_size(45)
        .y_label_area_size(65)
        .build_cartesian_2d(1..super::BATCHES, 0..peak * 21 / 20)?;
    chart
        .configure_mesh()
        .disable_mesh()
        .label_style(("sans-serif", 16))
        .x_desc("Batch of 50,000 inserts")
        .y_desc("Splits")
        .draw()?;
    for ((name, splits), colour) in lines.iter().zip(COLOURS) {
        let style = colour.stroke_width(2);
        chart
            .draw_series(LineSeries::new((1..).zip(splits.iter().copied()), style))?
            .label(*name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperMiddle)
        .label_font(("sans-serif", 16))
        .background_style(WHITE)
        .draw()?;
    Ok(area.present()?)
}
