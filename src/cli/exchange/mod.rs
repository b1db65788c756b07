//! A database's rows as files, for people and for other databases.

mod read;
pub mod shipped;
mod spreadsheet;

pub use read::Source;
pub use spreadsheet::Spreadsheet;
