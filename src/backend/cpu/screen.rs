//! Screening a panel in 8-bit integers, which x86 multiplies up to four times as fast as f32. What passes is scored
//! exactly afterwards, and the bound on the error is strict, so screening changes no list.
//!
//! AVX-512 sums four columns at a time in 32 bits. AVX2 sums two in 16, which is called narrow here: its numbers are
//! small enough that no pair saturates, and that a whole dot product fits.

use std::arch::x86_64::*;

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x8, i32x16};

use crate::backend::PANEL;

/// The queries that are screened together.
pub const TILE: usize = 6;
/// A panel passes or fails in groups of 16 items.
pub const GROUPS: usize = PANEL / 16;
/// The greatest lengths of a narrow query and item in whole numbers. Their product is under 2¹⁵.
const LENGTHS: [f32; 2] = [140.0, 234.0];

/// A query u as a step times whole numbers, û.
pub struct Rounded {
    /// Four columns in each word, or two columns twice.
    words: Vec<i32>,
    inverse_step: f32,
    /// What adding 128 to an item's numbers adds to the product.
    offset: i32,
    /// The sum of |û|.
    mass: f32,
    /// |u − û|, and a share of |u| that covers all rounding in f32.
    error: f32,
}

impl Rounded {
    pub fn new(vector: &[f32], length: f32, narrow: bool) -> Self {
        let top = vector.iter().fold(0.0, |top, value| value.abs().max(top));
        let step =
            if narrow { step_for(top / 63.0, length, LENGTHS[0], vector.len()) } else { (top / 127.0).max(LEAST_STEP) };
        let whole: Vec<i8> = vector.iter().map(|value| (value / step + 0.5f32.copysign(*value)) as i8).collect();
        let error =
            vector.iter().zip(&whole).map(|(&value, &whole)| f64::from(value - step * f32::from(whole)).powi(2));
        let word = |bytes: &[i8]| bytes.iter().rfold(0, |word, &byte| word << 8 | i32::from(byte as u8));
        Self {
            words: if narrow {
                whole.chunks(2).map(|two| word(two) << 16 | word(two)).collect()
            } else {
                whole.chunks(4).map(word).collect()
            },
            inverse_step: step.recip(),
            offset: 128 * whole.iter().map(|&byte| i32::from(byte)).sum::<i32>(),
            mass: step * whole.iter().map(|&byte| f32::from(byte).abs()).sum::<f32>(),
            error: error.sum::<f64>().sqrt() as f32 + 1e-4 * length,
        }
    }
}

/// This keeps the product of two steps a normal number.
const LEAST_STEP: f32 = 1e-18;

/// A step of at least `least`, with which a vector of this `length` rounds to one no longer than `most`.
fn step_for(least: f32, length: f32, most: f32, dim: usize) -> f32 {
    least.max(length / (most - 0.501 * (dim as f32).sqrt())).max(LEAST_STEP)
}

/// A panel as a step times whole numbers, each plus 128.
#[derive(Default)]
pub struct Screen {
    /// For each four columns, a word for each item of each group. If narrow, a word for each two columns of an item
    /// and of that in the next group.
    words: Vec<[i32; 16]>,
    inverse_step: f32,
    /// No item is longer.
    bound: f32,
}

impl Screen {
    #[inline(always)]
    pub fn load<S: Simd>(&mut self, simd: S, panel: &[f32], bound: f32, narrow: bool) {
        let mut tops = [f32x16::splat(simd, 0.0); GROUPS];
        for column in panel.chunks_exact(PANEL) {
            for (top, values) in tops.iter_mut().zip(column.chunks_exact(16)) {
                *top = top.max(f32x16::from_slice(simd, values).abs());
            }
        }
        let least = tops[0].max(tops[1]).max(tops[2].max(tops[3])).reduce_max() / 127.0;
        let step = step_for(least, if narrow { bound } else { 0.0 }, LENGTHS[1], panel.len() / PANEL);
        (self.inverse_step, self.bound) = (step.recip(), bound);
        self.words.clear();
        // Where each byte's item and column lie, and the items that a word holds.
        let (places, items) =
            if narrow { ([0, PANEL, 16, PANEL + 16], 2) } else { ([0, PANEL, 2 * PANEL, 3 * PANEL], 1) };
        for columns in panel.chunks(4 / items * PANEL) {
            for first in (0..PANEL).step_by(16 * items) {
                let mut word = i32x16::splat(simd, 0);
                for place in places.into_iter().rev() {
                    let values = columns.get(first + place..first + place + 16).unwrap_or(&[0.0; 16]);
                    // Adding 1.5 × 2²³ leaves the nearest integer in the low bits.
                    let shifted = f32x16::from_slice(simd, values).mul_add(self.inverse_step, 12_582_912.0 + 128.0);
                    word = word << 8 | shifted.bitcast::<i32x16<_>>() & 0xFF;
                }
                self.words.push(word.into());
            }
        }
    }

    /// A product of whole numbers that every item reaches whose score is at least `threshold`, since
    /// u·i = û·î + û·(i − î) + (u − û)·i.
    #[inline(always)]
    pub fn least(&self, query: &Rounded, threshold: f32) -> i32 {
        (((threshold - query.error * self.bound) * self.inverse_step - 0.501 * query.mass) * query.inverse_step) as i32
    }
}

/// For each query, a bit for each group with an item that reaches its least product.
pub type Passed = [u32; TILE];

fearless_simd::kernel!(
    #[inline(always)]
    pub fn wide(simd: Avx512, screen: &Screen, queries: [&Rounded; TILE], least: [i32; TILE]) -> Passed {
        let columns = screen.words.as_chunks::<GROUPS>().0;
        let (mut sums, mut words) = ([[_mm512_setzero_si512(); GROUPS]; TILE], [&[][..]; TILE]);
        for n in 0..TILE {
            (sums[n], words[n]) = ([_mm512_set1_epi32(-queries[n].offset); GROUPS], &queries[n].words[..columns.len()]);
        }
        for (at, items) in columns.iter().enumerate() {
            for (sums, words) in sums.iter_mut().zip(words) {
                for (sum, items) in sums.iter_mut().zip(items) {
                    *sum =
                        _mm512_dpbusd_epi32(*sum, i32x16::from_slice(simd, items).into(), _mm512_set1_epi32(words[at]));
                }
            }
        }
        let mut passed = [0; TILE];
        for n in 0..TILE {
            for (group, &sums) in sums[n].iter().enumerate() {
                passed[n] |= u32::from(_mm512_cmpge_epi32_mask(sums, _mm512_set1_epi32(least[n])) != 0) << group;
            }
        }
        passed
    }
);

fearless_simd::kernel!(
    #[inline(always)]
    pub fn narrow(simd: Avx2, screen: &Screen, queries: [&Rounded; TILE], least: [i32; TILE]) -> Passed {
        let (columns, mut passed) = (screen.words.as_chunks::<2>().0, [0; TILE]);
        for half in 0..2 {
            // The sums wrap on their way, and end within range.
            let (mut sums, mut words) = ([[_mm256_setzero_si256(); 2]; TILE], [&[][..]; TILE]);
            for n in 0..TILE {
                (sums[n], words[n]) =
                    ([_mm256_set1_epi16(-queries[n].offset as i16); 2], &queries[n].words[..columns.len()]);
            }
            for (at, items) in columns.iter().enumerate() {
                for (sums, words) in sums.iter_mut().zip(words) {
                    for (sum, items) in sums.iter_mut().zip(items[half].as_chunks::<8>().0) {
                        let products =
                            _mm256_maddubs_epi16(i32x8::from_slice(simd, items).into(), _mm256_set1_epi32(words[at]));
                        *sum = _mm256_add_epi16(*sum, products);
                    }
                }
            }
            for n in 0..TILE {
                let under = _mm256_set1_epi16((least[n].clamp(-32_767, 32_767) - 1) as i16);
                let bytes = _mm256_movemask_epi8(_mm256_cmpgt_epi16(_mm256_max_epi16(sums[n][0], sums[n][1]), under));
                passed[n] |=
                    (u32::from(bytes & 0x1111_1111 != 0) | u32::from(bytes & 0x4444_4444 != 0) << 1) << (2 * half);
            }
        }
        passed
    }
);
