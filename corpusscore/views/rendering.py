"""The HTML templates. Every value that goes into one is escaped."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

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
    environment = _environment()
    assert environment.loader
    return "\n".join(environment.loader.get_source(environment, name)[0] for name in names)


def _with_code(message: str) -> Markup:
    """A message, with its `commands` set as code."""
    parts = re.split("`([^`]+)`", message)
    return Markup().join(
        Markup("<code>%s</code>") % part if at % 2 else part for at, part in enumerate(parts)
    )


def _with_line_links(message: str) -> Markup:
    """A finding, with each line or range of lines that it names as a link for the page's script."""
    pieces, done = [], 0
    for named in _NAMED_LINES.finditer(message):
        for each in _RANGE.finditer(message, *named.span()):
            link = Markup('<a href="#pairs" data-lines="%s">%s</a>') % (
                " to ".join(filter(None, each.groups())),
                each[0],
            )
            pieces += [_with_code(message[done : each.start()]), link]
            done = each.end()
    return Markup().join([*pieces, _with_code(message[done:])])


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
