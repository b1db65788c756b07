//! The build script of both C libraries.

use std::env::var;

/// Sets the name by which programs find the library.
pub fn main() {
    println!("cargo::rerun-if-changed=../shared_library.rs");
    let name =
        if var("CARGO_PKG_NAME").is_ok_and(|name| name.ends_with("blas")) { "gemmtune_blas" } else { "gemmtune" };
    match var("CARGO_CFG_TARGET_OS").as_deref() {
        // The name has no version, since no release breaks a program. Its threads outlive a `dlclose`, so it must too.
        Ok("linux") => println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,lib{name}.so,-z,nodelete"),
        Ok("macos") => println!("cargo::rustc-link-arg-cdylib=-Wl,-install_name,@rpath/lib{name}.dylib"),
        _ => {}
    }
}
