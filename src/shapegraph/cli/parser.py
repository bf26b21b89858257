"""The command line."""

from argparse import SUPPRESS, Action, ArgumentParser
from typing import NoReturn

from shapegraph.cli.commands import COMMANDS
from shapegraph.text import printable


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {printable(message)} (see {self.prog} --help)\n")


class _Version(Action):
    """Unlike argparse's own, it looks the version up only when asked, which keeps start-up quick."""

    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> NoReturn:
        from importlib.metadata import version

        print(f"shapegraph {version('shapegraph')}")
        parser.exit()


def create_parser() -> ArgumentParser:
    parser = _Parser(
        prog="shapegraph", description="Classify, segment and search 3D shapes with graph neural networks."
    )
    parser.add_argument(
        "--version", action=_Version, nargs=0, default=SUPPRESS, help="show the version and exit"
    )
    commands = parser.add_subparsers(dest="command", required=True, title="commands", metavar="COMMAND")
    for name, command in COMMANDS.items():
        description = f"{command.SUMMARY[0].upper()}{command.SUMMARY[1:]}."
        command.add_options(commands.add_parser(name, help=command.SUMMARY, description=description))
    return parser
