//! Reads the header of a user's kernel: the comment lines that start with `// @`.

use std::fmt;
use std::str::FromStr;

use super::signature::DEVICE_VARIABLES;
use super::{Operation, UserKernel};
use crate::error::{Error, quoted};
use crate::ops::Op;
use crate::ops::problem::require;
use crate::ops::text::split_at_commas;
use crate::types::config::{Knob, is_word};
use crate::types::{Dtype, Expr, Family};

const KEYS: [&str; 11] = [
    "name",
    "operation",
    "types",
    "layouts",
    "alignment",
    "supports",
    "knob",
    "multiple",
    "require",
    "work_group",
    "grid",
];

/// The keys that may stand on several lines.
const REPEATED: [&str; 3] = ["knob", "multiple", "require"];

/// Tags that a comment may have for another tool.
const DOXYGEN: [&str; 8] = ["author", "brief", "details", "file", "note", "param", "return", "see"];

pub(super) const TYPES: [Dtype; 4] = [Dtype::F32, Dtype::F64, Dtype::F16, Dtype::Bf16];

/// The macros that a kernel is given besides its knobs.
const MACROS: [&str; 4] = ["ELEMENT", "REAL", "TRANS_A", "TRANS_B"];

const MAX_NAME: usize = 40;

/// The search numbers a family's configs in 128 bits, and multiplies two such numbers.
const MAX_KNOBS: usize = 16;
const MAX_VALUES: usize = 15;

/// Why a file is not a kernel.
#[derive(Debug)]
pub struct HeaderError {
    /// Counted from 1.
    pub line: Option<usize>,
    pub cause: String,
}

impl fmt::Display for HeaderError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.line.iter().try_for_each(|line| write!(f, "line {line}: "))?;
        f.write_str(&self.cause)
    }
}

/// One line of the header.
struct Field<'a> {
    line: usize,
    key: &'a str,
    value: &'a str,
}

struct Header<'a>(Vec<Field<'a>>);

impl<'a> Header<'a> {
    fn of(text: &'a str) -> Result<Self, HeaderError> {
        let mut fields: Vec<Field<'a>> = Vec::new();
        for (line, content) in (1..).zip(text.lines().map(str::trim)) {
            let check = |holds: bool, cause: &dyn Fn() -> String| {
                require(holds, cause).map_err(|cause| HeaderError { line: Some(line), cause })
            };
            let includes = content.split('#').skip(1).any(|rest| rest.trim_start().starts_with("include"));
            // A change to another file would go unnoticed, and leave old results standing.
            check(!includes || content.starts_with("//"), &|| {
                "a kernel is one file, and cannot include another".into()
            })?;
            check(!content.contains('\0'), &|| "it has a NUL character, so the file is not text".into())?;
            let Some(field) = content.strip_prefix("//").and_then(|rest| rest.trim_start().strip_prefix('@')) else {
                continue;
            };
            let (key, value) = field.split_once([' ', '\t', ':']).unwrap_or((field, ""));
            if DOXYGEN.iter().any(|tag| key.starts_with(tag)) {
                continue;
            }
            let value = value.split("//").next().unwrap_or_default().trim();
            check(KEYS.contains(&key), &|| format!("{} is not one of {}", quoted(key), KEYS.join(", ")))?;
            check(!value.is_empty(), &|| format!("@{key} has no value"))?;
            let is_new = REPEATED.contains(&key) || fields.iter().all(|earlier| earlier.key != key);
            check(is_new, &|| format!("@{key} is given twice"))?;
            fields.push(Field { line, key, value });
        }
        Ok(Self(fields))
    }

    /// What `read` makes of each line that has this key.
    fn all<T>(&self, key: &str, mut read: impl FnMut(&'a str) -> Result<T, String>) -> Result<Vec<T>, HeaderError> {
        let at = |line: usize| move |cause| HeaderError { line: Some(line), cause: format!("@{key}: {cause}") };
        self.0.iter().filter(|field| field.key == key).map(|it| read(it.value).map_err(at(it.line))).collect()
    }

    fn optional<T>(&self, key: &str, read: impl Fn(&'a str) -> Result<T, String>) -> Result<Option<T>, HeaderError> {
        Ok(self.all(key, read)?.pop())
    }

    fn needed<T>(&self, key: &str, read: impl Fn(&'a str) -> Result<T, String>) -> Result<T, HeaderError> {
        let cause = || format!("the header has no line `// @{key} ...`. `gemm-tune kernel new NAME` prints a template");
        self.optional(key, read)?.ok_or_else(|| HeaderError { line: None, cause: cause() })
    }
}

impl FromStr for UserKernel {
    type Err = HeaderError;

    fn from_str(text: &str) -> Result<Self, HeaderError> {
        let header = Header::of(text)?;
        let name = header.needed("name", |name| check_name(name).map(|()| name))?;
        let operation = header.optional("operation", |word| one_of(word, &Operation::ALL))?.unwrap_or_default();
        let mut variables = [operation.sizes(), &DEVICE_VARIABLES].concat();
        let fixed = variables.len();
        let knobs = header.all("knob", |value| {
            require(variables.len() < fixed + MAX_KNOBS, || format!("there can be at most {MAX_KNOBS} knobs"))?;
            let (name, values) = knob(value)?;
            require(!variables.contains(&name) && !MACROS.contains(&name), || format!("the name {name} is taken"))?;
            variables.push(name);
            Ok((name, values))
        })?;
        let formulas = |value: &str, least: usize, most: usize| {
            let all = split_at_commas(value).map(|text| formula(text, &variables)).collect::<Result<Vec<_>, _>>()?;
            let wanted = if least == most { least.to_string() } else { format!("{least} to {most}") };
            require((least..=most).contains(&all.len()), || format!("it takes {wanted} expressions, between commas"))?;
            Ok(all)
        };
        let supports = header.optional("supports", |words| some_of(words, &["batches", "epilogues"]))?;
        let supports = |feature: &str| supports.iter().flatten().any(|own| *own == feature);
        let kernel = Self {
            family: Family { name: "", knobs: &[], presets: &[] },
            text: "",
            operation,
            types: header.optional("types", |words| some_of(words, &TYPES))?.unwrap_or(vec![TYPES[0]]),
            layouts: (header.optional("layouts", |words| some_of(words, operation.layouts()))?)
                .unwrap_or(vec![operation.layouts()[0]]),
            alignment: header.optional("alignment", |word| one_of(word, &[1, 2, 4, 8]))?.unwrap_or(1),
            supports_batches: supports("batches"),
            supports_epilogues: supports("epilogues"),
            multiples: header.all("multiple", |value| formulas(value, 2, 2).map(|it| [0, 1].map(|i| it[i].clone())))?,
            requirements: header.all("require", |value| formula(value, &variables))?,
            work_group: header.needed("work_group", |value| formulas(value, 1, 3))?,
            grid: header.needed("grid", |value| formulas(value, 1, 3))?,
        };
        let entry = operation.name();
        let has_entry = text.split(entry).skip(1).any(|rest| rest.trim_start().starts_with('('));
        let cause = || format!("it defines no kernel named {entry}");
        require(has_entry, cause).map_err(|cause| HeaderError { line: None, cause })?;

        // A family lasts as long as the process.
        let lasting = |text: &str| &*text.to_owned().leak();
        let knobs = knobs.into_iter().map(|(name, mut values)| {
            let absent = values[0];
            values.sort_unstable();
            Knob { name: lasting(name), values: values.leak(), absent }
        });
        let family = Family { name: lasting(name), knobs: Vec::from_iter(knobs).leak(), presets: &[] };
        Ok(Self { family, text: lasting(text), ..kernel })
    }
}

/// A name starts a config's text, and is also that of a file.
pub fn check_name(name: &str) -> Result<(), String> {
    require(is_word(name) && name.len() <= MAX_NAME, || {
        format!("a name has a lower-case letter first, and up to {MAX_NAME} of those, digits, - and _")
    })?;
    let names = |family: &Family| family.name == name || family.presets.iter().any(|(preset, _)| *preset == name);
    // `inspect` and `export` take the word for whichever config has won.
    let is_taken = name == "winner" || Op::built_in_families().into_iter().any(names);
    require(!is_taken, || format!("the name {name} belongs to a built-in kernel"))
}

fn words(value: &str) -> impl Iterator<Item = &str> {
    value.split([' ', '\t', ',', '=']).filter(|word| !word.is_empty())
}

fn one_of<T: Copy + fmt::Display>(word: &str, known: &[T]) -> Result<T, String> {
    let all = || Vec::from_iter(known.iter().map(T::to_string)).join(", ");
    let found = known.iter().find(|own| own.to_string().eq_ignore_ascii_case(word));
    found.copied().ok_or_else(|| format!("{} is not one of {}", quoted(word), all()))
}

fn some_of<T: Copy + fmt::Display>(value: &str, known: &[T]) -> Result<Vec<T>, String> {
    require(words(value).next().is_some(), || "it has no value".to_owned())?;
    words(value).map(|word| one_of(word, known)).collect()
}

/// A knob's name, and its values in the order given.
fn knob(value: &str) -> Result<(&str, Vec<u32>), String> {
    let (mut words, mut values) = (words(value), Vec::new());
    let name = words.next().unwrap_or_default();
    let is_a_variable = name.parse::<Expr>().is_ok_and(|formula| formula.variables() == [name]);
    let is_a_name = is_a_variable && name.starts_with(|c: char| c.is_ascii_alphabetic());
    require(is_a_name, || format!("{} is not a name. Write one and then its values, as in TILE 16 8", quoted(name)))?;
    for word in words {
        let number = word.parse().map_err(|_| format!("{} is not a whole number from 0 up", quoted(word)))?;
        require(!values.contains(&number), || format!("{name} has the value {number} twice"))?;
        values.push(number);
    }
    require((1..=MAX_VALUES).contains(&values.len()), || format!("{name} must have 1 to {MAX_VALUES} values"))?;
    Ok((name, values))
}

fn formula(text: &str, variables: &[&str]) -> Result<Expr, String> {
    require(!text.contains('%'), || "there is no %. For a % b == 0, write a line `// @multiple a, b`".to_owned())?;
    let formula: Expr = text.trim().parse().map_err(|error: Error| error.to_string())?;
    match formula.variables().into_iter().find(|name| !variables.contains(name)) {
        Some(name) => Err(format!("{} is not one of {}", quoted(name), variables.join(", "))),
        None => Ok(formula),
    }
}
