import subprocess
import sys

import pytest


def run(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


def test_the_main_job_imports_only_numpy():
    result = run("""
import sys
import numpy
before = set(sys.modules)
import pickle
import calibre

p, y = [0.2, 0.4, 0.6, 0.8] * 10, [0, 1, 0, 1] * 10
fitted = calibre.AutoCalibrator().set_fit_request(sample_weight=True).clone().fit(p, y)
pickle.loads(pickle.dumps(fitted)).score(p, y)
str(calibre.calibration_report(y, fitted.transform(p)))
calibre.ScoreSummary().update(y, p)
packages = {name.partition(".")[0] for name in set(sys.modules) - before}
print(sorted(packages - set(sys.stdlib_module_names) - {"numpy"}))
""")
    assert result.stdout.strip() == "['calibre']", result.stderr


@pytest.mark.parametrize(("module", "advice"), [("sklearn", "scikit-learn"), ("dask", "dask")])
def test_a_missing_extra_says_what_to_install(module, advice):
    result = run(f"import sys; sys.modules['{module}'] = None; import calibre; calibre.{module}")
    last_line = result.stderr.splitlines()[-1]
    assert last_line.startswith("ImportError")
    assert advice in last_line.partition("pip install")[2]
