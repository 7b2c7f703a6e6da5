"""`run --once` on the formats that cannot be followed."""

import gzip
import json
import lzma
import sys
from contextlib import closing
from pathlib import Path

import pytest

from dev.harness import daemon_settings, lines, record, run_once
from monitor.config.events import EventSettings
from monitor.errors import InputError
from monitor.events.files.reader import read_events
from monitor.sources.whole_file import is_read_whole
from monitor.store.database import open_database

TIMES = ["2026-03-03T00:00:00Z", "2026-03-01T00:00:00Z", "2026-03-02T00:00:00Z"]
RECORDS = [json.loads(record(n, id=None, timestamp=time)) for n, time in enumerate(TIMES)]
TABLE = "query;answer\nWhen?;Now.\nWhen?;Now.\nWhere?;Here;and there\n"


def frame():
    import pandas as pd

    return pd.DataFrame(RECORDS).assign(timestamp=pd.to_datetime(TIMES) + pd.Timedelta(1, "ns"))


def save_xlsx(path):
    frame().assign(timestamp=lambda each: each.timestamp.dt.tz_localize(None)).to_excel(path, index=False)


SAVERS = {
    "log.csv": lambda path: frame().to_csv(path),
    "log.csv.gz": lambda path: frame().to_csv(path, sep=";"),
    "log.xlsx": save_xlsx,
    "log.parquet": lambda path: frame().to_parquet(path),
    "log.parquet.gz": lambda path: path.write_bytes(gzip.compress(frame().to_parquet())),
    "log.json": lambda path: path.write_text(json.dumps(RECORDS)),
    "pretty.jsonl": lambda path: path.write_text("\n".join(json.dumps(each, indent=1) for each in RECORDS)),
    "wide.jsonl": lambda path: path.write_text("\n".join(map(json.dumps, RECORDS)), "utf-16"),
    "log.jsonl.xz": lambda path: path.write_bytes(
        lzma.compress("\n".join(map(json.dumps, RECORDS)).encode())
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_same_events_once(name, db_path):
    SAVERS[name](Path(name))
    for _ in range(2):
        assert run_once(daemon_settings(db_path, name)) == {
            "scored": 3,
            "sampled_out": 0,
            "rejected": 0,
            "duplicate": 0,
        }
    with closing(open_database(db_path)) as db:
        days = [
            (time - 1772323200) / 86400 for (time,) in db.execute("SELECT timestamp FROM events ORDER BY seq")
        ]
    assert days == [2, 0, 1]
    assert [event.contexts for _, event in read_events(name, EventSettings())] == [
        tuple(r["contexts"]) for r in RECORDS
    ]


@pytest.mark.slow
def test_equal_rows_both_count_and_a_longer_export_repeats_none(db_path):
    Path("log.csv").write_text(TABLE)
    first = run_once(daemon_settings(db_path, "log.csv"))
    assert (first["scored"], first["rejected"]) == (2, 1)
    Path("log.csv").write_text(f"{TABLE}Why?;Because.\n")
    second = run_once(daemon_settings(db_path, "log.csv"))
    assert (second["scored"], second["duplicate"]) == (3, 2)


def test_a_broken_table_stores_nothing(db, db_path):
    Path("log.csv").write_text(TABLE * 2000 + '"Unclosed;x\n')
    with pytest.raises(InputError, match="row 8001: a quoted cell is not closed"):
        run_once(daemon_settings(db_path, "log.csv"))
    assert db["events"].count == 0


@pytest.mark.parametrize("name", ["log.jsonl", "log.json", "app.log"])
@pytest.mark.parametrize(
    "records", [[], [record(1)], [record(1), b"{broken", record(2)], [b"Started", record(1)]]
)
def test_a_log_that_may_grow_is_followed(name, records):
    Path(name).write_bytes(lines(records))
    assert not is_read_whole(Path(name), EventSettings())


def test_check_says_that_a_table_cannot_be_followed(cli):
    Path("log.csv").write_text(TABLE)
    assert "Only `run --once` reads this file" in cli("check", "--source", "log.csv").stdout


@pytest.mark.slow
def test_parquet_that_cannot_be_read_names_the_cause(cli, monkeypatch):
    Path("cut.parquet").write_bytes(frame().to_parquet()[:-20])
    assert "not readable Parquet" in cli("score", "cut.parquet").stderr
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pip install pyarrow" in cli("score", "cut.parquet").stderr


@pytest.mark.parametrize(
    ("name", "content", "count"),
    [
        ("log.csv", b"query,answer\n", 0),
        ("log.jsonl", lines([record(1), record(2)]).replace(b"\n", b"\r"), 2),
    ],
)
def test_a_lone_header_and_old_mac_line_ends_are_not_taken_for_broken_json(cli, name, content, count):
    Path(name).write_bytes(content)
    result = cli("check", "--source", name)
    assert (result.exit_code, f"of {count} records, 0 would be rejected" in result.stdout) == (0, True)


def test_a_log_with_a_stray_carriage_return_is_followed():
    Path("app.log").write_bytes(b"Loading 50%\r" + lines([record(1), record(2)]))
    assert not is_read_whole(Path("app.log"), EventSettings())
