//! A plain f64 version of every operation, and checks of the back ends against it.
//! The tests run the checks on awkward shapes; the kernel benchmark runs them on real data before it times anything.

pub mod checks;
pub mod reference;
pub mod scene;

/// Panics unless every value is within `tolerance` times the largest expected magnitude. NaN fails.
#[track_caller]
pub fn assert_close(what: &str, actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len(), "{what}: lengths");
    let allowed = tolerance * expected.iter().fold(0.0f64, |top, value| top.max(value.abs()));
    for (at, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!((actual - expected).abs() <= allowed, "{what}[{at}]: {actual} is not {expected} ± {allowed}");
    }
}

pub fn widened(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&value| value.into()).collect()
}
