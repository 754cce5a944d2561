//! Counter-based randomness: every draw is a function of a key and a position, so that no result depends on
//! the thread count or the device. `kernels/random.cuh` computes the same functions.

/// The key of the stream numbered `index` under `key`: SplitMix64's output at that position.
#[inline(always)]
pub fn derive(key: u64, index: u64) -> u64 {
    let mut z = key.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

/// 32 random bits: two rounds of MurmurHash3's finaliser, each keyed by half of `key`.
/// It needs 32-bit arithmetic alone, so a loop over `index` vectorises.
#[inline(always)]
pub fn bits(key: u64, index: u32) -> u32 {
    #[inline(always)]
    fn scramble(mut x: u32) -> u32 {
        x = (x ^ (x >> 16)).wrapping_mul(0x85EB_CA6B);
        x = (x ^ (x >> 13)).wrapping_mul(0xC2B2_AE35);
        x ^ (x >> 16)
    }
    scramble(scramble(index ^ key as u32).wrapping_add((key >> 32) as u32))
}

/// A draw from `0..bound`.
#[inline(always)]
pub fn below(key: u64, index: u32, bound: u32) -> u32 {
    ((u64::from(bits(key, index)) * u64::from(bound)) >> 32) as u32
}

/// A draw from `[0, 1)`.
#[inline(always)]
pub fn unit(key: u64, index: u32) -> f32 {
    (bits(key, index) >> 8) as f32 / (1 << 24) as f32
}

/// Where `position` lands in a shuffle of `0..count`: a Feistel network, repeated until it falls in range.
#[inline]
pub fn shuffled(key: u64, position: u32, count: u32) -> u32 {
    let half = (32 - count.leading_zeros()).div_ceil(2);
    let mask = (1 << half) - 1;
    let mut at = position;
    loop {
        let (mut left, mut right) = (at >> half, at & mask);
        for round in 0..4 {
            (left, right) = (right, left ^ (bits(key, right | round << 16) & mask));
        }
        at = left << half | right;
        if at < count {
            return at;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shuffle_visits_every_position_once() {
        for count in [1, 2, 3, 16, 17, 1000, 4096] {
            let mut seen: Vec<u32> = (0..count).map(|at| shuffled(derive(1, count.into()), at, count)).collect();
            assert!(count < 16 || !seen.is_sorted());
            seen.sort_unstable();
            assert_eq!(seen, (0..count).collect::<Vec<_>>());
        }
    }

    #[test]
    fn draws_are_uniform() {
        let mut counts = [0.0f64; 100];
        for n in 0..100_000u32 {
            counts[below(derive(7, (n / 64).into()), n % 64, 100) as usize] += 1.0;
        }
        let chi_square: f64 = counts.iter().map(|count| (count - 1000.0).powi(2) / 1000.0).sum();
        // The 0.1% and 99.9% points of the distribution with 99 degrees of freedom.
        assert!((61.0..149.0).contains(&chi_square), "{chi_square}");
    }
}
