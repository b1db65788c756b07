//! The options of a command that a library has logged.

pub struct Command<'a> {
    /// Each name, with no dashes, and its value. An option with nothing after it has an empty value.
    options: Vec<(&'a str, &'a str)>,
    /// A grouped GEMM repeats its options for each GEMM of the group. This is the index of the one being read.
    pub index: usize,
}

impl<'a> Command<'a> {
    /// Parses arguments such as `-m 8 --lda=16`.
    pub fn from_args(text: &'a str) -> Result<Self, String> {
        if text.trim_end().ends_with('\\') {
            return Err("the command continues on the next line, but must be on one".to_owned());
        }
        let is_name = |word: &str| word.starts_with('-') && !word[1..].starts_with(|c: char| c.is_ascii_digit());
        let (mut words, mut options) = (text.split_whitespace().peekable(), Vec::new());
        while let Some(word) = words.next() {
            if is_name(word) {
                let (name, value) = word
                    .split_once('=')
                    .unwrap_or_else(|| (word, words.next_if(|next| !is_name(next)).unwrap_or_default()));
                options.push((name.trim_start_matches('-'), value));
            }
        }
        Ok(Self { options, index: 0 })
    }

    /// Parses the inside of a YAML flow mapping such as `{ M: 8, transA: 'T' }`.
    pub fn from_yaml(text: &'a str) -> Self {
        let bare = |word: &'a str| word.trim().trim_matches(['"', '\'']);
        let pairs = text.split(',').filter_map(|entry| entry.split_once(':'));
        Self { options: pairs.map(|(name, value)| (bare(name), bare(value))).collect(), index: 0 }
    }

    /// The value for the current GEMM of the group. An option that is given once holds for the whole group.
    pub fn value(&self, names: &[&str]) -> Option<&'a str> {
        self.values(names).take(self.index + 1).last()
    }

    pub fn values(&self, names: &[&str]) -> impl Iterator<Item = &'a str> {
        self.options.iter().filter(|(name, _)| names.contains(name)).map(|(_, value)| *value)
    }
}
