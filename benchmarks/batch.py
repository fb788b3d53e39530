"""Time liveness over a zoo of models, beside a loop over onnx-ir. Each time is that of a whole command."""

import multiprocessing
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PEAK = (
    "import atexit, pathlib, pyanalyzer.cli.main as m; "
    "atexit.register(lambda: print(pathlib.Path('/proc/self/status').read_text())); m.main()"
)
SMALL = 1_000_000


def dead_nodes(path):
    import onnx_ir as ir
    from onnx_ir.passes.common import RemoveUnusedNodesPass

    model = ir.load(path)
    before = len(model.graph)
    RemoveUnusedNodesPass()(model)
    return before - len(model.graph)


def fill(zoo, sources, count):
    """Fill a folder with copies of models. Their doc strings differ, so no tool can reuse a result."""
    import onnx

    zoo.mkdir()
    for turn, source in enumerate(sources):
        model = onnx.load(source, load_external_data=False)
        for number in range(turn, count, len(sources)):
            model.doc_string = str(number)
            onnx.save(model, zoo / f"{number}.onnx")
    return zoo


def timed(*command):
    start = time.perf_counter()
    output = subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True, text=True)
    return time.perf_counter() - start, output.stdout


def ours(zoo, run, jobs, *more, fresh=True):
    """Run a batch, and return its seconds and the peak megabytes of the parent process."""
    if fresh:
        shutil.rmtree(run, ignore_errors=True)
    seconds, output = timed("-c", PEAK, "batch", zoo, "-o", run, "--analysis", "liveness", "-j", jobs, *more)
    return seconds, int(re.search(r"VmHWM:\s*(\d+)", output)[1]) // 1024


def main(options, scratch):
    names = sorted({path.name.partition(".")[0] for path in options.models.glob("*.onnx*")})
    sources, run = [unpacked(options.models, name, scratch) for name in names], scratch / "run"
    zoos = {"all models": sources, "those under 1 MB": [x for x in sources if x.stat().st_size < SMALL]}
    for label, chosen in zoos.items():
        zoo = fill(scratch / "zoo", chosen, 1000)
        peer, _ = timed(__file__, "--peer", zoo)
        print(f"1,000 of {label} ({len(chosen)}), 2 processes: onnx-ir {peer:.1f} s", flush=True)
        for engine in ("clingo", "auto"):
            seconds, megabytes = ours(zoo, run, 2, "--engine", engine)
            print(
                f"  {engine} {seconds:.1f} s ({peer / seconds:.1f}x); the parent holds {megabytes} MB",
                flush=True,
            )
        again, alone = ours(zoo, run, 2, fresh=False)[0], ours(zoo, run, 1)[0]
        print(f"  unchanged {again:.2f} s ({again / seconds:.0%})")
        print(f"  1 process {alone:.1f} s ({alone / seconds:.2f}x)")
        shutil.rmtree(zoo)
        print(f"  with 100 models the parent holds {ours(fill(zoo, chosen, 100), run, 2)[1]} MB", flush=True)
        shutil.rmtree(zoo)


if __name__ == "__main__" and sys.argv[1:2] == ["--peer"]:
    with multiprocessing.Pool(2) as pool:
        print(sum(pool.imap_unordered(dead_nodes, Path(sys.argv[2]).iterdir())))
elif __name__ == "__main__":
    from measure import arguments, unpacked

    with tempfile.TemporaryDirectory() as folder:
        main(arguments(__doc__, repeats=1), Path(folder))
