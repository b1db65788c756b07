//! How a reduction is shared out: over teams, over groups, and over launches. `kernels/stream/reduce.cl` has the words.

use crate::types::Arg;

/// The most terms that a work-item combines one after another, which bounds the error of a sum.
pub const MAX_CHAIN: usize = 1024;

/// The rules for all the stages of one plan.
#[derive(Clone, Copy)]
pub struct Sharing {
    pub group: usize,
    /// The size of a team in the first stage, unless there are too few terms or too few slots for that. With 1, there
    /// are no teams in any stage.
    pub team: usize,
    pub span: usize,
    pub unroll: usize,
    /// The first stage is cut until it has about this many groups, while each work-item keeps `least_chain` terms.
    pub groups: usize,
    pub least_chain: usize,
    /// Any stage is cut until no work-item has more terms. It is at least 2.
    pub most_chain: usize,
}

/// One launch.
#[derive(Clone, Copy, Debug)]
pub struct Stage {
    slots: usize,
    terms: usize,
    piece_terms: usize,
    team: usize,
    tiles: usize,
}

impl Sharing {
    /// The stages, of which only the last has a single piece.
    pub fn stages(self, slots: usize, terms: usize) -> Vec<Stage> {
        let later = Self { team: if self.team > 1 { self.group } else { 1 }, groups: 0, ..self };
        let next = |stage: &Stage| (stage.pieces() > 1).then(|| later.stage(slots, stage.pieces()));
        std::iter::successors(Some(self.stage(slots, terms)), next).collect()
    }

    fn stage(self, slots: usize, terms: usize) -> Stage {
        let spare = if self.team > 1 { self.group / slots.div_ceil(self.span).next_power_of_two() } else { 1 };
        let team = self.team.max(spare).min(terms.div_ceil(self.unroll).next_power_of_two());
        let (tiles, chain) = (slots.div_ceil(self.group / team * self.span), terms.div_ceil(team));
        let pieces = (self.groups / tiles).min(chain / self.least_chain).max(chain.div_ceil(self.most_chain));
        let piece_terms = terms.div_ceil(pieces).next_multiple_of(team * self.unroll).min(terms);
        Stage { slots, terms, piece_terms, team, tiles }
    }
}

impl Stage {
    pub fn pieces(&self) -> usize {
        self.terms.div_ceil(self.piece_terms)
    }

    pub fn groups(&self) -> usize {
        self.tiles * self.pieces()
    }

    /// The kernel's first arguments.
    pub fn args(&self) -> impl Iterator<Item = Arg> {
        let counts = [self.slots, self.terms, self.piece_terms, self.team.ilog2() as usize];
        counts.map(|count| Arg::Int(count as i32)).into_iter().chain([Arg::divisor(self.tiles)])
    }
}
