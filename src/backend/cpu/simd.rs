//! Vectors of 32 columns, and rows made of them, for any instruction set and either precision.
//!
//! Whatever uses them must be inlined into the closure that `dispatch!` compiles for each instruction set.

use std::ops::{Add, Mul, Sub};

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, u32x16};

use crate::backend::{BLOCK, MAX_DIM};

/// Runs `$body` with `$codec` bound to the [`Codec`] for a layout and the CPU's instruction set.
/// The usual width of two blocks gets code of its own, with the loops over blocks unrolled.
macro_rules! with_codec {
    ($cpu:expr, $layout:expr, $codec:ident => $body:expr) => {{
        let blocks = $layout.stride() / $crate::backend::BLOCK;
        match ($layout.precision, blocks) {
            ($crate::backend::Precision::Mixed, 2) => with_codec!(@ $cpu, true, 2, blocks, $codec => $body),
            ($crate::backend::Precision::Mixed, _) => with_codec!(@ $cpu, true, 0, blocks, $codec => $body),
            ($crate::backend::Precision::F32, _) => with_codec!(@ $cpu, false, 0, blocks, $codec => $body),
        }
    }};
    (@ $cpu:expr, $half:literal, $fixed:literal, $blocks:ident, $codec:ident => $body:expr) => {
        fearless_simd::dispatch!($cpu.level, simd => {
            let $codec = $crate::backend::cpu::simd::Format::<_, $half, $fixed> { simd, blocks: $blocks };
            $body
        })
    };
}
pub(super) use with_codec;

/// Runs `$body` for blocks `$first..$first + $count` of a row, two at a time and then perhaps one. `$count` is a
/// constant, so that sums over these blocks stay in registers.
macro_rules! for_blocks {
    ($codec:expr, $first:ident, $count:ident => $body:expr) => {{
        for pair in 0..$codec.blocks() / 2 {
            const $count: usize = 2;
            let $first = 2 * pair;
            $body
        }
        if $codec.blocks() % 2 == 1 {
            const $count: usize = 1;
            let $first = $codec.blocks() - 1;
            $body
        }
    }};
}
pub(super) use for_blocks;

/// 32 neighbouring columns.
#[derive(Clone, Copy)]
pub struct Block<S: Simd>(pub f32x16<S>, pub f32x16<S>);

/// A whole row in f32. Only the first [`Codec::blocks`] are in use.
pub type Vector<S> = [Block<S>; MAX_DIM / BLOCK];

impl<S: Simd> Block<S> {
    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self(f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0))
    }

    #[inline(always)]
    pub fn load(simd: S, row: &[f32], block: usize) -> Self {
        let columns = &row[block * BLOCK..][..BLOCK];
        Self(f32x16::from_slice(simd, &columns[..16]), f32x16::from_slice(simd, &columns[16..]))
    }

    #[inline(always)]
    pub fn store(self, row: &mut [f32], block: usize) {
        let columns = &mut row[block * BLOCK..][..BLOCK];
        self.0.store_slice(&mut columns[..16]);
        self.1.store_slice(&mut columns[16..]);
    }

    /// `self + factor × other`.
    #[inline(always)]
    pub fn plus(self, factor: f32, other: Self) -> Self {
        Self(other.0.mul_add(factor, self.0), other.1.mul_add(factor, self.1))
    }

    /// Adds the products with `other` to 16 partial sums.
    #[inline(always)]
    pub fn dot_into(self, other: Self, sums: f32x16<S>) -> f32x16<S> {
        self.1.mul_add(other.1, self.0.mul_add(other.0, sums))
    }
}

impl<S: Simd> Add for Block<S> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

impl<S: Simd> Sub for Block<S> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0, self.1 - other.1)
    }
}

impl<S: Simd> Mul<f32> for Block<S> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: f32) -> Self {
        Self(self.0 * factor, self.1 * factor)
    }
}

impl<S: Simd> Mul for Block<S> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(self.0 * other.0, self.1 * other.1)
    }
}

/// Reads and writes the rows of one [`Layout`](crate::backend::Layout).
pub trait Codec: Copy {
    type S: Simd;
    /// The words in a block.
    const WORDS: usize;

    fn simd(self) -> Self::S;
    fn blocks(self) -> usize;
    fn load(self, row: &[u32], block: usize) -> Block<Self::S>;
    fn store(self, row: &mut [u32], block: usize, value: Block<Self::S>);

    #[inline(always)]
    fn words(self) -> usize {
        self.blocks() * Self::WORDS
    }

    #[inline(always)]
    fn row(self, rows: &[u32], row: usize) -> &[u32] {
        &rows[row * self.words()..(row + 1) * self.words()]
    }

    #[inline(always)]
    fn row_mut(self, rows: &mut [u32], row: usize) -> &mut [u32] {
        &mut rows[row * self.words()..(row + 1) * self.words()]
    }

    #[inline(always)]
    fn splat(self, value: f32) -> f32x16<Self::S> {
        f32x16::splat(self.simd(), value)
    }

    #[inline(always)]
    fn vector(self) -> Vector<Self::S> {
        [Block::zero(self.simd()); _]
    }

    #[inline(always)]
    fn dot(self, a: &Vector<Self::S>, b: &Vector<Self::S>) -> f32 {
        let mut sums = self.splat(0.0);
        for block in 0..self.blocks() {
            sums = a[block].dot_into(b[block], sums);
        }
        sums.reduce_sum()
    }

    /// 16 sums that add up to the dot product of a vector and a row.
    #[inline(always)]
    fn partial_dot(self, vector: &Vector<Self::S>, row: &[u32]) -> f32x16<Self::S> {
        let mut sums = self.splat(0.0);
        for (block, vector) in vector[..self.blocks()].iter().enumerate() {
            sums = self.load(row, block).dot_into(*vector, sums);
        }
        sums
    }

    /// Starts to fetch a row, which need not exist.
    #[inline(always)]
    fn prefetch(self, rows: &[u32], row: usize) {
        for block in 0..self.blocks() {
            self.prefetch_blocks::<1>(rows, row, block);
        }
    }

    /// The same for `N` of its blocks.
    #[inline(always)]
    fn prefetch_blocks<const N: usize>(self, rows: &[u32], row: usize, first: usize) {
        let start = rows.as_ptr().wrapping_add(row * self.words() + first * Self::WORDS);
        for line in 0..N * Self::WORDS / 16 {
            prefetch(start.wrapping_add(16 * line));
        }
    }
}

/// bfloat16 if `HALF`, else f32; `FIXED` blocks, or `blocks` if that is 0.
#[derive(Clone, Copy)]
pub struct Format<S, const HALF: bool, const FIXED: usize> {
    pub simd: S,
    pub blocks: usize,
}

impl<S: Simd, const HALF: bool, const FIXED: usize> Codec for Format<S, HALF, FIXED> {
    type S = S;
    const WORDS: usize = if HALF { BLOCK / 2 } else { BLOCK };

    #[inline(always)]
    fn simd(self) -> S {
        self.simd
    }

    #[inline(always)]
    fn blocks(self) -> usize {
        if FIXED == 0 { self.blocks } else { FIXED }
    }

    #[inline(always)]
    fn load(self, row: &[u32], block: usize) -> Block<S> {
        if !HALF {
            return Block::load(self.simd, bytemuck::cast_slice(row), block);
        }
        let words = u32x16::from_slice(self.simd, &row[block * 16..block * 16 + 16]);
        Block((words << 16).bitcast(), (words & 0xFFFF_0000).bitcast())
    }

    #[inline(always)]
    fn store(self, row: &mut [u32], block: usize, value: Block<S>) {
        if !HALF {
            return value.store(bytemuck::cast_slice_mut(row), block);
        }
        let words = rounded(value.0) >> 16 | rounded(value.1) & 0xFFFF_0000;
        words.store_slice(&mut row[block * 16..block * 16 + 16]);
    }
}

/// Words whose high halves are the nearest bfloat16, with ties to even.
#[inline(always)]
fn rounded<S: Simd>(values: f32x16<S>) -> u32x16<S> {
    let bits: u32x16<S> = values.bitcast();
    bits + 0x7FFF + (bits >> 16 & 1)
}

/// The f32 values in a register.
#[inline(always)]
pub fn lanes<S: Simd>(_: S) -> usize {
    S::f32s::LEN
}

/// Asks for a cache line.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes no register or memory.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Asks for a later part of a list of indices. Among many gathers, the hardware does not notice that it is read in order.
#[inline(always)]
pub fn prefetch_onward<T>(address: *const T) {
    prefetch(address.wrapping_byte_add(1024));
}

/// eˣ for x ≤ 0, to about 2e-7; arguments under −80 count as −80.
#[inline(always)]
pub fn exp<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    let x = x.max(-80.0) * std::f32::consts::LOG2_E;
    // Adding 1.5 × 2²³ leaves the nearest integer in the low bits of the mantissa.
    let shifted = x + 12_582_912.0;
    let rest = (x - (shifted - 12_582_912.0)) * std::f32::consts::LN_2;
    let mut series = rest * (1.0 / 720.0) + 1.0 / 120.0;
    for coefficient in [1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series.mul_add(rest, coefficient);
    }
    let power: u32x16<S> = (shifted.bitcast::<u32x16<S>>() + 127) << 23;
    series * power.bitcast::<f32x16<S>>()
}
