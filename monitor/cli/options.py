"""Options that several commands share, and the store that --config and --db name."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from pydantic import ValidationError

from monitor.config import Settings, load_settings
from monitor.config.evaluators import VERDICT, EvaluatorSettings
from monitor.errors import InputError

if TYPE_CHECKING:
    from sqlite_utils import Database

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)

config_option = click.option(
    "--config", type=EXISTING_FILE, help="Settings file.  [default: ./config.toml, if there is one]"
)
db_option = click.option(
    "--db", type=click.Path(dir_okay=False, path_type=Path), help="The database.  [default: store.path]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
source_option = click.option(
    "--source", metavar="S", help="kafka://HOST:PORT/TOPIC[,TOPIC], a file, or - for stdin."
)
listen_option = click.option(
    "--listen", metavar="HOST:PORT", help="Where to serve HTTP.  [default: web.listen]"
)
since_option = click.option(
    "--since", metavar="7d|earliest|latest", help="Where a new database starts.  [default: source.since]"
)


def _as_settings(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    split = [pair.partition("=") for pair in pairs]
    if not all(name and path for name, _, path in split):
        raise click.BadParameter("expected FIELD=NAME, such as query=Frage")
    return {f"events.fields.{name.strip()}": path for name, _, path in split}


field_option = click.option(
    "--field",
    "fields",
    metavar="FIELD=NAME",
    multiple=True,
    callback=_as_settings,
    help="The column or path that holds a field, such as query=Frage.  [default: events.fields]",
)


def llm_options(command: Callable[..., None]) -> Callable[..., None]:
    endpoint = click.option(
        "--endpoint", metavar="URL", help="Send answers to this OpenAI-compatible LLM, for its verdicts."
    )
    model = click.option("--model", metavar="M", help="The LLM's name.  [default: evaluators.model]")
    return endpoint(model(command))


def with_llm(settings: Settings, endpoint: str | None, model: str | None) -> Settings:
    """The settings as `llm_options` leave them. An endpoint adds `verdict` to the evaluators in use."""
    options = settings.evaluators
    use = (*options.use, VERDICT) if endpoint else options.use
    if model and not (use or options.criteria):
        raise click.UsageError("--model needs --endpoint")
    given = {"endpoint": endpoint or options.endpoint, "model": model or options.model, "use": use}
    try:
        options = EvaluatorSettings.model_validate(options.model_dump() | given)
    except ValidationError as error:
        raise click.UsageError(
            f"--endpoint: {error.errors()[0]['msg'].removeprefix('Value error, ')}"
        ) from None
    return settings.model_copy(update={"evaluators": options})


@dataclass
class Store:
    """A command's settings and database. Each loads at first use, so that bad usage is reported first."""

    config: Path | None
    path: Path | None  # The value of --db.
    flags: Mapping[str, object] = field(default_factory=dict)  # Other flags that override settings.

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.config, {**self.flags, "store.path": self.path})

    @cached_property
    def db(self) -> "Database":
        return self.open()

    def open(self, *, create: bool = False) -> "Database":
        """A connection that is closed when the command ends."""
        from monitor.store.database import open_database

        database = open_database(self.settings.store.path, create=create)
        return click.get_current_context().with_resource(closing(database))


def with_store(command: Callable[..., None]) -> Callable[..., None]:
    """Passes a `Store` as the first argument, in place of the values of --config and --db."""

    @wraps(command)
    def run(config: Path | None, db: Path | None, **options: Any) -> None:
        command(Store(config, db), **options)

    return run


def check_output(output: Path, *inputs: Path | None) -> None:
    """Before the work, so that none is wasted."""
    if not output.absolute().parent.is_dir():
        raise InputError(f"cannot write {output}: its folder does not exist")
    if output.exists() and any(each and output.samefile(each) for each in inputs):
        raise InputError(f"{output} is read by this command: name another file to write")


def write_output(file: Path, content: bytes) -> None:
    """The file - is stdout."""
    try:
        with click.open_file(file, "wb") as output:
            output.write(content)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from None
