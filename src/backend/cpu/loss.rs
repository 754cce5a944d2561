//! BPR, L2 and RINCE of each sample, with their gradients.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use rayon::prelude::*;

use super::own_loss::{PairLoss, Triple, own_loss};
use super::pool::{Stack, inverse_norm};
use super::rows::{add_term, dots};
use super::simd::{Block, Codec, exp, for_blocks, with_codec};
use super::{CHUNK, Cpu};
use crate::backend::{Loss, MAX_CANDIDATES, Term};

/// What every thread reads.
struct Job<'a> {
    stack: Stack<'a>,
    width: usize,
    pairs: &'a [[u32; 2]],
    candidates: &'a [u32],
    alphas: &'a [f32],
    winners: &'a [u32],
    l2: f32,
    rince: Option<Contrast<'a>>,
    own: Option<&'a dyn PairLoss>,
    dim: usize,
}

struct Contrast<'a> {
    weight: f32,
    temperature: f32,
    q: f32,
    lambda: f32,
    directions: &'a [u32],
}

/// The outputs for a run of samples.
struct Sink<'a> {
    losses: &'a mut [[f32; 3]],
    ego: &'a mut [u32],
    deep: &'a mut [u32],
    targets: &'a mut [u32],
    shares: &'a mut [f32],
    anchors: &'a mut [u32],
    weights: &'a mut [f32],
}

pub fn loss(cpu: &Cpu, op: Loss<'_, Cpu>, own: Option<&dyn PairLoss>) {
    let Loss { layers, batch, winners, l2, rince, losses, gradients } = op;
    let (rince, anchors, weights) = match rince {
        Some(term) => {
            let (weight, temperature, q, lambda) = (term.weight, term.temperature, term.q, term.lambda);
            let contrast = Contrast { weight, temperature, q, lambda, directions: &term.units.directions.words };
            (Some(contrast), &mut *term.anchors.words, &mut **term.weights)
        }
        None => (None, &mut [][..], &mut [][..]),
    };
    let (pairs, candidates, alphas) = (&batch.pairs, &batch.candidates, &batch.alphas);
    let (stack, dim) = (Stack::of(layers), layers.layout().dim);
    assert!(!stack.joined || (rince.is_none() && own.is_none()), "joined layers take BPR alone");
    let job = Job { stack, width: batch.width, pairs, candidates, alphas, winners, l2, rince, own, dim };
    let (ego, deep) = (&mut gradients.ego.words, &mut gradients.deep.words);
    let (targets, shares) = (&mut gradients.targets, &mut gradients.groups.weights);
    let whole = Sink { losses, ego, deep, targets, shares, anchors, weights };

    let halve = |(first, mut sink): (usize, _)| {
        let front = Sink::split_off_half(&mut sink);
        match front {
            Some(front) => {
                let middle = first + front.losses.len();
                ((first, front), Some((middle, sink)))
            }
            None => ((first, sink), None),
        }
    };
    rayon::iter::split((0, whole), halve).for_each(|(first, mut sink)| {
        with_codec!(cpu, layers.layout(), codec => match job.stack.joined {
            true => joined_samples(codec, &job, first, &mut sink),
            false => samples(codec, &job, first, &mut sink),
        });
        (0..sink.losses.len()).for_each(|n| list_entries(&job, first + n, n, &mut sink));
    });
}

impl<'a> Sink<'a> {
    fn split_off_half(&mut self) -> Option<Self> {
        fn front<'a, T>(slice: &mut &'a mut [T], samples: usize) -> &'a mut [T] {
            slice.split_off_mut(..slice.len() / samples * (samples / 2)).unwrap_or_default()
        }
        let samples = self.losses.len();
        (samples > CHUNK).then(|| Self {
            losses: front(&mut self.losses, samples),
            ego: front(&mut self.ego, samples),
            deep: front(&mut self.deep, samples),
            targets: front(&mut self.targets, samples),
            shares: front(&mut self.shares, samples),
            anchors: front(&mut self.anchors, samples),
            weights: front(&mut self.weights, samples),
        })
    }
}

#[inline(always)]
fn samples<C: Codec>(codec: C, job: &Job<'_>, first: usize, sink: &mut Sink<'_>) {
    let Job { stack, .. } = job;
    let (depth, mean) = (stack.depth, 1.0 / job.pairs.len() as f32);
    let mut pooled = Triple { user: codec.vector(), positive: codec.vector(), hard: codec.vector() };
    let mut gradient = Triple { user: codec.vector(), positive: codec.vector(), hard: codec.vector() };
    let mut scratch = [[0.0; MAX_CANDIDATES]; 2];

    for n in 0..sink.losses.len() {
        let sample = first + n;
        prefetch(codec, job, (sample + 2).min(job.pairs.len() - 1));
        let (user, positive) = (job.pairs[sample][0] as usize, stack.users + job.pairs[sample][1] as usize);
        let (alphas, winners) = (&job.alphas[sample * depth..][..depth], &job.winners[sample * depth..][..depth]);
        stack.pooled(codec, user, &mut pooled.user);
        stack.pooled(codec, positive, &mut pooled.positive);
        let mut margins = codec.splat(0.0);
        for block in 0..codec.blocks() {
            let mut sum = Block::zero(codec.simd());
            for layer in stack.first..depth {
                sum = sum + mixed(codec, stack, layer, positive, winners[layer], alphas[layer], block);
            }
            pooled.hard[block] = sum * (1.0 / stack.divisor);
            margins = pooled.user[block].dot_into(pooled.hard[block] - pooled.positive[block], margins);
        }

        let (mut bpr, slope) = softplus(margins.reduce_sum(), mean);
        for block in 0..codec.blocks() {
            gradient.user[block] = (pooled.hard[block] - pooled.positive[block]) * slope;
            gradient.positive[block] = pooled.user[block] * -slope;
            gradient.hard[block] = pooled.user[block] * slope;
        }
        if let Some(own) = job.own {
            bpr = own_loss(codec, own, (job.dim, job.pairs.len()), &pooled, &mut gradient);
        }
        let rince = match &job.rince {
            Some(term) => contrast(codec, job, term, (sample, n), &pooled, &mut gradient, &mut scratch, sink),
            None => 0.0,
        };

        let mut squares = codec.splat(0.0);
        for block in 0..codec.blocks() {
            let (user_ego, positive_ego) = (stack.layer(codec, 0, user, block), stack.layer(codec, 0, positive, block));
            let hard_ego = mixed(codec, stack, 0, positive, winners[0], alphas[0], block);
            let parts = [(&gradient.user, user_ego), (&gradient.positive, positive_ego), (&gradient.hard, hard_ego)];
            for (slot, (gradient, ego)) in parts.into_iter().enumerate() {
                let share = gradient[block] * (1.0 / stack.divisor);
                codec.store(codec.row_mut(sink.deep, 3 * n + slot), block, share);
                let share = if stack.first == 0 { share } else { Block::zero(codec.simd()) };
                codec.store(codec.row_mut(sink.ego, 3 * n + slot), block, share.plus(job.l2 * mean, ego));
                squares = ego.dot_into(ego, squares);
            }
        }
        sink.losses[n] = [bpr, 0.5 * job.l2 * squares.reduce_sum(), rince];
    }
}

/// The same for joined layers, where a score is a sum over layers and each layer has a gradient of its own.
#[inline(always)]
fn joined_samples<C: Codec>(codec: C, job: &Job<'_>, first: usize, sink: &mut Sink<'_>) {
    let (depth, mean) = (job.stack.depth, 1.0 / job.pairs.len() as f32);
    for n in 0..sink.losses.len() {
        prefetch(codec, job, (first + n + 2).min(job.pairs.len() - 1));
        let (mut margins, mut squares) = (codec.splat(0.0), codec.splat(0.0));
        for layer in 0..depth {
            for block in 0..codec.blocks() {
                let [user, positive, hard] = triple(codec, job, first + n, layer, block);
                margins = user.dot_into(hard - positive, margins);
            }
        }
        let (bpr, slope) = softplus(margins.reduce_sum(), mean);
        for layer in 0..depth {
            for block in 0..codec.blocks() {
                let vectors @ [user, positive, hard] = triple(codec, job, first + n, layer, block);
                for (slot, gradient) in [(hard - positive) * slope, user * -slope, user * slope].into_iter().enumerate()
                {
                    if layer == 0 {
                        let gradient = gradient.plus(job.l2 * mean, vectors[slot]);
                        codec.store(codec.row_mut(sink.ego, 3 * n + slot), block, gradient);
                        squares = vectors[slot].dot_into(vectors[slot], squares);
                    } else {
                        let row = 3 * (n * (depth - 1) + layer - 1) + slot;
                        codec.store(codec.row_mut(sink.deep, row), block, gradient);
                    }
                }
            }
        }
        sink.losses[n] = [bpr, 0.5 * job.l2 * squares.reduce_sum(), 0.0];
    }
}

/// One block of one layer of a sample's user, positive and mixed winner.
#[inline(always)]
fn triple<C: Codec>(codec: C, job: &Job<'_>, sample: usize, layer: usize, block: usize) -> [Block<C::S>; 3] {
    let (stack, [user, item]) = (&job.stack, job.pairs[sample]);
    let (positive, at) = (stack.users + item as usize, sample * stack.depth + layer);
    let hard = mixed(codec, stack, layer, positive, job.winners[at], job.alphas[at], block);
    [stack.layer(codec, layer, user as usize, block), stack.layer(codec, layer, positive, block), hard]
}

/// BPR of a margin, and `mean` times its slope.
#[inline(always)]
fn softplus(margin: f32, mean: f32) -> (f32, f32) {
    let small = (-margin.abs()).exp();
    let slope = mean * std::hint::select_unpredictable(margin >= 0.0, 1.0, small) / (1.0 + small);
    (margin.max(0.0) + small.ln_1p(), slope)
}

/// Says where the gradients of sample `sample`, which is row `n` of the sink, go in each layer.
fn list_entries(job: &Job<'_>, sample: usize, n: usize, sink: &mut Sink<'_>) {
    let (stack, [user, item]) = (&job.stack, job.pairs[sample]);
    for layer in 0..stack.depth {
        let (at, key) = ((n * stack.depth + layer) * 4, (layer * stack.roots.len()) as u32);
        let (winner, alpha) = (job.winners[sample * stack.depth + layer], job.alphas[sample * stack.depth + layer]);
        let items = key + stack.users as u32;
        sink.targets[at..at + 4].copy_from_slice(&[key + user, items + item, items + item, items + winner]);
        sink.shares[at..at + 4].copy_from_slice(&[1.0, 1.0, alpha, 1.0 - alpha]);
    }
}

#[inline(always)]
fn prefetch<C: Codec>(codec: C, job: &Job<'_>, sample: usize) {
    let (stack, [user, item]) = (&job.stack, job.pairs[sample]);
    stack.prefetch(codec, user as usize);
    stack.prefetch(codec, stack.users + item as usize);
    for layer in 0..stack.depth {
        codec.prefetch(stack.rows[layer], stack.users + job.winners[sample * stack.depth + layer] as usize);
    }
}

/// Equation 1, for one block of one layer.
#[inline(always)]
fn mixed<C: Codec>(
    codec: C,
    stack: &Stack<'_>,
    layer: usize,
    positive: usize,
    winner: u32,
    alpha: f32,
    block: usize,
) -> Block<C::S> {
    let (rows, winner) = (stack.rows[layer], stack.users + winner as usize);
    let own = codec.load(codec.row(rows, positive), block) * (alpha * stack.roots[positive]);
    own.plus((1.0 - alpha) * stack.roots[winner], codec.load(codec.row(rows, winner), block))
}

/// Equation 4 for sample `sample`, which is row `n` of the sink. Returns the loss, and adds to `gradient`.
#[expect(clippy::too_many_arguments, reason = "it is one stage of a fused loop")]
#[inline(always)]
fn contrast<C: Codec>(
    codec: C,
    job: &Job<'_>,
    term: &Contrast<'_>,
    (sample, n): (usize, usize),
    pooled: &Triple<C::S>,
    gradient: &mut Triple<C::S>,
    [cosines, weights]: &mut [[f32; MAX_CANDIDATES]; 2],
    sink: &mut Sink<'_>,
) -> f32 {
    let (simd, width, padded) = (codec.simd(), job.width, job.width.next_multiple_of(16));
    let own = &job.candidates[sample * width..][..width];
    let next = &job.candidates[(sample + 1).min(job.pairs.len() - 1) * width..][..width];
    let (hard_inverse, positive_inverse) = (inverse_norm(codec, &pooled.hard), inverse_norm(codec, &pooled.positive));
    let cosine = codec.dot(&pooled.hard, &pooled.positive) * hard_inverse * positive_inverse;
    dots(codec, &pooled.hard, term.directions, (own, next), cosines);
    cosines[..padded].iter_mut().for_each(|product| *product *= hard_inverse);
    // Spare lanes get a cosine that is never the largest, and whose exponential vanishes.
    cosines[width..padded].fill(-1e9);

    let mut tops = codec.splat(cosine);
    for lanes in cosines[..padded].chunks_exact(16) {
        tops = tops.max(f32x16::from_slice(simd, lanes));
    }
    let (top, sharpness) = (tops.reduce_max(), 1.0 / term.temperature);
    let (mut totals, mut moments) = (codec.splat(0.0), codec.splat(0.0));
    for (lanes, weights) in cosines[..padded].chunks_exact(16).zip(weights.chunks_exact_mut(16)) {
        let cosines = f32x16::from_slice(simd, lanes);
        let powers = exp((cosines - top) * sharpness);
        (totals, moments) = (totals + powers, powers.mul_add(cosines, moments));
        powers.store_slice(weights);
    }
    let own_power = ((cosine - top) * sharpness).exp();
    let total = own_power + totals.reduce_sum();
    let all = (term.q * ((term.lambda * total).ln() + top * sharpness)).exp();
    let alone = (term.q * cosine * sharpness).exp();

    // The slope on a candidate's cosine is `factor` times its power.
    let scale = term.weight * sharpness / job.pairs.len() as f32;
    let factor = scale * all / total;
    let slope = factor * own_power - scale * alone;
    let along = slope * cosine + factor * moments.reduce_sum();
    for (out, power) in sink.weights[n * width..][..width].iter_mut().zip(&*weights) {
        *out = factor * power;
    }
    for_blocks!(codec, first, N => {
        let mut pulls = [Block::zero(simd); N];
        for (&source, &weight) in own.iter().zip(&*weights) {
            add_term(codec, term.directions, Term { source, weight }, first, &mut pulls);
        }
        for (block, pull) in (first..).zip(pulls) {
            let (anchor, positive) = (pooled.hard[block] * hard_inverse, pooled.positive[block] * positive_inverse);
            let across = (pull * factor).plus(slope, positive).plus(-along, anchor);
            gradient.hard[block] = gradient.hard[block].plus(hard_inverse, across);
            let across = anchor.plus(-cosine, positive);
            gradient.positive[block] = gradient.positive[block].plus(slope * positive_inverse, across);
            codec.store(codec.row_mut(sink.anchors, n), block, anchor);
        }
    });
    (all - alone) / term.q
}
