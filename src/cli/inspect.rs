//! `inspect`: how data is read, and what it holds.

use std::io::Write;

use crate::config::Settings;
use anyhow::Result;
use bstr::ByteSlice;

use super::data_args::DataArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    data: DataArgs,
}

pub fn run(args: Args) -> Result<()> {
    let data = args.data.source()?.load()?;
    let mut out = super::stdout();
    writeln!(out, "{}", data.report)?;
    let (users, items) = (data.user_degrees(), data.item_degrees());
    writeln!(out, "\n{:<22}{:>14}{:>14}", "Pairs in all parts", "per user", "per item")?;
    writeln!(out, "{:<22}{:>14.1}{:>14.1}", "  mean", users.mean(), items.mean())?;
    for (name, share) in [("least", 0.0), ("median", 0.5), ("90%", 0.9), ("99%", 0.99), ("most", 1.0)] {
        writeln!(out, "  {name:<20}{:>14}{:>14}", n(users.quantile(share)), n(items.quantile(share)))?;
    }
    writeln!(out, "\n{:<22}{:>14}{:>14}", "With this many pairs", "users", "items")?;
    let starts = [0, 1, 2, 5, 10, 20, 50, 100, 1000, 10_000, 100_000, 1_000_000, usize::MAX];
    for &[from, until] in starts.array_windows() {
        let counts = [&users, &items].map(|degrees| degrees.count(from..until));
        let name = match until {
            usize::MAX => format!("{} or more", n(from)),
            _ if until == from + 1 => n(from),
            _ => format!("{} to {}", n(from), n(until - 1)),
        };
        if counts != [0, 0] {
            writeln!(out, "  {name:<20}{:>14}{:>14}", n(counts[0]), n(counts[1]))?;
        }
    }
    let pairs: usize = data.parts().iter().map(|part| part.len()).sum();
    writeln!(out)?;
    for (kind, ids, degrees) in [("users", &data.users, &users), ("items", &data.items, &items)] {
        let shown = |&(index, count): &(u32, usize)| {
            format!("{:?} {} ({:.1}%)", ids.get(index).as_bstr(), n(count), 100.0 * count as f64 / pairs as f64)
        };
        writeln!(out, "Heaviest {kind}: {}", degrees.heaviest().iter().map(shown).collect::<Vec<_>>().join(", "))?;
    }
    match Settings::default().resolve(&data) {
        Ok(config) => writeln!(out, "\nAuto     {}", super::progress::settings(&config))?,
        Err(reason) => {
            writeln!(out, "\nAuto     this cannot be trained on: {}", crate::error::as_flags(&reason.to_string()))?
        }
    }
    Ok(())
}

fn n(count: usize) -> String {
    indicatif::HumanCount(count as u64).to_string()
}
