"""What a proof costs beside the query it explains, and a bound closure beside a liveness run."""

import tempfile
from dataclasses import replace
from pathlib import Path

import onnx
from measure import ENGINES, arguments, chain, race, unpacked

import pyanalyzer


def fresh(graph):
    """The same loaded model, with nothing derived yet."""
    return replace(graph, session=graph.session.changed())


def compare(label, source, base, others, repeats):
    for engine in ENGINES:
        graph = pyanalyzer.load(source, engine=engine)
        loaded = {
            name: lambda ask=ask, graph=graph: ask(fresh(graph)) for name, ask in {"": base, **others}.items()
        }
        from_file = {
            name: lambda ask=ask, engine=engine: ask(pyanalyzer.load(source, engine=engine))
            for name, ask in {"": base, **others}.items()
        }
        for how, contestants in (("loaded", loaded), ("from file", from_file)):
            seconds = race(contestants, repeats)
            ratios = "  ".join(f"{name} {seconds[name] / seconds['']:.1f}x" for name in others)
            print(f"{label}, {engine}, {how}: {seconds['']:.3f}  {ratios}", flush=True)


def query(goal):
    return lambda graph: graph.query(goal)


def why(atom):
    return lambda graph: str(graph.why(atom))


def main(options, scratch):
    source = scratch / "chain.onnx"
    onnx.save(chain(5000, dead_ends=False), source)
    for name, atom in {"why": 'live_node("v0")', "why not": 'dead_node("v0")'}.items():
        compare(f"5,000 nodes, query {atom}", source, query(atom), {name: why(atom)}, options.repeats)
    llama, atom = (
        unpacked(options.models, "llama80_legacy", scratch),
        'live_node("/m/model/embed_tokens/Gather")',
    )
    compare("llama80_legacy, query", llama, query(atom), {"why": why(atom)}, options.repeats)
    onnx.save(chain(100_000, dead_ends=False), source)
    closures = {
        "reaches from": query('reaches("v0", N)'),
        "reaches to": query('reaches(N, "v99999")'),
        "depends_on from": query('depends_on("v99999", V)'),
        "depends_on to": query('depends_on(V, "v0")'),
    }
    compare("100,000 nodes, liveness", source, query("live_node"), closures, min(options.repeats, 3))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(arguments(__doc__), Path(folder))
