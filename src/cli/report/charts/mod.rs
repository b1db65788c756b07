//! What each chart shows. One that would have no data is left out.

mod roofline;
mod search;
mod shapes;
mod speed;

use super::draw::{Body, Chart};
use super::results::{Survey, slug};

/// A chart, with what the page says of it.
pub struct Figure {
    /// That of its file, and its id in the page.
    pub name: String,
    /// The heading that it stands under. Those that start a device's part have none.
    pub section: String,
    pub chart: Chart,
    pub caption: &'static str,
}

/// A chart that has yet to be given its device.
struct Sketch {
    name: String,
    title: String,
    body: Body,
    caption: &'static str,
}

/// A device's charts, in the page's order.
pub fn all(survey: &Survey) -> Vec<Figure> {
    let mut sketches = Vec::new();
    for (place, (kind, entries)) in survey.kinds().into_iter().enumerate() {
        let section = if place == 0 { String::new() } else { format!("Speed in {kind}") };
        let own =
            [speed::squares, speed::against_rival, speed::others, shapes::families].map(|chart| chart(&kind, &entries));
        sketches.extend(
            own.into_iter()
                .chain([roofline::roofline(&kind, &entries, &survey.peaks)])
                .flatten()
                .map(|sketch| (section.clone(), sketch)),
        );
    }
    let search = search::progress(survey).into_iter().chain(search::knobs(survey)).chain(search::failures(survey));
    sketches.extend(search.map(|sketch| ("The search".to_owned(), sketch)));
    let figure = |(section, Sketch { name, title, body, caption }): (String, Sketch)| {
        let chart = Chart { title, subtitle: survey.name.clone(), body };
        Figure { name: format!("{}--{}", survey.slug, slug(&name)), section, chart, caption }
    };
    sketches.into_iter().map(figure).collect()
}

/// Up to `count` items, spread evenly from the first to the last.
fn spread<T: Clone>(items: &[T], count: usize) -> Vec<T> {
    let count = count.min(items.len());
    (0..count).map(|place| items[place * (items.len() - 1) / (count - 1).max(1)].clone()).collect()
}
