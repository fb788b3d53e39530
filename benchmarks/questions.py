"""Time a proof beside the query that it explains, and a bound closure beside a liveness run."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import onnx
from measure import ENGINES, arguments, chain, race, unpacked

import pyanalyzer
from pyanalyzer.graph import state_of


def fresh(graph):
    """Return the same loaded model, with nothing derived yet."""
    return pyanalyzer.Graph(replace(state_of(graph), session=state_of(graph).session.changed()))


def compare(label, source, base, others, repeats):
    """Print the time of the question `base`, and that of each of the `others` as a multiple of it."""

    def ask_on(get_graph, ask):
        return ask(get_graph())

    for engine in ENGINES:
        load = partial(pyanalyzer.load, source, engine=engine)
        for how, get_graph in (("loaded", partial(fresh, load())), ("from file", load)):
            questions = {"base": base, **others}
            seconds = race(
                {name: partial(ask_on, get_graph, ask) for name, ask in questions.items()}, repeats
            )
            ratios = "  ".join(f"{name} {seconds[name] / seconds['base']:.1f}x" for name in others)
            print(f"{label}, {engine}, {how}: {seconds['base']:.3f}  {ratios}", flush=True)


def query(goal):
    return lambda graph: graph.query(goal)


def why(atom):
    return lambda graph: str(graph.why(atom))


def main(options, scratch):
    source = scratch / "chain.onnx"
    onnx.save(chain(5000, dead_ends=False), source)
    for name, atom in {"why": 'live_node("v0")', "why not": 'dead_node("v0")'}.items():
        compare(f"5,000 nodes, query {atom}", source, query(atom), {name: why(atom)}, options.repeats)
    llama = unpacked(options.models, "llama80_legacy", scratch)
    atom = 'live_node("/m/model/embed_tokens/Gather")'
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
