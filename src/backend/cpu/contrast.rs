//! InfoNCE or RINCE within groups. A thread takes a band of a group's samples, a tile at a time: one product gives their
//! cosines with the whole group, and two more the gradients. Bands are summed in order.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};
use hashbrown::HashSet;
use rayon::prelude::*;

use super::Cpu;
use super::matrix::{Floats, Left, Shape, multiply};
use super::simd::{Block, Codec, exp, with_codec};
use crate::backend::{BLOCK, Contrast, Layout, Side};

const TILE: usize = 32;
const BAND: usize = 16 * TILE;

/// One group, in f32. Its rows are padded with zeros to a multiple of [`TILE`].
struct Group {
    stride: usize,
    padded: usize,
    /// The distance between rows that are `padded` long. A power of two would put them all in one set of the cache.
    step: usize,
    sides: [Floats; 2],
    /// The right side again, transposed.
    columns: Floats,
    /// 1 for the first sample with each right-hand node.
    distinct: Floats,
    sharpness: f32,
    /// The slope of the mean loss on a cosine whose share of the softmax is 1.
    scale: f32,
    rince: Option<[f32; 2]>,
}

pub fn contrast(cpu: &Cpu, op: Contrast<'_, Cpu>) {
    let Contrast { batch, sides, group: size, weight, temperature, rince, losses, pulls, targets, first, scratch: _ } =
        op;
    let (layout, stride, words) = (pulls.layout, pulls.layout.stride(), pulls.layout.words());
    for (side, targets) in sides.iter().zip(targets[first..].chunks_mut(batch.size)) {
        let key = (side.first_key + side.first_node) as u32;
        targets.iter_mut().zip(&*batch.pairs).for_each(|(target, pair)| *target = key + pair[side.member]);
    }
    let (on_left, on_right) = pulls.words[first * words..][..2 * batch.size * words].split_at_mut(batch.size * words);
    let (on_left, on_right) = (on_left.par_chunks_mut(size * words), on_right.par_chunks_mut(size * words));
    let groups = (batch.pairs.par_chunks(size), losses.par_chunks_mut(size), on_left, on_right);
    groups.into_par_iter().for_each(|(pairs, losses, on_left, on_right)| {
        let padded = pairs.len().next_multiple_of(TILE);
        let unpacked = sides.each_ref().map(|side| unpack(cpu, layout, side, pairs, padded));
        let (mut distinct, mut seen) = (Floats::zeros(padded), HashSet::with_capacity(pairs.len()));
        distinct.iter_mut().zip(pairs).for_each(|(first, pair)| *first = seen.insert(pair[sides[1].member]).into());
        let (step, sharpness) = (padded + 16, 1.0 / temperature);
        let columns = Floats::transpose(&unpacked[1], padded, stride, step);
        let scale = weight * sharpness / batch.size as f32;
        let group = Group { stride, padded, step, sides: unpacked, columns, distinct, sharpness, scale, rince };

        let bands = losses.par_chunks_mut(BAND).zip(on_left.par_chunks_mut(BAND * words)).enumerate();
        let parts: Vec<_> = bands.map(|(n, (losses, out))| band(cpu, layout, &group, n * BAND, losses, out)).collect();
        with_codec!(cpu, layout, codec => for block in 0..pairs.len() * codec.blocks() {
            let mut sum = Block::zero(codec.simd());
            for part in &parts {
                sum = sum + Block::load(codec.simd(), part, block);
            }
            codec.store(on_right, block, sum);
        });
    });
}

fn unpack(cpu: &Cpu, layout: Layout, side: &Side<'_, Cpu>, pairs: &[[u32; 2]], padded: usize) -> Floats {
    let (mut rows, directions) = (Floats::zeros(padded * layout.stride()), &*side.directions.words);
    with_codec!(cpu, layout, codec => for (pair, out) in pairs.iter().zip(rows.chunks_mut(layout.stride())) {
        let row = codec.row(directions, side.first_node + pair[side.member] as usize);
        for block in 0..codec.blocks() {
            codec.load(row, block).store(out, block);
        }
    });
    rows
}

/// Takes the losses and left-hand gradients of the samples from `first` on, and returns their pull on each
/// right-hand direction.
fn band(cpu: &Cpu, layout: Layout, group: &Group, first: usize, losses: &mut [[f32; 3]], out: &mut [u32]) -> Floats {
    let &Group { stride, padded, step, sharpness, scale, rince, .. } = group;
    let [mut on_right, mut powers] = [padded * stride, TILE * step].map(Floats::zeros);
    let [mut pulls, mut weighted] = [TILE * stride; 2].map(Floats::zeros);
    for (tile, (losses, out)) in losses.chunks_mut(TILE).zip(out.chunks_mut(TILE * layout.words())).enumerate() {
        let [left, right] = group.sides.each_ref().map(|side| &side[(first + tile * TILE) * stride..][..TILE * stride]);
        powers.fill(0.0);
        let shape = Shape { rows: TILE, depth: stride, columns: padded };
        multiply(cpu, shape, Left::Plain(left, stride), (&group.columns, step), (&mut powers, step));
        // The slopes on a cosine in the softmax, over its power, and on the sample's own cosine.
        let [mut factors, mut slopes] = [[0.0; TILE]; 2];
        dispatch!(cpu.level, simd => for (n, (loss, row)) in losses.iter_mut().zip(powers.chunks_mut(step)).enumerate() {
            let (own, mut totals) = (row[first + tile * TILE + n], f32x16::splat(simd, 0.0));
            for (lanes, distinct) in row.chunks_exact_mut(16).zip(group.distinct.chunks_exact(16)) {
                let powers = exp((f32x16::from_slice(simd, lanes) - 1.0) * sharpness) * f32x16::from_slice(simd, distinct);
                powers.store_slice(lanes);
                totals += powers;
            }
            let total = totals.reduce_sum();
            let (value, all, alone) = match rince {
                None => ((1.0 - own) * sharpness + total.ln(), 1.0, 1.0),
                Some([q, lambda]) => {
                    let (all, alone) = ((q * ((lambda * total).ln() + sharpness)).exp(), (q * own * sharpness).exp());
                    ((all - alone) / q, all, alone)
                }
            };
            loss[2] += value;
            (factors[n], slopes[n]) = (scale * all / total, -scale * alone);
            for block in n * stride / BLOCK..(n + 1) * stride / BLOCK {
                (Block::load(simd, left, block) * factors[n]).store(&mut weighted, block);
                let place = (first + tile * TILE) * stride / BLOCK + block;
                Block::load(simd, &on_right, place).plus(slopes[n], Block::load(simd, left, block)).store(&mut on_right, place);
            }
        });
        let shape = Shape { rows: padded, depth: losses.len(), columns: stride };
        multiply(cpu, shape, Left::Transposed(&powers, step), (&weighted, stride), (&mut on_right, stride));
        pulls.fill(0.0);
        let shape = Shape { rows: TILE, depth: padded, columns: stride };
        multiply(cpu, shape, Left::Plain(&powers, step), (&group.sides[1], stride), (&mut pulls, stride));
        with_codec!(cpu, layout, codec => for block in 0..losses.len() * codec.blocks() {
            let pull = Block::load(codec.simd(), &pulls, block) * factors[block / codec.blocks()];
            codec.store(out, block, pull.plus(slopes[block / codec.blocks()], Block::load(codec.simd(), right, block)));
        });
    }
    on_right
}
