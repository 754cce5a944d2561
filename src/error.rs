//! The kinds of error that a caller can tell apart, with [`anyhow::Error::is`].
//!
//! A message names a setting in backticks, as `min_rating` or `format=table`. [`as_flags`] respells those for a shell.

use anyhow::Result;
use thiserror::Error;

/// A request is wrong in itself, whatever the data. Nothing was done.
#[derive(Debug, Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// The model does not know a user or an item that it was asked about.
#[derive(Debug, Error)]
#[error("{0}")]
pub struct UnknownId(pub String);

/// A model file or a checkpoint is cut short or altered.
#[derive(Debug, Error)]
#[error("{0}")]
pub struct Damaged(pub String);

/// The work would not fit in memory, and was not begun.
#[derive(Debug, Error)]
#[error("{0}")]
pub struct OutOfMemory(pub String);

/// Numbers are not finite, or so large that a dot product could overflow.
#[derive(Debug, Error)]
#[error("some values are not finite")]
pub struct NotFinite;

/// An observer stopped the run.
#[derive(Debug, Error)]
#[error("training was interrupted")]
pub struct Interrupted;

/// Runs checks whose every error is the caller's mistake.
pub(crate) fn checking<T>(checks: impl FnOnce() -> Result<T>) -> Result<T> {
    checks().map_err(|error| Invalid(format!("{error:#}")).into())
}

/// A message with its settings as the command takes them: `--min-rating`, `--format table`, `-k`. Text in double
/// quotes comes from the data, and stays.
pub fn as_flags(message: &str) -> String {
    let pattern = regex_lite::Regex::new(r#""(?:[^"\\]|\\.)*"|`([a-z][a-z0-9_]*)(?:=([^`]+))?`"#).expect("it is valid");
    let respell = |found: &regex_lite::Captures| {
        let Some(name) = found.get(1) else { return found[0].to_owned() };
        let value = found.get(2).map(|value| format!(" {}", value.as_str())).unwrap_or_default();
        format!("{}{}{value}", if name.as_str() == "k" { "-" } else { "--" }, found[1].replace('_', "-"))
    };
    pattern.replace_all(message, respell).into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn settings_become_flags_and_the_users_text_stays() {
        let message = r#"`k` and `q` in "a\"`lr`"; pass `date_order=dmy` or `train --resume x`"#;
        assert_eq!(super::as_flags(message), r#"-k and --q in "a\"`lr`"; pass --date-order dmy or `train --resume x`"#);
    }
}
