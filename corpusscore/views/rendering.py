"""The HTML templates. Every value that goes into one is escaped."""

import re
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from corpusscore.views.shading import END_MARK, LEGENDS, css_colour

_NUMBER = r"\d{1,3}(?:,\d{3})+|\d+"
_RANGE = re.compile(rf"({_NUMBER})(?: to (?:({_NUMBER})|the end \(({_NUMBER})\)))?")
_NAMED_LINES = re.compile(
    rf"(?<![-\w])(?:[Ll]ines?|[Pp]air) {_RANGE.pattern}(?:(?:,| and) {_RANGE.pattern})*"
)


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def source_of(*names: str) -> str:
    """Style sheets or scripts as they stand, end to end."""
    return "\n".join((files("corpusscore.views") / "templates" / name).read_text("utf-8") for name in names)


def _with_code(message: str) -> Markup:
    """A message, with its `commands` set as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", escape(message)))


def _with_line_links(message: str) -> Markup:
    """The same, with each line or range of lines that it names as a link for the page's script."""

    def link(lines: re.Match[str]) -> str:
        return f'<a href="#pairs" data-lines="{" to ".join(filter(None, lines.groups()))}">{lines[0]}</a>'

    return Markup(_NAMED_LINES.sub(lambda named: _RANGE.sub(link, named[0]), _with_code(message)))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("corpusscore.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["thousands"] = "{:,}".format
    environment.filters["with_code"] = _with_code
    environment.filters["with_line_links"] = _with_line_links
    environment.globals.update(css_colour=css_colour, END_MARK=END_MARK, LEGENDS=LEGENDS)
    return environment
