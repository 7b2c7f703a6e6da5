"""What a user of a release has on disk, unpacked into a folder of the test's."""

import json
import lzma
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

# Each is named for its database's schema.
RELEASES = FIRST, SECOND = [Path(__file__).with_name(name) for name in ("1", "2")]
# None of these changes the database.
OPENING_COMMANDS = (
    "report --json",
    "gold status --json",
    "gold export",
    "baseline list --json",
    "judge status --json",
    "rejects list --json",
    "compare v1 v2 --app shop --json",
    "gate --app shop --json",
    "score log.jsonl",
)
RESUME = ("run", "--once", "--source", "log.jsonl")


def recorded_outputs(release):
    return json.loads(lzma.decompress((release / "outputs.json.xz").read_bytes()))


def recorded_messages(release):
    return (release / "scores-topic.jsonl").read_bytes().splitlines()


def unpack(folder, release=FIRST):
    """A judge's base model and a followed file are stored by absolute path, so both are pointed here."""
    shutil.copytree(release, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("accurate_judge"))
    (folder / "rag-monitor.db").write_bytes(lzma.decompress((release / "rag-monitor.db.xz").read_bytes()))
    moved = (recorded_outputs(release)["folder"], str(folder))
    for card in folder.glob("judges/*/judge.json"):
        card.write_text(card.read_text().replace(*moved))
    with closing(sqlite3.connect(folder / "rag-monitor.db", isolation_level=None)) as db:
        db.execute("UPDATE positions SET stream = replace(stream, ?, ?)", moved)
    return folder


def resume_log(folder):
    """Adds the rest of the waiting trace, and four hours of bad answers, to the followed file."""
    with (folder / "log.jsonl").open("ab") as log:
        log.write((folder / "later.jsonl").read_bytes())


def json_values(output):
    """Of a command that prints one JSON value, or one a line."""
    one_a_line = output.startswith('{"')
    return [json.loads(text) for text in (output.splitlines() if one_a_line else [output])]
