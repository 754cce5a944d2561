//! Screening a panel in 8-bit integers, which AVX-512 multiplies four times as fast as f32. A query that passes is
//! scored exactly afterwards, and the bound on the error is strict, so screening changes no list.

use std::arch::x86_64::_mm512_dpbusd_epi32;

use fearless_simd::prelude::*;
use fearless_simd::{Avx512, f32x16, i32x16};

use crate::backend::PANEL;

/// A query u as `step` times whole numbers from −127 to 127, û.
pub struct Rounded {
    /// Four columns in each word.
    words: Vec<i32>,
    step: f32,
    /// What adding 128 to an item's numbers adds to the product.
    offset: i32,
    /// The sum of |û|.
    mass: f32,
    /// |u − û|, and a share of |u| that covers all rounding in f32.
    error: f32,
}

impl Rounded {
    pub fn new(vector: &[f32], length: f32) -> Self {
        let step = step_for(vector.iter().fold(0.0, |top, value| value.abs().max(top)));
        let whole: Vec<i8> = vector.iter().map(|value| (value / step).round() as i8).collect();
        let error =
            vector.iter().zip(&whole).map(|(&value, &whole)| f64::from(value - step * f32::from(whole)).powi(2));
        Self {
            words: whole
                .chunks(4)
                .map(|four| four.iter().rfold(0, |word, &byte| word << 8 | i32::from(byte as u8)))
                .collect(),
            step,
            offset: 128 * whole.iter().map(|&byte| i32::from(byte)).sum::<i32>(),
            mass: step * whole.iter().map(|&byte| f32::from(byte).abs()).sum::<f32>(),
            error: error.sum::<f64>().sqrt() as f32 + 1e-4 * length,
        }
    }
}

/// The floor keeps the product of two steps a normal number.
fn step_for(largest: f32) -> f32 {
    (largest / 127.0).max(1e-18)
}

/// A panel as `step` times whole numbers, each plus 128.
#[derive(Default)]
pub struct Screen {
    /// For each four columns, a word for each item.
    words: Vec<[i32x16<Avx512>; PANEL / 16]>,
    step: f32,
    /// No item is longer.
    bound: f32,
}

fearless_simd::kernel!(
    #[inline(always)]
    fn add_products(
        simd: Avx512,
        sums: i32x16<Avx512>,
        items: i32x16<Avx512>,
        query: i32x16<Avx512>,
    ) -> i32x16<Avx512> {
        _mm512_dpbusd_epi32(sums.into(), items.into(), query.into()).simd_into(simd)
    }
);

impl Screen {
    #[inline(always)]
    pub fn load(&mut self, simd: Avx512, panel: &[f32], bound: f32) {
        let mut tops = [f32x16::splat(simd, 0.0); PANEL / 16];
        for column in panel.chunks_exact(PANEL) {
            for (top, values) in tops.iter_mut().zip(column.chunks_exact(16)) {
                *top = top.max(f32x16::from_slice(simd, values).abs());
            }
        }
        (self.step, self.bound) = (step_for(tops[0].max(tops[1]).max(tops[2].max(tops[3])).reduce_max()), bound);
        self.words.clear();
        for four in panel.chunks(4 * PANEL) {
            let mut words = [i32x16::splat(simd, 0); PANEL / 16];
            for column in four.chunks_exact(PANEL).rev() {
                for (word, values) in words.iter_mut().zip(column.chunks_exact(16)) {
                    // Adding 1.5 × 2²³ leaves the nearest integer in the low bits.
                    let shifted = f32x16::from_slice(simd, values).mul_add(1.0 / self.step, 12_582_912.0 + 128.0);
                    *word = *word << 8 | shifted.bitcast::<i32x16<_>>() & 0xFF;
                }
            }
            self.words.push(words);
        }
    }

    /// For each query, a score that no item of the panel exceeds: u·i = û·î + û·(i − î) + (u − û)·i.
    #[inline(always)]
    pub fn ceilings<const N: usize>(&self, simd: Avx512, queries: [&Rounded; N]) -> [f32; N] {
        let mut sums = [[i32x16::splat(simd, 0); PANEL / 16]; N];
        let words = queries.map(|query| &query.words[..self.words.len()]);
        for (at, items) in self.words.iter().enumerate() {
            for (sums, words) in sums.iter_mut().zip(words) {
                for (sum, &items) in sums.iter_mut().zip(items) {
                    *sum = add_products(simd, *sum, items, i32x16::splat(simd, words[at]));
                }
            }
        }
        let mut ceilings = [0.0; N];
        for n in 0..N {
            let (query, [a, b, c, d]) = (queries[n], sums[n]);
            let top = (a.max(b).max(c.max(d)).reduce_max() - query.offset) as f32;
            ceilings[n] = self.step * (top * query.step + 0.501 * query.mass) + query.error * self.bound;
        }
        ceilings
    }
}
