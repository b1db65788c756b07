//! The options of a command that a library has logged.

pub struct Command<'a> {
    /// Each name, with no dashes, and its value. An option with nothing after it has an empty value.
    options: Vec<(&'a str, &'a str)>,
    /// A grouped GEMM repeats its options, once for each member. This is the member being read.
    pub member: usize,
}

impl<'a> Command<'a> {
    /// From words such as `-m 8 --lda=16`.
    pub fn of_words(text: &'a str) -> Result<Self, String> {
        if text.trim_end().ends_with('\\') {
            return Err("the command goes on to the next line, but must be on one".to_owned());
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
        Ok(Self { options, member: 0 })
    }

    /// From the inside of a line of YAML such as `{ M: 8, transA: 'T' }`.
    pub fn of_mapping(text: &'a str) -> Self {
        let bare = |word: &'a str| word.trim().trim_matches(['"', '\'']);
        let pairs = text.split(',').filter_map(|entry| entry.split_once(':'));
        Self { options: pairs.map(|(name, value)| (bare(name), bare(value))).collect(), member: 0 }
    }

    /// An option that is given once holds for the whole group.
    pub fn value(&self, names: &[&str]) -> Option<&'a str> {
        self.values(names).take(self.member + 1).last()
    }

    pub fn values(&self, names: &[&str]) -> impl Iterator<Item = &'a str> {
        self.options.iter().filter(|(name, _)| names.contains(name)).map(|(_, value)| *value)
    }
}
