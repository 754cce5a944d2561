//! Dropout, with a mask that is computed and never stored.

use fearless_simd::prelude::*;
use rayon::prelude::*;

use super::simd::{Block, Codec, with_codec};
use super::{CHUNK, Cpu};
use crate::backend::{BLOCK, Clock, Rows};
use crate::random;

pub fn dropout(cpu: &Cpu, rate: f32, key: u64, clock: &[Clock], rows: &mut Rows<Cpu>) {
    let (layout, key, scale) = (rows.layout, random::derive(key, clock[0].step), 1.0 / (1.0 - rate));
    rows.words.par_chunks_mut(CHUNK * layout.words()).enumerate().for_each(|(chunk, rows)| {
        with_codec!(cpu, layout, codec => for (n, row) in rows.chunks_mut(codec.words()).enumerate() {
            let key = random::derive(key, (chunk * CHUNK + n) as u64);
            for block in 0..codec.blocks() {
                let mut draws = [0.0; BLOCK];
                for (column, draw) in draws.iter_mut().enumerate() {
                    *draw = random::unit(key, (block * BLOCK + column) as u32);
                }
                let (Block(low, high), zero, scale) = (Block::load(codec.simd(), &draws, 0), codec.splat(0.0), codec.splat(scale));
                let factors = Block(low.simd_lt(rate).select(zero, scale), high.simd_lt(rate).select(zero, scale));
                codec.store(row, block, codec.load(row, block) * factors);
            }
        })
    });
}
