"""A .pt2 file that is damaged, or that holds code."""

import json
import pickle
import zipfile
from functools import partial
from random import Random

import pytest
from fuzzing import CASE_COUNTS, EXTREME_NUMBERS, analyze_and_prune, assert_some_accepted

import pyanalyzer
from pyanalyzer import InputError

pytestmark = [pytest.mark.xdist_group("torch"), pytest.mark.filterwarnings("ignore")]


@pytest.fixture(autouse=True, scope="module")
def late_imports(needs_torch):
    global torch, exported, scribble
    import torch
    from torch_examples import exported, scribble


def rewritten(path, change):
    with zipfile.ZipFile(path) as file:
        entries = {name: file.read(name) for name in file.namelist()}
    with zipfile.ZipFile(path, "w") as file:
        for name, data in entries.items():
            file.writestr(name, change(name, data))


def json_entries(item):
    """Yield the container and the key of everything in a JSON document."""
    if isinstance(item, dict | list):
        for key in item if isinstance(item, dict) else range(len(item)):
            yield item, key
            yield from json_entries(item[key])


@pytest.mark.parametrize("count", CASE_COUNTS)
def test_random_damage_to_a_program(tmp_path, count):
    path = tmp_path / "in.pt2"
    torch.export.save(torch.export.export(torch.nn.Linear(2, 2), (torch.ones(2),)), path)
    intact = path.read_bytes()

    def damage(random, name, data):
        if "/models/" not in name:
            return data
        document = json.loads(data)
        container, key = random.choice(list(json_entries(document)))
        container[key] = random.choice([None, True, "x", [], {}, *EXTREME_NUMBERS])
        return json.dumps(document)

    def damaged_copies():
        for seed in range(count):
            path.write_bytes(intact)
            rewritten(path, partial(damage, Random(seed)))
            yield path

    assert_some_accepted(analyze_and_prune, damaged_copies())


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_nothing_in_a_file_is_run(tmp_path):
    path, sprung = tmp_path / "m.pt2", tmp_path / "sprung"
    torch.export.save(exported(scribble, dims={0: torch.export.Dim.AUTO}), path)

    def change(name, data):
        if name.endswith(".json"):
            return data.replace(b'"use_pickle": false', b'"use_pickle": true').replace(
                b"Symbol(", f"open('{sprung}', 'w') and Symbol(".encode()
            )
        return pickle.dumps(Trap(sprung)) if "/data/" in name else data

    rewritten(path, change)
    graph = pyanalyzer.load(path)
    assert graph.analyze()["liveness"]["dead_nodes"] == 3
    graph.prune().save(tmp_path / "out.pt2")
    with pytest.raises(InputError, match="unpickles"):
        graph.to_torch()
    assert not sprung.exists()


def test_bad_files(tmp_path):
    path = tmp_path / "m.pt2"
    for change, cause in (
        (lambda document: document["schema_version"].update(major=9), "version 9"),
        (lambda document: document["graph_module"]["graph"].pop("nodes"), "does not follow torch's schema"),
        (lambda document: document["graph_module"]["graph"]["nodes"].reverse(), "is read before"),
    ):
        torch.export.save(exported(scribble), path)

        def edit(name, data, change=change):
            if not name.endswith("models/model.json"):
                return data
            change(document := json.loads(data))
            return json.dumps(document)

        rewritten(path, edit)
        with pytest.raises(InputError, match=cause):
            pyanalyzer.load(path)
    torch.export.save(exported(scribble), path)
    graph = pyanalyzer.load(path)
    torch.export.save(exported(scribble), path)
    with pytest.raises(InputError, match="has changed since"):
        graph.prune().save(tmp_path / "out.pt2")
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(InputError, match="damaged"):
        pyanalyzer.load(path)
    with pytest.raises(InputError, match="has no graph"):
        pyanalyzer.load(torch.nn.ReLU())
