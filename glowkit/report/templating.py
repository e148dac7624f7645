"""Static pages from templates. Each extends `page.html`, so that they all look alike."""

from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup


def render(package: str, template: str, **values: Any) -> str:
    """`template` lies in the package's `templates` folder. In HTML, every value is escaped."""
    return _environment(package).get_template(template).render(values)


@cache
def _environment(package: str) -> jinja2.Environment:
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (package, __package__)])
    environment = jinja2.Environment(
        loader=loader,
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(number="{:,.0f}".format, percent=_percent, duration=_duration)
    # For styles and scripts, whose braces an `include` would take for a template's.
    environment.globals["verbatim"] = lambda name: Markup(loader.get_source(environment, name)[0])
    return environment


def _percent(share: float) -> str:
    return f"{share * 100:.3g}%" if share >= 0.001 or not share else "<0.1%"


def _duration(seconds: float) -> str:
    if seconds >= 2 * 3600:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.1f} min" if seconds >= 120 else f"{seconds:.1f} s"
