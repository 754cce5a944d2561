//! How much main memory is left, and refusing work that would not fit.

use anyhow::{Result, ensure};
use indicatif::DecimalBytes;

use crate::error::OutOfMemory;

/// The main memory that this process can still take, within the limits of its container and of `ulimit`.
pub fn free_bytes() -> Result<u64> {
    let mut system = sysinfo::System::new()?;
    system.refresh_memory();
    let in_container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    let in_address_space = address_limit().map_or(u64::MAX, |limit| {
        let Ok(own) = sysinfo::get_current_pid() else { return limit };
        system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[own]), false);
        limit.saturating_sub(system.process(own).map_or(0, sysinfo::Process::virtual_memory))
    });
    Ok(system.available_memory().min(in_container).min(in_address_space))
}

/// What `ulimit -v` allows. It allocates nothing.
pub fn address_limit() -> Option<u64> {
    #[cfg(unix)]
    return rustix::process::getrlimit(rustix::process::Resource::As).current;
    #[cfg(not(unix))]
    None
}

/// Refuses `work` if it needs more of the named memory than is free.
pub fn ensure_fits(memory: &str, work: &str, [need, free]: [u64; 2], advice: &str) -> Result<()> {
    let (fits, need, free) = (need <= free, DecimalBytes(need), DecimalBytes(free));
    ensure!(fits, OutOfMemory(format!("too little {memory}: {work} needs {need} and {free} is free; {advice}")));
    Ok(())
}

/// The same, for main memory.
pub fn ensure_room(work: &str, need: u64, advice: &str) -> Result<()> {
    let limit = address_limit().map(|limit| format!(" under `ulimit -v` of {}", DecimalBytes(limit)));
    ensure_fits(&format!("main memory{}", limit.unwrap_or_default()), work, [need, free_bytes()?], advice)
}
