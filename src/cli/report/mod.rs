//! A database as one page, and its charts as PNG files. It needs no device, no network and no system font.
//!
//! `results` summarizes the rows, `charts` turns that into plain data, `draw` renders it, and `page` writes HTML.

mod charts;
mod draw;
mod folder;
mod page;
mod results;

use std::path::Path;

use folder::{File, Folder};
use rayon::prelude::*;
use results::DeviceResults;

use crate::error::Result;
use crate::store::db::{Archive, StoredDevice};

/// Only this many devices get charts, the most recently used first. All are in the tables.
const CHARTED_DEVICES: usize = 8;

/// Writes the report of `devices` into a folder. Returns the files, with the page first.
pub fn write(archive: &Archive, devices: Vec<StoredDevice>, path: &Path) -> Result<Vec<File>> {
    let with_figures = |(place, results): (usize, DeviceResults)| {
        let figures = if place < CHARTED_DEVICES { charts::all(&results) } else { Vec::new() };
        (results, figures)
    };
    let devices: Vec<_> = results::gather(archive, devices)?.into_iter().enumerate().map(with_figures).collect();
    let (html, folder) = (page::render(&devices)?, Folder::open(path)?);
    let figures = devices.par_iter().flat_map(|(_, figures)| figures);
    figures.clone().try_for_each(|figure| folder.check_picture(&figure.name))?;
    let pictures = figures.map(|figure| folder.add_picture(&figure.name, &figure.chart.title, &figure.chart.png()?));
    let pictures = pictures.collect::<Result<Vec<File>>>()?;
    folder.finish(&html, pictures)
}
