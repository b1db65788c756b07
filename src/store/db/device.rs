//! Finds a device's rows. Earlier releases gave a card a new row whenever its driver spelled its name anew.

use rusqlite::{Connection, Result, params};

use crate::types::Description;
use crate::types::device::{former_platform, is_same_model};

/// The columns that tell one model of device from another.
#[derive(Clone, Copy)]
pub struct Identity<'a> {
    pub platform: &'a str,
    pub vendor: &'a str,
    pub name: &'a str,
    pub reported_units: i64,
}

impl<'a> From<&'a Description> for Identity<'a> {
    fn from(Description { platform, vendor, name, reported_units, .. }: &'a Description) -> Self {
        Self { platform, vendor, name, reported_units: (*reported_units).into() }
    }
}

impl Identity<'_> {
    /// The ids of its rows under every spelling of its name, the most recently used first.
    pub fn rows(self, connection: &Connection) -> Result<Vec<i64>> {
        let sql = "SELECT id, name FROM device WHERE platform = ?1 AND vendor = ?2 AND compute_units = ?3
                   ORDER BY (SELECT max(started_at) FROM run WHERE device_id = device.id) DESC";
        let mut query = connection.prepare_cached(sql)?;
        let rows = query.query_map((self.platform, self.vendor, self.reported_units), |row| {
            let is_own = row.get_ref(1)?.as_str().is_ok_and(|name| is_same_model(name, self.name));
            is_own.then(|| row.get(0)).transpose()
        })?;
        rows.filter_map(Result::transpose).collect()
    }

    /// The ids of its rows under the platform that its own has replaced. They are never merged with its own, since a
    /// machine may have both platforms.
    pub fn former_rows(self, connection: &Connection) -> Result<Vec<i64>> {
        former_platform(self.platform).map_or(Ok(Vec::new()), |platform| Self { platform, ..self }.rows(connection))
    }
}

/// Returns the id of the device's one row. It adds the row, or merges those of earlier names into one with its name.
pub fn insert_device(connection: &Connection, device: &Description) -> Result<i64> {
    let Description { platform, vendor, name, reported_units, kind, architecture, .. } = device;
    let rows = Identity::from(device).rows(connection)?;
    let Some((&id, others)) = rows.split_first() else {
        let sql = "INSERT INTO device (platform, vendor, name, compute_units, type, architecture)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        connection.execute(sql, params![platform, vendor, name, reported_units, kind.to_string(), architecture])?;
        return Ok(connection.last_insert_rowid());
    };
    for &other in others {
        connection.execute("UPDATE run SET device_id = ?1 WHERE device_id = ?2", [id, other])?;
        connection.execute("UPDATE OR REPLACE wanted SET device_id = ?1 WHERE device_id = ?2", [id, other])?;
        connection.execute("DELETE FROM device WHERE id = ?1", [other])?;
    }
    let sql = "UPDATE device SET name = ?2, architecture = ?3 WHERE id = ?1 AND (name, architecture) != (?2, ?3)";
    connection.execute(sql, params![id, name, architecture]).map(|_| id)
}
