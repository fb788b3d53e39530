"""Compile the patterns of a batch run or an audit, and say what their matches depend on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from pyanalyzer.analyses.patterns import library
from pyanalyzer.core.format import FormatRegistry
from pyanalyzer.core.rulebook import home_of, providers_of, search_program
from pyanalyzer.datalog.program import Program
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import PathLike, read_bytes

if TYPE_CHECKING:
    from pyanalyzer.analyses.patterns.compiler import Compiled


@dataclass(frozen=True)
class BatchPatternRules:
    """The rules of one format, with the patterns of that format compiled into them."""

    program: Program
    operators: str
    files: tuple[Path, ...] = ()
    sources: tuple[str | Path, ...] = ()
    """The same patterns as `match` and `rewrite` take them. One that the user named keeps its name."""
    spellings: tuple[Compiled, ...] = ()
    choice_program: bytes = b""
    """The answer-set program that chooses among overlapping matches."""
    case_relations: tuple[str, ...] = ()
    """The relations by which patterns choose and bind their replacements."""

    @cached_property
    def uses(self) -> dict[str, list[str]]:
        """For each relation that the matcher or the rewriter gives, the relations that it is made from."""
        found = ["candidate", *(each.relation for each in self.spellings)]
        given = [name for name, provider in providers_of(self.operators).items() if provider == "matcher"]
        # The compiled rules read constant_fits, which comes from the patterns' constants alone.
        uses = {name: [] if name == "constant_fits" else found for name in given}
        for name, provider in providers_of(self.operators).items():
            if provider == "rewriter":
                uses[name] = list(self.case_relations)
        return uses

    @cached_property
    def digests(self) -> dict[str, str]:
        """Digests of what compiled rules do not show: constants, replacements, and the choice of matches."""
        contents: dict[str, list[object]] = defaultdict(list)
        if self.files:
            contents[library.CHOICE].append(self.choice_program)
        for spelling in self.spellings:
            content = contents[spelling.pattern.name]
            for constant in spelling.constants.values():
                if tensor := constant.tensor:
                    content.append((tensor.dtype, tensor.shape, tensor.read()))
            content += [replacement.text for replacement in spelling.pattern.replacements]
        return {name: sha256(repr(content).encode()).hexdigest()[:32] for name, content in contents.items()}


class BatchPatternCompiler:
    """Turns the `--pattern` arguments of a run into rules."""

    candidates = "candidate"
    reads_beside: Sequence[str] = ("operands", "is_constant", "legal_match", "candidate", "value_shape")

    def checked_source(self, source: PathLike, formats: FormatRegistry, rules: Sequence[str]) -> str:
        """Make a path absolute, and keep a name from the library. Raises InputError if it is neither."""
        if source != library.ALL and Path(source).exists():
            source = Path(source).absolute()
        library.files_of(str(source), formats, formats.default.name, rules)
        return str(source)

    def compile(
        self,
        program: Program,
        sources: Sequence[str],
        formats: FormatRegistry,
        operators: str,
        rules: Sequence[str],
    ) -> BatchPatternRules:
        """Add to `program` those of the patterns that are of the format `operators`."""
        files: list[Path] = []
        names = [source for source in sources if source in library.library_of(operators, rules)]
        for source in sources:
            with suppress(InputError):  # it is in the library of another format
                named = library.files_of(source, formats, operators, rules)
                files += [path for path in named if formats.format_of(path) is formats.named(operators)]
        if not files:
            return BatchPatternRules(program, operators)

        from pyanalyzer.analyses.patterns.compiler import Strictness, compiled
        from pyanalyzer.analyses.patterns.reader import read_patterns

        compilation = compiled(
            program, read_patterns([*files, *names], formats, operators, rules), Strictness()
        )
        choice_program = read_bytes(search_program(home_of(rules), library.CHOICE))
        return BatchPatternRules(
            compilation.program,
            operators,
            files=tuple(files),
            sources=(*files, *names),
            spellings=tuple(compilation.spellings),
            choice_program=choice_program,
            case_relations=tuple(name for names in compilation.cases.values() for name in names),
        )
