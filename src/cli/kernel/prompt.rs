//! What a model is asked, and how a kernel is found in its reply.

use super::check::Report;
use crate::ops::Op;
use crate::types::Description;

const FENCE: &str = "```";

/// An earlier reply's kernel, if it had one, and the verdict on it.
pub struct Attempt {
    pub kernel: Option<String>,
    pub report: Report,
}

/// The fastest attempt that passed.
pub fn best(attempts: &[Attempt]) -> Option<&Attempt> {
    let passed = attempts.iter().filter(|attempt| attempt.report.passed);
    passed.min_by(|one, other| one.report.seconds().total_cmp(&other.report.seconds()))
}

pub fn prompt(problems: &[Op], device: &Description, template: &str, attempts: &[Attempt]) -> String {
    let fenced = |code: &str| format!("{FENCE}c\n{}\n{FENCE}", code.trim_end());
    let listed = String::from_iter(problems.iter().map(|op| format!("- {op}\n")));
    let Description { name, kind, max_group_size, local_memory, vector_width, .. } = device;
    let mut parts = vec![
        format!("Write the fastest correct OpenCL C kernel that you can for these problems:\n{listed}{NOTATION}"),
        format!(
            "The device is {name}, a {kind} with {} compute units and a vector width of {vector_width}. A work-group \
             can have {max_group_size} work-items and {local_memory} bytes of local memory.",
            device.compute_units()
        ),
        format!("This kernel is correct but slow. Its comments are the contract.\n{}", fenced(template)),
    ];
    let best = best(attempts);
    if let Some(Attempt { kernel: Some(kernel), report }) = best {
        parts.push(format!("This is the best kernel so far.\n{}\n{report}", fenced(kernel)));
    }
    if let Some(last) = attempts.last().filter(|last| !best.is_some_and(|best| std::ptr::eq(best, *last))) {
        let verdict = if last.report.passed { "was correct, but no faster" } else { "failed" };
        let kernel = last.kernel.as_deref().map(|kernel| fenced(kernel) + "\n").unwrap_or_default();
        parts.push(format!("The last attempt {verdict}.\n{kernel}{}", last.report));
    }
    parts.push(REQUEST.to_owned());
    parts.join("\n\n") + "\n"
}

const NOTATION: &str = "A GEMM is written MxNxK, then its layout unless that is nn, and :bN for a batch. A convolution \
    is NxCxHxW:KxRxS, for K filters of RxS. The type is f32 unless a problem names another.";

const REQUEST: &str = "Reply with one whole file, header included, in one fenced code block. Its header may admit \
    fewer types, layouts and sizes than the first kernel's, as long as it admits these problems. It is tested on other \
    shapes that it admits too, with padded rows and with other values of alpha and beta. Every value of every knob \
    must work.";

/// The kernel in a reply, renamed to `name`. Some clients repeat the `prompt` before they answer it.
pub fn kernel_in(reply: &str, prompt: &str, name: &str) -> Option<String> {
    let reply = reply.rsplit(prompt.trim()).next().unwrap_or(reply);
    let lines = Vec::from_iter(reply.lines());
    let blocks = Vec::from_iter(lines.split(|line| line.trim_start().starts_with(FENCE)).skip(1).step_by(2));
    let has = |block: &[&str], word: &str| block.iter().any(|line| line.contains(word));
    let last_with = |word: &str| blocks.iter().rev().find(|block| has(block, word)).copied();
    // With no fence, the code runs from its first comment or directive to its last brace.
    let bare = || {
        let first =
            lines.iter().position(|line| ["//", "#define", "__kernel"].iter().any(|it| line.starts_with(it)))?;
        lines.get(first..=lines.iter().rposition(|line| line.starts_with('}'))?)
    };
    let code = last_with("@grid").or_else(|| last_with("kernel void")).or_else(bare)?;
    let is_name = |line: &str| line.trim_start().strip_prefix("//").is_some_and(|it| it.trim().starts_with("@name"));
    let named = format!("// @name {name}");
    let renamed = code.iter().map(|line| if is_name(line) { &named } else { *line });
    let added = (!code.iter().any(|line| is_name(line))).then_some(&*named);
    Some(renamed.chain(added).flat_map(|line| [line, "\n"]).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const CODE: &str = "// @name theirs\n// @grid 1\n__kernel void gemm() {\n}\n";

    #[test]
    fn the_kernel_is_found_however_the_reply_is_dressed() {
        let asked = format!("Improve this.\n```c\n{}```\n", CODE.replace('1', "9"));
        for reply in [
            CODE.to_owned(),
            format!("Here it is:\n\n{CODE}\nIt is fast."),
            format!(
                "A sketch:\n```\n__kernel void x();\n```\nIn full:\n  ```opencl\n{CODE}  ```\nRun:\n```sh\nls\n```"
            ),
            format!("{asked}```c\n{CODE}"),
        ] {
            assert_eq!(kernel_in(&reply, &asked, "ours").unwrap(), CODE.replace("theirs", "ours"), "{reply}");
        }
        assert!(kernel_in(&CODE.replace("@name", "name"), &asked, "ours").unwrap().ends_with("}\n// @name ours\n"));
        for reply in ["", "I cannot.", &asked, "}\n// The end"] {
            assert!(kernel_in(reply, &asked, "ours").is_none_or(|code| !code.contains("gemm")), "{reply}");
        }
    }
}
