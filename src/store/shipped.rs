//! The winners in `tuning_db/`, which are built into the crate so that the first call is fast.
//!
//! A file's first line names the device that it was measured on, and each later line is a winner.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::db::Winner;
use crate::types::{Description, DeviceKind};

const FILES: &[&str] = include!(concat!(env!("OUT_DIR"), "/shipped.rs"));

/// A file's first line.
#[derive(Serialize, Deserialize)]
pub struct Header {
    pub platform: String,
    pub architecture: String,
    pub r#type: String,
    pub device: String,
    pub vendor: String,
    pub compute_units: i64,
    pub driver: String,
}

/// Each later line of a file.
#[derive(Serialize, Deserialize)]
pub struct Row {
    pub problem: String,
    pub config: String,
    pub gflops: f64,
}

/// The winners of one file, and the name of the device that they were measured on.
#[derive(Debug)]
pub struct ShippedWinners {
    pub device: String,
    /// Their fingerprints are empty, since shipped winners are never checked for staleness.
    pub winners: Vec<Winner>,
}

/// The winners that were measured on a sibling of `device`: one of the same type, platform and architecture. Where the
/// driver names no architecture, the device's name must match too.
pub fn winners_for(device: &Description) -> Vec<ShippedWinners> {
    read(|header| header.is_sibling_of(device))
}

/// The winners of the other devices of the same type. They serve only as starting configs of a search.
pub fn winners_elsewhere(device: &Description) -> Vec<ShippedWinners> {
    read(|header| header.is_a(device.kind) && !header.is_sibling_of(device))
}

impl Header {
    fn is_a(&self, kind: DeviceKind) -> bool {
        self.r#type == kind.to_string()
    }

    fn is_sibling_of(&self, device: &Description) -> bool {
        let is_alike =
            self.architecture == device.architecture && (!self.architecture.is_empty() || self.device == device.name);
        self.is_a(device.kind) && self.platform == device.platform && is_alike
    }
}

fn read(wanted: impl Fn(&Header) -> bool) -> Vec<ShippedWinners> {
    FILES.iter().filter_map(|file| parse(file, &wanted)).collect()
}

fn parse(file: &str, wanted: impl Fn(&Header) -> bool) -> Option<ShippedWinners> {
    let mut lines = file.lines();
    let header = serde_json::from_str(lines.next()?).ok().filter(wanted)?;
    let (driver, mut winners) = (Arc::<str>::from(header.driver), Vec::new());
    for Row { problem, config, gflops } in lines.filter_map(|line| serde_json::from_str(line).ok()) {
        winners.push(Winner { problem, config, gflops, driver: Arc::clone(&driver), fingerprint: String::new() });
    }
    Some(ShippedWinners { winners, device: header.device })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::Op;
    use crate::store::db::StoredResults;
    use crate::store::select::{Origin, Selector};
    use crate::types::device::samples::{hopper, polaris};

    fn pocl(vector_width: u32) -> Description {
        let (platform, architecture) = ("Portable Computing Language".into(), format!("x86_64-{}", 32 * vector_width));
        Description { platform, architecture, kind: DeviceKind::Cpu, vector_width, ..polaris() }.identified()
    }

    #[test]
    fn every_line_of_every_file_is_a_winner() {
        let parsed = read(|_| true);
        assert_eq!(parsed.len(), FILES.len());
        for (file, ShippedWinners { winners, .. }) in FILES.iter().zip(parsed) {
            assert_eq!(winners.len(), file.lines().count() - 1);
            assert_eq!(Selector::new(StoredResults { winners, ..StoredResults::default() }).1.len(), 0);
        }
    }

    #[test]
    fn winners_fit_their_devices() {
        for device in [hopper(), pocl(8), pocl(16)] {
            let [file] = &winners_for(&device)[..] else { panic!("{} has not one file", device.architecture) };
            for Winner { problem, config, .. } in &file.winners {
                let op: Op = problem.parse().unwrap();
                op.plan(&op.parse_config(config).unwrap(), &device).unwrap();
            }
        }
    }

    #[test]
    fn with_no_architecture_only_the_same_model_is_a_sibling() {
        let line = r#"{"platform":"Clover","architecture":"","type":"gpu","device":"Radeon RX 590 Series (polaris10)",
                       "vendor":"AMD","compute_units":36,"driver":"22.3.6"}"#;
        let (header, other): (Header, _) = (serde_json::from_str(line).unwrap(), "Radeon HD 6450".to_owned());
        let unknown = Description { architecture: String::new(), ..polaris() };
        assert!(header.is_sibling_of(&unknown));
        assert!(!header.is_sibling_of(&Description { name: other, ..unknown }));
    }

    #[test]
    fn hopper_runs_large_gemms_on_tensor_cores_wherever_they_are_permitted() {
        let selector = Selector::default().with_shipped(winners_for(&hopper()));
        let kinds = ["dtype=bf16", "dtype=f16 out=f32", "precision=tf32", "precision=split", "dtype=f64", ""];
        for shape in ["4096", "3000x5000x1000:nt", "2047x2049x3001:tt"] {
            let families = kinds.map(|kind| {
                let op = format!("gemm {shape} {kind}").parse().unwrap();
                selector.rank(&op, &hopper()).next().unwrap().config.family().name
            });
            assert_eq!(families, ["wgmma", "wgmma", "wgmma", "f16x3", "mma", "tiled"], "{shape}");
        }
    }

    #[test]
    fn a_sibling_uses_them_and_another_generation_only_starts_from_them() {
        let source = |device: &Description, problem: &str| {
            let (selector, op) = (Selector::default().with_shipped(winners_for(device)), problem.parse().unwrap());
            selector.rank(&op, device).next().unwrap().origin
        };
        let ampere = Description { architecture: "sm_80".into(), ..hopper() }.identified();
        for problem in ["gemm 4096x4096x4096", "gemm 3x5000x3000:nt", "gemm 9000x24x1000", "gemm 200x200x80:nt:b40"] {
            assert_eq!([&hopper(), &ampere].map(|device| source(device, problem)), [Origin::Shipped, Origin::Default]);
        }
        let starts_from_h200 = |device| winners_elsewhere(&device).iter().any(|file| file.device == "NVIDIA H200");
        assert_eq!([hopper(), ampere, pocl(8)].map(starts_from_h200), [false, true, false]);
    }
}
