"""All text that a model reads."""

from functools import cache

import jinja2


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("prompts", "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )


def render(template: str, /, **values: object) -> str:
    """`prompts/<template>.md`, filled in. A missing value raises."""
    return _templates().get_template(f"{template}.md").render(values).strip()


def passage(template: str, name: str, /, **values: object) -> str:
    """One macro of a template that holds many short passages."""
    macro = getattr(_templates().get_template(f"{template}.md").module, name)
    return str(macro(**values)).strip()
