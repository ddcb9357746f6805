//! Files that Python saved open through the crate's public API, and give the recorded outputs.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use calibre::{Calibrator, Error};
use ndarray::ArrayView2;
use serde::Deserialize;

#[derive(Deserialize)]
struct Case {
    scores: Vec<Vec<f64>>,
    outputs: Vec<Vec<f64>>,
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn cases() -> Vec<(PathBuf, Case)> {
    let text = fs::read_to_string(fixture("v1-outputs.json")).unwrap();
    let cases: BTreeMap<String, Case> = serde_json::from_str(&text).unwrap();
    assert_eq!(cases.len(), fs::read_dir(fixture("v1")).unwrap().count());
    cases.into_iter().map(|(name, case)| (fixture(&format!("v1/{name}.json")), case)).collect()
}

fn transform(calibrator: &Calibrator, case: &Case) -> Vec<f64> {
    let (values, shape) = (case.scores.concat(), (case.scores.len(), case.scores[0].len()));
    calibrator
        .transform(ArrayView2::from_shape(shape, &values[..]).unwrap())
        .unwrap()
        .into_raw_vec_and_offset()
        .0
}

fn assert_close(found: &[f64], expected: &[f64], path: &Path) {
    assert_eq!(found.len(), expected.len(), "{path:?}");
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() < 1e-12, "{path:?} gives {found}, not {expected}");
    }
}

#[test]
fn version_1_files_give_their_recorded_outputs() {
    for (path, case) in cases() {
        let calibrator = Calibrator::load(&path).unwrap();
        assert_close(&transform(&calibrator, &case), &case.outputs.concat(), &path);
        for (row, expected) in case.scores.iter().zip(&case.outputs) {
            let found = match row[..] {
                [score] => vec![calibrator.transform_one(score).unwrap()],
                _ => calibrator.transform_row(row).unwrap().to_vec(),
            };
            assert_close(&found, expected, &path);
        }
    }
}

#[test]
fn saving_again_keeps_the_description_and_the_bits() {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("copy.json");
    for (path, case) in cases() {
        let original = Calibrator::load(&path).unwrap();
        original.save(&copy).unwrap();
        let loaded = Calibrator::load(&copy).unwrap();
        assert_eq!(
            (loaded.origin(), loaded.schema()),
            (original.origin(), original.schema()),
            "{path:?}"
        );
        assert_eq!(transform(&loaded, &case), transform(&original, &case), "{path:?}");
    }
}

#[test]
fn a_bad_file_gets_an_error_that_says_how() {
    let text = fs::read_to_string(fixture("v1/MatrixScaler.json")).unwrap();
    for (bad, word) in [
        (text[..text.len() / 2].to_owned(), "truncated"),
        (text.replace("\"version\":1", "\"version\":999"), "newer"),
        (text.replace("\"n_columns\":3", "\"n_columns\":4"), "inconsistent"),
    ] {
        let error = Calibrator::from_json(&bad).unwrap_err().to_string();
        assert!(error.contains(word), "{error}");
    }
    assert!(matches!(Calibrator::load(fixture("absent.json")), Err(Error::Io { .. })));
}
