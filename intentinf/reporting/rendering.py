"""Templates to one-file pages."""

import re
from base64 import b64encode
from pathlib import Path
from typing import Any

import jinja2

from intentinf.atomic import atomic
from intentinf.data.labels import counted
from intentinf.reporting.cards import percent, spoken


def write_page(template: str, path: Path, **context: Any) -> None:
    with atomic(path) as draft:
        draft.write_text(rendered(template, **context), encoding="utf-8")


def rendered(template: str, **context: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("intentinf.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.filters.update(
        base64=lambda content: b64encode(content).decode(),
        fixed=lambda value, spec=".3f": "–" if value is None else format(value, spec),
        points=lambda svg: re.search(rb'width="([\d.]+)pt"', svg)[1].decode(),  # type: ignore[index]
        counted=counted,
        percent=percent,
        spoken=spoken,
    )
    return environment.get_template(template).render(context)
