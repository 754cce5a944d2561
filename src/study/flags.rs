//! Settings by the names of their flags. The names and the parsing are `train`'s own, so there is no second list.

use anyhow::{Context, Result, anyhow};
use clap::{Args, Command, FromArgMatches};
use serde_json::Value;

use crate::config::{Config, Negatives, Settings};

/// What a study fixes for a row, or varies itself, and so is not a setting to choose.
const PROTOCOL: [&str; 4] = ["model", "seed", "k", "refit"];

fn command() -> Command {
    Settings::augment_args_for_update(Command::new("settings").no_binary_name(true))
}

/// The flags that can be chosen, without their dashes.
pub fn names() -> Vec<String> {
    let command = command();
    let valued = command.get_arguments().filter(|arg| arg.get_action().takes_values());
    valued.filter_map(|arg| arg.get_long()).filter(|name| !PROTOCOL.contains(name)).map(String::from).collect()
}

/// Changes `settings` as `--name=value` would.
pub fn set(settings: &mut Settings, name: &str, value: &str) -> Result<()> {
    let mut matches = command().try_get_matches_from([format!("--{name}={value}")]).map_err(|error| {
        let text = error.to_string();
        anyhow!("{}", text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: "))
    })?;
    // The other flags' defaults would undo what was given before.
    for other in command().get_arguments().filter(|arg| arg.get_long() != Some(name)) {
        matches.try_clear_id(other.get_id().as_str())?;
    }
    Ok(settings.update_from_arg_matches(&matches)?)
}

/// The resolved value of each flag that can be chosen and that the model has a use for.
pub fn values(config: &Config) -> Result<Vec<(String, String)>> {
    let (mut fields, mut values) = (serde_json::to_value(config)?, Vec::new());
    let (negatives, name) = if config.mixup { (Negatives::Mixed, "mixed") } else { (Negatives::Uniform, "uniform") };
    fields["negatives"] = name.into();
    fields["rerank"] = config.hops.map(|_| config.rerank).into();
    for name in names() {
        let value = match fields.get(name.replace('-', "_")).with_context(|| format!("--{name} is not recorded"))? {
            Value::Null => continue,
            Value::String(text) => text.clone(),
            number => number.to_string(),
        };
        // Whether a flag applies also depends on these two.
        let (negatives, contrast_weight) = (Some(negatives), Some(config.contrast_weight));
        let mut alone = Settings { negatives, contrast_weight, ..Settings::default() };
        set(&mut alone, &name, &value)?;
        if !alone.for_model(config.model).1.contains(&format!("--{name}").as_str()) {
            values.push((name, value));
        }
    }
    Ok(values)
}
