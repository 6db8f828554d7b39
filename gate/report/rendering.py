"""Fills a template and streams it to a file, with its style and scripts inside and nothing else allowed."""

import base64
import hashlib
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from gate.model import wording
from gate.model.result import WHOSE, typical_wait_ms

_HERE = Path(__file__).parent


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # it would cost more than it saves in a template that is filled once
    )
    environment.filters |= {
        "clock": wording.clock,
        "span": lambda duration_ms: "\N{EN DASH}" if duration_ms is None else wording.span(duration_ms),
        "counted": wording.counted,
        "printable": wording.printable,
        "whose": WHOSE.__getitem__,
        "typical_wait": typical_wait_ms,
        "date": _date,
        "prose": _prose,
    }
    return environment


def _prose(message: str, capital: bool = True) -> Markup:
    """Set a message as a sentence, with its `names` as code. Everything in it is escaped."""
    parts = re.split(r"`([^`\n]{1,100})`", message[:1].upper() + message[1:] if capital else message)
    name = Markup("<code>{}</code>")
    return Markup().join(name.format(part) if index % 2 else part for index, part in enumerate(parts))


def _date(text: str) -> str:
    try:
        return f"{datetime.fromisoformat(text).astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    except (ValueError, OverflowError):
        return text


def _asset(name: str) -> str:
    return (_HERE / "assets" / name).read_text("utf-8")


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def render(template: str, path: Path, scripts: Sequence[str] = (), **values: Any) -> None:
    """Write a page from a template, with these assets as its one script."""
    style = _asset("page.css")
    script = "\n".join(['"use strict";', *map(_asset, scripts)])
    policy = (
        f"default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src {_source(style)}"
    )
    policy += f"; script-src {_source(script)}; require-trusted-types-for 'script'" if scripts else ""
    parts = (
        _environment()
        .get_template(template)
        .generate(policy=Markup(policy), style=Markup(style), script=Markup(script), **values)
    )
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        file.writelines(parts)
