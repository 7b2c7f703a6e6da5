"""The `rag-monitor` command: finds its subcommands, and turns failures into exit codes."""

import logging
import pkgutil
import sqlite3
import sys
from importlib import import_module

import click

from monitor.cli import commands
from monitor.cli.cores import keep_to_cpu_limit
from monitor.errors import InputError, MonitorError
from monitor.store.damage import damage_report
from monitor.terminal import configure_logging

log = logging.getLogger(__name__)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        keep_to_cpu_limit()
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            sys.exit(130)
        except MonitorError as error:
            click.echo(f"error: {error}", err=True)
            sys.exit(error.exit_code)
        except Exception as error:  # Python's own exit code would be 1, which means that a gate failed.
            if report := damage_report(error):
                click.echo(f"error: {report}", err=True)
                sys.exit(InputError.exit_code)
            if isinstance(error, sqlite3.OperationalError):
                click.echo(f"error: the database failed: {error}. What it had stored is intact.", err=True)
            else:
                log.exception("unexpected failure")
        sys.exit(MonitorError.exit_code)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rag-monitor")
def main() -> None:
    """Tells you when a RAG assistant's answers get worse."""
    configure_logging()
