//! Kernel families and their configs.

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::error::{Error, Result};

/// An integer tuning parameter of a family.
#[derive(Debug)]
pub struct Knob {
    /// The name in a config's text.
    pub name: &'static str,
    /// The values it may take, ascending.
    pub values: &'static [u32],
    /// Its value in a text that omits it. This never changes, since stored texts may be older than the knob.
    pub absent: u32,
}

/// A kernel template, with its knobs.
#[derive(Debug)]
pub struct Family {
    /// The name that starts a config's text.
    pub name: &'static str,
    /// The knobs, in the order in which a config's text lists them.
    pub knobs: &'static [Knob],
    /// Named configs, each with its settings as `knob=value,...`.
    pub presets: &'static [(&'static str, &'static str)],
}

impl Family {
    /// The config with these settings, written `knob=value,...`.
    pub fn config(&'static self, settings: &str) -> Result<Config, String> {
        self.plain_config().with_settings(settings)
    }

    /// The config of a text that sets no knob.
    pub fn plain_config(&'static self) -> Config {
        Config { family: self, values: self.knobs.iter().map(|knob| knob.absent).collect() }
    }

    /// The fast path for a text that is exactly as [`Config`] writes it. A database holds a million of those.
    fn read_canonical(&'static self, text: &str) -> Option<Config> {
        let (mut rest, mut values) = (text.strip_prefix(self.name)?, Vec::with_capacity(self.knobs.len()));
        for knob in self.knobs {
            let separator = if values.is_empty() { ':' } else { ',' };
            let digits = rest.strip_prefix(separator)?.strip_prefix(knob.name)?.strip_prefix('=')?;
            let value;
            (value, rest) = digits.split_at(digits.bytes().take_while(u8::is_ascii_digit).count());
            values.push(value.parse().ok().filter(|value| knob.values.contains(value))?);
        }
        rest.is_empty().then_some(Config { family: self, values })
    }

    /// The presets, with their names.
    pub fn preset_configs(&'static self) -> impl Iterator<Item = (&'static str, Config)> {
        self.presets.iter().filter_map(|(name, settings)| Some((*name, self.config(settings).ok()?)))
    }
}

/// A family with a value for each knob. Its text is `family:knob=value,...`.
#[derive(Clone)]
pub struct Config {
    family: &'static Family,
    values: Vec<u32>,
}

impl Config {
    /// Reads the name of a family or preset, which may be followed by `:knob=value,...`.
    pub fn parse(text: &str, families: &[&'static Family]) -> Result<Self> {
        if let Some(config) = families.iter().find_map(|family| family.read_canonical(text)) {
            return Ok(config);
        }
        let (name, settings) = text.trim().split_once(':').unwrap_or((text.trim(), ""));
        let bare = families.iter().map(|family| (family.name, *family, ""));
        let presets = |family: &&'static Family| {
            let family = *family;
            family.presets.iter().map(move |(name, settings)| (*name, family, *settings))
        };
        let known = bare.chain(families.iter().flat_map(presets));
        let Some((_, family, base)) = known.clone().find(|(known, ..)| *known == name) else {
            let names: Vec<&str> = known.map(|(name, ..)| name).collect();
            return Err(Error::invalid("config", text, format!("it must start with one of {}", names.join(", "))));
        };
        let config = family.config(base).and_then(|base| base.with_settings(settings));
        config.map_err(|cause| Error::invalid("config", text, cause))
    }

    /// A copy with these settings, written `knob=value,...`.
    pub fn with_settings(mut self, settings: &str) -> Result<Self, String> {
        for setting in settings.split(',').map(str::trim).filter(|setting| !setting.is_empty()) {
            let (name, value) = setting.split_once('=').ok_or_else(|| format!("{setting:?} is not knob=value"))?;
            let knobs = self.family.knobs;
            let index = knobs.iter().position(|knob| knob.name == name).ok_or_else(|| {
                let names: Vec<&str> = knobs.iter().map(|knob| knob.name).collect();
                format!("{} has no knob {name:?}, only {}", self.family.name, names.join(", "))
            })?;
            let allowed = knobs[index].values;
            let number = value.parse().ok().filter(|number| allowed.contains(number));
            self.values[index] = number.ok_or_else(|| format!("{name} is {value:?}, not one of {allowed:?}"))?;
        }
        Ok(self)
    }

    /// The family that this is a member of.
    pub fn family(&self) -> &'static Family {
        self.family
    }

    /// The knobs' values, in the family's order.
    pub fn values(&self) -> &[u32] {
        &self.values
    }

    /// A copy in which knob number `index` is `value`, which must be one of that knob's values.
    pub fn with(&self, index: usize, value: u32) -> Self {
        let mut changed = self.clone();
        changed.values[index] = value;
        changed
    }

    /// The same knob values in another family, which must have the same knobs.
    pub(crate) fn in_family(&self, family: &'static Family) -> Self {
        Self { family, values: self.values.clone() }
    }

    /// The configs in which one knob has the next of its values, up or down.
    pub fn neighbours(&self) -> impl Iterator<Item = Self> + '_ {
        self.family.knobs.iter().zip(&self.values).enumerate().flat_map(move |(index, (knob, &value))| {
            let rank = knob.values.partition_point(|&other| other < value);
            let adjacent = [rank.wrapping_sub(1), rank + 1].into_iter().filter_map(|rank| knob.values.get(rank));
            adjacent.map(move |&value| self.with(index, value))
        })
    }

    /// The name of the preset that this equals, if any.
    pub fn preset(&self) -> Option<&'static str> {
        self.family.preset_configs().find(|(_, preset)| preset == self).map(|(name, _)| name)
    }
}

impl PartialEq for Config {
    fn eq(&self, other: &Self) -> bool {
        self.family.name == other.family.name && self.values == other.values
    }
}

impl Eq for Config {}

impl Hash for Config {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.family.name, &self.values).hash(state);
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.family.name)?;
        for (index, (knob, value)) in self.family.knobs.iter().zip(&self.values).enumerate() {
            write!(f, "{}{}={value}", if index == 0 { ':' } else { ',' }, knob.name)?;
        }
        Ok(())
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Whether a text can be stored as a name, such as that of a family.
pub fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_lowercase())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
}

/// Declares a family's knobs once, as both the list `KNOBS` and a struct `Knobs` with a field for each.
macro_rules! knobs {
    ($($(#[$doc:meta])* $name:ident: $values:tt, absent $absent:literal;)+) => {
        pub const KNOBS: &[$crate::types::config::Knob] =
            &[$($crate::types::config::Knob { name: stringify!($name), values: &$values, absent: $absent }),+];

        #[derive(Clone, Copy)]
        struct Knobs {
            $($(#[$doc])* $name: u32),+
        }

        impl From<&$crate::types::Config> for Knobs {
            fn from(config: &$crate::types::Config) -> Self {
                let mut values = config.values().iter().copied();
                Self { $($name: values.next().unwrap_or($absent)),+ }
            }
        }
    };
}
pub(crate) use knobs;

#[cfg(test)]
mod tests {
    use super::*;

    static TOY: Family = Family {
        name: "toy",
        knobs: &[Knob { name: "tile", values: &[8, 16], absent: 8 }, Knob { name: "pad", values: &[0, 1], absent: 0 }],
        presets: &[("big", "tile=16")],
    };

    fn parse(text: &str) -> Result<String, String> {
        Config::parse(text, &[&TOY]).map(|config| config.to_string()).map_err(|error| error.to_string())
    }

    #[test]
    fn texts_become_canonical() {
        assert_eq!(parse("toy:pad=1, tile=16").unwrap(), "toy:tile=16,pad=1");
        assert_eq!(parse("toy:tile=16,pad=1").unwrap(), "toy:tile=16,pad=1");
        assert_eq!(parse("big:pad=1").unwrap(), "toy:tile=16,pad=1");
        assert_eq!(TOY.config("tile=16").unwrap().preset(), Some("big"));
    }

    #[test]
    fn a_text_older_than_a_knob_reads_as_before() {
        assert_eq!(parse("toy:tile=16").unwrap(), "toy:tile=16,pad=0");
    }

    #[test]
    fn mistakes_are_named() {
        assert!(parse("huge").unwrap_err().contains("one of toy, big"));
        assert!(parse("toy:size=8").unwrap_err().contains("no knob \"size\""));
        assert!(parse("toy:tile=9").unwrap_err().contains("not one of [8, 16]"));
        assert!(parse("toy:tile=9,pad=1").unwrap_err().contains("not one of [8, 16]"));
        assert!(parse("toy:tile=8;}").is_err() && parse("toy:tile=8,pad=1;}").is_err());
        assert!(parse("toy:tile").unwrap_err().contains("knob=value"));
    }
}
