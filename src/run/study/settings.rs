//! The settings that a study can choose. Its folders and tables spell their names with hyphens.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::config::{Config, NegativeKind, Settings};
use crate::options::Options;

/// What a study fixes for a row, or varies itself.
const PROTOCOL: [&str; 5] = ["model", "seed", "k", "refit", "forget"];

pub fn names() -> Vec<String> {
    let all = Settings::ALL.iter().map(|setting| setting.name);
    all.filter(|name| !PROTOCOL.contains(name)).map(|name| name.replace('_', "-")).collect()
}

pub fn set(settings: &mut Settings, name: &str, value: &str) -> Result<()> {
    settings.set(&name.replace('-', "_"), value)
}

/// The resolved value of each setting that can be chosen and that the model has a use for.
pub fn values(config: &Config) -> Result<Vec<(String, String)>> {
    let (mut fields, mut values) = (serde_json::to_value(config)?, Vec::new());
    let negatives = if config.negatives.is_mixed() { NegativeKind::Mixed } else { NegativeKind::Uniform };
    fields["negatives"] = negatives.name().into();
    fields["blend"] = config.second_stage.map(|_| true).into();
    fields["rerank"] = config.second_stage.map(|stage| stage.rerank).into();
    if config.info_nce().is_some_and(|term| term.rince.is_none()) {
        (fields["q"], fields["lambda"]) = (Value::Null, Value::Null);
    }
    for name in names() {
        let field = name.replace('-', "_");
        let value = match fields.get(&field).with_context(|| format!("`{field}` is not recorded"))? {
            Value::Null => continue,
            Value::String(text) => text.clone(),
            number => number.to_string(),
        };
        // Whether a setting applies also depends on these two.
        let (negatives, contrast_weight) = (Some(negatives), fields["contrast_weight"].as_f64());
        let mut alone = Settings { negatives, contrast_weight, ..Settings::default() };
        alone.set(&field, &value)?;
        if !alone.for_model(config.model).1.contains(&field.as_str()) {
            values.push((name, value));
        }
    }
    Ok(values)
}
