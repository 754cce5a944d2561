//! Choosing a run's score on validation, once its first training is over.

use anyhow::{Result, ensure};

use super::conclude::Tables;
use super::session::Session;
use super::{Event, Interrupted};
use crate::rank::blend::{choose, rerank};

/// Records in the session's progress which score to use. `tables` must have trained on the training pairs alone.
pub fn settle(session: &mut Session<'_>, tables: &Tables) -> Result<()> {
    let Session { config, data, device, validation, observer, progress, .. } = session;
    let Some(hops) = config.hops else { return Ok(()) };
    let mut proceed = |done, lists| {
        ensure!(observer(Event::Blending { done, lists }).is_continue(), Interrupted);
        Ok(())
    };
    let basis = tables.basis(config, &data.train);
    let mut choice = choose(device, &basis, (hops, config.k), validation, &mut proceed)?;
    if config.rerank {
        choice = rerank(device, &basis, (choice, config.k), validation, &[], proceed)?;
    }
    // An observer that wants to stop says so again at the next event.
    let _ = observer(Event::Blended(&choice));
    progress.choice = Some(choice);
    Ok(())
}
