import click

from gate.cli.common import json_option


@click.command()
@click.argument("run")
@click.option("--by", required=True, metavar="NAME", help="Who listened.")
@click.option("--from", "place", required=True, metavar="PLACE", help="Where they were.")
@click.option("--network", required=True, metavar="TEXT", help="The network that they were on.")
@click.option("--heard", required=True, metavar="TEXT", help="What they heard.")
@click.option("--reject", is_flag=True, help="Object to the run. That fails `report --require-signoff`.")
@json_option
def signoff(run: str, by: str, place: str, network: str, heard: str, reject: bool, as_json: bool) -> None:
    """Record who listened to a run, and what they heard.

    RUN is a run's folder, or `last`. The note is tied to the run's builds and to the hash of its recording.
    """
    from contextlib import closing

    import msgspec

    from gate.jobs.progress import Progress
    from gate.judge.verdict import Judgement
    from gate.report.index_link import linked_index
    from gate.report.rebuild import rewrite
    from gate.report.signoff import handover_obstacles, sign, standings
    from gate.store.files import REPORT
    from gate.store.run import open_run

    say = Progress().say
    with closing(open_run(run)) as opened:
        judgement = Judgement(opened)
        note = sign(judgement, by=by, place=place, network=network, heard=heard, reject=reject)
        done = "rejected" if reject else "signed off"
        say(f"{note.by} {done} {opened.dir} (recording {note.recording_sha256[:12]})")
        if problem := rewrite(judgement):
            say(f"warning: {problem}")
        if index := linked_index(opened.dir / REPORT):
            say(f"{index} will show this once you run `playgate report` on its runs again")
        if not reject and (obstacles := handover_obstacles(judgement, standings(judgement))):
            say(f"warning: the run is still not fit for handover: {'; '.join(obstacles)}")
    if as_json:
        click.echo(msgspec.json.encode(note).decode())
