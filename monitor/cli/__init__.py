"""The `rag-monitor` command: finds its subcommands, and turns failures into exit codes."""

import ast
import logging
import math
import os
import pkgutil
import sqlite3
import sys
from contextlib import suppress
from importlib import import_module
from importlib.resources import files
from pathlib import Path

import click

from monitor.cli import commands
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

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Reads each command's docstring from its file, as importing them all would take seconds."""
        listed = click.Group()
        for name in self.list_commands(ctx):
            module = ast.parse(files(commands).joinpath(f"{name}.py").read_bytes())
            functions = {each.name: each for each in module.body if isinstance(each, ast.FunctionDef)}
            listed.add_command(click.Command(name, help=ast.get_docstring(functions["command"])))
        listed.format_commands(ctx, formatter)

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


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="rag-monitor")
def main() -> None:
    """Tells you when a RAG assistant's answers get worse."""
    configure_logging()


def keep_to_cpu_limit(root: Path = Path("/")) -> None:
    """torch and NumPy start a thread for each of the host's cores, unless told otherwise before they load."""
    if (limit := cpu_limit(root)) and math.ceil(limit) < len(os.sched_getaffinity(0)):
        os.environ.setdefault("OMP_NUM_THREADS", str(math.ceil(limit)))


def cpu_limit(root: Path) -> float | None:
    """The tightest quota, in cores, of this process's control group and of those above it."""
    try:
        groups = [line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines()]
    except OSError:
        return None
    limits = []
    for _, controllers, name in groups:
        if not controllers:  # Version 2.
            mount, files = root / "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # No such group is mounted, or its quota is "max".
                quota, period = " ".join((mount / folder / file).read_text() for file in files).split()
                limits.append(int(quota) / int(period))
    return min((limit for limit in limits if limit > 0), default=None)
