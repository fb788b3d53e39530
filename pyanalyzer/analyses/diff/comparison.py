"""Give the rules the pairs of parts that are not identical, and turn their rows into changes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from pyanalyzer.analyses.diff import reads
from pyanalyzer.analyses.diff.changes import Action, Change, Difference, Findings, Uncompared
from pyanalyzer.analyses.diff.colours import Numbers
from pyanalyzer.analyses.diff.pairing import Pairing
from pyanalyzer.analyses.diff.parts import CONTENT, NAME, OPERATOR, POSITION, TYPE, Kind, Part, type_text
from pyanalyzer.analyses.diff.reader import read_both
from pyanalyzer.core.edits import ValueType
from pyanalyzer.core.session import Session
from pyanalyzer.datalog.syntax import Row

_SHORT_NAMES = {OPERATOR: "operator", CONTENT: "content", TYPE: "type", POSITION: "position", NAME: "name"}


def compare(old: Session, new: Session) -> Findings:
    """Find what differs between two models. The rules and the engine are those of `old`."""
    old_parts, new_parts = read_both(old, new)
    comparison = _Comparison(old_parts, new_parts, Pairing(old_parts, new_parts).run())
    return Findings(
        changes=comparison.changes(old),
        types=comparison.retyped(),
        uncompared=list(comparison.uncompared()),
        renamed=list(comparison.renamed()),
    )


class _Comparison:
    """The parts of both models under one numbering, in which those of the new model follow the old."""

    def __init__(self, old: Sequence[Part], new: Sequence[Part], pairs: dict[int, int]) -> None:
        self.parts = [*old, *new]
        self.first_new = len(old)
        self.pairs = {part: pairs[part] + self.first_new for part in sorted(pairs)}
        self.partners = self.pairs | {new: old for old, new in self.pairs.items()}

    def _offset(self, part: int) -> int:
        """Return what turns the numbers that a part holds into the common ones."""
        return self.first_new if part >= self.first_new else 0

    def _is_identical(self, old: int, new: int) -> bool:
        first, second = self.parts[old], self.parts[new]
        if first.properties != second.properties:
            return False
        expected = {(each.slot, self.pairs.get(each.part), each.port) for each in first.sources}
        return expected == {(each.slot, each.part + self.first_new, each.port) for each in second.sources}

    def _facts(self) -> dict[str, list[Row]]:
        compared = [part for part in range(len(self.parts)) if part not in self.partners]
        compared += [part for pair in self.pairs.items() if not self._is_identical(*pair) for part in pair]
        facts: dict[str, list[Row]] = defaultdict(list)
        texts, named = Numbers(), set(compared)
        for id in compared:
            part, offset = self.parts[id], self._offset(id)
            facts["compared_part"].append((id,))
            facts["part_source"] += [(id, each.slot, each.part + offset, each.port) for each in part.sources]
            named.update(each.part + offset for each in part.sources)
            if id in self.partners:
                facts["part_property"] += [(id, name, texts[text]) for name, text in part.properties.items()]
                facts["unread_property"] += [(id, name) for name in part.unread]
            elif part.outer is not None:
                facts["part_within"].append((id, part.outer + offset))
        facts["part_pair"] = [(old, new) for old, new in self.pairs.items() if old in named or new in named]
        return facts

    def changes(self, session: Session) -> list[Change]:
        """Ask the rules which differences count."""
        facts = self._facts()
        if not facts["compared_part"]:
            return []
        rows = session.reasoner.assuming(**facts).read(*reads.CHANGES)
        differences: dict[int, dict[Hashable, Difference]] = defaultdict(dict)
        for relation, describe in (("changed_property", self._of_property), ("rewired_slot", self._of_slot)):
            for part, name in sorted(rows[relation], key=lambda row: (row[1] != OPERATOR, row[1])):
                old = min(part, self.partners[part])
                differences[old][relation, name] = describe(old, self.pairs[old], name)
        changes = [(old, self._changed(old, list(each.values()))) for old, each in differences.items()]
        changes += [(row.part, self._added_or_removed(row.part)) for row in rows["added_or_removed"]]
        return self._once_per_function(sorted(changes, key=lambda each: each[0] - self._offset(each[0])))

    def _changed(self, old: int, differences: Sequence[Difference]) -> Change:
        first, second = self.parts[old], self.parts[self.pairs[old]]
        return Change(Action.CHANGED, first.kind, first.name, second.name, first.op, differences)

    def _of_property(self, old: int, new: int, name: str) -> Difference:
        return Difference(_short(name), self.parts[old].text_of(name), self.parts[new].text_of(name))

    def _of_slot(self, old: int, new: int, slot: str) -> Difference:
        def read_by(part: int) -> str | None:
            return ", ".join(each.name for each in self.parts[part].sources if each.slot == slot) or None

        before, after = read_by(old), read_by(new)
        return Difference(slot, before, f"another {after}" if before == after else after)

    def _added_or_removed(self, id: int) -> Change:
        part = self.parts[id]
        about = {
            "position": part.text_of(POSITION),
            "type": part.text_of(TYPE),
            "reads": ", ".join(each.name for each in part.sources if each.carries_data),
            "read by": ", ".join(self._readers[id]),
        }
        if id < self.first_new:
            differences = [Difference(what, text, None) for what, text in about.items() if text]
            return Change(Action.REMOVED, part.kind, part.name, None, part.op, differences)
        differences = [Difference(what, None, text) for what, text in about.items() if text]
        return Change(Action.ADDED, part.kind, None, part.name, part.op, differences)

    @cached_property
    def _readers(self) -> dict[int, dict[str, None]]:
        """The names of the parts that read each part."""
        readers: dict[int, dict[str, None]] = defaultdict(dict)
        for id, part in enumerate(self.parts):
            for source in part.sources:
                if source.carries_data:
                    readers[source.part + self._offset(id)][part.name] = None
        return readers

    def _once_per_function(self, changes: Iterable[tuple[int, Change]]) -> list[Change]:
        """Join the copies of a change that the calls of one function show."""
        joined: dict[Hashable, Change] = {}
        for id, change in changes:
            key: Hashable = id
            if (definition := self.parts[id].definition) is not None:
                # Each call has its own names, so only the properties can be told apart by their texts.
                sides = [self.parts[each] for each in (id, self.partners.get(id, id))]
                key = (
                    change.action,
                    definition,
                    *(each.what for each in change.differences),
                    *(frozenset(side.properties.items()) for side in sides),
                )
            first = joined.get(key)
            joined[key] = change if first is None else replace(first, calls=first.calls + 1)
        return list(joined.values())

    def retyped(self) -> list[Change]:
        """List the pairs whose inferred types contradict each other, or whose layouts differ."""
        changes = []
        for old, new in self.pairs.items():
            first, second = self.parts[old], self.parts[new]
            if first.types == second.types and first.layout == second.layout:
                continue
            differences = []
            declared = {part.properties[TYPE] for part in (first, second) if TYPE in part.properties}
            if len(declared) < 2:  # two declared types are a change, and are listed as one
                for port in sorted(first.types.keys() & second.types.keys()):
                    if _contradict(first.types[port], second.types[port]):
                        texts = type_text(first.types[port]), type_text(second.types[port])
                        differences.append(Difference(f"type of output {port}" if port else "type", *texts))
            for name in sorted(first.layout.keys() | second.layout.keys()):
                if first.layout.get(name) != second.layout.get(name):
                    differences.append(Difference(name, first.layout.get(name), second.layout.get(name)))
            if differences:
                changes.append((old, self._changed(old, differences)))
        return self._once_per_function(changes)

    def uncompared(self) -> Iterator[Uncompared]:
        """Yield the properties that cannot be read. Those in a function count once."""
        seen = set()
        for old, new in self.pairs.items():
            first, second = self.parts[old], self.parts[new]
            for name in dict.fromkeys((*first.unread, *second.unread)):
                key = old if first.definition is None else first.definition, name
                if key not in seen:
                    seen.add(key)
                    side = "old" if name not in second.unread else "both" if name in first.unread else "new"
                    yield Uncompared(first.kind, first.name, second.name, _short(name), side)

    def renamed(self) -> Iterator[Difference]:
        """Yield the inputs and outputs whose names only one model has."""
        for old, new in self.pairs.items():
            first, second = self.parts[old], self.parts[new]
            is_end = first.kind in (Kind.INPUT, Kind.OUTPUT) and NAME in first.shown
            if is_end and NAME not in first.properties and NAME not in second.properties:
                yield Difference(first.kind, first.name, second.name)


def _short(name: str) -> str:
    return _SHORT_NAMES.get(name, name)


def _contradict(old: ValueType, new: ValueType) -> bool:
    """Say whether two types differ in what is known of both. A named or an unknown size fits any other."""
    if old.dtype and new.dtype and (old.containers, old.dtype) != (new.containers, new.dtype):
        return True
    if old.shape is None or new.shape is None:
        return False
    if len(old.shape) != len(new.shape):
        return True
    dims = zip(old.shape, new.shape, strict=True)
    return any(
        isinstance(first, int) and isinstance(second, int) and first != second for first, second in dims
    )
