//! How much of the spread in speed each knob explains by itself: the ω² of an analysis of variance, over all problems.

use crate::types::{Config, Family};

/// Running sums of the speeds of one family's configs on one problem.
pub struct Sums {
    family: &'static Family,
    best: f64,
    all: Group,
    squares: f64,
    /// For each knob, a group for each of its values.
    by_value: Vec<Vec<Group>>,
}

#[derive(Clone, Copy, Default)]
struct Group {
    count: f64,
    sum: f64,
}

impl Group {
    fn add(&mut self, speed: f64) {
        (self.count, self.sum) = (self.count + 1.0, self.sum + speed);
    }

    /// The part of its sum of squares that its mean accounts for.
    fn squares_of_mean(&self) -> f64 {
        self.sum * self.sum / self.count
    }
}

impl Sums {
    pub fn new(family: &'static Family) -> Self {
        let by_value = family.knobs.iter().map(|knob| vec![Group::default(); knob.values.len()]).collect();
        Self { family, best: 0.0, all: Group::default(), squares: 0.0, by_value }
    }

    pub fn add(&mut self, config: &Config, speed: f64) {
        (self.best, self.squares) = (self.best.max(speed), self.squares + speed * speed);
        self.all.add(speed);
        for ((knob, value), groups) in self.family.knobs.iter().zip(config.values()).zip(&mut self.by_value) {
            knob.values.binary_search(value).into_iter().for_each(|rank| groups[rank].add(speed));
        }
    }
}

/// One family's sums of squares, with each problem's speeds as shares of its best.
#[derive(Default)]
pub struct Effects {
    pub trials: usize,
    total: f64,
    explained: Vec<(&'static str, f64)>,
}

impl Effects {
    pub fn add(&mut self, sums: &Sums) {
        if sums.all.count < 3.0 {
            return;
        }
        let (scale, total) = (sums.best.powi(-2), sums.squares - sums.all.squares_of_mean());
        self.explained.extend(sums.family.knobs.iter().skip(self.explained.len()).map(|knob| (knob.name, 0.0)));
        for ((_, explained), groups) in self.explained.iter_mut().zip(&sums.by_value) {
            let used = || groups.iter().filter(|group| group.count > 0.0);
            let values = used().count() as f64;
            let between = used().map(Group::squares_of_mean).sum::<f64>() - sums.all.squares_of_mean();
            // A knob with many values would explain some by chance alone, and with one for each trial, everything.
            if values < sums.all.count {
                *explained += scale * (between - (values - 1.0) * (total - between) / (sums.all.count - values));
            }
        }
        self.total += scale * total;
        self.trials += sums.all.count as usize;
    }

    /// Each knob's share of the variance, largest first.
    pub fn shares(&self) -> Vec<(&'static str, f64)> {
        let share = |(name, explained): &(&'static str, f64)| (*name, (explained / self.total).clamp(0.0, 1.0));
        let mut shares: Vec<_> = self.explained.iter().filter(|_| self.total > 1e-9).map(share).collect();
        shares.sort_by(|one, other| other.1.total_cmp(&one.1));
        shares
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::config::Knob;

    const fn knob(name: &'static str) -> Knob {
        Knob { name, values: &[0, 1, 2, 3], absent: 0 }
    }

    static TOY: Family = Family { name: "toy", knobs: &[knob("idle"), knob("minor"), knob("major")], presets: &[] };

    #[test]
    fn shares_are_those_of_the_variance_whatever_a_problems_speed() {
        let mut effects = Effects::default();
        for scale in [1.0, 5000.0] {
            let mut sums = Sums::new(&TOY);
            for [idle, minor, major] in (0..64).map(|point| [point % 4, point / 4 % 4, point / 16]) {
                let config = TOY.config(&format!("idle={idle},minor={minor},major={major}")).unwrap();
                sums.add(&config, scale * f64::from(10 + minor + 2 * major));
            }
            effects.add(&sums);
        }
        let percents: Vec<_> =
            effects.shares().into_iter().map(|(name, share)| (name, (share * 100.0).round())).collect();
        assert_eq!(percents, [("major", 79.0), ("minor", 16.0), ("idle", 0.0)]);
    }
}
