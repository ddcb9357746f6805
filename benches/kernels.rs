//! Every kernel through the Rust API, on a small and a large input: `cargo bench -- NAME`.

use std::hint::black_box;
use std::time::Duration;

use calibre::measure::{self, Binning, Estimator, LOG_CLIP, Score, Strategy, Test};
use calibre::resample::{self, IntervalMethod, Metric, Policy, Resampling, Task};
use calibre::{
    Calibrator, ClassSample, Method, Result, Sample, ScoreKind, ScoreSummary, Scores, Targets,
};
use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use ndarray::Array2;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, StandardNormal};

const ROWS: [usize; 2] = [1000, 1_000_000];
const SHAPES: [(usize, usize); 3] = [(6000, 5), (200_000, 10), (20_000, 1000)];
const EQUAL_MASS: Binning = Binning { strategy: Strategy::Quantile, n_bins: 15 };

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
    let scores = Scores::new(table.view(), ScoreKind::Probabilities);
    let fit = || Calibrator::fit(method, scores, labels.into(), None).map(|fitted| fitted.0);
    time(criterion, &format!("fit {name}"), table.dim(), fit);
    // Fitted on first use, so that a filtered run skips it.
    let fitted = std::cell::LazyCell::new(|| fit().unwrap());
    time(criterion, &format!("transform {name}"), table.dim(), || fitted.transform(table.view()));
    if table.nrows() < 10_000 {
        let row = table.row(0).to_vec();
        time(criterion, &format!("transform {name}"), (1, row.len()), || {
            fitted.transform_row(&row)
        });
    }
}

fn calibrators(criterion: &mut Criterion) {
    let binary_methods = [
        ("isotonic", Method::Isotonic(Default::default())),
        ("centered", Method::CENTERED),
        ("relaxed", Method::Relaxed { min_increment: 1e-8, smoothing: false, clip_output: true }),
        ("nearly isotonic", Method::NearlyIsotonic(Default::default())),
        ("spline", Method::Spline(Default::default())),
        ("platt", Method::Platt),
        ("beta", Method::Beta),
        ("histogram", Method::Histogram { binning: EQUAL_MASS, smoothing: true }),
        ("venn-abers", Method::VennAbers),
    ];
    for rows in ROWS {
        let (scores, labels) = binary(rows);
        let table = Array2::from_shape_vec((rows, 1), scores).unwrap();
        for (name, method) in &binary_methods {
            fit_and_apply(criterion, name, method, &table, &labels);
        }
    }
    let each = Box::new(Method::CENTERED);
    let class_methods = [
        ("temperature", Method::Temperature { max_log_temperature: 10.0 }),
        ("vector", Method::Vector { shared_scale: false }),
        ("matrix", Method::Matrix),
        ("per-class", Method::PerClass { each, on_logits: false, smoothing: true }),
        ("auto", Method::Auto(Default::default())),
    ];
    for (rows, classes) in SHAPES {
        let (table, labels) = overconfident(rows, classes);
        for (name, method) in &class_methods {
            if *method != Method::Matrix || classes <= calibre::limits::MATRIX_CLASSES {
                fit_and_apply(criterion, name, method, &table, &labels);
            }
        }
    }
}

/// Times each expression. The sample is made anew each time, since it remembers its checks.
macro_rules! time_all {
    ($criterion:expr, $shape:expr, $sample:ident = $make:expr; $($name:literal => $call:expr,)+) => {$(
        time($criterion, $name, $shape, || {
            let $sample = &$make?;
            $call
        });
    )+};
}

fn binary_measures(criterion: &mut Criterion) {
    for rows in ROWS {
        let (p, y) = binary(rows);
        let scores = Scores::new(&p[..], ScoreKind::Probabilities);
        let few = Resampling { level: 0.9, resamples: 20, seed: 0 };
        let binned = Metric::Binned { binning: EQUAL_MASS, norm: 2.0 };
        time_all!(criterion, (rows, 1), sample = Sample::new(scores, y[..].into(), Targets::Labels, None);
            "brier" => measure::brier_score(sample),
            "log loss" => measure::mean_score(sample, Score::Log { eps: LOG_CLIP }),
            "ece" => measure::expected_calibration_error(sample, 10),
            "equal-mass bins" => measure::bin_table(sample, EQUAL_MASS),
            "sweep" => measure::sweep_calibration_error(sample, 2.0),
            "smooth ece" => measure::smooth_calibration_error(sample, None),
            "decomposition" => measure::decomposition(sample, Score::Brier),
            "reliability" => measure::reliability(sample),
            "test" => measure::calibration_test(sample, Test::Bridge, 10),
            "slope" => measure::calibration_slope(sample),
            "report" => measure::report(sample, 15),
            "summary" => ScoreSummary::of_binary(sample),
            "confidence band" => resample::confidence_band(sample, few),
            "bootstrap brier" => resample::bootstrap(sample, Metric::Mean(Score::Brier), IntervalMethod::Bca, few),
            "bootstrap error" => resample::bootstrap(sample, binned, IntervalMethod::Bca, few),
        );

        let shuffled: Vec<f64> = p.iter().rev().copied().collect();
        let (before, after) = ((p[..].into(), "before"), (shuffled[..].into(), "after"));
        let task = Task { benefit: 1.0, cost: 0.1, capacity: None, fraction: Some(0.2) };
        let policies = [Policy::Rank(before, None), Policy::Rank(after, None)];
        let strata: Vec<usize> = y.iter().map(|&label| label as usize).collect();
        time_all!(criterion, (rows, 1), _none = Result::Ok(());
            "rank inversions" => measure::rank_inversion_rate(p[..].into(), shuffled[..].into()),
            "spearman" => measure::spearman(before, &[after]),
            "tie preservation" => measure::tie_preservation(before, after),
            "distinct values" => measure::count_distinct(before),
            "plateaus" => measure::plateaus_by_score(before, after),
            "decisions" => resample::compare_policies(y[..].into(), task, &policies, 0, Some(few)),
            "folds" => calibre::assign_folds(&strata, None, 5, 0),
            "adjust prior" => calibre::adjust_prior(&scores, &[0.5], &[0.1], &mut vec![0.0; rows]),
            "isotonic regression" => calibre::isotonic_regression(p[..].into(), None, None, true, &mut vec![0.0; rows]),
        );
    }
}

fn class_measures(criterion: &mut Criterion) {
    for shape in SHAPES {
        let (table, y) = overconfident(shape.0, shape.1);
        let scores = Scores::new(table.view(), ScoreKind::Probabilities);
        time_all!(criterion, shape, sample = ClassSample::new(scores, y[..].into(), Targets::Labels, None);
            "class brier" => measure::mean_class_score(sample, Score::Brier),
            "top label" => measure::top_label(sample),
            "classwise ece" => measure::classwise_ece(sample, Estimator::Debiased, 15),
            "classwise decomposition" => measure::classwise_decomposition(sample, Score::Brier),
            "profile" => measure::profile(sample),
        );
    }
}

criterion_group! {
    name = kernels;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1));
    targets = calibrators, binary_measures, class_measures
}
criterion_main!(kernels);
