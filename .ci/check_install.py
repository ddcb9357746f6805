"""Check, with only NumPy, that the installed package is whole and reads version-1 files."""

import json
import platform
import sys
from pathlib import Path

import calibre
import numpy as np

package = Path(calibre.__file__).resolve().parent
assert package.is_relative_to(Path(sys.prefix).resolve()), f"{package} is not an installed copy"
assert (package / "py.typed").exists()
assert (package / "_core.pyi").exists()

fixtures = Path(__file__).resolve().parents[1] / "tests" / "fixtures"
for name, case in json.loads((fixtures / "v1-outputs.json").read_text()).items():
    outputs = calibre.load(fixtures / "v1" / f"{name}.json").transform(case["scores"])
    np.testing.assert_allclose(outputs, case["outputs"], rtol=0, atol=1e-12, err_msg=name)

p = np.linspace(0, 1, 200_000)
y = np.random.default_rng(0).random(len(p)) < p**2
assert calibre.log_loss(y, calibre.AutoCalibrator().fit_transform(p, y)) < calibre.log_loss(y, p)
print(
    f"calibre {calibre.__version__} on Python {platform.python_version()}, NumPy {np.__version__}"
)
