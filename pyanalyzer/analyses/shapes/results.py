"""What inference found, as a table, as a report, and as edits to the model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pyanalyzer.analyses.shapes.provider import inference_of
from pyanalyzer.core.edits import SetOperator, SetTypes, ValueType
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.core.session import Session
from pyanalyzer.core.settings import Settings
from pyanalyzer.datalog.strings import quote

if TYPE_CHECKING:
    import pandas as pd


def value_types(session: Session, values: Iterable[int] | None = None) -> dict[int, ValueType]:
    """Return the types of `values`, or of all values, leaving out those whose dtype is unknown."""
    dtypes: dict[int, str] = dict(session.rows("value_dtype"))
    texts: dict[int, str] = dict(session.rows("value_shape"))
    keys = {
        value: (dtypes[value], texts.get(value))
        for value in (dtypes if values is None else values)
        if value in dtypes
    }
    # Many values have the same type, so each text is parsed once.
    types = {key: ValueType.parse(*key) for key in set(keys.values())}
    return {value: types[key] for value, key in keys.items()}


def with_op(session: Session, node: str, op: str) -> Session:
    """Return a session in which a node has another operator.

    The node loses its attached functions, and what depends on it loses its declared type.
    """
    model, settings = session.model, session.settings
    id = model.id_of(NODE, node)
    stale = session.reasoner.ask(
        f"node_output({quote(node)}, _, V) ; node_output({quote(node)}, _, _O), depends_on(V, _O)"
    )
    stale_types = {model.id_of(VALUE, name): None for (name,) in stale.rows}
    edits = [SetOperator(id, op), SetTypes(stale_types)]
    kept = [each for each in settings.functions if not each.node or model.id_of(NODE, each.node) != id]
    changed = session.changed(
        reasoner=replace(session.reasoner, model=model.edited(edits)),
        settings=replace(settings, functions=kept),
    )
    # A format may need types for its outputs. The sizes that the user gave do not belong in those.
    unsized = changed.changed(settings=Settings(functions=kept, keep_going=True))
    types = value_types(unsized, [value for (value,) in model.rows("model_output") if value in stale_types])
    return changed.on(changed.model.edited([SetTypes(types)]))


def shape_table(session: Session) -> pd.DataFrame:
    """Return a table with the dtype, shape and bytes of every value."""
    import pandas as pd

    types, names = value_types(session), session.model.names(VALUE)
    values = range(len(names))
    shapes = [types[value].shape if value in types else None for value in values]

    def column(relation: str, dtype: Any) -> Any:
        cells: dict[int, Any] = dict(session.rows(relation))
        return pd.array(list(map(cells.get, values)), dtype=dtype)

    return pd.DataFrame(
        {
            "value": pd.array(list(names), dtype="string"),
            "dtype": column("value_dtype", "string"),
            "shape": pd.Series(shapes, dtype=object),
            "bytes": column("value_bytes", "Int64"),
            "most_bytes": column("value_most_bytes", "Int64"),
        },
        copy=False,
    )


def shape_report(session: Session) -> dict[str, Any]:
    """Report how many shapes are known, and the root causes of the rest, the worst first.

    `causes` keep some value from having a bound, and `bounded_causes` only from having an exact size.
    It lists failures and never raises them.
    """
    rows, model = session.lenient.rows, session.model
    waits = rows("value_waits")
    waiting = {value for value, _ in waits}
    bounded = waiting.intersection(value for value, _ in rows("value_most_bytes")) if waiting else set()
    advice: dict[str, str] = dict(rows("cause_advice"))
    blocking = Counter(cause for value, cause in waits if value not in bounded)
    settled = Counter(cause for value, cause in waits if value in bounded and cause not in blocking)

    def ranked(counts: Counter[str]) -> list[dict[str, Any]]:
        return [{"cause": cause, "values": n, "advice": advice[cause]} for cause, n in counts.most_common()]

    def by_node(relation: str) -> list[dict[str, str]]:
        return [{"node": model.names(NODE)[node], "message": message} for node, message in rows(relation)]

    return {
        "values": model.count(VALUE) - len(model.rows("workspace")),
        "known": len({value for value, _ in rows("value_dtype")} - waiting),
        "bounded": len(bounded),
        "causes": ranked(blocking),
        "bounded_causes": ranked(settled),
        "numbered_dims": _numbered_dims(session),
        "failures": by_node("inference_failure"),
        "findings": [*by_node("verify_finding"), *_stale_declarations(session)],
    }


def _numbered_dims(session: Session) -> dict[str, str]:
    """Say which input and axis each dim is, where the model only has a number for it, such as s70."""
    axes = inference_of(session).input_axes
    places = {name: axes.place_of(name) for name in session.model.dim_names()}
    return {name: place for name, place in places.items() if place}


def _stale_declarations(session: Session) -> list[dict[str, str]]:
    """List the stale declarations as findings. A value with no producer stands in for the node."""
    model, stale = session.model, session.lenient.rows("stale_declaration")
    if not stale:
        return []
    values, nodes = model.names(VALUE), model.names(NODE)
    producers = {value: nodes[node] for node, _, value in model.rows("node_output")}
    return [
        {"node": producers.get(value, values[value]), "value": values[value], "message": message}
        for value, message in stale
    ]
