//! Exports one layer's kernel. The machine that builds needs no OpenCL.

use gemm_tune::export::{Exporter, Target};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // `.architecture("sm_90")` would take the shipped winner for that GPU, and `.database("tuning.db")` your own.
    let exporter = Exporter::new(Target::OpenCl);
    let files = exporter.write(["gemm 8x96x64:nt bias=n expr=relu(x)"], std::env::var("OUT_DIR")?)?;
    println!("cargo::rustc-env=MANIFEST={}", files[0].display());
    println!("cargo::rustc-env=KERNEL={}", files[1].display());
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
