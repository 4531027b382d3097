"""`ifscale explore`."""

import click

from ifscale.cli.options import Command, debug_option
from ifscale.cli.terminal import say


@click.command(cls=Command)
@click.argument("folder", metavar="DIR")
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    default=0,
    metavar="N",
    help="Default: any that is free.",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--input", metavar="PATH", multiple=True, help="Where the input has moved to.")
@debug_option
def explore(folder: str, port: int, no_browser: bool, input: tuple[str, ...]) -> None:
    """Browse the findings and people of the audit in DIR, and try other ideas of similar."""
    import threading
    import webbrowser

    from ifscale.explorer.server import Server
    from ifscale.explorer.state import Explorer
    from ifscale.runtime.abort import on_abort

    explorer = Explorer(folder, input)
    server = Server(explorer, port)

    def stop() -> None:
        explorer.recording.acquire()  # a verdict that is being written gets to the disk first
        say("The explorer has stopped. Every verdict that it confirmed is saved.")

    with on_abort(stop):
        click.echo(server.address)
        say("Open that address on this machine. It shows personal data, so do not pass it on.")
        say("Press Ctrl-C to stop.")
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[server.ticket], daemon=True).start()
        server.run()
