"""The manual covers the product, and its links lead somewhere."""

import re
import subprocess
import sys

import click
import pytest

from dev.harness import ROOT
from monitor.cli import main
from monitor.config.alert_types import ALERT_TYPES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)


def commands(command=main, path=()):
    if not isinstance(command, click.Group):
        yield " ".join(path), command
        return
    context = click.Context(command)
    for name in command.list_commands(context):
        yield from commands(command.get_command(context, name), (*path, name))


COMMANDS = dict(commands())


def test_every_command_is_documented():
    assert [name for name in COMMANDS if not re.search(rf"(`|rag-monitor ){name}\b", MANUAL)] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_has_help_and_is_documented(name):
    options = [each for each in COMMANDS[name].params if isinstance(each, click.Option)]
    assert [option.name for option in options if not option.help] == []
    assert [option.opts[0] for option in options if not re.search(rf"{option.opts[0]}\b(?!-)", MANUAL)] == []


def test_every_flag_in_an_example_exists():
    flags = {
        name: {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        for name, command in COMMANDS.items()
    }
    examples = re.findall(rf"(?:`|rag-monitor )({'|'.join(flags)}) ([^`|#\n]*)", MANUAL)
    used = {(name, flag) for name, rest in examples for flag in re.findall(r"(?<![\w-])--[\w-]+", rest)}
    assert len(used) > 20
    assert [(name, flag) for name, flag in used if flag not in {"--help", *flags[name]}] == []


def test_every_alert_is_documented():
    assert [name for name in ALERT_TYPES if name not in MANUAL] == []


def test_every_page_is_in_the_readme():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.slow
def test_help_report_and_gold_never_import_torch(db, db_path):
    script = f"""
import sys
from monitor.cli import main
for arguments in (["--help"], ["report", "--db", "{db_path}"], ["gold", "status", "--db", "{db_path}"]):
    main(arguments, standalone_mode=False)
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_help_describes_every_command_and_imports_none():
    script = """
import sys
from monitor.cli import main
main(["--help"], standalone_mode=False, terminal_width=200)
assert not [name for name in sys.modules if name.startswith("monitor.cli.commands.")]
"""
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    for name in main.list_commands(None):
        assert re.search(rf"{name} +{re.escape(main.get_command(None, name).get_short_help_str(180))}", shown)
