"""Runs files in the real interpreters."""

import numpy as np
import pytest

import pyanalyzer
from pyanalyzer.formats.tflite.model import TfliteModel
from pyanalyzer.formats.tflite.runtime import interpret


def load(path, **options):
    return pyanalyzer.load(path, engine="clingo", **options)


def inputs_for(model, seed):
    random, network = np.random.default_rng(seed), model.network
    arrays = []
    for tensor in network.inputs[0]:
        dtype, shape = np.dtype(network.dtype(tensor)), network.shape(tensor)
        if dtype.kind == "b":
            arrays.append(np.full(shape, seed % 2, dtype))
        else:
            numbers = (
                random.uniform(0.1, 2, shape) if dtype.kind == "f" else random.integers(-100, 100, shape)
            )
            arrays.append(np.asarray(numbers, dtype))
    return arrays


def micro(path, seeds=(0, 1)):
    """Invoke TensorFlow Lite Micro once for each seed. Returns the bytes of the last outputs, the head and the tail."""
    model = TfliteModel.from_file(path)
    outcome = interpret(model, [inputs_for(model, seed) for seed in seeds], seconds=60)
    return [np.asarray(each).tobytes() for each in outcome.outputs], outcome.head_bytes, outcome.tail_bytes


def litert(path):
    """Run LiteRT on the file's one signature, and return the outputs by the names that this gives them."""
    module = pytest.importorskip("ai_edge_litert.interpreter")
    kernels = module.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    runner = module.Interpreter(str(path), experimental_op_resolver_type=kernels).get_signature_runner()
    arrays = inputs_for(TfliteModel.from_file(path), seed=0)
    outputs = runner(**dict(zip(runner.get_input_details(), arrays, strict=True)))
    return {name: array.tobytes() for name, array in outputs.items()}
