import click


@click.command()
def schema() -> None:
    """Print the JSON Schema of scenarios, for an editor."""
    import json

    from gate.config.schema import scenario_schema

    click.echo(json.dumps(scenario_schema(), indent=2))
