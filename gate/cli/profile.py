"""`playgate profile`: list, show and import network profiles."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from gate.cli.common import json_option
from gate.cli.tables import print_table
from gate.model.errors import InputError


@contextmanager
def _bad_input() -> Iterator[None]:
    from netem import ProfileError

    try:
        yield
    except ProfileError as error:
        raise InputError(str(error)) from None


def _plain(text: str) -> str:
    """One line with no control character: a profile file may be somebody else's."""
    return "".join(char if char.isprintable() else "?" for char in " ".join(text.split()))


def _describe(spec: str, *, uplink: bool = True, datagrams: bool = True) -> dict[str, Any]:
    from dataclasses import asdict

    from netem import load_profile
    from netem.link import DIRECTIONS
    from netem.measure import measure_datagrams, measure_stream

    with _bad_input():
        loaded = load_profile(spec)
    parts = [
        {key: text for key, text in part.items() if key != "traces"} for part in loaded.to_dict()["parts"]
    ]
    result: dict[str, Any] = {"name": loaded.name, "parts": parts}
    for direction in DIRECTIONS if uplink else DIRECTIONS[:1]:
        figures = asdict(measure_stream(loaded, direction))
        if datagrams:
            figures["datagrams"] = asdict(measure_datagrams(loaded, direction))
        result[direction] = figures
    return result


def _rate(bps: float | None) -> str:
    if bps is None:
        return "unlimited"
    return f"{bps / 1e6:,.1f} Mbit/s" if bps >= 1e6 else f"{bps / 1e3:.3g} kbit/s"


@click.group()
def profile() -> None:
    """List, measure and import network profiles."""


@profile.command("list")
@json_option
def list_profiles(as_json: bool) -> None:
    """List the named profiles, with what each does on the way to the caller."""
    from netem import profile_names

    rows = []
    for name in profile_names():
        result = _describe(name, uplink=as_json, datagrams=False)
        if as_json:
            click.echo(json.dumps(result))
        down = result["down"]
        delays = [f"{down['delay_ms'][rank]:.0f}" for rank in ("p50", "p95")]
        stalls = f"{down['stalls_per_minute']:.1f}"
        rows.append([name, *delays, stalls, _rate(down["rate_bps"]), result["parts"][0]["description"]])
    if not as_json:
        print_table(["Name", "Median ms", "95% ms", "Stalls/min", "Rate", ""], rows, right=range(1, 5))
        click.echo("\nOne way, from the agent to the caller. Names combine, as in brazil+4g.")


def _column(figures: dict[str, Any]) -> dict[str, str]:
    from netem.measure import GAP_MS, SPACING_MS

    names = {"min": "least", "p50": "median", "mean": "mean", "p95": "95%", "p99": "99%", "max": "most"}
    stall_ms, datagrams = figures["mean_stall_ms"], figures["datagrams"]
    return {
        **{f"Delay, {name}": f"{figures['delay_ms'][key]:,.0f} ms" for key, name in names.items()},
        "Stalls a minute": f"{figures['stalls_per_minute']:.1f}",
        "Mean stall": f"{stall_ms:,.0f} ms" if stall_ms else "-",
        f"Gaps of {GAP_MS:.0f} ms or more a minute": f"{figures['gaps_per_minute']:.1f}",
        "Sustained rate": _rate(figures["rate_bps"]),
        "Measured with a stream of": _rate(figures["message_bytes"] * 8000 / SPACING_MS),
        "Datagrams lost": f"{datagrams['loss_rate']:.2%}",
        "Mean run of losses": f"{datagrams['mean_loss_burst']:.1f}" if datagrams["mean_loss_burst"] else "-",
    }


@profile.command()
@click.argument("spec", metavar="PROFILE", nargs=-1, required=True)
@json_option
def show(spec: tuple[str, ...], as_json: bool) -> None:
    """Measure what a profile does, by sending traffic through it on a virtual clock.

    PROFILE is a name, a file, a netem string, or several of these joined by '+'.
    """
    from textwrap import fill

    result = _describe(" ".join(spec))
    if as_json:
        click.echo(json.dumps(result))
        return
    click.echo(_plain(result["name"]))
    for part in result["parts"]:
        click.echo()
        for key in ("description", "both", "down", "up", "source", "chosen"):
            if part.get(key):
                line = f"{key + ':':13}{_plain(part[key])}"
                click.echo(
                    fill(
                        line, 100, subsequent_indent=" " * 13, break_long_words=False, break_on_hyphens=False
                    )
                )
    click.echo()
    down, up = _column(result["down"]), _column(result["up"])
    rows = [[name, down[name], up[name]] for name in down]
    print_table(["", "To the caller", "To the agent"], rows, right=(1, 2))


@profile.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The profile file to write.")
@click.option("--up", type=click.Path(path_type=Path), help="A mahimahi trace of the uplink.")
@click.option(
    "--interval", metavar="TIME", help="The time between pings, such as 20ms, if the file does not say."
)
@click.option("--stream", type=int, metavar="N", help="Which RTP stream of a capture to take.")
@click.option("--force", is_flag=True, help="Replace the file at --out.")
@json_option
def import_profile(
    file: Path,
    out: Path,
    up: Path | None,
    interval: str | None,
    stream: int | None,
    force: bool,
    as_json: bool,
) -> None:
    """Make a profile from a recording of a real network.

    FILE is a mahimahi trace, the output of ping, a pcap or pcapng capture of RTP, a browser's HAR, or a
    playgate run. The profile holds times and counts only.
    """
    import shlex

    from netem import profile_names
    from netem.importers import import_recording
    from netem.words import Words

    with _bad_input():
        interval_ms = None if interval is None else Words([interval.lower()], "--interval").time_ms()
        if interval_ms == 0:
            raise InputError("'--interval' must be above 0.")
        imported = import_recording(file, up=up, interval_ms=interval_ms, stream=stream)
    inputs = [path for path in (file, file / "timeline.jsonl", up) if path and os.path.isfile(path)]
    if os.path.isfile(out) and any(map(out.samefile, inputs)):
        raise InputError(f"{out} is the recording itself. Give --out another name.")
    if os.path.isfile(out) and not force:
        raise InputError(f"{out} exists. Give --out another name, or replace it with --force.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(imported.to_yaml(), encoding="utf-8")
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}.") from None
    for warning in imported.warnings:
        click.echo(f"Warning: {warning}", err=True)
    if as_json:
        summary = {
            "profile": str(out),
            "kind": imported.kind,
            **imported.figures,
            "warnings": imported.warnings,
        }
        click.echo(json.dumps(summary))
        return
    # A bundled name would win over a file of that name.
    usage = f"./{out}" if str(out).lower() in profile_names() else str(out)
    click.echo(f"{imported.content['description']}: {imported.summary}\n{imported.content['chosen']}")
    click.echo(f"Wrote {out}. Use it with --profile {shlex.quote(usage)}")
