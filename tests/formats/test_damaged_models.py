"""A damaged or absurd model or pattern works, or is refused with its cause."""

import re
from random import Random

import onnx
import pytest
from fuzzing import CASE_COUNTS, EXTREME_NUMBERS, analyze_and_prune, assert_some_accepted
from ge_graphs import op
from onnx import TensorProto, helper
from support import EXAMPLE, GE_EXAMPLE, ROOT, function, model, rows

import pyanalyzer
from pyanalyzer import InputError
from pyanalyzer.analyses.shapes import control
from pyanalyzer.formats.ge.codec import read_proto

PATTERN = ROOT / "facts" / "onnx" / "patterns" / "hard_swish.onnxtxt"


def damaged_bytes(data, random):
    at = random.randrange(len(data))
    return data[:at] + bytes([random.choice([0, 255, data[at] ^ 1, data[at] ^ 8])]) + data[at + 1 :]


def damaged_text(data, random):
    text = re.sub("#.*", "", data.decode())
    words = list(re.finditer(r'"[^"]*"|[\w.]+', text))
    old = random.choice(words)
    new = random.choice(EXTREME_NUMBERS) if old[0][0].isdigit() else random.choice(words)[0]
    return f"{text[: old.start()]}{new}{text[old.end() :]}".encode()


def content(path, suffix):
    if suffix == path.suffix:
        return path.read_bytes()
    return (read_proto(path) if suffix == ".air" else pyanalyzer.load(path).to_onnx()).SerializeToString()


def damaged_copies(data, damage, path, count):
    for seed in range(count):
        path.write_bytes(damage(data, Random(seed)))
        yield path


@pytest.mark.parametrize("count", CASE_COUNTS)
@pytest.mark.parametrize(
    ("sample", "suffix", "damage"),
    [
        (EXAMPLE, ".onnx", damaged_bytes),
        (EXAMPLE, ".onnxtxt", damaged_text),
        (GE_EXAMPLE, ".air", damaged_bytes),
        (GE_EXAMPLE, ".txt", damaged_text),
    ],
)
def test_random_damage_to_a_model(tmp_path, sample, suffix, damage, count):
    paths = damaged_copies(content(sample, suffix), damage, tmp_path / f"in{suffix}", count)
    assert_some_accepted(analyze_and_prune, paths)


@pytest.mark.parametrize("count", CASE_COUNTS)
@pytest.mark.parametrize(("suffix", "damage"), [(".onnx", damaged_bytes), (".onnxtxt", damaged_text)])
def test_random_damage_to_a_pattern(tmp_path, suffix, damage, count):
    paths = damaged_copies(content(PATTERN, suffix), damage, tmp_path / f"p{suffix}", count)
    assert_some_accepted(pyanalyzer.load(EXAMPLE).match, paths)


def test_the_fuzz_tests_fail_if_every_input_is_refused(tmp_path):
    (tmp_path / "empty.onnx").touch()
    with pytest.raises(AssertionError, match="0 of 3"):
        assert_some_accepted(analyze_and_prune, [tmp_path / "empty.onnx"] * 3)


@pytest.mark.parametrize("sample", [EXAMPLE, GE_EXAMPLE])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_byte_order_mark_and_line_endings_change_nothing(tmp_path, sample, newline):
    (tmp_path / sample.name).write_text(sample.read_text(), "utf-8-sig", newline=newline)
    assert rows(pyanalyzer.load(tmp_path / sample.name), "node_op") == rows(
        pyanalyzer.load(sample), "node_op"
    )


@pytest.mark.parametrize("name", ["m.onnx", "m.onnx.xz", "m.air", "ge_proto_1.txt", "m.pt2"])
def test_a_git_lfs_pointer(tmp_path, name):
    (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    for read in (pyanalyzer.load, pyanalyzer.load(EXAMPLE).match):
        with pytest.raises(InputError, match="git lfs pull"):
            read(tmp_path / name)


def branches(depth, inner="y0 = Neg(x)"):
    for i in range(1, depth + 1):
        then = f"then_branch = t () => (y{i - 1}) {{ {inner} }}"
        inner = f"y{i} = If(c) <{then}, else_branch = e () => (e{i}) {{ e{i} = Abs(x) }}>"
    return inner


def as_text(depth, body, functions=""):
    head = '<ir_version: 10, opset_import: ["" : 18, "local" : 1]>'
    return f"{head} g (float[2] x, bool c) => (float[?] y{depth}) {{ {body} }} {functions}"


def test_subgraphs_may_nest_as_deep_as_is_stated(tmp_path):
    (tmp_path / "m.onnxtxt").write_text(as_text(31, branches(31)))
    pyanalyzer.load(tmp_path / "m.onnxtxt").prune().save(tmp_path / "m.onnx")
    assert len(pyanalyzer.load(tmp_path / "m.onnx").query("subgraph")) == 62


CALLS = "".join(
    function(f"F{i} (x, c) => (y10) {{ {branches(10, f'y0 = local.F{i + 1}(x, c)')} }}") for i in range(10)
)
UNCALLED = "".join(
    function(f"{name} (p) => (q) {{ t = local.F{i + 1}(p) q = local.F{i + 1}(t) }}")
    for name, i in [*((f"F{i}", i) for i in range(20)), ("G", 0), ("H", 0)]
)
GE_TEXT = GE_EXAMPLE.read_text()


def with_attribute(text):
    return GE_TEXT.replace("id: 5", f"id: 5 {text}")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("m.onnxtxt", as_text(32, branches(32)), "may nest 31 deep"),
        ("m.onnxtxt", as_text(0, "y = If(c) <t = t () => () {" * 100_000), "may nest 31 deep"),
        ("m.textproto", "graph {" + "node { attribute { g {" * 1000, "may nest 31 deep"),
        ("m.onnxtxt", as_text(0, "y0 = local.F0(x, c)", CALLS), "more than 100 deep"),
        ("m.onnxtxt", as_text(0, "y0 = Neg(x)", UNCALLED), "over 5,000,000 nodes"),
        ("m.onnxtxt", as_text(0, "a = Neg(x) " * 99 + "y0 Neg(x)"), "line 1, column .*Expected"),
        ("g.txt", GE_TEXT[:-3], "cut short"),
        ("g.txt", GE_TEXT[:900] + '"' + '\\"' * 100_000, "cut short"),
        ("g.txt", GE_TEXT.replace("early:0", "early:" + "9" * 5000), "has no producer"),
        ("g.txt", GE_TEXT.replace('"Neg"', '"N\\377g"'), "not a GE graph"),
        ("g.txt", GE_TEXT.replace("dim: 120", "dim: 2 " * 65), "65 axes"),
        (
            "g.txt",
            with_attribute(
                'attr {key: "reference" value {b: true}} attr {key: "_input_name_key" value {i: 1}}'
            ),
            "no list of str",
        ),
    ],
    ids=lambda each: each[:16],
)
def test_what_is_refused(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        pyanalyzer.load(tmp_path / name).analyze()


def test_a_stored_tensor_of_absurd_rank():
    proto = model("g () => (y) { y = Neg(w) }")
    proto.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[2**62] * 200_000)
    with pytest.raises(InputError, match="200,000 axes"):
        pyanalyzer.load(proto).analyze()


def test_nested_loops_meet_a_limit(monkeypatch):
    monkeypatch.setattr(control, "MOST_RUNS", 20)
    body = "y0 = Neg(x)"
    for i in range(1, 31):
        head = f"b (int64 i{i}, bool k{i}, float[?] s{i}) => (bool k{i}, float[?] z{i})"
        body = f'y{i} = Loop("", c, x) <body = {head} {{ {body} z{i} = Concat <axis = 0> (s{i}, y{i - 1}) }}>'
    with pytest.raises(InputError, match="loops are nested too deep"):
        pyanalyzer.load(onnx.parser.parse_model(as_text(30, body))).shapes()


def test_a_bounded_size_that_is_squared_again_and_again():
    squares = " ".join(f"s{i + 1} = Mul(s{i}, s{i})" for i in range(50))
    proto = model(f"g (float[n] x) => (s50) {{ s0 = Shape(x) {squares} }}")
    assert rows(pyanalyzer.load(proto, bounds={"n": 9}), 'value_shape("s50", Shape)') == {"1"}


def test_names_that_are_not_utf8(tmp_path):
    proto = model("g (float[2] x) => (float[2] y) { mid = vendor.Op(x) y = Neg(mid) }")
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString().replace(b"vendor", b"vend\xffr"))
    assert pyanalyzer.load(tmp_path / "m.onnx").analyze()
    with pytest.raises(InputError, match="not UTF-8"):
        pyanalyzer.load(EXAMPLE).match(tmp_path / "m.onnx")
    (tmp_path / "m.onnx").write_bytes(content(EXAMPLE, ".onnx").replace(b"shifted", b"sh\xfffted"))
    with pytest.raises(InputError, match="not UTF-8"):
        pyanalyzer.load(tmp_path / "m.onnx").infer()
    (tmp_path / "g.air").write_bytes(content(GE_EXAMPLE, ".air").replace(b"early", b"e\xffrly"))
    with pytest.raises(InputError, match="not a GE graph"):
        pyanalyzer.load(tmp_path / "g.air")


@pytest.fixture(params=["parent", "absolute", "link", "linked folder"])
def outside(request, tmp_path):
    """A location that leads out of the folder `model`."""
    (tmp_path / "model").mkdir()
    (tmp_path / "other.bin").write_bytes(bytes(400))
    (tmp_path / "model" / "link").symlink_to(tmp_path / "other.bin")
    (tmp_path / "model" / "up").symlink_to(tmp_path)
    return {
        "parent": "../other.bin",
        "absolute": str(tmp_path / "other.bin"),
        "link": "link",
        "linked folder": "up/other.bin",
    }[request.param]


def test_onnx_weights_outside_the_folder_are_neither_read_nor_copied(tmp_path, outside):
    proto = model("g (float[100] x) => (float[100] y) { y = Add(x, w) }")
    pattern = onnx.ModelProto.FromString(proto.SerializeToString())
    pattern.graph.initializer.append(helper.make_tensor("w", TensorProto.FLOAT, [100], [0] * 100))
    weight = proto.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[100])
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=outside)
    (tmp_path / "model" / "m.onnx").write_bytes(proto.SerializeToString())
    graph, before = pyanalyzer.load(tmp_path / "model" / "m.onnx").prune(), set(tmp_path.iterdir())
    for action in (graph.verify, lambda: graph.match(pattern), lambda: graph.save(tmp_path / "out.onnx")):
        with pytest.raises(InputError, match="outside the folder"):
            action()
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("key", ["location", "file_path"])
def test_a_file_constant_outside_the_folder(tmp_path, outside, key):
    constant = op("w", "FileConstant", more=f'attr {{ key: "{key}" value {{ s: "{outside}" }} }}')
    (tmp_path / "model" / "g.txt").write_text(f"graph {{ {constant} }}")
    with pytest.raises(InputError, match="outside the folder"):
        pyanalyzer.load(tmp_path / "model" / "g.txt").save(tmp_path / "model" / "out.txt")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("p (a) => (c) { c = Sigmod(a) }", "operator 'Sigmod' .did you mean 'Sigmoid'"),
        ("p (a) => (c) { [optional] b = Neg() c = Add(a, b) }", "no input to pass on"),
        (
            f'<opset_import: ["" : {2**40}]> p (a) => (c) {{ c = Neg(a) }} replacement (a) => (c) {{ c = Abs(a) }}',
            "there is no opset",
        ),
    ],
)
def test_a_pattern_that_could_never_work(tmp_path, text, cause):
    (tmp_path / "p.onnxtxt").write_text(text)
    with pytest.raises(InputError, match=cause):
        pyanalyzer.load(EXAMPLE).match(tmp_path / "p.onnxtxt")


def test_an_unlisted_ge_operator_is_misspelt_only_if_a_known_one_has_its_letters(tmp_path):
    def matches(type):
        nodes = op("x", "Data") + op("y", type, "x:0") + op("end", "NetOutput", "y:0")
        (tmp_path / "p.txt").write_text(f"graph {{ {nodes} }}")
        return pyanalyzer.load(GE_EXAMPLE).match(tmp_path / "p.txt")

    assert not matches("Relu7")
    with pytest.raises(InputError, match="did you mean 'Relu'"):
        matches("Rleu")
