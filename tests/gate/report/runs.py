import base64
import contextlib
import json
import re
import zlib

from click.testing import CliRunner

from gate.cli import main
from gate.judge.verdict import Judgement
from gate.report.files import write_outputs
from gate.store.run import open_run

HOSTILE = (
    "</script><img src=x onerror=alert(1)><!-- \"'{{ 7*7 }} ]]> | [a](//x.invalid) `b` **c** @d #1 "
    "http://x.invalid \x1b[2J\n# é"
)


def judged(folder):
    return Judgement(open_run(folder))


def rebuilt(folder):
    with contextlib.closing(open_run(folder)) as run:
        assert write_outputs(Judgement(run)) is None
    return folder


def edit_header(folder, top=None, **settings):
    first, rest = (folder / "timeline.jsonl").read_text().split("\n", 1)
    header = json.loads(first) | (top or {})
    header["settings"] |= settings
    (folder / "timeline.jsonl").write_text(f"{json.dumps(header)}\n{rest}")


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def sign(folder, by="Listener", heard="Clear throughout.", *flags):
    return cli(
        "signoff",
        folder,
        "--by",
        by,
        "--from",
        "Lisbon",
        "--network",
        "4G",
        "--heard",
        heard,
        "--json",
        *flags,
    )


def page_of(folder):
    return (folder / "report.html").read_text("utf-8")


def block(folder, name):
    return zlib.decompress(base64.b64decode(re.search(f'id="data-{name}">([^<]*)', page_of(folder))[1]))
