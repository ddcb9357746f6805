//! Every kernel through the Rust API, on a small and a large input: `cargo bench -- NAME`.

use std::cell::LazyCell;
use std::hint::black_box;
use std::time::Duration;

use calibre::advice::{self, DecisionTask, Policy};
use calibre::inference::statistics::{Auc, Statistic};
use calibre::inference::{self, IntervalMethod, Resampling, Test};
use calibre::measure::{self, BinnedError, DebiasedError, MeanScore, Metric, ScoringRule};
use calibre::stream::{CalibrationMonitor, ScoreSummary};
use calibre::{Binning, By, Calibrator, Data, Method, Result, Scores, Weights, cv, methods};
use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use ndarray::Array2;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, StandardNormal};

const ROWS: [usize; 2] = [1000, 1_000_000];
const SHAPES: [(usize, usize); 3] = [(6000, 5), (200_000, 10), (20_000, 1000)];
const EQUAL_MASS: Binning = Binning::Quantile(15);

/// The probabilities of an overconfident model, and the true classes.
fn overconfident(rows: usize, classes: usize) -> (Array2<f64>, Vec<i64>) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut table = Array2::<f64>::zeros((rows, classes));
    let labels = table.rows_mut().into_iter().map(|mut row| {
        row.mapv_inplace(|_| f64::exp(StandardNormal.sample(&mut random)));
        let mut chance = random.random::<f64>() * row.sum();
        let label = row.iter().position(|share| {
            chance -= share;
            chance <= 0.0
        });
        row.mapv_inplace(|share| share * share);
        row /= row.sum();
        label.unwrap_or(0) as i64
    });
    let labels = labels.collect();
    (table, labels)
}

fn binary(rows: usize) -> (Vec<f64>, Vec<i64>) {
    let (table, labels) = overconfident(rows, 2);
    (table.column(1).to_vec(), labels)
}

fn time<T>(
    criterion: &mut Criterion,
    name: &str,
    shape: (usize, usize),
    run: impl Fn() -> Result<T>,
) {
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements((shape.0 * shape.1) as u64));
    let size = BenchmarkId::from_parameter(format!("{}x{}", shape.0, shape.1));
    group.bench_function(size, |bencher| bencher.iter(|| black_box(run().unwrap())));
}

fn fit_and_apply(
    criterion: &mut Criterion,
    name: &str,
    method: &Method,
    table: &Array2<f64>,
    labels: &[i64],
) {
    let fit = || Calibrator::fit(method.clone(), &Data::new(Scores::probabilities(table), labels)?);
    time(criterion, &format!("fit {name}"), table.dim(), fit);
    // Fitted on first use, so that a filtered run skips it.
    let fitted = LazyCell::new(|| fit().unwrap());
    time(criterion, &format!("transform {name}"), table.dim(), || fitted.transform(table.view()));
    if table.nrows() < 10_000 {
        let row = table.row(0).to_vec();
        time(criterion, &format!("transform {name}"), (1, row.len()), || {
            fitted.transform_row(&row)
        });
    }
}

fn calibrators(criterion: &mut Criterion) {
    let binary_methods: [(&str, Method); _] = [
        ("isotonic", methods::Isotonic::default().into()),
        ("centered", methods::CenteredIsotonic::default().into()),
        ("relaxed", methods::Relaxed::default().min_increment(1e-8).into()),
        ("nearly isotonic", methods::NearlyIsotonic::default().into()),
        ("spline", methods::Spline::default().into()),
        ("platt", methods::Platt::default().into()),
        ("beta", methods::Beta::default().into()),
        ("histogram", methods::Histogram::default().into()),
        ("venn-abers", methods::VennAbers::default().into()),
        ("auto", methods::Auto::default().into()),
    ];
    for rows in ROWS {
        let (scores, labels) = binary(rows);
        let table = Array2::from_shape_vec((rows, 1), scores).unwrap();
        for (name, method) in &binary_methods {
            fit_and_apply(criterion, name, method, &table, &labels);
        }
    }
    let class_methods: [(&str, Method); _] = [
        ("temperature", methods::Temperature::default().into()),
        ("vector", methods::Vector::default().into()),
        ("matrix", methods::Matrix::default().into()),
        ("per-class", methods::PerClass::default().into()),
        ("auto", methods::Auto::default().into()),
    ];
    for (rows, classes) in SHAPES {
        let (table, labels) = overconfident(rows, classes);
        for (name, method) in &class_methods {
            if !matches!(method, Method::Matrix(_)) || classes <= calibre::limits::MATRIX_CLASSES {
                fit_and_apply(criterion, name, method, &table, &labels);
            }
        }
    }
}

/// Times each expression. The sample is made anew each time, since it remembers its checks.
macro_rules! time_all {
    ($criterion:expr, $shape:expr, $sample:ident = $make:expr; $($name:expr => $call:expr,)+) => {$(
        time($criterion, $name, $shape, || {
                        let $sample = &$make?;
            $call
        });
    )+};
}

fn binary_measures(criterion: &mut Criterion) {
    for rows in ROWS {
        let (p, y) = binary(rows);
        let data = Data::new(Scores::probabilities(&p), &y).unwrap();
        let few = Resampling::default().resamples(20);
        let binned = BinnedError::default().binning(EQUAL_MASS).norm(2.0).into();
        time_all!(criterion, (rows, 1), sample = data.forecasts();
            "ece" => measure::expected_calibration_error(sample, 10),
            "equal-mass bins" => measure::bin_table(sample, &EQUAL_MASS),
            "sweep" => measure::sweep_calibration_error(sample, 2.0),
            "smooth ece" => measure::smooth_calibration_error(sample, None),
            "decomposition" => measure::decomposition(sample, ScoringRule::Brier),
            "reliability" => measure::reliability(sample),
            "test" => inference::calibration_test(sample, Test::Bridge, 10),
            "slope" => inference::calibration_slope(sample),
            "report" => advice::report(sample, Default::default()),
            "confidence band" => inference::confidence_band(sample, few),
        );
        time_all!(criterion, (rows, 1), data = Result::Ok(data);
            "brier" => measure::brier_score(data),
            "log loss" => measure::log_loss(data),
            "summary" => ScoreSummary::of(data),
            "bootstrap brier" => inference::bootstrap(data, &MeanScore::default().into(), IntervalMethod::Bca, few),
            "bootstrap error" => inference::bootstrap(data, &binned, IntervalMethod::Bca, few),
        );

        let shuffled: Vec<f64> = p.iter().rev().copied().collect();
        let (before, after) = ((p[..].into(), "before"), (shuffled[..].into(), "after"));
        let task = DecisionTask::default().cost(0.1).fraction(Some(0.2));
        let policies = [Policy::Rank(before, None), Policy::Rank(after, None)];
        let shops = Vec::from_iter((0..rows as u32).map(|row| row % 100));
        let features = calibre::Features::default().coded("shop", &shops).unwrap();
        let featured = data.with_features(&features).unwrap();
        let grid = ndarray::ArrayView2::from_shape((rows / 10, 10), &p).unwrap();
        let statistics: [Statistic; 3] = [
            MeanScore::default().score(ScoringRule::LOG).into(),
            MeanScore::default().into(),
            Auc::default().into(),
        ];
        let segmented =
            LazyCell::new(|| Calibrator::fit(methods::Segments::default(), &featured).unwrap());
        let strata: Vec<usize> = y.iter().map(|&label| label as usize).collect();
        time_all!(criterion, (rows, 1), _none = Result::Ok(());
            "rank inversions" => measure::rank_inversion_rate(p[..].into(), shuffled[..].into()),
            "spearman" => measure::spearman(before, &[after]),
            "tie preservation" => measure::tie_preservation(before, after),
            "distinct values" => measure::count_distinct(before),
            "plateaus" => measure::plateaus_by_score(before, after),
            "decisions" => advice::compare_policies((y[..].into(), "y"), None, None, task, &policies, 0, Some(few)),
            "table" => advice::calibration_table(&data, By::Group(&shops), 0.95),
            "estimates" => inference::estimate(&[data], &statistics, By::Whole, None, 0.95),
            "comparison" => inference::estimate(&[data, data], &statistics, By::Whole, Some(0), 0.95),
            "smooth curve" => inference::smooth_reliability(&data.forecasts()?, Default::default()),
            "decision curve" => advice::decision_curve(&data.forecasts()?, &[0.1, 0.2, 0.5], 0.95),
            "audit" => advice::audit_segments(&featured, None, 0.05),
            "segment fit" => Calibrator::fit(methods::Segments::default(), &featured),
            "segment transform" => segmented.transform_with(ndarray::aview1(&p), &features),
            "lowering" => segmented.lower(1),
            "label fit" => Calibrator::fit(methods::PerLabel::default(), &Data::multi_label(Scores::probabilities(grid), &y)?),
            "monitor" => CalibrationMonitor::new(0.05)?.update(&data),
            "prior estimate" => methods::estimate_prior(Scores::probabilities(&p), None, &[0.5]),
            "folds" => cv::assign_folds(&strata, None, 5, 0),
            "adjust mean" => methods::adjust_mean(Scores::probabilities(&p), None, 0.1),
            "consistency band" => inference::consistency_band(Scores::probabilities(&p), None, few),
            "adjust prior" => methods::adjust_prior(&p, &[0.5], &[0.1]),
            "isotonic regression" => methods::isotonic_regression(&p, None, None, true),
        );
    }
}

/// Samples that take other kernels than plain rows do.
fn designs(criterion: &mut Criterion) {
    for rows in ROWS {
        let (p, y) = binary(rows);
        let rounded = Vec::from_iter(p.iter().map(|p| (100.0 * p).round() / 100.0));
        let weights = Vec::from_iter((0..rows).map(|row| 0.5 + (row % 97) as f64 / 20.0));
        let clusters = Vec::from_iter((0..rows as u32).map(|row| row / 20));
        let plain = || Data::new(Scores::probabilities(&p), &y).unwrap();
        let designs = [
            ("rounded", Data::new(Scores::probabilities(&rounded), &y)),
            ("weighted", plain().weighted(Weights::sampling(&weights))),
            ("clustered", plain().clustered(&clusters)),
        ];
        let few = Resampling::default().resamples(20);
        for (design, data) in designs {
            let data = data.unwrap();
            time_all!(criterion, (rows, 1), data = Result::Ok(data);
                &format!("{design} isotonic") => Calibrator::fit(methods::Isotonic::default(), data),
                &format!("{design} auto") => Calibrator::fit(methods::Auto::default(), data),
            );
            time_all!(criterion, (rows, 1), sample = data.forecasts();
                &format!("{design} test") => inference::calibration_test(sample, Test::Bridge, 10),
                &format!("{design} report") => advice::report(sample, Default::default()),
                &format!("{design} smooth curve") => inference::smooth_reliability(sample, Default::default()),
                &format!("{design} decision curve") => advice::decision_curve(sample, &[0.1, 0.2, 0.5], 0.95),
                &format!("{design} band") => inference::confidence_band(sample, few),
            );
        }
        time(criterion, "table of small groups", (rows, 1), || {
            advice::calibration_table(&plain(), By::Group(&clusters), 0.95)
        });
    }
}

fn class_measures(criterion: &mut Criterion) {
    for shape in SHAPES {
        let (table, y) = overconfident(shape.0, shape.1);
        time_all!(criterion, shape, data = Data::new(Scores::probabilities(&table), &y);
            "class brier" => measure::brier_score(data),
            "top label" => measure::top_label(data, 1),
            "classwise ece" => Metric::from(DebiasedError::default()).mean_over(data, By::Class),
            "classwise decomposition" => data.map_slices(By::Class, |_, class| measure::decomposition(class, ScoringRule::Brier)),
            "profile" => advice::profile(data),
            "class report" => advice::class_report(data, Default::default()),
            "class summary" => ScoreSummary::of(data),
        );
    }
    let (logits, y) = overconfident(256, 50_000);
    let logits = logits.mapv(|p| p.ln() as f32);
    time_all!(criterion, logits.dim(), data = Data::new(Scores::logits(&logits), &y);
        "vocabulary log loss" => measure::log_loss(data),
        "vocabulary temperature" => Calibrator::fit(methods::Temperature::default(), data),
    );
}

criterion_group! {
    name = kernels;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1));
    targets = calibrators, binary_measures, designs, class_measures
}
criterion_main!(kernels);
