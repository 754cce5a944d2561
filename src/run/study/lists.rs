//! A row that is a file of lists from elsewhere.

use anyhow::{Context, Result, ensure};

use super::breakdown::Tally;
use super::contender::check_name;
use super::plan::{Kind, Study};
use crate::backend::Hit;
use crate::data::{Csr, Dataset, Ranked, Rows, read_ranked};
use crate::error::checking;
use crate::metrics::{EvalSet, Metrics};
use crate::run::report::n;

pub(super) struct GivenLists {
    pub name: String,
    ranked: Ranked,
}

impl Study {
    /// Adds a row to a comparison: a table of users and items, with a column `rank` or `score` or else in order. What
    /// made it must have seen no test pair, which cannot be checked here.
    pub fn with_lists(mut self, name: &str, rows: &Rows) -> Result<Self> {
        let name = checking(|| {
            ensure!(self.kind == Kind::Compare, "only a comparison takes `lists`");
            let mut names = self.entries.iter().map(|entry| &entry.name).chain(self.given.iter().map(|it| &it.name));
            ensure!(names.all(|other| other != name), "two rows are called {name}");
            check_name(name)
        })?;
        let ranked =
            read_ranked(rows, &self.data.users, &self.data.items).with_context(|| format!("the lists of {name}"))?;
        self.given.push(GivenLists { name, ranked });
        Ok(self)
    }
}

/// The test pairs, with the items that lists leave out.
pub(super) fn test_set(data: &Dataset) -> EvalSet<'_> {
    let seen = if data.evidence.rules.repeats { Vec::new() } else { vec![&data.train, &data.valid] };
    EvalSet::new(&data.test, seen, &data.train)
}

impl GivenLists {
    /// Scores them as a model's, and says in a sentence what was amiss.
    pub fn score(&self, data: &Dataset, ks: &[usize], tally: &mut Tally<'_>) -> Result<(Metrics, String)> {
        let (mut missing, mut short) = (0, 0);
        let rank = |users: &[u32], excluded: &Csr, k: usize| {
            let mut hits = Vec::new();
            for (row, &user) in users.iter().enumerate() {
                let (list, end) = (&self.ranked.lists[user as usize], hits.len() + k);
                let allowed =
                    list.iter().filter(|item| item.is_none_or(|item| excluded.row(row).binary_search(&item).is_err()));
                hits.extend(allowed.take(k).map(|item| item.map_or(Hit::default(), |item| Hit::new(item, 0.0))));
                missing += usize::from(list.is_empty());
                short += usize::from(!list.is_empty() && hits.len() < end);
                hits.resize(end, Hit::default());
            }
            Ok(hits)
        };
        let (scores, _) =
            test_set(data).ranking_all().score_each(ks, rank, tally.run())?.context("there are no test pairs")?;
        let mut sentence = format!("The lists of {} were given, and are scored by the same rules", self.name);
        for (what, count) in [
            ("test users without a list, who score zero", missing),
            ("lists that are shorter than the longest K", short),
            ("rows with an unknown user or item", self.ranked.unknown),
        ] {
            sentence.extend((count > 0).then(|| format!("; {what}: {}", n(count))));
        }
        if scores.iter().all(|(name, &score)| score == 0.0 || name.starts_with("coverage")) {
            sentence += "; none holds a test item, so those may have been left out as seen";
        }
        Ok((scores, sentence + "."))
    }
}
