//! The library's settings as flags.

use std::ops::Deref;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command};

use crate::error::as_flags;
use crate::options::{Options, Value};

/// Gives a command a flag for each of `T`'s settings.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flags<T>(pub T);

impl<T> Deref for Flags<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Options> clap::Args for Flags<T> {
    fn augment_args(command: Command) -> Command {
        command.args(T::ALL.iter().map(|setting| {
            let flag = Arg::new(setting.name).help(as_flags(setting.help));
            let flag = if setting.name == "k" { flag.short('k') } else { flag.long(setting.name.replace('_', "-")) };
            if setting.value.is_empty() {
                return flag.action(ArgAction::Set).num_args(0).default_missing_value("true");
            }
            let action = if setting.repeats { ArgAction::Append } else { ArgAction::Set };
            let flag = flag.value_name(setting.value).action(action).allow_negative_numbers(true);
            if setting.choices.is_empty() { flag } else { flag.value_parser(words(setting.choices)) }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<T: Options> clap::FromArgMatches for Flags<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self(T::default());
        flags.update_from_arg_matches(matches).map(|()| flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        let wrong = |error| clap::Error::raw(ErrorKind::ValueValidation, as_flags(&format!("{error:#}\n")));
        for setting in T::ALL {
            let mut given = matches.get_many::<String>(setting.name).into_iter().flatten();
            given.try_for_each(|text| self.0.set(setting.name, text)).map_err(wrong)?;
        }
        Ok(())
    }
}

/// Parses one of a few words, and lists them in the help.
pub fn choice<T: Value + Clone + Send + Sync + 'static>() -> impl TypedValueParser<Value = T> {
    words(T::CHOICES).try_map(|word| T::parse(&word))
}

fn words(choices: &'static [(&str, &str)]) -> PossibleValuesParser {
    PossibleValuesParser::new(choices.iter().map(|&(word, help)| PossibleValue::new(word).help(help)))
}
