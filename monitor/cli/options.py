"""Options that several commands share, and the settings and database that they name.

An option whose value is called such as `source__url` overrides that setting, and the command never sees it.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property, wraps
from pathlib import Path
from typing import Any

import click
from sqlite_utils import Database

from monitor.config import Settings, load_settings, seconds
from monitor.config.evaluators import VERDICT
from monitor.errors import InputError, as_input_error
from monitor.events.timestamps import read_timestamp
from monitor.private_files import create_private

Command = Callable[..., None]

STDIO = Path("-")
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FILE_OR_STDIN = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
ANY_FILE = click.Path(dir_okay=False, path_type=Path)
FILE_OR_STDIO = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


def _pair(text: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.partition("="))
    if not (name and value):
        raise ValueError(f"{text!r} needs a name, = and a value")
    return name, value


def _parsed_by(parse: Callable[[str], object]) -> Callable[[str], object]:
    """A type of option. By itself, click would drop the message of a ValueError."""

    def text(given: str) -> object:
        try:
            return parse(given)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return text


def setting_option(flag: str, setting: str, meaning: str, **more: Any) -> Callable[[Command], Command]:
    """An option that overrides `setting`, and whose help says so."""
    return click.option(flag, setting.replace(".", "__"), help=f"{meaning}  [default: {setting}]", **more)


PAIR, DURATION = _parsed_by(_pair), _parsed_by(seconds)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
app_option = click.option("--app", help="Only this app.")
source_option = click.option(
    "--source", "source__url", metavar="S", help="kafka://HOST:PORT/TOPIC[,TOPIC], a file, or - for stdin."
)
listen_option = setting_option("--listen", "web.listen", "Where to serve HTTP.", metavar="HOST:PORT")
since_option = setting_option(
    "--since", "source.since", "Where to start at first.", metavar="7d|earliest|latest"
)
field_option = setting_option(
    "--field",
    "events.fields",
    "The column or path that holds a field, such as query=Frage.",
    metavar="FIELD=NAME",
    type=PAIR,
    multiple=True,
)


def llm_options(command: Command) -> Command:
    endpoint = click.option(
        "--endpoint",
        "evaluators__endpoint",
        metavar="URL",
        help="Send answers to this OpenAI-compatible LLM.",
    )
    model = setting_option("--model", "evaluators.model", "Its name.", metavar="M")
    return endpoint(model(command))


@dataclass
class Store:
    """A command's settings and database. Each loads at first use, so that bad usage is reported first."""

    config: Path | None
    flags: Mapping[str, Any]  # By the setting that each overrides.

    @property
    def path(self) -> Path | None:
        """The value of --db."""
        return self.flags.get("store.path")

    @cached_property
    def settings(self) -> Settings:
        flags = dict(self.flags)
        fields = {f"events.fields.{name}": path for name, path in flags.pop("events.fields", ())}
        return load_settings(self.config, flags | fields)

    def with_verdicts(self) -> Settings:
        """The settings, in which --endpoint adds `verdict` to the evaluators in use."""
        options = self.settings.evaluators
        if self.flags["evaluators.endpoint"]:
            return replace(self, flags={**self.flags, "evaluators.use": (*options.use, VERDICT)}).settings
        if self.flags["evaluators.model"] and not options.names:
            raise click.UsageError("--model needs --endpoint")
        return self.settings

    @cached_property
    def db(self) -> Database:
        return self.open()

    def open(self, *, create: bool = False, migrate: bool = True) -> Database:
        """A connection that is closed when the command ends."""
        from monitor.store.database import open_database

        database = open_database(self.settings.store.path, create=create, migrate=migrate)
        return click.get_current_context().with_resource(closing(database))

    def app(self, name: str | None) -> str:
        from monitor.store.intake import apps

        return apps.named(self.db, name)


def with_settings(command: Command) -> Command:
    """Adds --config, and passes a `Store` as the first argument."""

    @click.option(
        "--config", type=EXISTING_FILE, help="Settings file.  [default: ./config.toml, if there is one]"
    )
    @wraps(command)
    def run(config: Path | None, **options: Any) -> None:
        flags = {name.replace("__", "."): options.pop(name) for name in list(options) if "__" in name}
        command(Store(config, flags), **options)

    return run


def with_store(command: Command) -> Command:
    """As `with_settings`, and adds --db too."""
    db = setting_option("--db", "store.path", "The database.", type=ANY_FILE)
    return db(with_settings(command))


def read_time(option: str, text: str, zone: tzinfo) -> float:
    try:
        if (at := read_timestamp(text, zone)) is not None:
            return at
    except ValueError as error:
        raise InputError(f"{option} {text!r}: {error}") from None
    raise InputError(f"{option} is empty: give a time such as 2026-03-02T09:00Z")


def check_output(output: Path, *inputs: Path | None) -> None:
    """Before the work, so that none is wasted."""
    if not output.absolute().parent.is_dir():
        raise InputError(f"cannot write {output}: its folder does not exist")
    if output.exists() and any(each and output.samefile(each) for each in inputs):
        raise InputError(f"{output} is read by this command: name another file to write")


def write_output(file: Path, content: bytes | Iterable[bytes]) -> None:
    """The file - is stdout."""
    with as_input_error("cannot write", file):
        if file != STDIO:
            create_private(file)
        with click.open_file(file, "wb") as output:
            output.writelines([content] if isinstance(content, bytes) else content)
