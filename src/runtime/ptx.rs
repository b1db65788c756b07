//! Gets `sm_90a` instructions past NVIDIA's OpenCL compiler, which targets only `sm_90`. Kernels emit them as marked
//! PTX comments: see `kernels/nvidia/ptx/sm_90a.h`.

/// What starts each line that is to become an instruction.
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
    fn the_kernels_use_the_same_mark() {
        assert!(crate::types::source::kernel_file("nvidia/ptx/sm_90a.h").contains(&format!("SM_90A {MARK:?}")));
    }
}
