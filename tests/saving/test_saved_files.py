import copy
import json
import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import calibre
import numpy as np
import pandas as pd
import pytest
from calibre.calibrators._native import SAVED_CLASSES
from catalogue import PLAIN_CLASSES
from numpy.testing import assert_allclose, assert_array_equal

FIXTURES = Path(__file__).parents[1] / "fixtures"
CASES = json.loads((FIXTURES / "v1-outputs.json").read_text())
each_fixture = pytest.mark.parametrize("name", CASES)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and limits")


def fixture_path(name):
    return FIXTURES / "v1" / f"{name}.json"


def document(name):
    return json.loads(fixture_path(name).read_bytes())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "calibrator.json"


def load_bytes(path, content):
    path.write_bytes(content)
    return calibre.load(path)


def load_document(path, content):
    return load_bytes(path, json.dumps(content).encode())


def draw(rows, columns=1, seed=0):
    rng = np.random.default_rng(seed)
    P = rng.dirichlet(np.ones(max(columns, 2)), rows)
    y = (np.log(P) / 2 + rng.gumbel(size=P.shape)).argmax(axis=1)
    return (P[:, 1] if columns == 1 else P), y


def refitted(name):
    """The fixture's calibrator, fitted by this release, and new scores for it."""
    saved = calibre.load(fixture_path(name))
    X, y = draw(400, saved.n_features_in_)
    labels = saved.classes_[y]
    X = np.log(X) if saved._input_kind() == "logits" else X
    return saved.clone().fit(X, labels), draw(999, saved.n_features_in_, 1)[0]


def outputs(calibrator, X):
    if getattr(calibrator, "out_of_bounds", None) == "raise":
        X = np.clip(X, 0.2, 0.8)
    return calibrator.transform(X).tobytes()


def test_every_calibrator_and_map_kind_has_a_fixture():
    assert {document(name)["calibrator"] for name in CASES} == set(PLAIN_CLASSES)
    text = "".join(fixture_path(name).read_text("utf-8") for name in CASES)
    kinds = "curve steps venn_abers logistic spline log softmax vector matrix per_class positive"
    for kind in [*kinds.split(), "normalize", "smooth", "blend", "keep_leader"]:
        assert f'"kind":"{kind}"' in text


@each_fixture
def test_version_1_files_give_their_recorded_outputs(name):
    loaded = calibre.load(fixture_path(name))
    assert type(loaded).__name__ == name.partition("-")[0]
    assert_allclose(loaded.transform(CASES[name]["scores"]), CASES[name]["outputs"], 0, 1e-12)


def test_version_1_pickles_give_their_recorded_outputs():
    calibrators = pickle.loads((FIXTURES / "v1.pickle").read_bytes())
    assert set(calibrators) == set(CASES)
    for name, calibrator in calibrators.items():
        found = calibrator.transform(CASES[name]["scores"])
        assert_allclose(found, CASES[name]["outputs"], 0, 1e-12)
        assert repr(calibrator) == repr(calibre.load(fixture_path(name)))


def test_version_1_summaries_open_whole():
    for name, (summary, columns) in pickle.loads(
        (FIXTURES / "v1-summaries.pickle").read_bytes()
    ).items():
        for index, expected in enumerate(columns):
            rows = summary.rows(index if len(columns) > 1 else None)
            assert_array_equal(rows, expected)
            assert (type(rows.sample_weight) is type(calibre.counts([1]))) == (name != "fractional")
        assert summary.merge(summary).total_weight == 2 * summary.total_weight


def test_version_1_pickles_of_users_calibrators_give_their_recorded_outputs():
    for calibrator, X, expected in pickle.loads((FIXTURES / "v1-own.pickle").read_bytes()).values():
        for each in calibrator, pickle.loads(pickle.dumps(calibrator)):
            assert_allclose(each.transform(X), expected, 0, 1e-12)


@each_fixture
def test_every_kind_of_copy_gives_the_same_bits(name, path):
    original, X = refitted(name)
    original.save(path)
    pickled = pickle.loads(pickle.dumps(original))
    for other in calibre.load(str(path)), pickled, copy.copy(original), copy.deepcopy(original):
        assert outputs(other, X) == outputs(original, X)
        assert repr(other) == repr(original)
        assert other.diagnostics_ == original.diagnostics_
        assert_array_equal(other.classes_, original.classes_)
        again = path.with_name("again.json")
        other.save(again)
        assert again.read_bytes() == path.read_bytes()


def test_pickle_carries_the_saved_form():
    assert b'{"format":"calibre","version":1,' in pickle.dumps(refitted("PlattCalibrator")[0])


def test_files_do_not_grow_with_the_rows(path):
    calibre.IsotonicCalibrator().fit(*draw(200_000)).save(path)
    assert path.stat().st_size < 20_000


@pytest.mark.parametrize(
    "calibrator",
    [
        calibre.IsotonicCalibrator(y_min=-np.inf, y_max=np.inf),
        calibre.HistogramCalibrator(n_bins=np.int64(3), smoothing=np.True_),
        calibre.TemperatureScaler(classes=np.array([0, 1])),
        calibre.TemperatureScaler(classes=range(2)),
        calibre.AutoCalibrator(random_state=None),
    ],
    ids=repr,
)
def test_unusual_parameters_survive(calibrator, path):
    p, y = draw(200)
    calibrator.fit(p, y).save(path)
    loaded = calibre.load(path)
    assert_array_equal(loaded.transform(p), calibrator.transform(p))
    assert loaded.fit(p, y) is loaded


@pytest.mark.parametrize("columns", [list("bca"), [("p", 0), ("p", 1), ("q", 0)]])
def test_a_loaded_calibrator_still_knows_its_columns(columns, path):
    P, y = draw(100, 3)
    frame = pd.DataFrame(P, columns=pd.Index(columns))
    calibre.TemperatureScaler().fit(frame, y).save(path)
    assert calibre.load(path).transform(frame).shape == P.shape
    with pytest.raises(ValueError, match="order"):
        calibre.load(path).transform(frame.iloc[:, ::-1])


@pytest.mark.parametrize("name", ["IsotonicCalibrator", "AutoCalibrator"])
def test_a_file_from_rust_loads_without_a_class(name, path):
    loaded = load_document(path, {**document(name), "calibrator": None, "params": {}})
    loaded.save(path)
    for calibrator in loaded, calibre.load(path), pickle.loads(pickle.dumps(loaded)):
        found = calibrator.transform(CASES[name]["scores"])
        assert_allclose(found, CASES[name]["outputs"], 0, 1e-12)
    with pytest.raises(TypeError, match="fitted in Rust"):
        loaded.fit(*draw(10))


class Own(calibre.IsotonicCalibrator):
    pass


def test_what_could_not_be_loaded_is_not_saved(path):
    p, y = draw(50)
    with pytest.raises(calibre.NotFittedError):
        calibre.PlattCalibrator().save(path)
    for own in Own(), calibre.PerClassCalibrator(Own()):
        with pytest.raises(TypeError, match="pickle it"):
            own.fit(p, y).save(path)
        assert_array_equal(pickle.loads(pickle.dumps(own)).transform(p), own.transform(p))
    assert not path.exists()


@posix_only
def test_a_failed_write_leaves_the_old_file_whole(path):
    old = fixture_path("PlattCalibrator").read_bytes()
    path.write_bytes(old)
    program = """
import resource, sys, calibre
calibrator = calibre.load(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
calibrator.save(sys.argv[2])
"""
    command = [sys.executable, "-c", program, fixture_path("AutoCalibrator"), path]
    assert (
        f"[Errno 27] File too large: '{path}'"
        in subprocess.run(command, capture_output=True, text=True).stderr
    )
    assert path.read_bytes() == old
    assert list(path.parent.iterdir()) == [path]


@posix_only
def test_saving_keeps_links_and_permissions(path):
    path.touch(0o640)
    link = path.with_name("current.json")
    link.symlink_to(path)
    calibre.load(fixture_path("PlattCalibrator")).save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
    assert isinstance(calibre.load(path), calibre.PlattCalibrator)


@posix_only
def test_saving_follows_a_dangling_link_and_spares_special_files(path):
    calibrator, link = calibre.load(fixture_path("PlattCalibrator")), path.with_name("link")
    link.symlink_to(path.name)
    calibrator.save(link)
    assert link.is_symlink()
    path.chmod(0o444)
    before = path.stat().st_ino
    with pytest.raises(PermissionError):
        calibrator.save(link)
    assert path.stat().st_ino == before
    os.mkfifo(pipe := path.with_name("pipe"))
    with pytest.raises(OSError, match="not a regular file"):
        calibrator.save(pipe)
    assert pipe.is_fifo()


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root gives files away")
def test_saving_keeps_the_owner(path):
    path.touch()
    os.chown(path, 1234, 5678)
    calibre.load(fixture_path("PlattCalibrator")).save(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


def test_an_error_has_its_number_and_its_file(tmp_path):
    absent = tmp_path / "absent" / "file.json"
    for call in calibre.load, calibre.load(fixture_path("PlattCalibrator")).save:
        with pytest.raises(FileNotFoundError) as caught:
            call(absent)
        assert (caught.value.errno, caught.value.filename) == (2, str(absent))


def test_a_file_cut_anywhere_is_called_truncated(path):
    whole = fixture_path("TemperatureScaler-named").read_bytes().rstrip()
    for length in range(len(whole)):
        with pytest.raises(ValueError, match="truncated"):
            load_bytes(path, whole[:length])


def test_an_oversized_file_is_refused_unread(path):
    with path.open("wb") as sparse:
        sparse.truncate(2**30 + 1)
    with pytest.raises(ValueError, match="too large"):
        calibre.load(path)
    path.unlink()


def test_a_newer_file_asks_for_an_upgrade(path):
    with pytest.raises(ValueError, match=r"version 4, newer.*upgrade"):
        load_document(path, {"format": "calibre", "version": 4, "map": "anything"})


@pytest.mark.parametrize(
    "content",
    [b"{}", b"hello", b"[" * 100_000, pickle.dumps(print), "{}".encode("utf-16")],
    ids=["other JSON", "text", "nested", "pickle", "UTF-16"],
)
def test_other_files_are_called_so(content, path):
    with pytest.raises(ValueError, match="not a saved calibrator"):
        load_bytes(path, content)


def curve(x, y):
    return {"binary": {"kind": "curve", "curve": {"x": x, "y": y}, "out_of_bounds": "clip"}}


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("IsotonicCalibrator", {"map": curve([1, 0], [0, 1])}),
        ("IsotonicCalibrator", {"map": curve([0, 1], [0])}),
        ("IsotonicCalibrator", {"map": curve([0, 1], [0, 7])}),
        ("IsotonicCalibrator", {"calibrator": "SplineCalibrator", "params": {}}),
        ("IsotonicCalibrator", {"calibrator": "os.system"}),
        ("IsotonicCalibrator", {"params": {"colour": "red"}}),
        ("IsotonicCalibrator", {"params": {"increasing": "yes"}}),
        ("IsotonicCalibrator", {"version": 0}),
        ("IsotonicCalibrator", {"extra": 1}),
        ("TemperatureScaler", {"params": {"from_logits": True}}),
        ("TemperatureScaler", {"input": "logits"}),
        ("TemperatureScaler", {"classes": ["a", "b"]}),
        ("TemperatureScaler", {"classes": ["a", "b", "b"]}),
        ("TemperatureScaler", {"map": {"steps": []}}),
        ("PerClassCalibrator", {"params": {"calibrator": "isotonic"}}),
        ("MatrixScaler", {"n_columns": 4}),
        ("MatrixScaler", {"n_columns": 10**12}),
    ],
)
def test_parts_that_disagree_are_called_inconsistent(name, change, path):
    with pytest.raises(ValueError, match="inconsistent"):
        load_document(path, {**document(name), **change})


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_from_an_editor_loads(mark, line_end, path):
    name = "TemperatureScaler-named"
    text = json.dumps(document(name), indent=2, sort_keys=True, ensure_ascii=False) + "\n"
    loaded = load_bytes(path, mark + text.replace("\n", line_end).encode())
    scores = np.array(CASES[name]["scores"])
    assert outputs(loaded, scores) == outputs(calibre.load(fixture_path(name)), scores)


NUMBERS = [0, 1, -1, 2, 3, 0.5, 5e-324, 1e-200, 1e200, -1e200, 1.7e308, -1.7e308, 2**64]
OTHERS = [None, True, False, "", "logits", "scores", "identity", "score", [], {}, [[]], [0.5]]


def places(node):
    """Each container and key in a JSON document."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def mutated(name, donors, rng):
    if rng.random() < 0.2:
        content = bytearray(fixture_path(name).read_bytes())
        start = rng.randrange(len(content))
        content[start : start + rng.randrange(3)] = rng.choices(b'09-e.,:"[]{}\\\xff', k=1)
        return bytes(content)
    saved = document(name)
    for _ in range(rng.choice([1, 1, 2, 3])):
        node, key = rng.choice(list(places(saved.get("map"))) * 2 + list(places(saved)))
        action = rng.randrange(10)
        if action == 0:
            del node[key]
        elif action == 1 and isinstance(node, list):
            node.insert(key, copy.deepcopy(node[key]))
        elif action == 2:
            node[key] = copy.deepcopy(rng.choice(OTHERS))
        elif action == 3 or isinstance(node[key], dict):
            node[key] = copy.deepcopy(rng.choice(donors))
        else:
            node[key] = rng.choice(NUMBERS)
    return json.dumps(saved).encode()


def assert_valid_outputs(calibrator, content):
    if calibrator._input_kind() == "probabilities":
        p = np.array([0, 5e-324, 1e-9, 0.3, 0.5, 0.9, 1])
        table = np.column_stack([p, (1 - p) / 4, (1 - p) * 0.75])
    else:
        p = np.array([-1e100, -800, -1, 0, 0.3, 0.6, 40, 1e100])
        table = np.column_stack([p, p[::-1], np.zeros_like(p)])
    count = calibrator.n_features_in_
    # Without a class, no parameter says that the outputs are probabilities.
    is_classless = type(calibrator).__name__ not in SAVED_CLASSES
    if count > 3 or is_classless or getattr(calibrator, "out_of_bounds", "clip") != "clip":
        return
    found = calibrator.transform(table if count == 3 else p[:, None])
    assert np.isfinite(found).all(), content
    if getattr(calibrator, "clip_output", True):
        assert ((found >= 0) & (found <= 1)).all(), content
    if count == 3:
        assert np.allclose(found.sum(axis=1), 1, 0, 1e-9), content


@each_fixture
def test_a_mutated_file_is_refused_or_gives_valid_outputs(name, path):
    rng = random.Random(name)
    maps = [document(other)["map"] for other in CASES]
    donors = [node[key] for node, key in places(maps) if isinstance(node[key], dict)]
    refusals = 0
    for _ in range(int(os.environ.get("CALIBRE_FUZZ_ROUNDS", 150))):
        content = mutated(name, donors, rng)
        try:
            calibrator = load_bytes(path, content)
        except ValueError:
            refusals += 1
        else:
            assert_valid_outputs(calibrator, content)
    assert refusals
