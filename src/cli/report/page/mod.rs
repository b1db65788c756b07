//! The page. maud escapes all text, so only the charts' SVG, the style sheet and the script enter as they are.

mod comparison;
mod summary;
mod table;
mod winners;

use std::collections::BTreeSet;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::charts::Figure;
use super::draw::Colour;
use super::results::DeviceResults;
use crate::cli::format::{count, date};
use crate::error::Result;
use crate::types::device::tidy;

/// A content security policy that lets the page load nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

const VERSION: &str = concat!("gemm-tune ", env!("CARGO_PKG_VERSION"));

pub fn render(charted: &[(DeviceResults, Vec<Figure>)]) -> Result<String> {
    let devices: Vec<&DeviceResults> = charted.iter().map(|(results, _)| results).collect();
    let parts = charted.iter().map(|(results, figures)| device(results, figures)).collect::<Result<Vec<Markup>>>()?;
    let tables = [
        ("winners", "Winners", winners::winners(&devices)),
        ("devices", "Devices side by side", comparison::devices(&devices)),
        ("runs", "Runs side by side", comparison::runs(&devices)),
    ];
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            (head(&devices))
            body {
                header {
                    h1 { "gemm-tune report" }
                    nav {
                        @for results in devices.iter().filter(|_| devices.len() > 1) {
                            a href={ "#device-" (results.slug) } { (results.name) }
                        }
                        @for (id, title, _) in tables.iter().filter(|(.., table)| table.is_some()) {
                            a href={ "#" (id) } { (title) }
                        }
                    }
                }
                main {
                    @if parts.is_empty() {
                        p { "Nothing has been measured yet. Run " code { "gemm-tune sweep" } " first." }
                    }
                    @for part in parts { (part) }
                    @for (id, title, table) in tables {
                        @if let Some(table) = table { section id=(id) { h2 { (title) } (table) } }
                    }
                }
                footer { "Made by " (VERSION) ". A ratio above 1 favours gemm-tune. Means are geometric." }
                script { (PreEscaped(include_str!("tables.js"))) }
            }
        }
    };
    Ok(page.into_string() + "\n")
}

fn head(devices: &[&DeviceResults]) -> Markup {
    html! {
        head {
            meta charset="utf-8";
            meta name="generator" content=(VERSION);
            meta name="viewport" content="width=device-width, initial-scale=1";
            meta name="color-scheme" content="light dark";
            meta http-equiv="Content-Security-Policy" content=(POLICY);
            link rel="icon" href="data:,";
            title { "gemm-tune report" @if let [only] = devices { ": " (only.name) } }
            style { (PreEscaped(Colour::style_sheet())) (PreEscaped(include_str!("style.css"))) }
        }
    }
}

fn device(results: &DeviceResults, figures: &[Figure]) -> Result<Markup> {
    let DeviceResults { device, name, slug, trials, .. } = results;
    let mut sections = Vec::new();
    for figures in figures.chunk_by(|one, other| one.section == other.section) {
        sections.push((&figures[0].section, figures.iter().map(figure).collect::<Result<Vec<Markup>>>()?));
    }
    let drivers = results.entries.iter().filter_map(|entry| entry.current()?.driver.split(';').next());
    let drivers = drivers.map(tidy).collect::<BTreeSet<String>>();
    Ok(html! {
        section id={ "device-" (slug) } {
            h2 { (name) }
            p.about {
                (tidy(&device.platform)) @for driver in drivers { " · driver " (driver) }
                " · " (count(device.compute_units, "compute unit"))
                " · " (count(trials, "trial")) @if let Some(time) = &device.last_run { " · " (date(time)) }
            }
            (summary::tiles(results))
            @for (place, (title, figures)) in sections.into_iter().enumerate() {
                @if let Some(title) = title { h3 { (title) } }
                div.charts { @for figure in figures { (figure) } }
                @if place == 0 { (summary::kinds(results)) }
            }
            @if figures.is_empty() { p { "For its charts, select it with " code { "gemm-tune report --device" } "." } }
        }
    })
}

fn figure(Figure { name, chart, caption, .. }: &Figure) -> Result<Markup> {
    Ok(html! {
        figure id=(name) {
            div role="img" aria-label=(chart.title) { (PreEscaped(chart.svg()?)) }
            figcaption { (caption) }
        }
    })
}
