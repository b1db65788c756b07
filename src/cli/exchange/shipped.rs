//! Converts to and from the shipped winners in `tuning_db/`. Those files hold only what a call needs, to diff well.

use serde_json::{Map, Value, json};

use crate::cli::format::UNDATED;
use crate::store::db::{Best, StoredDevice};
use crate::store::shipped::{Header, Row};

/// The lines of a device's file.
pub fn lines(device: &StoredDevice, winners: Vec<Best>) -> serde_json::Result<Vec<String>> {
    let StoredDevice { name, r#type, platform, vendor, compute_units, architecture, .. } = device.clone();
    let latest = winners.iter().max_by_key(|winner| &winner.tuned_at);
    let driver = latest.map(|winner| winner.driver.clone()).unwrap_or_default();
    let header = Header { platform, architecture, r#type, device: name, vendor, compute_units, driver };
    let row = |Best { problem, config, gflops, .. }| Row { problem, config, gflops: (gflops * 10.0).round() / 10.0 };
    let rows = winners.into_iter().map(|winner| serde_json::to_string(&row(winner)));
    [serde_json::to_string(&header)].into_iter().chain(rows).collect()
}

/// Adds the fields that make a shipped line a database record. It is undated, so it never replaces a measured winner.
pub fn complete(line: &mut Map<String, Value>, header: &Header) {
    let rest = json!({
        "format": 1, "table": "trial", "flops": 0, "started_at": UNDATED, "command": "sweep",
        "version": "", "cold": false, "measured_at": UNDATED, "stage": "winner", "status": "ok",
        "is_default": false, "fingerprint": "", "allowance": 0,
    });
    for part in [json!(header), rest] {
        if let Value::Object(fields) = part {
            line.extend(fields);
        }
    }
}
