import click

from gate.cli.common import json_option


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
    width = max(len(printable(device.name)) for device in found)
    for device in found:
        facts = f"{device.host_api}, {counted(device.channels, 'channel')}, {device.rate} Hz"
        row = f"{device.number:>3}  {printable(device.name):<{width}}  {printable(facts)}"
        click.echo(json.dumps(asdict(device)) if as_json else row + ("  (default)" if device.default else ""))
