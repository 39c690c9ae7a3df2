//! A chart of stacked bars, as the dashboard and a replay draw it.

use crate::text;
use plotters::coord::Shift;
use plotters::prelude::*;

pub const ALLOWED: RGBColor = RGBColor(0x7f, 0xab, 0xd6);
pub const REFUSED: RGBColor = RGBColor(0xd9, 0x4f, 0x24);
/// Grey that shows on a light page and on a dark one.
const LINES: RGBColor = RGBColor(0x88, 0x88, 0x88);
/// The least height of a figure above 0, as a part of the chart's.
const LEAST_HEIGHT: f64 = 0.02;

pub type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

pub struct Bars {
    /// From the floor up. Each has a figure for every bar.
    pub layers: Vec<(RGBColor, Vec<u64>)>,
    /// The places of the bars that have a label, with its words.
    pub labels: Vec<(usize, String)>,
    /// The scale reaches at least this, so that several charts can share one.
    pub peak: u64,
}

impl Bars {
    pub fn svg(&self, size: (u32, u32)) -> anyhow::Result<String> {
        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        self.draw(&area)?;
        area.present()?;
        drop(area);
        Ok(svg)
    }

    pub fn draw(&self, area: &Area) -> anyhow::Result<()> {
        let count = self.layers.iter().map(|(_, figures)| figures.len()).max().unwrap_or(0);
        let total = |place: usize| self.layers.iter().map(|(_, all)| all[place] as f64).sum();
        let top = (0..count).map(total).fold((self.peak as f64).max(4.0), f64::max) * 1.08;
        let places = self.labels.iter().map(|(place, _)| *place as i64).collect();
        let mut chart = ChartBuilder::on(area)
            .margin_top(6)
            .margin_right(20)
            .x_label_area_size(22)
            .y_label_area_size(20 + 7 * text::count(top as u64).len() as u32)
            .build_cartesian_2d((0..count.max(1) as i64).with_key_points(places), 0.0..top)?;
        let label_at = |wanted: &i64| {
            let label = self.labels.iter().find(|(place, _)| *place as i64 == *wanted);
            label.map(|(_, words)| words.clone()).unwrap_or_default()
        };
        chart
            .configure_mesh()
            .disable_x_mesh()
            .max_light_lines(0)
            .bold_line_style(LINES.mix(0.25))
            .axis_style(LINES)
            .label_style(("sans-serif", 15))
            .y_labels(5)
            .x_label_formatter(&label_at)
            .y_label_formatter(&|figure| text::count(*figure as u64))
            .draw()?;
        let has_room_for_gaps = area.dim_in_pixel().0 as usize > 5 * count;
        let mut floors = vec![0.0; count];
        for (colour, figures) in &self.layers {
            let shown = figures.iter().enumerate().filter(|(_, figure)| **figure > 0);
            chart.draw_series(shown.map(|(place, figure)| {
                let floor = floors[place];
                floors[place] += (*figure as f64).max(top * LEAST_HEIGHT);
                let corners = [(place as i64, floor), (place as i64 + 1, floors[place])];
                let mut bar = Rectangle::new(corners, colour.filled());
                bar.set_margin(0, 0, 0, has_room_for_gaps.into());
                bar
            }))?;
        }
        Ok(())
    }
}
