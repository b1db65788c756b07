//! Names and counts as real drivers report them.

use super::samples::polaris;
use super::*;

const ROCM: [&str; 2] = ["AMD Accelerated Parallel Processing", "Advanced Micro Devices, Inc."];
const NEO: [&str; 2] = ["Intel(R) OpenCL Graphics", "Intel(R) Corporation"];

/// The architecture and the compute units of a GPU.
fn identify([platform, vendor]: [&str; 2], name: &str, reported_units: u32, ip_version: Option<u32>) -> (String, u32) {
    let (platform, vendor, name) = (platform.into(), vendor.into(), split_name(name).0);
    let device = Description { platform, vendor, name, reported_units, ..polaris() };
    let architecture = gpu_architecture(&device, "OpenCL 3.0", ip_version).unwrap_or_default();
    (architecture.clone(), Description { architecture, ..device }.identified().compute_units())
}

#[test]
fn a_radeon_has_one_architecture_and_one_count_under_every_driver() {
    for (driver, name, reported, architecture, units) in [
        (ROCM, "gfx1030", 36, "gfx1030", 72),
        (["rusticl", "AMD"], "AMD Radeon RX 6800 XT (radeonsi, navi21, ACO, DRM 3.57, 6.8.0)", 72, "gfx1030", 72),
        (["Clover", "AMD"], "AMD SIENNA_CICHLID (DRM 3.40.0, 5.10.0, LLVM 11.0.1)", 72, "gfx1030", 72),
        (["rusticl", "AMD"], "AMD Radeon 780M (radeonsi, gfx1103_r1, LLVM 17.0.6, DRM 3.57)", 12, "gfx1103", 12),
        (ROCM, "gfx90a:sramecc+:xnack-", 104, "gfx90a", 104),
        (ROCM, "Ellesmere", 36, "gfx803", 36),
        (["Clover", "AMD"], "AMD CAICOS (DRM 2.50.0 / 5.4.0, LLVM 12.0.0)", 2, "", 2),
    ] {
        assert_eq!(identify(driver, name, reported, None), (architecture.to_owned(), units), "{name}");
    }
}

#[test]
fn intels_execution_units_become_xe_cores() {
    for (driver, name, ip_version, reported, architecture, units) in [
        (NEO, "Intel(R) Graphics [0x56a0]", Some(0x030d_c008), 512, "dg2", 32),
        (NEO, "Intel(R) Graphics [0xe20b]", Some(0x0500_4000), 160, "bmg", 20),
        (NEO, "Intel(R) Arc(TM) Graphics", Some(0x0311_c004), 128, "mtl", 8),
        (NEO, "Intel(R) Iris(R) Xe Graphics", Some(0x000c_0000), 96, "tgllp", 6),
        (NEO, "Intel(R) UHD Graphics 620", None, 23, "", 3),
        (["rusticl", "Intel"], "Mesa Intel(R) Arc(tm) A770 Graphics (DG2)", None, 32, "dg2", 32),
    ] {
        assert_eq!(identify(driver, name, reported, ip_version), (architecture.to_owned(), units), "{name}");
    }
}

#[test]
fn a_mobile_gpu_is_known_by_its_name_or_its_version() {
    for (text, architecture) in [
        ("QUALCOMM Adreno(TM) 740", Some("adreno-740")),
        ("OpenCL 2.0 Adreno(TM) 640", Some("adreno-640")),
        ("FD690", Some("adreno-690")),
        ("Mali-G78 r1p1", Some("mali-g78")),
        ("Mali-G610 (Panfrost)", Some("mali-g610")),
        ("Mali-G715-Immortalis MC11 r1p2", Some("mali-g715")),
        ("QUALCOMM Adreno(TM)", None),
        ("Stranger 1", None),
    ] {
        assert_eq!(mobile::architecture(text).as_deref(), architecture, "{text}");
    }
}

#[test]
fn a_mesa_card_keeps_its_name_across_updates() {
    for (notes, compiler) in [
        ("polaris10, LLVM 15.0.6, DRM 3.49, 6.1.0-13-amd64", "LLVM 15.0.6"),
        ("radeonsi, polaris10, LLVM 17.0.6, DRM 3.57, 6.8.12+bpo-amd64", "LLVM 17.0.6"),
        ("radeonsi, polaris10, ACO, DRM 3.61, 6.14.0", "ACO"),
    ] {
        assert_eq!(split_name(&format!("Radeon RX 590 Series ({notes})")), (polaris().name, Some(compiler.into())));
    }
    assert_eq!(split_name("AMD CAICOS (DRM 2.50.0 / 5.4.0, LLVM 12.0.0)").0, "AMD CAICOS");
}

#[test]
fn spellings_of_one_model_match_and_other_models_do_not() {
    assert!(is_same_model("Radeon RX 590 Series (POLARIS10)", "AMD Radeon RX 590 Series (radeonsi, polaris10, ACO)"));
    assert!(is_same_model("AMD Radeon RX 7900 XTX (gfx1100)", "AMD Radeon RX 7900 XTX (navi31)"));
    assert!(is_same_model("gfx90c:xnack-", "gfx90c:xnack+"));
    assert!(!is_same_model("Radeon RX 590 Series (polaris10)", "Radeon RX 580 Series (polaris10)"));
    assert!(!is_same_model("AMD Radeon Graphics (renoir)", "AMD Radeon Graphics (rembrandt)"));
    assert!(!is_same_model("Ellesmere", "Fiji"));
}

#[test]
fn other_names_lose_only_blanks_and_control_characters() {
    for name in ["gfx90a:sramecc+:xnack-", "a\"b,<i>'", "=1+1", "Intel(R) Arc(TM) A770", "Mali-G78 (r1p1)"] {
        assert_eq!(split_name(&format!(" {name}  \0")), (name.to_owned(), None));
    }
    assert_eq!(tidy("a\x1b[31m\n b"), "a [31m b");
}
