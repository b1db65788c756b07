//! How fast a device is, what tuning gained, and how that compares.

use maud::{Markup, html};

use super::table::{Cell, Table};
use crate::cli::format::{count, grouped, percent, times};
use crate::cli::report::results::{DeviceResults, Headline, Ratios};

/// Three tiles for the first kind of problem: the top speed, the gain from tuning, and the comparison with peers.
pub fn tiles(results: &DeviceResults) -> Markup {
    let kinds = results.kinds();
    let Some((kind, headline)) = kinds.first().and_then(|(kind, entries)| Some((kind, Headline::of(entries)?))) else {
        return html! { p { "No problem has a winner yet, or a benchmark of the kernel that a call selects." } };
    };
    let Headline { fastest: (entry, speed), gain, gain_on_presets, rough, peers, outdated } = headline;
    html! {
        div.tiles {
            div.tile {
                h3 { "Top speed in " (kind) }
                p.figure { (grouped(speed)) small { " GFLOPS" } }
                p {
                    "on " (entry.shape())
                    @if let Some(roof) = results.peaks.roof(&entry.op) {
                        ", which is " (percent(speed / roof.gflops)) " of its roofline"
                    }
                    "."
                }
            }
            div.tile {
                h3 { "Tuning gained" }
                @if let Some(gain) = gain {
                    p.figure { (times(gain.mean)) small { " the default" } }
                    p { (extent(gain, gain.most, "at best")) " The default is what a call gets with no sweep." }
                    @if rough > 0 {
                        p { "On " (count(rough, "problem")) ", too few samples show the gain. Sweep for longer." }
                    }
                    @if let Some(gain) = gain_on_presets { (also(gain, "the best preset")) }
                } @else {
                    p { "Not measured. Run " code { "gemm-tune sweep" } "." }
                }
            }
            div.tile {
                h3 { "Against other libraries" }
                @if let [(library, ratios), others @ ..] = &peers[..] {
                    p.figure { (times(ratios.mean)) small { " " (library) } }
                    p { (extent(*ratios, ratios.least, "at worst")) }
                    @for (library, ratios) in others { (also(*ratios, library)) }
                } @else if outdated == 0 {
                    p { "Not measured. Run " code { "gemm-tune bench --against clblast" } ", or cublas or openblas." }
                    p { "Give it the " code { "--shapes" } " or " code { "--workload" } " that you swept." }
                }
                @if outdated > 0 {
                    p { "A sweep has outdated the benchmarks of " (count(outdated, "problem")) ". Run bench again." }
                }
            }
        }
    }
}

fn also(ratios: Ratios, other: &str) -> Markup {
    html! { p { b { (times(ratios.mean)) } " " (other) ", on " (count(ratios.count, "problem")) } }
}

fn extent(ratios: Ratios, extreme: f64, name: &str) -> String {
    match ratios.count {
        1 => "on one problem.".to_owned(),
        many => format!("in the mean of {}, and {} {name}.", count(many, "problem"), times(extreme)),
    }
}

/// The tiles' figures as a table with a row for each kind, if there are several kinds.
pub fn kinds(results: &DeviceResults) -> Markup {
    let kinds = results.kinds();
    let mut table = Table::default();
    let mean =
        |other: &str, ratios: Ratios| format!("{}{other} on {}", times(ratios.mean), count(ratios.count, "problem"));
    for (kind, entries) in &kinds {
        let Some(Headline { fastest: (_, speed), gain, peers, .. }) = Headline::of(entries) else { continue };
        let peers = peers.iter().map(|(library, ratios)| mean(&format!(" {library}"), *ratios));
        table.add(&[
            Cell::text("Kind", kind),
            Cell::number("Top GFLOPS", Some(speed), grouped),
            Cell::text("Over the default", gain.map(|gain| mean("", gain)).unwrap_or_default()),
            Cell::text("Over other libraries", peers.collect::<Vec<_>>().join(", ")),
        ]);
    }
    html! { @if kinds.len() > 1 { h3 { "Every operation, type and precision" } (table.plain()) } }
}
