"""The manual's commands run, its scenarios load and its links lead somewhere. Calls use the virtual clock."""

import asyncio
import contextlib
import re
import shlex
import shutil

import pytest
import yaml
from click.testing import CliRunner

import gate
from gate.cli import COMMANDS, main
from gate.config.overrides import Overrides
from gate.config.plan import make_plans
from gate.model.kinds import KINDS
from gate.model.result import Counters, Result
from gate.sound.files import read_audio
from netem import load_profile
from tests.harness import LINES, ROOT, talk

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PING = "".join(
    f"64 bytes from 127.0.0.1: icmp_seq={n} ttl=64 time={20 + n % 7}.0 ms\n" for n in range(1, 300)
)
# These serve for ever, or need a sound card or a browser. Their own tests run them; here they are only parsed.
PARSED_ONLY = re.compile(
    r"^playgate (agent|proxy|devices|listen|capacity)|--parallel|--device default|web-client"
)


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


def commands(page):
    text = (
        "\n".join(blocks(page, "sh"))
        .replace("\\\n", "")
        .replace(" && ", "\n")
        .replace("import FILE", "import ping.txt")
    )
    return [line for line in text.splitlines() if line.startswith("playgate ")]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gate.jobs.place.reference_agent", lambda plan: contextlib.nullcontext(""))
    monkeypatch.setattr(
        "gate.jobs.place._call", lambda plan, url, writer, *_: asyncio.to_thread(talk, plan, writer)
    )
    monkeypatch.setattr("gate.config.synthesis.synthesise", lambda *_: read_audio(LINES / "01.flac"))
    monkeypatch.setattr("gate.config.page.find_chromium", lambda *_: "chromium")
    assert CliRunner().invoke(main, ["init", "my-gate"]).exit_code == 0
    shutil.copytree(LINES, "lines")
    (tmp_path / "ping.txt").write_text(PING)
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_commands_run(project, page):
    if " last" in commands(page)[0]:
        assert gate.run().passed
    for line in commands(page):
        words = shlex.split(line, comments=True)[1:]
        if PARSED_ONLY.search(line):
            assert main.get_command(None, words[0]).make_context(words[0], words[1:])
            continue
        done = CliRunner().invoke(main, words, catch_exceptions=False)
        promised = {0} if "PASS" in line else {1} if "FAIL" in line else {0, 1}
        assert done.exit_code in promised, f"{line}\n{done.output}"


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")], ids=lambda page: page.name)
def test_scenarios_and_profiles_load(project, monkeypatch, page):
    for text in blocks(page, "yaml"):
        for name in re.findall(r"\$\{(\w+)\}", text):
            monkeypatch.setenv(name, "a-value")
        keys = yaml.safe_load(text)
        extra = "" if "format" in keys or "lines" in keys else "lines: [audio: lines/01.flac]\n"
        (path := project / "doc.yaml").write_text(
            re.sub(r"audio: \S+\.\w+", "audio: lines/01.flac", text) + extra
        )
        assert load_profile(str(path)).shapes if "format" in keys else make_plans(path, Overrides())


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda path: path.stem)
def test_examples_do_what_they_say(project, path):
    (plan,) = make_plans(path, Overrides())
    if plan.settings.transport != "browser":
        assert gate.run(path).verdict == ("fail" if path.stem == "clumps" else "pass")


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name}: {target}"
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text("utf-8")) if anchor else []
            slugs = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
            assert not anchor or anchor in slugs, f"{page.name}: {target}#{anchor}"


def test_every_command_kind_and_key_is_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    names = [*KINDS, *Counters.__struct_fields__, *Result.__struct_fields__]
    assert [name for name in names if f"`{name}`" not in manual] == []
    assert [name for name in COMMANDS if f"playgate {name}" not in manual] == []
