//! Settings by name. Each is declared once, and the command's flags and a sweep's grid are made from that.

use anyhow::{Context, Result, anyhow};

use crate::error::checking;

/// A struct whose fields can be listed, and set from text.
pub trait Options: Default {
    /// Its settings, in order.
    const ALL: &[Setting];

    /// Sets one, such as `min_rating`, from text. A setting that can be repeated gains a value.
    fn set(&mut self, name: &str, text: &str) -> Result<()>;
}

/// What there is to say of one setting.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    /// Its name, in snake case.
    pub name: &'static str,
    /// What it does.
    pub help: &'static str,
    /// A word that stands for its value; empty for a switch, which is off unless it is named.
    pub value: &'static str,
    /// Whether it can be given several times.
    pub repeats: bool,
    /// Its values with their meanings, if they are few.
    pub choices: &'static [(&'static str, &'static str)],
}

/// The type of a setting.
pub trait Value {
    /// As [`Setting::choices`].
    const CHOICES: &[(&str, &str)] = &[];
    /// As [`Setting::repeats`].
    const REPEATS: bool = false;

    /// Reads a value.
    fn parse(text: &str) -> Result<Self>
    where
        Self: Sized;

    /// Takes on a value.
    fn assign(&mut self, text: &str) -> Result<()>
    where
        Self: Sized,
    {
        Self::parse(text).map(|value| *self = value)
    }
}

impl<T: Value> Value for Option<T> {
    const CHOICES: &[(&str, &str)] = T::CHOICES;

    fn parse(text: &str) -> Result<Self> {
        T::parse(text).map(Some)
    }
}

impl<T: Value> Value for Vec<T> {
    const REPEATS: bool = true;

    fn parse(text: &str) -> Result<Self> {
        Ok(vec![T::parse(text)?])
    }

    fn assign(&mut self, text: &str) -> Result<()> {
        T::parse(text).map(|value| self.push(value))
    }
}

impl Value for f64 {
    fn parse(text: &str) -> Result<Self> {
        text.parse().ok().filter(|number: &f64| number.is_finite()).context("expected a number, such as 3.5")
    }
}

/// Makes values of types that have `FromStr`.
macro_rules! parsed {
    ($($type:ty),*) => {$(
        impl $crate::options::Value for $type {
            fn parse(text: &str) -> anyhow::Result<Self> {
                text.parse().map_err(anyhow::Error::from)
            }
        }
    )*};
}
parsed!(bool, u16, u64, usize);

/// Declares an enum whose values are written as the given words, in settings and in JSON.
macro_rules! choice {
    ($(#[$meta:meta])* pub enum $name:ident {
        $(#[doc = $help:literal] $(#[$default:ident])? $variant:ident = $word:literal,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $(#[doc = $help] $(#[$default])? #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            /// Every value.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The word for it.
            pub fn name(self) -> &'static str {
                <Self as $crate::options::Value>::CHOICES[self as usize].0
            }
        }

        impl $crate::options::Value for $name {
            const CHOICES: &[(&str, &str)] = &[$(($word, $help.trim_ascii())),*];

            fn parse(text: &str) -> anyhow::Result<Self> {
                $crate::options::position(Self::CHOICES, text).map(|at| Self::ALL[at])
            }
        }
    };
}

/// Declares a struct of [`Options`]. Each field has one line of help, and ends in its [`Setting::value`].
macro_rules! options {
    ($(#[$meta:meta])* pub struct $name:ident {
        $(#[doc = $help:literal] pub $field:ident $(as $alias:literal)?: $type:ty = $value:literal,)*
    }) => {
        $(#[$meta])*
        pub struct $name {
            $(#[doc = $help] pub $field: $type,)*
        }

        impl $crate::options::Options for $name {
            const ALL: &[$crate::options::Setting] = &[$($crate::options::Setting {
                name: [$($alias,)? stringify!($field)][0],
                help: $help.trim_ascii(),
                value: $value,
                repeats: <$type as $crate::options::Value>::REPEATS,
                choices: <$type as $crate::options::Value>::CHOICES,
            }),*];

            fn set(&mut self, name: &str, text: &str) -> anyhow::Result<()> {
                let assigned = match name {
                    $(_ if name == [$($alias,)? stringify!($field)][0] => {
                        Some($crate::options::Value::assign(&mut self.$field, text))
                    })*
                    _ => None,
                };
                $crate::options::explained(name, text, assigned)
            }
        }
    };
}

pub(crate) use {choice, options, parsed};

pub(crate) fn position(choices: &[(&str, &str)], text: &str) -> Result<usize> {
    let words = || choices.iter().map(|choice| choice.0);
    let expected = || anyhow!("expected one of {}", words().collect::<Vec<_>>().join(", "));
    words().position(|word| word == text).ok_or_else(expected)
}

/// Says which setting an assignment failed for; `None` if there is no such setting.
pub(crate) fn explained(name: &str, text: &str, assigned: Option<Result<()>>) -> Result<()> {
    checking(|| {
        let assigned = assigned.with_context(|| format!("there is no setting {name:?}"))?;
        assigned.with_context(|| format!("invalid value {text:?} for `{name}`"))
    })
}
