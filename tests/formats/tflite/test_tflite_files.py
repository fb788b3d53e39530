"""Writing a .tflite file loses nothing, and a damaged one is refused."""

import io
import re
import struct
import zipfile
from contextlib import suppress
from random import Random

import pytest
import tflite_models as models
from fuzzing import assert_some_accepted
from support import cli
from tflite_models import schema
from tflite_runs import litert, load, micro

from pyanalyzer import InputError
from pyanalyzer.core.edits import RemoveNodes, SetOffsets
from pyanalyzer.formats.tflite.model import TfliteModel
from pyanalyzer.formats.tflite.schema import ENUMS, TABLES, UNIONS
from pyanalyzer.formats.tflite.tables import Form, fields_of, members

DEAD_NODE, LAST_NODE = 0, 4


def rewritten(path):
    """Remove the dead operator of `models.chain`, save, and then store a plan in the saved file."""
    target = path.with_name("out.tflite")
    TfliteModel.from_file(path).edited([RemoveNodes([DEAD_NODE])]).save(target)
    TfliteModel.from_file(target).edited([SetOffsets({0: 0}, {})]).save(target)
    return target


def test_our_schema_is_that_of_the_interpreter():
    class Recorder(list):
        def __getattr__(self, method):
            return lambda *arguments: self.append((method, *arguments))

    scalars = {
        "?": "Bool",
        "b": "Int8",
        "B": "Uint8",
        "i": "Int32",
        "I": "Uint32",
        "q": "Int64",
        "Q": "Uint64",
        "f": "Float32",
    }
    for name in (*ENUMS, *UNIONS):
        numbered = [(number, member) for number, member in enumerate(members(name)) if member != "?"]
        assert all(getattr(getattr(schema, name), member) == number for number, member in numbered)
    missing = set()
    for kind in TABLES:
        for slot, field in enumerate(fields_of(kind)):
            add = getattr(schema, f"{kind}Add{''.join(map(str.capitalize, field.name.split('_')))}", None)
            if add is None:
                missing.add(field.name)
                continue
            add(calls := Recorder(), 0)
            type_name = scalars[field.code] if field.form is Form.SCALAR else "UOffsetTRelative"
            assert calls == [(f"Prepend{type_name}Slot", slot, 0, field.default or 0)], (kind, field.name)
    assert missing == {
        "new_height",
        "new_width",
        "deprecated_tag",
    }  # the generated code drops deprecated fields


def test_metadata_stays_and_a_new_plan_replaces_the_old(tmp_path):
    source = (
        models.chain()
        .with_plan(x=64)
        .with_metadata("notes", b"kept")
        .with_plan(x=128)
        .save(tmp_path / "in.tflite")
    )
    table = models.unpacked(target := rewritten(source))
    assert [entry.name for entry in table.metadata] == [b"notes", b"OfflineMemoryAllocation"]
    assert bytes(table.buffers[table.metadata[0].buffer].data) == b"kept"
    first = target.read_bytes()
    TfliteModel.from_file(target).edited([SetOffsets({0: 0}, {})]).save(target)
    assert target.read_bytes() == first


@pytest.mark.parametrize("counts_from_file", [True, False])
def test_an_appended_zip_stays_readable(counts_from_file, tmp_path):
    content = models.chain().content()
    packed = io.BytesIO(content if counts_from_file else b"")
    with zipfile.ZipFile(packed, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog")
        archive.writestr("more.txt", "bird")
    source = tmp_path / "in.tflite"
    source.write_bytes(packed.getvalue() if counts_from_file else content + packed.getvalue())
    written = rewritten(source).read_bytes()
    with zipfile.ZipFile(io.BytesIO(written)) as archive:
        assert [archive.read(name) for name in archive.namelist()] == [b"cat\ndog", b"bird"]
        # Readers other than Python's do not make up for a stale offset.
        assert (struct.unpack("<I", written[-6:-2])[0] == archive.start_dir) == counts_from_file


def test_buffers_behind_the_flatbuffer_keep_their_content_and_alignment(tmp_path):
    model = models.chain()
    inside = model.save(tmp_path / "inside.tflite")
    weights = [bytes(buffer.data) for buffer in model.table.buffers[1:]]
    for number, buffer in enumerate(model.table.buffers[1:]):
        buffer.data, buffer.offset, buffer.size = None, 2048 + 64 * number, 64
    source = tmp_path / "in.tflite"
    source.write_bytes(model.content().ljust(2048, b"\0") + b"".join(weights))
    written = (target := rewritten(source)).read_bytes()
    assert weights[0] not in written and written.index(weights[1]) % 64 == 0
    assert litert(target) == litert(inside)


class LaterOptions:
    """A table of a later schema, with a number and perhaps a string."""

    def __init__(self, text):
        self.text = text

    def Pack(self, builder):  # noqa: N802 - the generated code calls it so
        text = builder.CreateString(self.text) if self.text else 0
        builder.StartObject(2)
        builder.PrependInt32Slot(0, 12345, 0)
        builder.PrependUOffsetTRelativeSlot(1, text, 0)
        return builder.EndObject()


@pytest.mark.parametrize("text", ["", "from the future"])
def test_unknown_options_stay(text, tmp_path):
    model = models.chain()
    operator = model.main.table.operators[LAST_NODE]
    operator.builtinOptions2Type, operator.builtinOptions2 = 200, LaterOptions(text)
    weight = bytes(model.table.buffers[2].data)
    written = rewritten(model.save(tmp_path / "in.tflite")).read_bytes()
    found = schema.Model.GetRootAs(written).Subgraphs(0).Operators(LAST_NODE - 1)
    options = found.BuiltinOptions2()
    assert found.BuiltinOptions2Type() == 200
    assert struct.unpack_from("<i", written, options.Pos + options.Offset(4)) == (12345,)
    assert not text or options.String(options.Pos + options.Offset(6)) == text.encode()
    assert written.index(weight) % 16 == (model.content().index(weight) % 16 if text else 0)
    assert micro(tmp_path / "out.tflite")[0] == micro(tmp_path / "in.tflite")[0]
    assert litert(tmp_path / "out.tflite") == litert(tmp_path / "in.tflite")


def test_unknown_fields_of_the_root_stay(tmp_path, monkeypatch):
    number = 12

    def start_later_root(builder):
        text = builder.CreateString("from the future")
        builder.StartObject(14)
        builder.PrependUOffsetTRelativeSlot(12, text, 0)
        builder.PrependInt32Slot(13, number, 0)

    monkeypatch.setattr(schema, "ModelStart", start_later_root)
    written = rewritten(models.chain().save(tmp_path / "in.tflite")).read_bytes()
    root = schema.Model.GetRootAs(written)._tab
    assert root.String(root.Pos + root.Offset(28)) == b"from the future"
    assert struct.unpack_from("<i", written, root.Pos + root.Offset(30)) == (12,)
    number = 8  # as an offset, this would lead to the string
    with pytest.raises(InputError, match="a number or an offset"):
        rewritten(models.chain().save(tmp_path / "in.tflite"))


def _recursive():
    model = models.control_flow()
    model.table.subgraphs[-1].operators.append(model.main.table.operators[2])
    model.table.subgraphs[-1].operators[-1].outputs = []
    return model.content()


def _bomb():
    """A small file in which a thousand subgraphs are one, whose thousand tensors are one too."""
    builder = models.flatbuffers.Builder()
    offset = schema.TensorT().Pack(builder)
    for slot in (0, 2):
        builder.StartVector(4, 1000, 4)
        for _ in range(1000):
            builder.PrependUOffsetTRelative(offset)
        vector = builder.EndVector()
        builder.StartObject(3)
        builder.PrependUOffsetTRelativeSlot(slot, vector, 0)
        offset = builder.EndObject()
    builder.Finish(offset, file_identifier=b"TFL3")
    return bytes(builder.Output())


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (bytes, "lacks the mark"),
        (lambda: b"\x89PNG\r\n\x1a\n" * 9, "lacks the mark"),
        (lambda: models.chain().content()[:500], "outside the file"),
        (lambda: b"\0\0\0\0TFL3" + bytes(32), "at itself"),
        (_recursive, "circle"),
        (_bomb, "over and over"),
    ],
)
def test_a_bad_file_gets_one_line(make, cause, tmp_path):
    (tmp_path / "bad.tflite").write_bytes(make())
    done = cli("analyze", tmp_path / "bad.tflite")
    assert done.returncode == 2 and re.fullmatch(f".*bad.tflite.*{cause}.*\n", done.stderr)


def mutants(folder, count):
    """Yield damaged files: cut short, or with other bytes, or with words that are likely indices or offsets."""
    random, path = Random(0), folder / "mutant.tflite"
    sources = [
        make().with_plan(x=0).content()
        for make in (models.control_flow, models.accumulators, models.recurrent)
    ]
    for _ in range(count):
        content = bytearray(random.choice(sources))
        for _ in range(random.randint(1, 3)):
            position = random.randrange(len(content) - 4)
            if random.random() < 0.4:
                content[position] = random.randrange(256)
            else:
                word = random.choice(
                    [0, 1, 2, 3, 4, 8, -1, -4, 2**31 - 1, -(2**31), random.randrange(len(content))]
                )
                struct.pack_into("<i", content, position & ~3, word)
        path.write_bytes(content[: random.randrange(len(content))] if random.random() < 0.05 else content)
        yield path


@pytest.mark.parametrize("count", [60, pytest.param(1500, marks=pytest.mark.slow)])
def test_mutants_are_read_and_written_or_refused(count, tmp_path):
    def read_and_write(path):
        model = TfliteModel.from_file(path)
        for relation in (
            "node_input",
            "placement",
            "node_attribute",
            "value_quantization",
            "signature_value",
        ):
            model.rows(relation)
        model.runtime_arena({})
        model.edited([SetOffsets({0: 0}, {})]).save(tmp_path / "out.tflite")
        assert TfliteModel.from_file(tmp_path / "out.tflite").rows("node_input") == model.rows("node_input")

    assert_some_accepted(read_and_write, mutants(tmp_path, count))


@pytest.mark.slow
def test_mutants_go_through_every_analysis_or_are_refused(tmp_path):
    def use(path):
        graph = load(path)
        graph.analyze()
        graph.prune().save(tmp_path / "out.tflite")
        with suppress(InputError):
            graph.plan(time_limit=0).save(tmp_path / "out.tflite")

    assert_some_accepted(use, mutants(tmp_path, 30))
