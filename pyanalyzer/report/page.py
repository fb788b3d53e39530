"""One HTML file with its style, script and data inside."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyanalyzer.errors import InputError
from pyanalyzer.util.arguments import checked
from pyanalyzer.util.files import PathLike, new_file, read_text, refuse_to_replace
from pyanalyzer.util.messages import counted, printable, size_text

if TYPE_CHECKING:
    from jinja2 import Environment

_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPT_PARTS = ("data", "words", "drawing", "panels", "moving", "controls")
"""The files in templates/map/, each of which builds on those before it."""
MOST_ROWS = 2000
"""How many rows a table on a page shows."""


@dataclass(frozen=True, repr=False)
class Page:
    """A finished page, which works offline."""

    html: str
    protected: Sequence[Path] = ()
    """The inputs that it was made from, which `save` refuses to replace."""

    def __repr__(self) -> str:
        return f"<pyanalyzer page: {size_text(len(self.html))} of HTML>"

    def framed(self) -> str:
        """Return the page as a frame. Neither its style nor its script can reach the page around it."""
        size = "width: 100%; height: 640px; border: 0"
        # Without a base of its own, a link within the page would load the notebook into the frame.
        html = self.html.replace("<head>", '<head><base href="about:srcdoc">', 1)
        return f'<iframe sandbox="allow-scripts" style="{size}" srcdoc="{escape(html)}"></iframe>'

    def _repr_html_(self) -> str:
        return self.framed()

    @checked(InputError)
    def save(self, path: PathLike) -> None:
        """Write the page to an .html file, all at once."""
        refuse_page_name(Path(path))
        refuse_to_replace(Path(path), self.protected)
        with new_file(Path(path)) as scratch:
            scratch.write_text(self.html, encoding="utf-8", errors="backslashreplace")


def refuse_page_name(path: Path) -> None:
    """Refuse a name that is not that of a page.

    `--html` takes a value, so a forgotten one would otherwise write the page over the next model.
    """
    if path.suffix.lower() not in (".html", ".htm") and not path.is_char_device() and not path.is_fifo():
        raise InputError(f"a page is saved as .html, not as {path}")


def rendered(template: str, **content: Any) -> str:
    """Render one of the templates in templates/.

    A page extends base.html, which needs a `title`, and the `made_with` of report/made_with.py.
    """
    return _environment().get_template(template).render(content)


def rendered_section(template: Path, **content: Any) -> str:
    """Render a template of an analysis, as HTML that another template takes in without escaping it."""
    from markupsafe import Markup

    return Markup(_environment().from_string(read_text(template)).render(content))


def _exact_size(size: int) -> str:
    """Give a number of bytes in full, and a large one in round units too."""
    exact, rounded = counted(size, "byte"), size_text(size)
    return exact if exact == rounded else f"{exact} ({rounded})"


@cache
def _environment() -> Environment:
    """Set Jinja up so that every value from a model is escaped, and shows no control characters."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined
    from markupsafe import Markup

    def shown(value: object) -> object:
        return value if isinstance(value, Markup) else printable(value)

    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = "\n".join(read_text(_TEMPLATES / "map" / f"{name}.js") for name in _SCRIPT_PARTS)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "counted": counted,
        "size": size_text,
        "exact_size": _exact_size,
        "number": "{:,}".format,
    }
    environment.globals |= {
        "style": Markup(read_text(_TEMPLATES / "style.css")),
        "script": Markup(script),
        "script_digest": Markup(b64encode(sha256(script.encode()).digest()).decode()),
        "most_rows": MOST_ROWS,
    }
    return environment
