//! A program's source, and the preprocessor that renders it from the files of `kernels/`.
//!
//! Those files are plain OpenCL C. Their `#include` and `#if` are resolved here, because a driver has no files to
//! include, and so that an exported kernel holds only what its config uses. `#ifdef` is left to the compiler.

use crate::os::digest::digest;

/// Each file's path within `kernels/`, and its text.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/kernels.rs"));

/// Starts the fingerprint of a user's kernel. So a database shows which results are of one, even once its file is gone.
pub const USER_MARK: &str = "user-";

/// A program. It holds no sizes, so one binary serves many shapes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Source {
    /// Integer macros. An `#if` can test these, and takes any other name for 0.
    pub constants: Vec<(String, u32)>,
    /// Macros whose text the crate has generated, each with its name and parameters, and its one line.
    pub definitions: Vec<(&'static str, String)>,
    /// The texts that follow the macros, in order. Most are files of `kernels/`.
    pub parts: Vec<&'static str>,
    /// A user's kernel, which follows the parts as it is. Such a source has none of the macros of `opencl.h`.
    pub users_code: Option<String>,
    /// The compiler's options.
    pub options: &'static str,
    /// Whether the compiler's output must be rewritten by `runtime::ptx`, and built again.
    pub retargeted: bool,
    /// Further programs of the same plan, which are built apart because their macros differ. They are tested, cached
    /// and fingerprinted together with this one.
    pub companions: Vec<Source>,
}

impl Source {
    /// This program and then its companions, as [`Launch::program`](super::Launch::program) numbers them.
    pub fn programs(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.companions)
    }

    /// The text that an OpenCL compiler is given.
    pub fn render(&self) -> String {
        let constants = self.constants.iter().map(|(name, value)| format!("#define {name} {value}\n"));
        let definitions = self.definitions.iter().map(|(name, text)| format!("#define {name} {text}\n"));
        let macros: String = constants.chain(definitions).collect();
        format!("{macros}\n{}\n{}", self.opencl_header(), self.body())
    }

    /// What stands between the macros and the body in OpenCL C.
    pub fn opencl_header(&self) -> &'static str {
        if self.users_code.is_some() { "" } else { kernel_file("common/opencl.h") }
    }

    /// The parts, preprocessed. They are the same in OpenCL C, CUDA and HIP.
    pub fn body(&self) -> String {
        let mut preprocessor = Preprocessor { source: self, included: Vec::new(), own: "", text: String::new() };
        self.parts.iter().for_each(|part| preprocessor.append(part));
        preprocessor.text + self.users_code.as_deref().unwrap_or_default()
    }

    /// A hash of the code and the options. Comment lines do not count, so editing them leaves stored winners current.
    pub fn fingerprint(&self) -> String {
        let text = self.render();
        let code = text.lines().filter(|line| !line.is_empty() && !line.trim_start().starts_with("//"));
        let own = digest([code.collect::<Vec<_>>().join("\n").as_str(), self.options]);
        if self.users_code.is_some() {
            return format!("{USER_MARK}{own}");
        }
        self.companions.iter().fold(own, |so_far, companion| digest([&so_far, &companion.fingerprint()]))
    }

    /// The value of one of its constants, or 0.
    pub fn constant(&self, name: &str) -> u32 {
        self.constants.iter().find(|(own, _)| own == name).map_or(0, |(_, value)| *value)
    }

    /// Defines a constant as 1, if it `holds` and is not defined yet.
    pub fn flag(&mut self, name: &str, holds: bool) {
        if holds && self.constant(name) == 0 {
            self.constants.push((name.to_owned(), 1));
        }
    }
}

/// Makes [`Source::constants`] from names and values, with `prefix` before each name.
pub fn constants<const N: usize>(prefix: &str, pairs: [(&str, u32); N]) -> Vec<(String, u32)> {
    pairs.into_iter().map(|(name, value)| (format!("{prefix}{name}"), value)).collect()
}

/// The text of a file in `kernels/`. A missing one gives a text that does not compile, and says why.
pub fn kernel_file(path: &str) -> &'static str {
    FILES.iter().find(|(own, _)| *own == path).map_or("#error a kernel's file is missing\n", |(_, text)| text)
}

struct Preprocessor<'a> {
    source: &'a Source,
    /// A `.h` file is included only once.
    included: Vec<&'static str>,
    /// The prefix that the macro `OWN(name)` now gives a name, such as `A_`.
    own: &'static str,
    text: String,
}

/// The state of an open conditional.
#[derive(Clone, Copy, PartialEq)]
enum Branch {
    Taken,
    /// No branch has been taken yet.
    Pending,
    /// An earlier branch was taken.
    Passed,
    /// It is an `#ifdef` or an `#ifndef`.
    ForTheCompiler,
}

impl Preprocessor<'_> {
    fn append(&mut self, file: &'static str) {
        use Branch::{ForTheCompiler, Passed, Pending, Taken};
        let mut open: Vec<Branch> = Vec::new();
        self.write("");
        for line in file.lines() {
            let (directive, rest) = line.split_once(' ').unwrap_or((line, ""));
            let branch = |holds: bool| if holds { Taken } else { Pending };
            match (directive, open.last_mut()) {
                ("#if", _) => open.push(branch(self.holds(rest))),
                ("#elif" | "#else", Some(last @ Pending)) => *last = branch(rest.is_empty() || self.holds(rest)),
                ("#elif" | "#else", Some(last @ (Taken | Passed))) => *last = Passed,
                ("#endif", Some(Taken | Pending | Passed)) => _ = open.pop(),
                _ => {
                    match directive {
                        "#ifdef" | "#ifndef" => open.push(ForTheCompiler),
                        "#endif" => _ = open.pop(),
                        _ => {}
                    }
                    if open.iter().all(|branch| matches!(branch, Taken | ForTheCompiler)) {
                        self.write(line);
                    }
                }
            }
        }
    }

    fn write(&mut self, line: &'static str) {
        if let Some(path) = line.strip_prefix("#include \"").and_then(|rest| rest.strip_suffix('"')) {
            if !(path.ends_with(".h") && self.included.contains(&path)) {
                self.included.push(path);
                self.append(kernel_file(path));
                self.write("");
            }
        } else if !(line.is_empty() && (self.text.is_empty() || self.text.ends_with("\n\n"))) {
            self.own = line.strip_prefix("#define OWN(name) ").map_or(self.own, |rest| rest.trim_end_matches("##name"));
            self.text.extend([line, "\n"]);
        }
    }

    /// A condition is made of `NAME`, `!NAME` and `NAME == 1` or `>=`, joined by `&&` and `||`.
    fn holds(&self, condition: &str) -> bool {
        let value = |word: &str| match word.strip_prefix("OWN(").and_then(|name| name.strip_suffix(')')) {
            Some(name) => self.source.constant(&format!("{}{name}", self.own)),
            None => word.parse().unwrap_or_else(|_| self.source.constant(word)),
        };
        let test = |test: &str| match (test.split_once(" == "), test.split_once(" >= "), test.strip_prefix('!')) {
            (Some((left, right)), ..) => value(left) == value(right),
            (_, Some((left, right)), _) => value(left) >= value(right),
            (.., Some(name)) => value(name) == 0,
            _ => value(test) != 0,
        };
        condition.split(" || ").any(|all| all.split(" && ").all(test))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(text: &'static str, stages: u32) -> Source {
        Source { constants: constants("", [("STAGES", stages), ("B_WIDE", 1)]), parts: vec![text], ..Source::default() }
    }

    #[test]
    fn only_the_branches_of_a_config_are_rendered() {
        let text =
            "#if STAGES == 0\nnone\n#elif STAGES >= 2 && !ABSENT\n#ifdef X\nx\n#else\ny\n#endif\n#else\none\n#endif";
        let bodies = [0, 1, 2].map(|stages| source(text, stages).body());
        assert_eq!(bodies, ["none\n", "one\n", "#ifdef X\nx\n#else\ny\n#endif\n"]);
        let own = "#define OWN(name) B_##name\n#if ABSENT || OWN(WIDE)\nwide\n#endif";
        assert!(source(own, 0).body().ends_with("wide\n"));
    }

    #[test]
    fn a_header_is_included_once_and_comments_leave_the_fingerprint_alone() {
        let twice = source("#include \"common/divide.h\"\n#include \"common/divide.h\"", 0);
        assert_eq!(twice.body().matches("} Divisor;").count(), 1);
        let [plain, commented, changed] = ["x", "// note\n\nx", "y"].map(|text| source(text, 0).fingerprint());
        assert!(plain == commented && plain != changed);
    }

    /// The preprocessor would take a macro that a kernel defines for 0.
    #[test]
    fn every_include_exists_and_no_condition_tests_a_kernels_own_macro() {
        let lines = || FILES.iter().filter(|(path, _)| !path.ends_with("hip.h") && !path.ends_with("no_sdk.h"));
        let lines = || lines().flat_map(|(_, text)| text.lines());
        for path in lines().filter_map(|line| line.strip_prefix("#include \"")?.strip_suffix('"')) {
            assert!(FILES.iter().any(|(own, _)| *own == path), "{path}");
        }
        let defined: Vec<&str> = lines().filter_map(|line| line.strip_prefix("#define ")?.split(' ').next()).collect();
        for condition in lines().filter_map(|line| line.strip_prefix("#if ").or(line.strip_prefix("#elif "))) {
            for word in condition.split(' ').filter(|word| !["&&", "||", "==", ">="].contains(word)) {
                let name = word.trim_start_matches('!').trim_start_matches("OWN(").trim_end_matches(')');
                assert!(name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'), "{condition}");
                assert!(!defined.contains(&name), "{condition}");
            }
        }
    }
}
