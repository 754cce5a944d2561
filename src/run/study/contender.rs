//! What a row of a comparison trains.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};

use super::settings;
use crate::config::{ModelKind, Settings};
use crate::options::Value;

/// A model, perhaps with a name and flags of its own. It parses from `mgcf` or `mgcf:preset=best:q=0.3:name=Ours`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contender {
    name: String,
    pub(super) model: ModelKind,
    flags: Vec<(String, String)>,
}

impl From<ModelKind> for Contender {
    fn from(model: ModelKind) -> Self {
        Self { name: model.name().into(), model, flags: Vec::new() }
    }
}

impl FromStr for Contender {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parts = text.split(':').map(str::trim);
        let mut contender = Self::from(ModelKind::parse(parts.next().unwrap_or_default())?);
        let (names, mut own_name) = (settings::names(), None);
        for part in parts {
            let (flag, value) = part.split_once('=').context("expected a flag and its value, as in mgcf:layers=2")?;
            let flag = flag.trim_start_matches('-').replace('_', "-");
            if flag == "name" {
                own_name = Some(check_name(value)?);
                continue;
            }
            ensure!(names.contains(&flag), "a row cannot have its own {flag:?}; it takes name, {}", names.join(", "));
            settings::set(&mut Settings::default(), &flag, value)?;
            contender.name += &format!(",{flag}={value}");
            contender.flags.push((flag, value.into()));
        }
        Ok(Self { name: own_name.unwrap_or(contender.name), ..contender })
    }
}

impl Contender {
    /// Its name in the table, and its folder.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its own flags over those of the `shared` that it takes, and the names of those that it does not.
    pub(super) fn settings(&self, shared: &Settings) -> Result<(Settings, Vec<&'static str>)> {
        let with_own = |mut settings: Settings| {
            self.flags.iter().try_for_each(|(flag, value)| settings::set(&mut settings, flag, value)).map(|()| settings)
        };
        let (kept, unused) = with_own(shared.clone())?.for_model(self.model);
        let settings = with_own(kept)?;
        settings.check().with_context(|| format!("in the row {}", self.name))?;
        Ok((settings, unused))
    }
}

/// A row's name is also that of a folder.
pub(super) fn check_name(name: &str) -> Result<String> {
    let is_plain = |character: char| character.is_alphanumeric() || " +-_=()@".contains(character);
    ensure!(
        name.starts_with(char::is_alphanumeric)
            && name.chars().all(|it| it == '.' || is_plain(it))
            && name.len() <= 100,
        "a row's name starts with a letter or digit, and has up to 100 of those, spaces and +-_=()@. but {name:?} does not"
    );
    Ok(name.into())
}
