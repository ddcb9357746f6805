"""What a fitted calibrator has learned, in plain words."""

from __future__ import annotations

from collections.abc import Iterator

from calibre import _core
from calibre._results import digits


def _numbers(values: list[float]) -> str:
    if len(values) > 6:
        return f"from {digits(min(values))} to {digits(max(values))}"
    return ", ".join(map(digits, values))


def learned(model: _core.Model, is_temperature: bool) -> Iterator[str]:
    fitted, details = model.parameters, model.details
    if trials := details.get("candidates"):
        used = sorted((one for one in trials if one["weight"] > 0), key=lambda one: -one["weight"])
        yield (
            "It blends " + ", ".join(f"{one['method']} ({one['weight']:.0%})" for one in used) + "."
        )
        best = min(one["log_loss"] for one in trials)
        raw = trials[0]["log_loss"]
        yield f"Held-out log loss was {digits(raw)} raw, and {digits(best)} for the best of them."
    elif "to_prior" in details:
        yield f"It adjusts to the shares {_numbers(details['to_prior'])}."
    elif fitted["intercept"] is not None:
        yield f"Intercept {digits(fitted['intercept'])}; slope {_numbers(fitted['slopes'] or [])}."
    elif (weights := fitted["weights"]) and (biases := fitted["biases"]):
        # They apply to logits that a temperature has already divided.
        scales = _numbers([weight / (fitted["temperature"] or 1) for weight in weights])
        kind = "Scales" if len(weights) == len(biases) else "A matrix with entries"
        yield f"{kind} {scales}; biases {_numbers(biases)}."
    elif is_temperature and fitted["temperature"] is not None:
        yield f"Temperature {digits(fitted['temperature'])}."
    elif curve := fitted["curve"]:
        x, y = curve["x"], curve["y"]
        first, last = (f"{digits(y[end])} at {digits(x[end])}" for end in (0, -1))
        yield f"A curve of {len(x):,} knots, from {first} to {last}."
    elif steps := fitted["step_function"]:
        yield f"The rates of {len(steps['values']):,} bins: {_numbers(list(steps['values']))}."
    elif spline := fitted["spline"]:
        yield f"A spline of {len(spline['increments']) + 1} coefficients."
    else:
        yield (
            "Rising steps of the score." if fitted["kind"] == "binary" else "A map for each column."
        )
    if changes := details.get("class_changes"):
        yield (
            f"It changed the predicted class of {changes['share']:.1%} of held-out rows, and "
            "accuracy "
            f"from {changes['accuracy_before']:.1%} to {changes['accuracy_after']:.1%}."
        )
    if "gain" in details:
        yield f"The features saved a further {digits(details['gain'])} of log loss."
