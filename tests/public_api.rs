//! The crate as a Rust program uses it.

use calibre::inference::{self, IntervalMethod, Resampling, Test};
use calibre::measure::{self, BinnedError, MeanScore, Metric, ScoringRule};
use calibre::methods::{self, Warning};
use calibre::ndarray::{Array2, array};
use calibre::stream::ScoreSummary;
use calibre::{
    Binning, By, Calibrator, Data, Error, Forecasts, Method, Remedy, ScoreKind, Scores, WeightKind,
    Weights, advice,
};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

fn sigmoid(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

/// Logits that are twice too large, and their outcomes.
fn overconfident(rows: usize) -> (Vec<f64>, Vec<bool>) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut row = |_| {
        let logit = random.random_range(-6.0..6.0);
        (logit, random.random_bool(sigmoid(logit / 2.0)))
    };
    (0..rows).map(&mut row).unzip()
}

fn every_method() -> Vec<Method> {
    vec![
        methods::Auto::default().into(),
        methods::Beta::default().into(),
        methods::CenteredIsotonic::default().into(),
        methods::Histogram::default().into(),
        methods::Isotonic::default().into(),
        methods::Matrix::default().into(),
        methods::NearlyIsotonic::default().into(),
        methods::PerClass::default().into(),
        methods::Platt::default().into(),
        methods::Relaxed::default().into(),
        methods::Spline::default().into(),
        methods::Temperature::default().into(),
        methods::Vector::default().into(),
        methods::VennAbers::default().into(),
    ]
}

#[test]
fn every_method_helps_with_its_defaults_and_is_saved_with_its_options() -> calibre::Result<()> {
    let (logits, events) = overconfident(4000);
    let p = Vec::from_iter(logits.iter().map(|&logit| sigmoid(logit)));
    let data = Data::new(Scores::probabilities(&p), &events)?;
    for method in every_method() {
        let calibrator = Calibrator::fit(method.clone(), &data)?;
        let calibrated = calibrator.transform(&p)?;
        let after = measure::brier_score(&Data::new(Scores::probabilities(&calibrated), &events)?)?;
        assert!(after < measure::brier_score(&data)? - 0.005, "{method:?}");
        let loaded = Calibrator::from_json(&calibrator.to_json())?;
        assert_eq!((loaded.method(), loaded.transform(&p)?), (Some(&method), calibrated));
    }
    Ok(())
}

#[test]
fn fitted_parameters_can_be_read() -> calibre::Result<()> {
    let (logits, events) = overconfident(20_000);
    let data = Data::new(Scores::logits(&logits), &events)?;
    let temperature = Calibrator::fit(methods::Temperature::default(), &data)?.map().temperature();
    assert!((temperature.unwrap() - 2.0).abs() < 0.1);
    let platt = Calibrator::fit(methods::Platt::default(), &data)?;
    assert!((platt.map().coefficients().unwrap().1[0] - 0.5).abs() < 0.03);
    let spline = Calibrator::fit(methods::Spline::default().alpha(Some(0.5)), &data)?;
    assert_eq!(spline.chosen("alpha"), Some(0.5));
    let trials = Calibrator::fit(methods::Auto::default(), &data)?.trials().unwrap();
    assert!((trials.iter().map(|trial| trial.weight).sum::<f64>() - 1.0).abs() < 1e-9);
    let reversed = Vec::from_iter(events.iter().map(|event| !event));
    let fitted = Calibrator::fit(
        methods::Platt::default(),
        &Data::new(Scores::logits(&logits), &reversed)?,
    )?;
    assert_eq!(fitted.warnings(), [Warning::ReversedScores]);
    Ok(())
}

#[test]
fn measures_of_logits_are_those_of_their_probabilities() -> calibre::Result<()> {
    let (logits, events) = overconfident(3000);
    let p = Vec::from_iter(logits.iter().map(|&logit| sigmoid(logit)));
    let (raw, plain) = (
        Data::new(Scores::logits(&logits), &events)?,
        Data::new(Scores::probabilities(&p), &events)?,
    );
    for metric in [Metric::from(MeanScore::default()), BinnedError::default().into()] {
        assert!((metric.of(&raw.forecasts()?)? - metric.of(&plain.forecasts()?)?).abs() < 1e-12);
    }
    let ranks = Data::new(Scores::new(&logits, ScoreKind::Scores), &events)?;
    assert!(matches!(measure::brier_score(&ranks), Err(Error::Unsuitable(_))));
    Ok(())
}

#[test]
fn a_group_gets_the_measure_of_its_own_rows() -> calibre::Result<()> {
    let data = Data::new(Scores::probabilities(&[0.5, 0.25, f64::NAN, 0.25]), &[1, 0, 1, 1])?
        .weighted(Weights::counts(&[1, 3, 0, 1]))?;
    let errors = data.map_slices(By::Group(&[2, 0, 1, 0]), |group, rows| {
        Ok((group, measure::mean_calibration_error(rows)?))
    })?;
    assert_eq!(errors, [(0, 0.0), (2, 0.5)]);
    Ok(())
}

#[test]
fn the_fit_decides_what_flat_input_is() -> calibre::Result<()> {
    let pairs = array![[0.9, 0.1], [0.2, 0.8], [0.6, 0.4], [0.3, 0.7]];
    let fit =
        |scores| Calibrator::fit(methods::Vector::default(), &Data::new(scores, &[0, 1, 1, 0])?);
    let (on_pairs, on_events) =
        (fit(Scores::probabilities(&pairs))?, fit(Scores::probabilities(pairs.column(1)))?);
    assert!((on_pairs.transform(&[0.3, 0.7])?.sum() - 1.0).abs() < 1e-12);
    assert!(matches!(on_pairs.transform(&[0.3, 0.7, 0.5]), Err(Error::Shape(_))));
    assert_eq!(on_events.transform(&[0.3, 0.7])?[0], on_events.transform_one(0.3)?);
    Ok(())
}

#[test]
fn errors_are_typed_and_in_rusts_words() {
    let error = Forecasts::new(&[0.5, 1.5], &[0, 1])
        .and_then(|rows| measure::reliability(&rows))
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "scores[1] is 1.5, but probabilities lie in [0, 1]; for logits or margins, use Scores::logits"
    );
    let Error::BadValue { position, rule, .. } = error else { panic!("{error:?}") };
    assert_eq!((position, rule.remedy), (vec![1], Some(Remedy::DeclareLogits)));
    assert!(matches!(Forecasts::new(&[0.5], &[0, 1]), Err(Error::Shape(_))));

    let data = Data::new(Scores::probabilities(&[0.5, 0.5]), &[0, 1]).unwrap();
    let too_many = measure::expected_calibration_error(&data.forecasts().unwrap(), usize::MAX);
    assert!(matches!(too_many, Err(Error::Limit { .. })));
    let unclear = data.weighted(Weights::new(&[20, 1], WeightKind::Undeclared)).unwrap();
    let error =
        inference::calibration_test(&unclear.forecasts().unwrap(), Test::Bridge, 10).unwrap_err();
    assert!(error.to_string().ends_with("Weights::counts or Weights::sampling"), "{error}");
}

#[test]
fn no_input_makes_a_call_panic() {
    let values =
        [0.0, 1.0, 0.5, 0.25, -1.0, 2.0, 5e-324, 1e300, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
    let (mut random, mut successes) = (Xoshiro256PlusPlus::seed_from_u64(0), 0);
    for _ in 0..1500 {
        let (rows, columns) = (random.random_range(0..6), random.random_range(0..4));
        let (kind, tameness) = (random.random_range(0..3), random.random_range(2..=values.len()));
        let mut value = |among: usize| values[random.random_range(0..among)];
        let table = Array2::from_shape_simple_fn((rows, columns), || value(tameness));
        let [labels, weights] =
            [3, tameness].map(|among| Vec::from_iter((0..rows).map(|_| value(among))));
        let scores = Scores::new(
            &table,
            [ScoreKind::Probabilities, ScoreKind::Logits, ScoreKind::Scores][kind],
        );
        let Ok(plain) = Data::new(scores, &labels) else { continue };
        let data = plain.weighted(Weights::new(&weights, WeightKind::Undeclared)).unwrap_or(plain);
        for fitted in every_method().into_iter().flat_map(|method| Calibrator::fit(method, &data)) {
            successes += usize::from(fitted.transform(&table).is_ok());
        }
        let few = Resampling::default().resamples(3);
        let _ = (
            measure::log_loss(&data),
            measure::top_label(&data, 1),
            advice::profile(&data),
            ScoreSummary::of(&data),
        );
        let _ = inference::bootstrap(&data, &MeanScore::default().into(), IntervalMethod::Bca, few);
        let _ = data.map_slices(By::Class, |_, slice| {
            let _ =
                (advice::report(slice, Default::default()), inference::calibration_slope(slice));
            let _ = (
                inference::confidence_band(slice, few),
                measure::bin_table(slice, &Binning::Quantile(2)),
            );
            measure::decomposition(slice, ScoringRule::LOG)
        });
    }
    assert!(successes > 500, "{successes}");
}

#[test]
fn segments_and_monitors_work_without_python() -> calibre::Result<()> {
    use calibre::Saved;
    use calibre::stream::CalibrationMonitor;

    let sites = Vec::from_iter((0..2000).map(|row| row % 2));
    let y = Vec::from_iter((0..2000).map(|row| (row % 2 == 0) ^ (row % 10 < 2)));
    let (p, levels) = (vec![0.5; 2000], vec!["a".into(), "b".into()]);
    let features = calibre::Features::default().categories("site", levels, &sites[..])?;
    let data = Data::new(Scores::probabilities(&p), &y)?;
    assert_eq!(
        calibre::advice::audit_segments(&data.with_features(&features)?, None, 0.05)?
            .segments
            .len(),
        2
    );
    let fitted = Calibrator::fit(methods::Segments::default(), &data.with_features(&features)?)?;
    let loaded = Calibrator::from_json(&fitted.to_json())?;
    assert!((loaded.transform_case(&[0.5], &["a".into()])?[0] - 0.8).abs() < 0.03);
    assert!(loaded.transform_one(0.5).is_err());

    let mut monitor = CalibrationMonitor::new(0.05)?;
    monitor.update(&Data::new(Scores::probabilities(&[0.3; 2000]), &y)?)?;
    let (resumed, _) = CalibrationMonitor::from_saved(&monitor.to_saved(Default::default()))?;
    assert_eq!(resumed.alarm_at(), Some(2000.0));
    Ok(())
}
