"""Write a graph's model or its facts, without replacing any file that it was read from."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from pyanalyzer.analyses.verify.options import Verification, VerifyOptions
from pyanalyzer.errors import InputError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.formats.tables.folder import write_folder
from pyanalyzer.operations.state import GraphState
from pyanalyzer.util.files import is_same_entry, refuse_to_replace


def save(state: GraphState, path: Path) -> list[str]:
    """Write the model in its own format, and return what the user should be told about the file."""
    refuse_to_save(state, path)
    notes = state.model.save(path)
    if state.plan_note:
        return [state.plan_note, *notes]
    return notes


def save_facts(state: GraphState, folder: Path) -> None:
    """Write the model as a fact folder, with the shapes as they are inferred now."""
    if folder.is_dir():
        _refuse_to_replace_inputs(state, folder)
    write_folder(state.model, folder, state.session.lenient.exported_rows)


def verify_and_save(state: GraphState, options: VerifyOptions, path: Path | None) -> Verification:
    """Write the model to a scratch file, verify that file, and then move it to `path` if there is one."""
    from pyanalyzer.analyses.verify.verifier import Verifier

    if not state.history:
        raise InputError("this graph was not made by prune() or rewrite(), so it has no original")
    if path:
        refuse_to_save(state, path, options.files())
    verifier = Verifier(
        runtime=state.session.format.runtime(state.source.model),
        original=state.source.model,
        history=state.history,
        edited=state.model,
        settings=state.settings,
        options=options,
    )
    return verifier.verify(path)


def refuse_to_save(state: GraphState, path: Path, other_inputs: Iterable[Path] = ()) -> None:
    """Refuse a path for the model that is an input, or whose suffix is that of another format."""
    _refuse_to_replace_inputs(state, path, other_inputs)
    state.model.refuse_name(path, FORMATS.suffixes_except(state.model.format_name))


def _refuse_to_replace_inputs(state: GraphState, path: Path, other_inputs: Iterable[Path] = ()) -> None:
    """Refuse a path that is an input. Only the very name that the model was loaded by may be written."""
    if not path.exists():
        return
    is_in_place = state.source.path is not None and is_same_entry(path, state.source.path)
    inputs = state.supporting_files() if is_in_place else state.files()
    refuse_to_replace(path, [*other_inputs, *inputs])
