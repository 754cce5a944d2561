//! `devices`: what can be trained on.

use std::io::Write;
use std::time::Instant;

use crate::backend::Backend;
use crate::backend::cpu::Cpu;
use crate::backend::cuda::{Build, Cuda};
use anyhow::Result;
use indicatif::DecimalBytes;

pub fn run() -> Result<()> {
    let (mut out, cpu) = (std::io::stdout().lock(), Cpu::new()?);
    let threads = std::thread::available_parallelism()?;
    writeln!(out, "cpu     {threads} threads, {}, {} free", cpu.simd(), DecimalBytes(cpu.free_bytes()?))?;
    if let Some(build) = Build::of_this_binary() {
        writeln!(out, "kernels {build}")?;
    }
    let count = match Cuda::count() {
        Ok(count) => count,
        Err(reason) => return Ok(writeln!(out, "cuda    none: {reason:#}")?),
    };
    for ordinal in 0..count {
        writeln!(
            out,
            "cuda:{ordinal}  {}",
            describe(ordinal).unwrap_or_else(|reason| format!("unusable: {reason:#}"))
        )?;
    }
    Ok(())
}

fn describe(ordinal: usize) -> Result<String> {
    let (cuda, began) = (Cuda::open_untested(ordinal)?, Instant::now());
    cuda.self_test()?;
    let (milliseconds, free) = (began.elapsed().as_millis(), DecimalBytes(cuda.free_bytes()?));
    Ok(format!("{}, {free} free; passed its self-test in {milliseconds} ms", cuda.name()))
}
