"""What a model holds beyond its facts. A comparison of two models needs it, so that it misses no change."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import IO, NamedTuple

from pyanalyzer.core.edits import Tensor
from pyanalyzer.core.model import Model
from pyanalyzer.datalog.syntax import Rows

Chunks = Iterable[bytes | memoryview]
_CHUNK_BYTES = 1 << 20


class Content(NamedTuple):
    """A stored tensor whose bytes can be read piece by piece."""

    dtype: str
    shape: tuple[int, ...]
    chunks: Callable[[], Chunks | None]
    """Returns its elements in row-major order, or None if they are not available."""

    @classmethod
    def of(cls, tensor: Tensor) -> Content:
        """Wrap a tensor that is read whole."""

        def chunks() -> Chunks | None:
            data = tensor.read()
            return None if data is None else [data]

        return cls(tensor.dtype, tensor.shape, chunks)


class Detail(NamedTuple):
    """One property of a node, a value or a graph. It replaces an attribute of the same name."""

    id: int
    name: str
    text: str | None
    """None if the property is there and cannot be read."""


class Details:
    """The details of one model. This base class has only what `Model.tensor` gives."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def content(self, value: int) -> Content | None:
        """Return what is stored for an initializer or a constant, or None if the model does not say."""
        tensor = self.model.tensor(value)
        return Content.of(tensor) if tensor else None

    def of_model(self) -> Iterable[tuple[str, str | None]]:
        """List the names and texts of the properties of the whole model."""
        return ()

    def of_graphs(self) -> Iterable[Detail]:
        """List the properties of subgraphs and functions."""
        return ()

    def of_nodes(self) -> Iterable[Detail]:
        """List the properties of nodes that `node_attribute` lacks, or does not hold in full."""
        return ()

    def of_values(self) -> Iterable[Detail]:
        """List the properties of inputs and weights."""
        return ()

    def layouts(self) -> Iterable[Detail]:
        """List the properties of nodes that a compiler derives from the rest, as it derives types."""
        return ()

    def ignored_attributes(self) -> Iterable[tuple[int, str]]:
        """List the nodes and names of attributes that only say what something is called or where it lies."""
        return ()

    def calls(self) -> Iterable[tuple[int, str, int]]:
        """List the node, the role and the graph of each use of a subgraph that `subgraph` has no row for."""
        return ()

    def updates(self) -> Iterable[tuple[int, int]]:
        """Pair each input or weight that the runtime overwrites after a run with its new content."""
        return ()


def opset_properties(model: Model, versions: Rows) -> dict[str, str]:
    """Name the version of each domain. A domain that holds only the model's own functions is just a name."""
    if not versions:
        return {}
    functions = {name for _, name in model.rows("function_graph")}
    operators = {op for _, op in model.rows("node_op")} - functions

    def has_any(domain: str, names: Iterable[str]) -> bool:
        return any(name.startswith(f"{domain}.") for name in names)

    return {
        f"opset {domain}".rstrip(): str(version)
        for domain, version in versions
        if has_any(domain, operators) or not has_any(domain, functions)
    }


def file_chunks(path: Path, offset: int, length: int) -> Chunks | None:
    """Read a range of a file piece by piece. Returns None if the file is absent or too short."""
    if not path.is_file() or offset + length > path.stat().st_size:
        return None

    def chunks() -> Iterator[bytes]:
        with path.open("rb") as file:
            yield from stream_chunks(file, offset, length)

    return chunks()


def stream_chunks(stream: IO[bytes], offset: int, length: int) -> Iterator[bytes]:
    """Read a range of an open file piece by piece."""
    stream.seek(offset)
    for done in range(0, length, _CHUNK_BYTES):
        yield stream.read(min(_CHUNK_BYTES, length - done))


def digest_of(chunks: Chunks | None) -> str | None:
    """Return the start of the SHA-256 of some bytes, or None if they are not available."""
    if chunks is None:
        return None
    digest = sha256()
    for chunk in chunks:
        digest.update(chunk)
    return f"sha256:{digest.hexdigest()[:32]}"
