//! Seeded inputs for the property tests.

use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::data::Rows;

pub fn seeded(cases: u32) -> ProptestConfig {
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(1), None);
    ProptestConfig {
        cases,
        rng_seed,
        failure_persistence,
        max_shrink_iters: 0,
        ..Default::default()
    }
}

/// Rows whose scores, targets and weights each follow one of several hard patterns.
pub fn awkward_rows(count: Range<usize>) -> impl Strategy<Value = Rows> {
    (count, 0..9, 0..6, 0..4, any::<u64>()).prop_map(|(count, scores, targets, weights, seed)| {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut rows = Rows::default();
        for row in 0..count {
            let rank: f64 = if scores == 8 { row as f64 / count as f64 } else { random.random() };
            let x = match scores {
                1 => (rank * 20.0).round() / 20.0,
                2 => 0.3 + rank * 1e-13,
                3 => (rank - 0.5) * 1.7e308,
                4 => (rank - 0.2) * 1e-319,
                5 => 1.0 / (1.0 + (400.0 * (0.5 - rank)).exp()),
                6 => (rank - 0.7).max(0.0),
                7 => {
                    if rank < 0.02 {
                        -1e9 * rank
                    } else {
                        5.0 + rank * 1e-7
                    }
                }
                _ => rank,
            };
            let chance: f64 = random.random();
            let y = match targets {
                0 => f64::from(chance < rank),
                1 => f64::from(chance < rank * 0.004),
                2 => f64::from(rank > 0.4),
                3 => f64::from(chance < 0.5),
                4 => f64::from(chance > rank),
                _ => (rank + chance) / 2.0,
            };
            let w = match weights {
                0 => random.random_range(0.01..5.0),
                1 => f64::from(random.random_range(u8::from(row == 0)..4)),
                _ => 1.0,
            };
            rows.push(x, y, w);
        }
        rows
    })
}
