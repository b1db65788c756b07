//! Static counts from a kernel's assembly. An instruction counts once, however wide it is and however often it runs.

use std::collections::HashSet;

use serde::Serialize;

use super::{Assembly, Listing};

/// Only floating-point instructions count as arithmetic. `None` means that the compiler does not report the figure.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub instructions: usize,
    pub multiplies: usize,
    /// Includes subtractions.
    pub adds: usize,
    pub fused: usize,
    pub matrix: usize,
    /// Per work-item. On a CPU, the number of vector registers that the code names.
    pub registers: Option<usize>,
    pub local_bytes: usize,
    /// Per work-item.
    pub spill_bytes: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Multiply,
    Add,
    Fused,
    Matrix,
    Other,
}

impl Listing {
    /// The counts of the kernel with this name, if the listing has it.
    pub fn counts(&self, entry: &str) -> Option<Counts> {
        let text = self.kernel(entry)?;
        let kinds: Vec<Kind> = self.opcodes(text).map(|opcode| kind(self.assembly, opcode)).collect();
        let [multiplies, adds, fused, matrix] = [Kind::Multiply, Kind::Add, Kind::Fused, Kind::Matrix]
            .map(|wanted| kinds.iter().filter(|kind| **kind == wanted).count());
        let (registers, local_bytes, spill_bytes) = match self.assembly {
            Assembly::Ptx => {
                let report = between(&self.log, &format!("entry function '{entry}'"), "entry function").unwrap_or("");
                let declared = || text.lines().filter_map(shared_bytes).sum();
                let local_bytes = number_before(report, " bytes smem").unwrap_or_else(declared);
                (number_before(report, " registers"), local_bytes, number_before(report, " bytes spill stores"))
            }
            Assembly::Gcn => {
                let registers = number_after(text, "; TotalNumVgprs: ").or(number_after(text, "; NumVgprs: "));
                // For a call, the compiler only guesses at the stack.
                let spill_bytes = number_after(text, "; ScratchSize: ").filter(|_| !text.contains("s_swappc"));
                (registers, number_after(text, "; LDSByteSize: ").unwrap_or(0), spill_bytes)
            }
            Assembly::X86 | Assembly::Aarch64 => {
                let array = format!(".comm\t{entry}.");
                let arrays = self.text.lines().filter(|line| line.trim_start().starts_with(&array));
                let local_bytes = arrays.filter_map(|line| number_after(line, ",")).sum();
                let spills = text.lines().filter(|line| line.ends_with(" Spill"));
                let spill_bytes = spills.filter_map(|line| number_before(line, "-byte")).sum();
                (Some(vector_registers(text)), local_bytes, Some(spill_bytes))
            }
        };
        Some(Counts { instructions: kinds.len(), multiplies, adds, fused, matrix, registers, local_bytes, spill_bytes })
    }

    /// The text from a kernel's name up to the next function.
    fn kernel(&self, entry: &str) -> Option<&str> {
        match self.assembly {
            Assembly::Ptx => {
                // A recent clang leaves in an OpenCL kernel's entry only a call of this function.
                let starts = [format!(".func __clang_ocl_kern_imp_{entry}("), format!(".entry {entry}(")];
                let text = starts.iter().find_map(|start| between(&self.text, start, ".entry "))?;
                text.split_once('{').and_then(|(_, body)| body.split(".func ").next())
            }
            _ => between(&self.text, &format!("\n{entry}:"), "-- Begin function"),
        }
    }

    fn opcodes<'a>(&self, kernel: &'a str) -> impl Iterator<Item = &'a str> {
        let (comment, code) = match self.assembly {
            Assembly::Ptx => ("//", kernel),
            Assembly::Aarch64 => ("//", up_to(kernel, ".Lfunc_end")),
            Assembly::Gcn => (";", up_to(kernel, ".Lfunc_end")),
            Assembly::X86 => ("#", up_to(kernel, ".Lfunc_end")),
        };
        // A line of PTX may have many statements, and one of RDNA two. Mesa's kernels start with a table of settings.
        let lines = code.lines().map(move |line| up_to(line, comment));
        let statements = lines.flat_map(|line| line.split(';')).flat_map(|statement| statement.split(" :: "));
        statements.filter(|statement| !statement.contains(" = ")).filter_map(|statement| {
            let mut words = statement.split([' ', '\t', '{', '}']);
            let first = words.find(|word| !(word.is_empty() || word.starts_with('@') || word.ends_with(':')))?;
            (first.starts_with(|c: char| c.is_ascii_lowercase()) && !first.ends_with(',')).then_some(first)
        })
    }
}

fn kind(assembly: Assembly, opcode: &str) -> Kind {
    let is_real = |word: &str| ["f16", "bf16", "f32", "f64"].iter().any(|dtype| word.starts_with(dtype));
    let operation = match assembly {
        Assembly::Ptx if opcode.split('.').any(is_real) => up_to(opcode, "."),
        Assembly::Gcn if opcode.split('_').any(is_real) => {
            opcode.split('_').find(|word| !["v", "pk", "dual"].contains(word)).unwrap_or("")
        }
        Assembly::X86 if ["ps", "pd", "ss", "sd"].iter().any(|suffix| opcode.ends_with(suffix)) => {
            opcode[..opcode.len() - 2].trim_start_matches('v').trim_end_matches(|c: char| c.is_ascii_digit())
        }
        Assembly::Aarch64 if opcode.starts_with('f') => opcode,
        _ => "",
    };
    match operation {
        "mul" | "fmul" | "fnmul" => Kind::Multiply,
        "add" | "sub" | "subrev" | "addsub" | "fadd" | "fsub" | "faddp" => Kind::Add,
        "fma" | "mad" | "mac" | "fmac" | "madak" | "madmk" | "fmaak" | "fmamk" | "fmla" | "fmls" => Kind::Fused,
        "fmadd" | "fmsub" | "fnmadd" | "fnmsub" | "fmaddsub" | "fmsubadd" => Kind::Fused,
        "mma" | "wgmma" | "wmma" | "mfma" => Kind::Matrix,
        _ => Kind::Other,
    }
}

/// The size of a PTX variable in local memory, as in `.shared .align 16 .b8 tiles[4096];`.
fn shared_bytes(line: &str) -> Option<usize> {
    let declaration = line.trim_start().strip_prefix(".shared ")?;
    let bits = declaration.rsplit_once('.').and_then(|(_, dtype)| leading_number(dtype.get(1..)?))?;
    Some(bits / 8 * number_after(declaration, "[").unwrap_or(1))
}

fn vector_registers(kernel: &str) -> usize {
    let words = kernel.split(|c: char| !c.is_ascii_alphanumeric());
    let number = |word: &str| {
        ["xmm", "ymm", "zmm", "v", "q", "d", "s"].iter().find_map(|bank| word.strip_prefix(bank)?.parse().ok())
    };
    words.filter_map(number).collect::<HashSet<u8>>().len()
}

fn up_to<'a>(text: &'a str, end: &str) -> &'a str {
    text.split_once(end).map_or(text, |(before, _)| before)
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    text.split_once(start).map(|(_, rest)| up_to(rest, end))
}

fn leading_number(text: &str) -> Option<usize> {
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn number_after(text: &str, label: &str) -> Option<usize> {
    leading_number(text.split_once(label)?.1)
}

fn number_before(text: &str, label: &str) -> Option<usize> {
    text.split_once(label)?.0.rsplit(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PTX: &str = "\
.visible .entry k_2(\n\t.param .u64 k_2_param_0\n)\n{\n\tadd.f32 %f1, %f2, %f3;\n}
.visible .entry k(\n\t.param .u64 k_param_0\n)\n.maxntid 64, 1, 1\n{
\t.reg .f32 %f<9>;
\t.shared .align 16 .b8 tiles[4096];
\t.shared .align 4 .u32 flag;
\tmul.lo.s32 %r1, %r2, 3; // mul.f32
$L__BB0_1:
\t@%p1 fma.rn.f32 %f1, %f2, %f3, %f1;
\t{ .reg .pred p; setp.ne.b32 p, 1, 0; wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f1,
%f2}, %rd1, %rd2, p; }
\twgmma.fence.sync.aligned;
\tsub.rn.f64 %fd1, %fd2, %fd3;
\tmul.f16x2 %r1, %r2, %r3;
\tret;
}
";
    const LOG: &str = "\
ptxas info    : Compiling entry function 'k' for 'sm_90'
    24 bytes stack frame, 20 bytes spill stores, 36 bytes spill loads
ptxas info    : Used 168 registers, used 1 barriers, 4112 bytes smem
ptxas info    : Compiling entry function 'k_2' for 'sm_90'
    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 12 registers, used 0 barriers
";

    #[test]
    fn ptx_is_counted_by_kernel_and_its_registers_come_from_the_log() {
        let listing = |log: &str| Listing { assembly: Assembly::Ptx, text: PTX.to_owned(), log: log.to_owned() };
        let arithmetic = Counts { multiplies: 1, adds: 1, fused: 1, matrix: 1, ..Counts::default() };
        let alone = Counts { instructions: 8, local_bytes: 4100, ..arithmetic };
        assert_eq!(listing("").counts("k"), Some(alone.clone()));
        let assembled = Counts { registers: Some(168), local_bytes: 4112, spill_bytes: Some(20), ..alone };
        assert_eq!(listing(LOG).counts("k"), Some(assembled));
        let other = Counts { instructions: 1, adds: 1, registers: Some(12), spill_bytes: Some(0), ..Counts::default() };
        assert_eq!(listing(LOG).counts("k_2"), Some(other));
        assert_eq!(listing(LOG).counts("k_"), None);
    }

    #[test]
    fn only_floating_point_counts_as_arithmetic() {
        use {Assembly::*, Kind::*};
        for (assembly, opcodes) in [
            (Gcn, ["v_pk_mul_f32", "v_subrev_f32_e32", "v_mac_f32_e32", "v_mad_u64_u32", "v_cvt_f32_f16_e32"]),
            (X86, ["mulss", "vsubpd", "vfnmadd231ps", "vpaddd", "vmovaps"]),
            (Aarch64, ["fmul", "fsub", "fmla", "madd", "fmov"]),
        ] {
            assert_eq!(opcodes.map(|opcode| kind(assembly, opcode)), [Multiply, Add, Fused, Other, Other]);
        }
        assert_eq!(kind(Gcn, "v_mfma_f32_32x32x2f32"), Matrix);
    }
}
