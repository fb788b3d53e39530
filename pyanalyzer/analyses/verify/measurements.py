"""Compare the memory and the time that two models really take in their runtime."""

from __future__ import annotations

from pyanalyzer.core.model import Model
from pyanalyzer.core.runtime import RunError, Runtime, Values
from pyanalyzer.util.messages import size_text

_NOTABLY_MORE_MEMORY, _NOTABLY_MORE_TIME = 1.02, 1.1


def measured_change(runtime: Runtime, original: Model, edited: Model, inputs: Values) -> list[str]:
    """Measure both models, and return sentences that say what changed, and whether that is for the worse."""
    try:
        before, after = runtime.measure(original, inputs), runtime.measure(edited, inputs)
    except RunError as error:
        return [f"{runtime.name} could not be measured: {error}"]
    if before is None or after is None:
        return []
    changes, worse = [], []
    if before.peak_bytes is not None and after.peak_bytes is not None:
        changes.append(f"its peak went from {size_text(before.peak_bytes)} to {size_text(after.peak_bytes)}")
        if after.peak_bytes > before.peak_bytes * _NOTABLY_MORE_MEMORY:
            worse.append("needs more memory")
    if before.seconds is not None and after.seconds is not None:
        changes.append(f"a run went from {1000 * before.seconds:,.2f} to {1000 * after.seconds:,.2f} ms")
        if after.seconds > before.seconds * _NOTABLY_MORE_TIME:
            worse.append("takes longer")
    sentences = [f"measured in {runtime.name}: {', and '.join(changes)}"]
    if worse:
        sentences.append(f"the result is worse in {runtime.name}, where it {' and '.join(worse)}")
    return sentences
