"""`playgate devices`: list the output devices."""

import click

from gate.cli.common import json_option
from gate.cli.tables import print_table


@click.command()
@json_option
def devices(as_json: bool) -> None:
    """List the output devices that --device can name."""
    import json
    from dataclasses import asdict

    from gate.model.errors import InputError
    from gate.model.wording import counted, printable
    from player.sound_card import DeviceError, output_devices

    try:
        found = output_devices()
    except DeviceError as error:
        raise InputError(printable(str(error))) from None
    if as_json:
        for device in found:
            click.echo(json.dumps(asdict(device)))
        return
    rows = []
    for device in found:
        facts = f"{device.host_api}, {counted(device.channels, 'channel')}, {device.rate} Hz"
        rows.append([str(device.number), device.name, facts, "(default)" if device.default else ""])
    print_table([""] * 4, rows, right=[0])
