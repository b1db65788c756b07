//! How fast a device is, what tuning gained, and how that compares.

use maud::{Markup, html};

use super::table::{Cell, Table};
use crate::cli::format::{count, grouped, percent, times};
use crate::cli::report::headline::{Headline, Ratios};
use crate::cli::report::results::Survey;

/// The three answers, for the first kind of problem.
pub fn tiles(survey: &Survey) -> Markup {
    let kinds = survey.kinds();
    let Some((kind, headline)) = kinds.first().and_then(|(kind, entries)| Some((kind, Headline::of(entries)?))) else {
        return html! { p { "No problem has a winner yet, and no kernel that calls get has been benchmarked." } };
    };
    let Headline { fastest: (entry, speed), gain, gain_on_presets, rough, rivals, outdated } = headline;
    html! {
        div.tiles {
            div.tile {
                h3 { "Top speed in " (kind) }
                p.figure { (grouped(speed)) small { " GFLOPS" } }
                p {
                    "on " (entry.shape())
                    @if let Some(roof) = survey.peaks.roof(&entry.op) {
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
                @if let [(library, ratios), others @ ..] = &rivals[..] {
                    p.figure { (times(ratios.mean)) small { " " (library) } }
                    p { (extent(*ratios, ratios.least, "at worst")) }
                    @for (library, ratios) in others { (also(*ratios, library)) }
                } @else if outdated == 0 {
                    p { "Not measured. Run " code { "gemm-tune bench --against clblast" } ", or cublas or openblas." }
                    p { "Give it the " code { "--shapes" } " or " code { "--workload" } " that you swept." }
                }
                @if outdated > 0 {
                    p { "A sweep has outdated the races of " (count(outdated, "problem")) ". Bench again." }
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

/// The same answers for every kind, if there are several.
pub fn kinds(survey: &Survey) -> Markup {
    let kinds = survey.kinds();
    let mut table = Table::new(["Kind", ">Top GFLOPS", "Over the default", "Over other libraries"]);
    let mean =
        |other: &str, ratios: Ratios| format!("{}{other} on {}", times(ratios.mean), count(ratios.count, "problem"));
    for (kind, entries) in &kinds {
        let Some(Headline { fastest: (_, speed), gain, rivals, .. }) = Headline::of(entries) else { continue };
        let rivals = rivals.iter().map(|(library, ratios)| mean(&format!(" {library}"), *ratios));
        table.add([
            Cell::text(kind),
            Cell::number(Some(speed), grouped),
            Cell::text(gain.map(|gain| mean("", gain)).unwrap_or_default()),
            Cell::text(rivals.collect::<Vec<_>>().join(", ")),
        ]);
    }
    html! { @if kinds.len() > 1 { h3 { "Every operation, type and precision" } (table.plain()) } }
}
