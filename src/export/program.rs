//! A plan's program as one file of OpenCL C, CUDA or HIP. Only the header that defines the language differs.

use super::{Target, names};
use crate::ops::Op;
use crate::store::select::Candidate;
use crate::types::source::kernel_file;
use crate::types::{Description, Launch, Source};

/// The most local memory that CUDA lets a kernel declare, less a little for its other variables.
const MAX_STATIC_LOCAL: usize = 47 << 10;

pub struct Program<'a> {
    pub name: String,
    target: Target,
    pub source: &'a Source,
    /// The plan's launches of its kernels.
    launches: Vec<&'a Launch>,
    title: String,
    body: String,
}

impl<'a> Program<'a> {
    /// The programs of a choice's plan, as its launches number them. Only an emulated GEMM has more than one.
    pub fn all(target: Target, op: &Op, Candidate { config, plan, .. }: &'a Candidate) -> Vec<Self> {
        let stem = names::source(op, config.family().name, &config.to_string());
        let program = |(index, source): (usize, &'a Source)| {
            let name = if index == 0 { stem.clone() } else { format!("{stem}_{index}") };
            let launches = plan.launches.iter().filter(|launch| launch.program == index).collect();
            Self { name, target, source, launches, title: super::title(op, config), body: source.body() }
        };
        plan.source.programs().enumerate().map(program).collect()
    }

    pub fn text(&self) -> String {
        let Source { constants, definitions, .. } = self.source;
        let renamed = self.kernels().map(|kernel| (kernel, self.entry(kernel)));
        let numbers = constants.iter().map(|(name, value)| (name.as_str(), value.to_string()));
        // A definition that is several statements gets a line for each.
        let texts = definitions.iter().map(|(name, text)| match text.contains("; ") {
            true => (*name, format!("\\\n    {}", text.replace("; ", "; \\\n    "))),
            false => (*name, text.trim_end().to_owned()),
        });
        let macros: String =
            renamed.chain(numbers).chain(texts).map(|(name, text)| format!("#define {name} {text}\n")).collect();
        let (title, body) = (&self.title, &self.body);
        let vendor = match self.target {
            Target::Cuda => "",
            Target::Hip => kernel_file("common/hip.h"),
            _ => return format!("{title}\n{macros}\n{}\n{body}", self.source.opencl_header()),
        };
        let largest = self.launches.iter().map(|launch| self.dynamic_local_bytes(launch)).max().unwrap_or(0);
        let dynamic = if largest > 0 { format!("#define DYNAMIC_LOCAL_BYTES {largest}\n\n") } else { String::new() };
        let (name, no_sdk, cxx) = (&self.name, kernel_file("common/no_sdk.h"), kernel_file("common/cxx.h"));
        format!("{title}\n{vendor}\n{no_sdk}\nnamespace {name}_source {{\n\n{dynamic}{cxx}\n{macros}\n{body}\n}}\n")
    }

    /// The options that its compiler needs.
    pub fn options(&self, device: &Description) -> String {
        match (self.target, &device.architecture) {
            (Target::OpenCl, _) => self.source.options.to_owned(),
            (Target::Cuda, name) => format!("-arch={name}{}", if self.source.retargeted { "a" } else { "" }),
            (_, name) if name.starts_with("gfx") => format!("--offload-arch={name}"),
            _ => String::new(),
        }
    }

    /// A kernel's entry point in the file. No two files share one, so they can be linked together.
    pub fn entry(&self, kernel: &str) -> String {
        if self.kernels().count() == 1 { self.name.clone() } else { format!("{}_{kernel}", self.name) }
    }

    /// The local memory that a launch must ask for.
    pub fn dynamic_local_bytes(&self, launch: &Launch) -> usize {
        let is_dynamic = self.target == Target::Cuda && launch.local_array_bytes > MAX_STATIC_LOCAL;
        if is_dynamic { launch.local_array_bytes } else { 0 }
    }

    /// Its kernels, whether or not the plan launches them.
    fn kernels(&self) -> impl Iterator<Item = &str> {
        // In a user's code, only the declaration that we put first has a known form.
        self.body.lines().filter_map(kernel_name).take(if self.source.users_code.is_some() { 1 } else { usize::MAX })
    }
}

/// The kernel that a line starts to define, if any. Every other function starts with `INLINE`.
fn kernel_name(line: &str) -> Option<&str> {
    let (before, after) = line.split_once("void ")?;
    let is_kernel = before.is_empty() || before.starts_with("__kernel ") || before.starts_with("KERNEL_OF(");
    Some(after.split_once('(')?.0.trim()).filter(|_| is_kernel)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_is_found_however_it_is_introduced() {
        for line in ["void gemm(int m) {", "__kernel void gemm(__global void* c,", "KERNEL_OF(M * N) void gemm("] {
            assert_eq!(kernel_name(line), Some("gemm"), "{line}");
        }
        for line in ["INLINE void store(", "KERNEL_OF(THREADS)", "// A void (or gap)", "    __global void* buffer;"] {
            assert_eq!(kernel_name(line), None, "{line}");
        }
    }
}
