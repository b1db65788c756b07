//! Works out the symbols of CLBlast's C++ functions, by the Itanium ABI that GCC and clang follow. Each goes into an
//! environment variable with the name of the C function that has the same arguments.

#[path = "../shared_library.rs"]
mod shared_library;

use std::env::var;

/// The C and C++ names, and the parameters. A `matrix` is a buffer, an offset, and a leading dimension or an increment.
#[rustfmt::skip]
const FUNCTIONS: &[(&str, &str, &str)] = &[
    ("gemmWithTempBuffer", "Gemm", "Layout Transpose Transpose size*3 T matrix matrix T matrix queue event buffer"),
    ("gemmStridedBatched", "GemmStridedBatched",
     "Layout Transpose Transpose size*3 T matrix size matrix size T matrix size*2 queue event"),
    ("gemmBatched", "GemmBatched",
     "Layout Transpose Transpose size*3 Ts matrices matrices Ts matrices size queue event"),
    ("GemmTempBufferSize", "GemmTempBufferSize", "Layout Transpose Transpose size*9 queue size&"),
    ("convgemm", "Convgemm", "KernelMode size*13 buffer size buffer size buffer size queue event"),
    ("gemv", "Gemv", "Layout Transpose size*2 T matrix matrix T matrix queue event"),
    ("ger", "Ger", "Layout size*2 T matrix matrix matrix queue event"),
    ("geru", "Geru", "Layout size*2 T matrix matrix matrix queue event"),
    ("gerc", "Gerc", "Layout size*2 T matrix matrix matrix queue event"),
    ("symm", "Symm", "Layout Side Triangle size*2 T matrix matrix T matrix queue event"),
    ("hemm", "Hemm", "Layout Side Triangle size*2 T matrix matrix T matrix queue event"),
    ("syrk", "Syrk", "Layout Triangle Transpose size*2 T matrix T matrix queue event"),
    ("herk", "Herk", "Layout Triangle Transpose size*2 T matrix T matrix queue event"),
    ("syr2k", "Syr2k", "Layout Triangle Transpose size*2 T matrix matrix T matrix queue event"),
    ("her2k", "Her2k", "Layout Triangle Transpose size*2 T matrix matrix U matrix queue event"),
    ("trmm", "Trmm", "Layout Side Triangle Transpose Diagonal size*2 T matrix matrix queue event"),
    ("trsm", "Trsm", "Layout Side Triangle Transpose Diagonal size*2 T matrix matrix queue event"),
];

/// Each type's letter in C, and the code of its real type. `cl_half` is an `unsigned short`.
const TYPES: [(char, &str); 5] = [('S', "f"), ('D', "d"), ('C', "f"), ('Z', "d"), ('H', "t")];

fn main() {
    shared_library::main();
    for (letter, real) in TYPES {
        for (in_c, name, parameters) in FUNCTIONS {
            let is_complex = "CZ".contains(letter) && *name != "Herk";
            println!("cargo::rustc-env=CLBlast{letter}{in_c}={}", mangle(name, real, is_complex, parameters));
        }
    }
}

fn mangle(name: &str, real: &str, is_complex: bool, parameters: &str) -> String {
    let (first, nested) = if is_complex { complex(real) } else { (real.to_owned(), 0) };
    let second = if parameters.contains(" U ") { real } else { "" };
    // The namespace, the template and the parts of its arguments have taken the first substitutions.
    let mut seen = vec![String::new(); 2 + nested];
    let codes = ["StatusCode"].into_iter().chain(parameters.split(' ')).flat_map(codes);
    let signature: String = codes.map(|code| substituted(&code, &mut seen)).collect();
    format!("_ZN7clblast{}{name}I{first}{second}EE{signature}", name.len())
}

/// `std::complex` in the system's C++ library, and the substitutions that it takes.
fn complex(real: &str) -> (String, usize) {
    match var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("macos" | "freebsd") => (format!("NSt3__17complexI{real}EE"), 3),
        Ok("android") => (format!("NSt6__ndk17complexI{real}EE"), 3),
        _ => (format!("St7complexI{real}E"), 2),
    }
}

/// The codes of the types that one word of [`FUNCTIONS`] stands for.
fn codes(word: &str) -> Vec<String> {
    let size = if var("CARGO_CFG_TARGET_POINTER_WIDTH").as_deref() == Ok("32") { "j" } else { "m" };
    let codes = match word {
        "size" => size.to_owned(),
        _ if word.starts_with("size*") => vec![size; word["size*".len()..].parse().expect("a count")].join(" "),
        "size&" => format!("R{size}"),
        "T" => "T_".to_owned(),
        "U" => "T0_".to_owned(),
        "Ts" => "PKT_".to_owned(),
        "buffer" => "P7_cl_mem".to_owned(),
        "matrix" => format!("P7_cl_mem {size} {size}"),
        "matrices" => format!("P7_cl_mem PK{size} {size}"),
        "queue" => "PP17_cl_command_queue".to_owned(),
        "event" => "PP9_cl_event".to_owned(),
        enumeration => format!("NS_{}{enumeration}E", enumeration.len()),
    };
    codes.split(' ').map(str::to_owned).collect()
}

/// A type that is not built in is spelled out once, and is later named by its place among those `seen`.
fn substituted(code: &str, seen: &mut Vec<String>) -> String {
    if code.len() == 1 {
        return code.to_owned();
    }
    if let Some(place) = seen.iter().position(|earlier| earlier == code) {
        let digit = char::from_digit(place as u32 - 1, 36).expect("no function has as many types");
        return format!("S{}_", digit.to_ascii_uppercase());
    }
    let spelled = match code.split_at(1) {
        (qualifier @ ("P" | "K" | "R"), rest) => qualifier.to_owned() + &substituted(rest, seen),
        _ => code.to_owned(),
    };
    seen.push(code.to_owned());
    spelled
}
