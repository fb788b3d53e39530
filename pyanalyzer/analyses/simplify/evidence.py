"""Infer, evaluate and hash, so that the rules can tell what is constant and what is equal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import Any

from pyanalyzer.analyses.shapes.provider import inference_of
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.analyses.simplify import reads
from pyanalyzer.analyses.simplify.arithmetic import ShapeArithmetic
from pyanalyzer.analyses.simplify.edges import Edges
from pyanalyzer.analyses.simplify.evaluator import Evaluator
from pyanalyzer.analyses.simplify.focus import Focus, NamedFacts, named_facts
from pyanalyzer.analyses.simplify.folding import ConstantFolder, ScaleFolder
from pyanalyzer.analyses.simplify.numbering import ValueNumbering
from pyanalyzer.analyses.simplify.scales import Scales
from pyanalyzer.analyses.simplify.shape_pieces import shape_pieces
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.session import Session
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.errors import InputError


class Evidence:
    """The facts of facts/simplify.dl for one model. `session` must ignore sizes and declarations."""

    def __init__(self, session: Session) -> None:
        self.session, self.model = session, session.model
        self.edges = Edges(self.model)
        self.evaluator: Evaluator = session.format.evaluator(self.model) or Evaluator(self.model)
        self.scale_folder = ScaleFolder(self.edges, self.evaluator)
        self._tables: dict[str, Rows] = {}
        self._is_deciding = False
        self.focus: Focus | None = None
        """The part of the model that the rules see, if not all. It must be set before they run."""

    def rows(self, relation: str) -> Rows:
        """Return the rows of a relation that is declared with `provider=simplifier`."""
        if relation == "evaluation_failure":
            if not self._is_deciding:
                _ = self.decisions  # the failures come to light on the way
            return list(self.folder.failures.items())
        if relation == "scaling_failure":
            if not self._is_deciding:
                self.scale_folder.compute(self.decisions["absorbed_scale"])
            return list(self.scale_folder.failures.items())
        if relation not in self._tables:
            self._tables[relation] = self._compute(relation)
        return self._tables[relation]

    @cached_property
    def infos(self) -> Sequence[TensorInfo]:
        """What inference knows of each value, by id."""
        unknown = TensorInfo()
        return [info or unknown for info in inference_of(self.session).infos]

    @cached_property
    def folder(self) -> ConstantFolder:
        """Holds the constants that have been computed."""
        return ConstantFolder(self.edges, self.infos, self.evaluator)

    @cached_property
    def decisions(self) -> Mapping[str, Sequence[Any]]:
        """What the rules decide for one round, as named rows. All that it stores is then computed."""
        stored = _values(self._before_numbering["stored_constant"])
        numbered = [value for value, _ in self.rows("value_number")]
        self._is_deciding = True
        try:
            # A node that fails is no constant after all, which changes what the rules want folded.
            while True:
                failures = self._count_failures()
                found = self._reasoner(numbered).read(*reads.EDITS, *reads.OUTLOOK, "absorbed_scale")
                self.folder.compute(_values(found["folded_value"]), stored)
                if not any(found[name] for name in reads.EDITS):
                    self.scale_folder.compute(found["absorbed_scale"])
                if self._count_failures() == failures:
                    return found
        finally:
            self._is_deciding = False

    def _count_failures(self) -> int:
        return len(self.folder.failures) + len(self.scale_folder.failures)

    @cached_property
    def _before_numbering(self) -> Mapping[str, Rows]:
        uses = reachable(self.session.reasoner.program.uses, reads.BEFORE_NUMBERING)
        if late := sorted(
            uses & {"value_number", "first_with_number", "evaluation_failure", "scaling_failure"}
        ):
            raise InputError(
                f"the rules that say how to number values depend on {late[0]}, which comes later"
            )
        return self._reasoner().derive(*reads.BEFORE_NUMBERING)

    @property
    def has_unique_values(self) -> bool:
        """Whether the model has effects or random draws."""
        return bool(self._before_numbering["unique_value"])

    @cached_property
    def named_facts(self) -> NamedFacts:
        """The facts by which two rounds are compared."""
        return named_facts(self.session.reasoner, reads.WATCHED, reads.WATCHED_DERIVED)

    def _reasoner(self, also_values: Sequence[int] = ()) -> Reasoner:
        """Return a reasoner that has derived nothing yet, on the facts in focus."""
        reasoner = self.session.reasoner
        in_focus = self.focus.facts(also_values) if self.focus else {}
        return replace(reasoner, given={**reasoner.given, **in_focus})

    def _compute(self, relation: str) -> Rows:
        match relation:
            case "value_number" | "first_with_number":
                return list(getattr(self._numbering, relation)())
            case "composed_axes" | "sequence_sizes" | "sequence_position":
                return list(getattr(self.evaluator, relation)(self.edges, self.infos))
            case "shape_piece":
                return list(shape_pieces(self.edges, self.infos, self._ops("op_reads_shape")))
            case "unreadable_value":
                return list(self.evaluator.unreadable().items())
            case "external_weight":
                sizes = self.evaluator.external_bytes()
                smallest_first = sorted(sizes, key=sizes.__getitem__)
                return list(
                    zip(smallest_first, accumulate(map(sizes.__getitem__, smallest_first)), strict=True)
                )
            case "shadowed_value":
                return [(value,) for value in self.evaluator.shadowed()]
            case "initializers_are_inputs":
                return [()] if self.evaluator.initializers_are_inputs else []
            case "float_tensor" | "column_matrix" | "scale_axis":
                return list(getattr(self._scales, relation)())
            case _:
                return list(getattr(self._arithmetic, relation)())

    @cached_property
    def _numbering(self) -> ValueNumbering:
        found = self._before_numbering
        return ValueNumbering(
            self.edges,
            self.infos,
            self.evaluator,
            unique=_values(found["unique_value"]),
            stored=_values(found["stored_constant"]),
            copies={value: source for value, source, _ in found["passed_through"]},
        )

    @cached_property
    def _arithmetic(self) -> ShapeArithmetic:
        functions = inference_of(self.session).shape_functions
        return ShapeArithmetic(
            self.edges,
            self.infos,
            functions,
            self.evaluator,
            reshape_ops=self._ops("op_takes_target"),
            cast_ops=self._ops("op_only_casts"),
            idle_ops=self._ops("op_neutral") | self._ops("op_only_reshapes") | self._ops("op_may_idle"),
        )

    @cached_property
    def _scales(self) -> Scales:
        return Scales(
            self.edges,
            self.infos,
            self.evaluator,
            product_ops=self._ops("op_has_weights"),
            scaling_ops=self._ops("op_scales") | self._ops("op_scales_channels"),
        )

    def _ops(self, table: str) -> set[str]:
        return {row[0] for row in self.session.reasoner.program.facts.get(table, ())}


def _values(rows: Rows) -> set[int]:
    return {value for (value,) in rows}
