"""What inference found, as a table, as a report, and as edits to the model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from pyanalyzer.edits import Edits, ValueType
from pyanalyzer.inference.inferred import Inferred
from pyanalyzer.rulebook import NODE, VALUE

if TYPE_CHECKING:
    import pandas as pd


def value_types(inferred: Inferred, values: Iterable[int] | None = None) -> dict[int, ValueType]:
    """Of the values whose dtype is known."""
    dtypes: dict[int, str] = dict(inferred.rows("value_dtype"))
    texts: dict[int, str] = dict(inferred.rows("value_shape"))
    keys = {
        value: (dtypes[value], texts.get(value))
        for value in (dtypes if values is None else values)
        if value in dtypes
    }
    types = {key: ValueType.parse(*key) for key in set(keys.values())}
    return {value: types[key] for value, key in keys.items()}


def with_types(inferred: Inferred) -> Edits:
    return Edits(types=value_types(inferred))


def shape_table(inferred: Inferred) -> pd.DataFrame:
    import pandas as pd

    types, names = value_types(inferred), inferred.model.names(VALUE)
    values = range(len(names))

    def column(relation: str, dtype: str) -> Any:
        cells: dict[int, Any] = dict(inferred.rows(relation))
        return pd.Series(list(map(cells.get, values)), dtype=dtype)

    return pd.DataFrame(
        {
            "value": pd.Series(list(names), dtype="string"),
            "dtype": column("value_dtype", "string"),
            "shape": pd.Series(
                [types[value].shape if value in types else None for value in values], dtype=object
            ),
            "bytes": column("value_bytes", "Int64"),
            "most_bytes": column("value_most_bytes", "Int64"),
        }
    )


def shape_report(inferred: Inferred) -> dict[str, Any]:
    """Coverage, and the root causes of what is unknown, the worst first.

    It lists failures and never raises them.
    """
    rows, model = inferred.rows_despite_failures, inferred.model
    waiting = {value for value, _ in rows("value_waits")}
    advice: dict[str, str] = dict(rows("cause_advice"))
    ranking = Counter(cause for _, cause in rows("value_waits")).most_common()

    def by_node(relation: str) -> list[dict[str, str]]:
        return [{"node": model.names(NODE)[node], "message": message} for node, message in rows(relation)]

    return {
        "values": model.count(VALUE) - len(model.rows("workspace")),
        "known": len({value for value, _ in rows("value_dtype")} - waiting),
        "bounded": sum(value in waiting for value, _ in rows("value_most_bytes")) if waiting else 0,
        "causes": [{"cause": cause, "values": count, "advice": advice[cause]} for cause, count in ranking],
        "failures": by_node("inference_failure"),
        "findings": by_node("verify_finding"),
    }
