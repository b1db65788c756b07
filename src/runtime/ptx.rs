//! Rewrites the PTX that NVIDIA's OpenCL compiler leaves, before the driver assembles it.

/// That compiler targets only `sm_90`, so kernels emit an instruction of `sm_90a` as a comment that starts with this.
/// See `kernels/nvidia/ptx/sm_90a.h`.
pub const MARK: &str = "//sm_90a ";

/// Turns the compiler's PTX for sm_90 into PTX for sm_90a, with the marked lines uncommented.
///
/// A kernel that ran without those lines would be wrong or hang, so anything unexpected is an error.
pub fn retarget(binary: &[u8]) -> Result<String, String> {
    let ptx = str::from_utf8(binary).ok().filter(|text| text.contains(MARK));
    let ptx = ptx.ok_or("its binary is not PTX that has kept its comments")?;
    let target = ptx.lines().find(|line| line.starts_with(".target")).ok_or("its PTX names no target")?;
    match target.split([' ', '\t', ',']).filter(|word| !word.is_empty()).nth(1) {
        Some("sm_90" | "sm_90a") => {}
        other => return Err(format!("its PTX is for {}, not sm_90", other.unwrap_or_default())),
    }
    let retargeted = target.replace("sm_90a", "sm_90").replace("sm_90", "sm_90a");
    let ptx = ptx.replacen(target, &retargeted, 1).replace(MARK, "");
    // The assembler ignores `setmaxnreg` unless it knows how many work-groups share the registers.
    Ok(if ptx.contains("setmaxnreg") { ptx.replace("\n.reqntid", "\n.minnctapersm 1\n.reqntid") } else { ptx })
}

/// With this kernel after it, a source compiles to PTX, but the assembler stops at once.
pub const UNASSEMBLABLE: &str = "\n__kernel void unassemblable(void) { asm volatile(\"no_such_instruction;\"); }\n";

/// The PTX of such a source, without that kernel.
pub fn assemblable(binary: &[u8]) -> Option<String> {
    let (before, after) = str::from_utf8(binary).ok()?.split_once(".entry unassemblable")?;
    Some([before.trim_end_matches(".visible "), after.split_once('}')?.1].concat())
}

/// Gives each kernel its buffers as before, and then one parameter that holds all its scalars, each aligned to its
/// size. The driver takes about 50 ns over each parameter at every launch, and a GEMM has over twenty scalars.
///
/// A kernel with a parameter of an unexpected type stays as it is.
pub fn pack_scalars(ptx: &str) -> String {
    let parts = ptx.split_inclusive(".entry ").map(|part| packed_kernel(part).unwrap_or_else(|| part.to_owned()));
    parts.collect()
}

/// `text` runs from a kernel's name to the next kernel.
fn packed_kernel(text: &str) -> Option<String> {
    let (name, rest) = text.split_once('(')?;
    let (parameters, body) = rest.split_once(')')?;
    let (buffers, scalars): (Vec<&str>, Vec<&str>) = parameters.split(',').partition(|one| one.contains(".ptr "));
    let (mut body, mut end) = (body.to_owned(), 0_usize);
    if scalars.len() < 2 {
        return None;
    }
    for scalar in scalars {
        let (parameter, size) = match scalar.split_whitespace().collect::<Vec<_>>()[..] {
            [".param", ".u32" | ".f32", parameter] => (parameter, 4),
            [".param", ".u64" | ".f64", parameter] => (parameter, 8),
            [".param", ".align", size, ".b8", array] => (array.strip_suffix(&format!("[{size}]"))?, size.parse().ok()?),
            _ => return None,
        };
        let offset = end.next_multiple_of(size);
        for (old, new) in [("]", offset), ("+4]", offset + 4), ("+8]", offset + 8)] {
            body = body.replace(&format!("[{parameter}{old}"), &format!("[{name}_scalars+{new}]"));
        }
        end = offset + size;
    }
    // Any other use of a scalar names a parameter that is gone, so the assembler refuses the whole program.
    let packed = format!("\n\t.param .align 16 .b8 {name}_scalars[{end}]\n");
    Some(format!("{name}({}){body}", [buffers, vec![&packed]].concat().join(",")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ptx(target: &str) -> String {
        format!("// For sm_90\n.version 8.5\n.target {target}\n\t//sm_90a wgmma.fence.sync.aligned;\n\t// end\n\0")
    }

    #[test]
    fn only_the_target_and_the_marks_change() {
        let expected = "// For sm_90\n.version 8.5\n.target sm_90a, texmode_independent\n\
                        \twgmma.fence.sync.aligned;\n\t// end\n\0";
        for target in ["sm_90, texmode_independent", "sm_90a, texmode_independent"] {
            assert_eq!(retarget(ptx(target).as_bytes()).unwrap(), expected);
        }
    }

    #[test]
    fn anything_else_is_refused_with_its_cause() {
        for (binary, cause) in [
            (ptx("sm_900").into_bytes(), "for sm_900"),
            (ptx("sm_80").into_bytes(), "for sm_80"),
            (ptx("sm_90").replace(".target", ".aim").into_bytes(), "no target"),
            (ptx("sm_90").replace(MARK, "").into_bytes(), "kept its comments"),
            (b"\x7fELF\xff//sm_90a ".to_vec(), "not PTX"),
            (Vec::new(), "not PTX"),
        ] {
            assert!(retarget(&binary).unwrap_err().contains(cause), "{cause}");
        }
    }

    #[test]
    fn scalars_become_one_parameter_in_which_each_is_aligned_to_its_size() {
        let kernel = |parameters: &str, [first, second, third]: [&str; 3]| {
            format!(
                ".target sm_90\n.entry k({parameters})\n{{ ld [k_param_0]; ld [k_{first}]; ld [k_{second}]; \
                 ld [k_{third}]; }}\n.entry one(.param .u32 one_param_0) {{ ld [one_param_0]; }}"
            )
        };
        let buffer = ".param .u64 .ptr .global .align 4 k_param_0";
        let scalars = ".param .u32 k_param_1,\n.param .align 16 .b8 k_param_2[16],\n.param .f32 k_param_10";
        let before = kernel(&format!("{buffer},{scalars}"), ["param_1", "param_2+8", "param_10"]);
        let packed = format!("{buffer},\n\t.param .align 16 .b8 k_scalars[36]\n");
        assert_eq!(pack_scalars(&before), kernel(&packed, ["scalars+0", "scalars+24", "scalars+32"]));

        let unexpected = before.replace(".u32 k_param_1", ".u16 k_param_1");
        assert_eq!(pack_scalars(&unexpected), unexpected);
    }

    #[test]
    fn the_kernel_that_stops_the_assembler_is_cut_out() {
        let stopped = format!("{}.entry unassemblable()\n{{ no_such_instruction; ret; }}\n.end", ptx("sm_80"));
        assert_eq!(assemblable(stopped.as_bytes()), Some(ptx("sm_80") + "\n.end"));
        assert_eq!([ptx("sm_80").as_str(), UNASSEMBLABLE].map(|text| assemblable(text.as_bytes())), [None, None]);
    }

    #[test]
    fn the_kernels_use_the_same_mark() {
        assert!(crate::types::source::kernel_file("nvidia/ptx/sm_90a.h").contains(&format!("SM_90A {MARK:?}")));
    }
}
