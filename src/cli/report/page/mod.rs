//! The page. maud escapes all text, so only charts, the style sheet and the script enter unescaped.

mod comparison;
mod summary;
mod table;
mod winners;

use std::collections::BTreeSet;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::charts::Figure;
use super::draw::Ink;
use super::results::Survey;
use crate::cli::format::{count, date};
use crate::error::Result;
use crate::types::device::tidy;

/// It lets the page load nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

const VERSION: &str = concat!("gemm-tune ", env!("CARGO_PKG_VERSION"));

pub fn render(devices: &[(Survey, Vec<Figure>)]) -> Result<String> {
    let surveys: Vec<&Survey> = devices.iter().map(|(survey, _)| survey).collect();
    let parts = devices.iter().map(|(survey, figures)| device(survey, figures)).collect::<Result<Vec<Markup>>>()?;
    let tables = [
        ("winners", "Winners", winners::winners(&surveys)),
        ("devices", "Devices side by side", comparison::devices(&surveys)),
        ("runs", "Runs side by side", comparison::runs(&surveys)),
    ];
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            (head(&surveys))
            body {
                header {
                    h1 { "gemm-tune report" }
                    nav {
                        @for survey in surveys.iter().filter(|_| surveys.len() > 1) {
                            a href={ "#device-" (survey.slug) } { (survey.name) }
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

fn head(surveys: &[&Survey]) -> Markup {
    html! {
        head {
            meta charset="utf-8";
            meta name="generator" content=(VERSION);
            meta name="viewport" content="width=device-width, initial-scale=1";
            meta name="color-scheme" content="light dark";
            meta http-equiv="Content-Security-Policy" content=(POLICY);
            link rel="icon" href="data:,";
            title { "gemm-tune report" @if let [only] = surveys { ": " (only.name) } }
            style { (PreEscaped(Ink::style_sheet())) (PreEscaped(include_str!("style.css"))) }
        }
    }
}

fn device(survey: &Survey, figures: &[Figure]) -> Result<Markup> {
    let Survey { device, name, slug, trials, .. } = survey;
    let mut sections = Vec::new();
    for figures in figures.chunk_by(|one, other| one.section == other.section) {
        sections.push((&figures[0].section, figures.iter().map(figure).collect::<Result<Vec<Markup>>>()?));
    }
    let behind_figures = survey.entries.iter().filter_map(|entry| entry.current()?.driver.split(';').next());
    let drivers = behind_figures.map(tidy).collect::<BTreeSet<String>>();
    Ok(html! {
        section id={ "device-" (slug) } {
            h2 { (name) }
            p.about {
                (tidy(&device.platform)) @for driver in drivers { " · driver " (driver) }
                " · " (count(device.compute_units, "compute unit"))
                " · " (count(trials, "trial")) @if let Some(time) = &device.last_run { " · " (date(time)) }
            }
            (summary::tiles(survey))
            @for (place, (title, figures)) in sections.into_iter().enumerate() {
                @if !title.is_empty() { h3 { (title) } }
                div.charts { @for figure in figures { (figure) } }
                @if place == 0 { (summary::kinds(survey)) }
            }
            @if figures.is_empty() { p { "For its charts, name it to " code { "gemm-tune report --device" } "." } }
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
