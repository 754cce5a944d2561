//! Reading memory as fast as it goes, which gives the benchmarks their ceiling.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u32x16};
use rayon::prelude::*;

use super::Cpu;

pub fn sweep(cpu: &Cpu, words: &[u32], passes: usize) -> u32 {
    let share = words.len().div_ceil(rayon::current_num_threads()).next_multiple_of(64);
    let read = |words: &[u32]| {
        dispatch!(cpu.level, simd => {
            let mut sums = [u32x16::splat(simd, 0); 4];
            for _ in 0..passes {
                for lines in std::hint::black_box(words).as_chunks::<64>().0 {
                    for (sum, line) in sums.iter_mut().zip(lines.as_chunks::<16>().0) {
                        *sum += u32x16::from_slice(simd, line);
                    }
                }
            }
            (sums[0] + sums[1] + sums[2] + sums[3]).reduce_sum()
        })
    };
    words.par_chunks(share).map(read).reduce(|| 0, u32::wrapping_add)
}
