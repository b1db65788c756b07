//! What each chart shows. A chart that would have no data is left out.

mod search;
mod speed;

use super::draw::{Body, Chart};
use super::results::{DeviceResults, slug};

/// A chart, with what the page says of it.
pub struct Figure {
    /// The name of its PNG file, and its id in the page.
    pub name: String,
    /// The heading above it. The figures that start a device's part of the page have none.
    pub section: Option<String>,
    pub chart: Chart,
    pub caption: &'static str,
}

impl Figure {
    /// `all` adds the section, and the device's part of the name and the subtitle.
    fn new(name: &str, title: String, body: Body, caption: &'static str) -> Self {
        Self { name: slug(name), section: None, chart: Chart { title, subtitle: String::new(), body }, caption }
    }
}

/// A device's charts, in the page's order.
pub fn all(results: &DeviceResults) -> Vec<Figure> {
    let mut figures = Vec::new();
    for (place, (kind, entries)) in results.kinds().into_iter().enumerate() {
        let section = (place > 0).then(|| format!("Speed in {kind}"));
        let charts = [speed::squares, speed::against_peer, speed::others, speed::families];
        let own = charts.iter().filter_map(|chart| chart(&kind, &entries));
        let own = own.chain(speed::roofline(&kind, &entries, &results.peaks));
        figures.extend(own.map(|figure| Figure { section: section.clone(), ..figure }));
    }
    let search = search::progress(results).into_iter().chain(search::knobs(results)).chain(search::failures(results));
    figures.extend(search.map(|figure| Figure { section: Some("The search".to_owned()), ..figure }));
    for Figure { name, chart, .. } in &mut figures {
        (*name, chart.subtitle) = (format!("{}--{name}", results.slug), results.name.clone());
    }
    figures
}

/// Up to `count` items, spread evenly from the first to the last.
fn spread<T: Clone>(items: &[T], count: usize) -> Vec<T> {
    let count = count.min(items.len());
    (0..count).map(|place| items[place * (items.len() - 1) / (count - 1).max(1)].clone()).collect()
}
