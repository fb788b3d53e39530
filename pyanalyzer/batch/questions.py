"""Answer a goal from the models themselves: those of a folder, or those of a run that lacks what it needs."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pyanalyzer.batch.folder import column_name, storable
from pyanalyzer.batch.request import stored_columns, table_formats
from pyanalyzer.batch.sources import ModelSource, RuleSources, models_at, refuse_output
from pyanalyzer.batch.spelling import ModelSpelling, SpellingCheck, spelling_in
from pyanalyzer.batch.visits import Question, Visitor
from pyanalyzer.core.queries import doubt_about, warn_of_doubt
from pyanalyzer.core.reasoner import Answer, Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.datalog.goals import GOAL, with_goal
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.syntax import BYTES, NOWHERE, NUMBER, SYMBOL, Column, Directive, Relation, Rows
from pyanalyzer.errors import InputError
from pyanalyzer.util.messages import counted

StoredColumns = Mapping[str, Mapping[str, str]]
"""For some of a run's data sets, the name and the stored type of each column."""
_KIND_OF_STORED_COLUMN = {
    ("node", SYMBOL): NODE,
    ("root", SYMBOL): NODE,
    ("value", SYMBOL): VALUE,
    ("bytes", NUMBER): BYTES,
    ("offset", NUMBER): BYTES,
}
"""A run stores only text and numbers. Columns with these names get the kinds by which relations join."""


class ParsedGoal(NamedTuple):
    """A goal, checked against the rules of the first format that has all its relations."""

    text: str
    operators: str
    program: Program
    relation: Relation
    stored: StoredColumns
    """The relations whose rows come from a run, and not from the rules."""


class _ModelAnswer(NamedTuple):
    rows: Rows
    doubt: str
    spelling: ModelSpelling


def parse_goal(text: str, rules: RuleSources, stored: StoredColumns) -> ParsedGoal:
    """Check a goal before any model is read. Raises InputError if the rules of no format accept it."""
    errors = []
    for operators in table_formats():
        try:
            program, relation = with_goal(_with_stored(rules.program(operators), stored), text)
        except InputError as error:
            errors.append(error)
        else:
            return ParsedGoal(text, operators, program, relation, stored)
    raise errors[0]


def with_model_column(relation: Relation) -> Relation:
    """Return the relation that shows the rows of many models."""
    columns = [each._replace(name=column_name(each.name)) for each in relation.columns]
    return Relation(relation.name, (Column("model", SYMBOL, SYMBOL), *columns))


def ask_folder(
    goal: str, path: Path, rules: RuleSources, visitor: Visitor, output: Path | None
) -> Iterator[Answer]:
    """Answer a goal on the models of a folder or a glob. `output` is where the caller will write the rows."""
    parsed = parse_goal(goal, rules, stored={})
    config = visitor.config
    models = models_at([path], config, rules)
    config.warn_of_unused([model.name for model in models])
    if output:
        refuse_output(output, [model.path for model in models], [*config.files(), *rules.files()])
    return ask_models(parsed, models, visitor)


def ask_models(
    goal: ParsedGoal,
    models: Sequence[ModelSource],
    visitor: Visitor,
    stored_rows: Callable[[str, str], Rows] = lambda model, relation: (),
) -> Iterator[Answer]:
    """Yield an empty answer with the columns, and then the rows of each model. The notes come as warnings."""
    names = goal.program.uses[GOAL] if goal.relation.name == GOAL else [goal.relation.name]
    declarations = [goal.program.relations[name] for name in names]

    def question_for(model: ModelSource) -> Question:
        rows = {name: stored_rows(model.name, name) for name in goal.stored}
        return partial(_answer, goal.text, declarations, goal.stored, rows)

    shown = with_model_column(goal.relation)
    yield Answer(shown, ())
    spelling, doubts = SpellingCheck(), {}
    for model, answer in visitor.results(models, question_for):
        spelling.add(answer.spelling)
        if answer.doubt:
            doubts[model.name] = answer.doubt
        name = storable(model.name)
        yield Answer(shown, [(name, *row) for row in answer.rows])
    for each in spelling.misspellings():
        warnings.warn(str(each), stacklevel=2)
    warn_of_doubts(doubts)


def warn_of_doubts(doubts: Mapping[str, str]) -> None:
    """Warn once of all the models whose rows rest on something unknown, with the cause for the first."""
    if doubts:
        model, cause = next(iter(doubts.items()))
        others = f" and {counted(len(doubts) - 1, 'more model')}" if len(doubts) > 1 else ""
        warn_of_doubt(cause, f" for {model}{others}")


def _answer(
    goal: str,
    declarations: Sequence[Relation],
    stored: StoredColumns,
    rows: Mapping[str, Rows],
    reasoner: Reasoner,
) -> _ModelAnswer:
    """Answer a goal on one model. This runs in a worker."""
    if stored:
        program = _with_stored(reasoner.program, stored)
        given = dict(reasoner.given)
        for name in stored:
            relation = program.relation(name)
            given[relation.name] = [reasoner.with_ids(row, relation) for row in rows[name]]
        reasoner = replace(reasoner, program=program, given=given)
    # A relation that only another format has is empty here, as it is in a run.
    if foreign := [each for each in declarations if each.name not in reasoner.program.relations]:
        reasoner = replace(reasoner, program=reasoner.program.extended(foreign, ()))
    program, relation = with_goal(reasoner.program, goal)
    spelling = spelling_in(replace(reasoner, program=program), [relation.name])
    return _ModelAnswer(reasoner.ask(goal).rows, doubt_about(reasoner, goal), spelling)


def _with_stored(program: Program, stored: StoredColumns) -> Program:
    """Make inputs of the relations that a run holds, and declare those that the rules do not know."""
    if not stored:
        return program
    relations, aliases = dict(program.relations), dict(program.aliases)
    inputs = []
    for name, types in stored.items():
        # Other columns mean that the run holds a user's relation, which only shares the name.
        if name in relations and dict(stored_columns(relations[name])) != types:
            aliases[name] = f"#stored {name}"
        internal = aliases.get(name, name)
        kinds = {column: _KIND_OF_STORED_COLUMN.get((column, type), type) for column, type in types.items()}
        relations.setdefault(internal, Relation(internal, tuple(Column(c, k, k) for c, k in kinds.items())))
        inputs.append(internal)
    return replace(
        program,
        relations=relations,
        aliases=aliases,
        rules=[rule for rule in program.rules if rule.head.relation not in inputs],
        directives=[*program.directives, *(Directive("input", name, {}, NOWHERE) for name in inputs)],
    )
