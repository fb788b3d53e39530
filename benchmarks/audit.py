"""Time searches on the reuse rules, and audits of one edited rule beside a batch run, as whole commands."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import arguments, unpacked

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from planted_faults import FAULTS, REFACTORINGS, edited

EDITS = ("live.control", "parameter.carried", "lasts.output", "clobber.write")


def timed(label, *command):
    """Run a command, and print its time unless the label is empty."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "pyanalyzer", *map(str, command)], capture_output=True, text=True
    )
    assert done.returncode in (0, 1, 3) and done.stdout, done.stderr
    counts = [line.strip() for line in done.stdout.splitlines() if " changed." in line]
    if label:
        print(
            f"{label:<52}{time.perf_counter() - start:6.1f} s  status {done.returncode}", *counts, flush=True
        )


def main(options, scratch):
    faults = {fault[-1]: fault for fault in FAULTS}
    for label, edit in (
        ("a refactoring of clobbers", REFACTORINGS[3]),
        ("a fault in needed_by", faults["needed.again"]),
    ):
        timed(f"search to 6 nodes, {label}", "audit", "default", edited(scratch / label, edit), "--search", 6)
    timed("search to 6 nodes, the invariants", "rules", "search", 6)
    zoo = scratch / "zoo"
    zoo.mkdir()
    index = json.loads((options.models / "index.json").read_text())
    config = [
        f'[models."{unpacked(options.models, name, zoo).name}".dims]\n'
        + "".join(f"{dim} = {size}\n" for dim, size in entry["dims"].items())
        for name, entry in index.items()
    ]
    (scratch / "zoo.toml").write_text("".join(config))
    models = zoo if any(zoo.iterdir()) else options.models, "--config", scratch / "zoo.toml"
    timed("", "batch", *models, "-o", scratch / "warm-up")
    timed(f"batch on {len(index)} models", "batch", *models, "-o", scratch / "run")
    for name in EDITS:
        side, cache = edited(scratch / name, faults[name]), scratch / f"cache of {name}"
        for state in ("not cached", "cached"):
            timed(f"audit of {name}, old side {state}", "audit", "default", side, *models, "--cache", cache)
            newest = max(cache.iterdir(), key=lambda run: (run / "run.json").stat().st_mtime)
            shutil.rmtree(newest)  # that of the new side


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(arguments(__doc__, repeats=1), Path(folder))
