"""Pruning beside torch's own pass, and arenas beside ExecuTorch's greedy planner."""

import lzma
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import torch
from executorch import exir
from executorch.exir.memory_planning import MemoryPlanningAlgorithmSuite
from executorch.exir.passes import MemoryPlanningPass
from measure import ENGINES, arguments, race, report

import pyanalyzer
from pyanalyzer.executorch import Planner

MODELS = ("resnet50", "gpt2_dynamic")


def with_torch(source, target):
    program = torch.export.load(source)
    program.graph_module.graph.eliminate_dead_code()
    program.graph_module.recompile()
    torch.export.save(program, target)


def ours(engine, source, target):
    pyanalyzer.load(source, engine=engine).prune().save(target)


def copied_with_torch(program):
    """torch's pass edits the graph that it is given; this leaves it alone, as we do."""
    graph = torch.fx.Graph()
    graph.output(graph.graph_copy(program.graph, {}))
    module = torch.fx.GraphModule(program.graph_module, graph)
    module.graph.eliminate_dead_code()
    program._update(module, program.graph_signature)


def in_memory(engine, program):
    pyanalyzer.load(program, engine=engine).prune().to_torch()


def arena(program, algorithm):
    """Its bytes, and the seconds that the algorithm took."""
    seconds = []

    def timed(*given):
        start, sizes = time.perf_counter(), algorithm(*given)
        seconds.append(time.perf_counter() - start)
        return sizes

    edge = exir.to_edge(program, compile_config=exir.EdgeCompileConfig(_check_ir_validity=False))
    manager = edge.to_executorch(exir.ExecutorchBackendConfig(memory_planning_pass=MemoryPlanningPass(timed)))
    return sum(manager.executorch_program.execution_plan[0].non_const_buffer_sizes), sum(seconds)


def main(options, scratch):
    for name in MODELS:
        source, target = scratch / f"{name}.pt2", scratch / "out.pt2"
        source.write_bytes(lzma.decompress((options.models / f"{name}.pt2.xz").read_bytes()))
        tools = {"torch": with_torch} | {engine: partial(ours, engine) for engine in ENGINES}
        tools = {label: partial(tool, source, target) for label, tool in tools.items()}
        report(f"{name}, file to file", race(tools, options.repeats))
        stored = torch.export.load(source)
        tools = {"torch": copied_with_torch} | {engine: partial(in_memory, engine) for engine in ENGINES}
        tools = {label: partial(tool, stored) for label, tool in tools.items()}
        report(f"{name}, in memory", race(tools, options.repeats))
        inputs = stored.example_inputs[0]
        if name == "gpt2_dynamic":
            inputs = tuple(torch.ones(1, 128, dtype=each.dtype) for each in inputs)
        program, planner = torch.export.export(stored.module(check_guards=False), inputs), Planner()
        found = {
            "pyanalyzer": arena(program, planner),
            "greedy": arena(program, MemoryPlanningAlgorithmSuite()),
        }
        for label, (size, seconds) in found.items():
            share = size / planner.plans[0].lower_bound_bytes
            print(f"  {label}: {size:,} bytes, {share:.3f} of the bound, {seconds:.3f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        main(arguments(__doc__, repeats=5), Path(folder))
