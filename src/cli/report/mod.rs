//! A database as one page, and its charts as pictures. It needs no device, no network and no font of the system's.
//!
//! `survey` sums up the rows, `charts` turns that into plain data, `draw` renders it, and `page` writes HTML.

mod charts;
mod draw;
mod folder;
mod headline;
mod page;
mod results;

use std::path::Path;

use charts::Figure;
use folder::{File, Folder};
use rayon::prelude::*;
use results::Survey;

use crate::error::Result;
use crate::store::db::{Archive, StoredDevice};

/// The devices that get charts, from the one that was used last. All are in the tables.
const CHARTED_DEVICES: usize = 8;

pub struct Report {
    /// Each device that has results, with its charts.
    devices: Vec<(Survey, Vec<Figure>)>,
}

impl Report {
    pub fn new(archive: &Archive, devices: Vec<StoredDevice>) -> Result<Self> {
        let chart = |(place, survey): (usize, Survey)| {
            let figures = if place < CHARTED_DEVICES { charts::all(&survey) } else { Vec::new() };
            (survey, figures)
        };
        Ok(Self { devices: results::gather(archive, devices)?.into_iter().enumerate().map(chart).collect() })
    }

    /// Returns the files, with the page first.
    pub fn write(&self, path: &Path) -> Result<Vec<File>> {
        let (html, folder) = (page::render(&self.devices)?, Folder::open(path)?);
        let figures = self.devices.par_iter().flat_map(|(_, figures)| figures);
        figures.clone().try_for_each(|figure| folder.check_picture(&figure.name))?;
        let pictures =
            figures.map(|figure| folder.add_picture(&figure.name, &figure.chart.title, &figure.chart.png()?));
        let pictures = pictures.collect::<Result<Vec<File>>>()?;
        folder.finish(&html, pictures)
    }
}
