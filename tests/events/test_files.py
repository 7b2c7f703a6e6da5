import csv
import gzip
import io
import json
import os
import threading
from datetime import UTC, datetime
from pathlib import Path

import openpyxl
import pytest

from monitor.config.events import EventSettings
from monitor.errors import InputError
from monitor.events.event import Event, Rejection
from monitor.events.files.reader import Row, read_events, read_rows
from monitor.events.labels import read_labels
from tests.events.support import VENDORS

HEADER = ["id", "timestamp", "query", "contexts", "answer", "answer_relevance"]
ROWS = [
    [
        "1",
        "2026-01-31T09:30:00",
        "Is the café open; or not?",
        '["Yes, in Tromsø.", "b"]',
        'It is\n"open"',
        "1",
    ],
    ["2", "2026-01-31T09:30:00", "How many € – roughly?", "Five, or six.", "5", ""],
    ["3", "2026-01-31T09:30:00", "Anything?", "", "", "0"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
RECORDS[2]["contexts"] = None
EVENTS = [
    Event(id=row[0], timestamp=1769851800, query=row[2], contexts=contexts, answer=row[4], labels=labels)
    for row, contexts, labels in zip(
        ROWS,
        [("Yes, in Tromsø.", "b"), ("Five, or six.",), None],
        [{"answer_relevance": 1}, {}, {"answer_relevance": 0}],
        strict=True,
    )
]


def table(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def workbook(**sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


def saved(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def outcomes(name, content, **settings):
    return [outcome for _, outcome in read_events(saved(name, content), EventSettings(**settings))]


LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
MOMENT = datetime.fromisoformat("2026-01-31T09:30:00")
TYPED_ROWS = [
    [1, MOMENT, *ROWS[0][2:5], True],
    [2.0, MOMENT, *ROWS[1][2:4], 5, None],
    [3, MOMENT, "Anything?", None, None, 0],
]
SAME_EVENTS = {
    "plain.csv": table(),
    "bom.csv": table().encode("utf-8-sig"),
    "windows.csv": table().encode("cp1252"),
    "unicode.txt": table(delimiter="\t").encode("utf-16"),
    "no-bom.tsv": table(delimiter="\t").encode("utf-16-be"),
    "semicolons.csv": "sep=;\r\n" + table(delimiter=";"),
    "mac.csv": table(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "titled.csv": table([["Gold, week 5"], [], HEADER, [""] * 6, *ROWS, []]),
    "reordered.csv": table([[f" {name.upper()}" for name in HEADER[::-1]], *(row[::-1] for row in ROWS)]),
    "indexed.csv": table([["", *HEADER], *([index, *row] for index, row in enumerate(ROWS))]),
    "appended.csv": table([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "typed.xlsx": workbook(Notes=[["Question", "ask the team"]], Gold=[["Title"], [], HEADER, *TYPED_ROWS]),
    "sheets.xlsx": workbook(One=[HEADER, ROWS[0]], Two=[HEADER, *ROWS[1:]]),
    "plain.jsonl": LINES,
    "lines.json": LINES,
    "blank-lines.log": "\r\n" + LINES.replace("\n", "\r\n\r\n"),
    "windows.jsonl": LINES.encode("cp1252"),
    "powershell.jsonl": LINES.encode("utf-16"),
    "packed.jsonl.gz": gzip.compress(LINES.encode(), mtime=0),
    "array.json": json.dumps(RECORDS, indent=2),
    "array.jsonl": json.dumps(RECORDS),
    "jq.jsonl": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "columns.json": json.dumps({name: [record[name] for record in RECORDS] for name in HEADER}),
    "pandas.json": json.dumps({name: dict(enumerate(record[name] for record in RECORDS)) for name in HEADER}),
    "index.json": json.dumps(dict(enumerate(RECORDS))),
    "split.json": json.dumps({"columns": HEADER, "data": [list(record.values()) for record in RECORDS]}),
}


@pytest.mark.parametrize("name", SAME_EVENTS)
def test_every_way_of_saving_gives_the_same_events(name):
    assert outcomes(name, SAME_EVENTS[name]) == EVENTS


@pytest.mark.parametrize("name", ["one.json", "one.jsonl", "one"])
def test_a_single_record(name):
    assert outcomes(name, json.dumps(RECORDS[0])) == EVENTS[:1]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Сколько дней даётся на возврат товара после доставки?"),
        ("cp932", "返品は配達から何日以内に申し込めますか。"),
        ("cp1250", "Kolik dní mám na vrácení zboží? Děkuji, příliš dlouho čekám na odpověď."),
        ("cp1252", "¿Cuántos días tengo, señor? Größe, crème brûlée à São Paulo."),
    ],
)
def test_code_pages(encoding, text):
    assert outcomes("a.csv", table([["query", "answer"], [text, text]]).encode(encoding))[0].query == text


@pytest.mark.slow
@pytest.mark.parametrize("rows_before", [0, 6000])
@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Is the café open?"),
        ("cp1252", "It’s £5"),
        ("cp1252", "\x1b[1mblåbær\x1b[0m\x07"),
        ("cp1251", "Сколько дней даётся на возврат товара?"),
        ("utf-8", "Is the café open?"),
        ("utf-8", "\x1b[1mcafé\x1b[0m"),
        ("utf-16-le", "返品は配達から何日以内に申し込めますか。"),
    ],
)
def test_the_only_text_outside_ascii_is_read_however_late_it_comes(encoding, text, rows_before):
    rows = [["query", "answer"], *[["How long do I have to return it?", "Thirty days."]] * rows_before]
    content = gzip.compress(table([*rows, [text, "Yes."]]).encode(encoding))
    assert list(read_rows(saved("a.csv.gz", content)))[-1].fields["query"] == text


def test_a_broken_line_does_not_change_how_the_others_are_decoded():
    first, broken, *rest = outcomes("a.jsonl", LINES.encode().replace(b"\n", b'\n{"query": "\xe2\x82\n', 1))
    assert isinstance(broken, Rejection)
    assert [first, *rest] == EVENTS


def test_ares_table_with_bare_quotes():
    text = 'Query\tDocument\tAnswer\tContext_Relevance_Label\nWho?\t"Up" is a film\t"Carl\t[[No]]\n'
    [event] = outcomes("ares.tsv", text)
    assert (event.id, event.contexts, event.answer) == ("record-1", ('"Up" is a film',), '"Carl')
    assert event.labels == {"context_relevance": 0}


def test_numbered_context_columns_and_long_cells():
    [event] = outcomes("a.csv", f"query,Context 1,Context 2,Context 3,answer\nq,{'a' * 200_000},b,,x\n")
    assert event.contexts == ("a" * 200_000, "b")


def test_the_users_own_column_names():
    [event] = outcomes("a.csv", "Title\nFrage;Antwort\nq;a\n", fields={"query": "frage", "answer": "Antwort"})
    assert (event.query, event.answer) == ("q", "a")


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_an_unfamiliar_header_is_listed_with_the_flags_that_map_it(name, cli):
    rows = [["Chats of May"], ["Frage", "Antwort", "Belege"], *[["Wann, bitte?", "Um zwölf.", ""]] * 2]
    saved(name, table(rows, delimiter=";") if name == "a.csv" else workbook(Chats=rows))
    refused = cli("check", "--source", name)
    assert refused.exit_code == 2
    assert "Frage, Antwort, Belege. Map them with --field query=COLUMN" in refused.stderr
    mapped = cli("check", "--source", name, "--field", "query=Frage", "--field", "answer=Antwort")
    assert "Um zwölf." in mapped.stdout
    for wrong in ("query", "qery=Frage"):
        assert cli("check", "--source", name, "--field", wrong).exit_code == 2


def days(events):
    return [f"{datetime.fromtimestamp(event.timestamp, UTC):%m-%d}" for event in events]


def dated(name, *dates, **settings):
    records = [{"created_at": date, "query": "q", "answer": "a"} for date in dates]
    rows = table([list(records[0]), *(record.values() for record in records)])
    return outcomes(name, rows if name == "a.csv" else "\n".join(map(json.dumps, records)), **settings)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_one_day_over_twelve_settles_every_slash_date(name):
    assert days(dated(name, "1/2/26 9:30 PM", "2/2/26", "2/13/26")) == ["01-02", "02-02", "02-13"]
    assert days(dated(name, "13-02-2026", "01-02-2026 09:30")) == ["02-13", "02-01"]
    for others in (["02/02/2026"], ["13/02/2026", "02/13/2026"]):
        assert "events.date_order" in dated(name, "01/02/2026", *others)[0].reason
    assert days(dated(name, "01/02/2026", "03/02/2026", date_order="day_first")) == ["02-01", "02-03"]


@pytest.mark.parametrize(
    ("number", "meant"),
    [
        (46083, "2026-03-02T00:00"),
        (46083.25, "2026-03-02T06:00"),
        (20260302, "2026-03-02T00:00"),
        (20260302.0, "2026-03-02T00:00"),
        (202603020930, "2026-03-02T09:30"),
        (20260302093015, "2026-03-02T09:30:15"),
        (1772409600000, "2026-03-02T01:00"),
    ],
)
def test_a_number_is_the_same_date_as_its_text(number, meant):
    rows = [["timestamp", "query", "answer"], [number, "q", "a"]]
    files = {
        "a.jsonl": json.dumps(dict(zip(*rows, strict=True))),
        "a.xlsx": workbook(log=rows),
        "a.csv": table(rows),
    }
    read = [event.timestamp for each in files.items() for event in outcomes(*each, timezone="Europe/Oslo")]
    assert read == [datetime.fromisoformat(f"{meant}+01:00").timestamp()] * 3


def test_a_month_of_slash_dates():
    events = [event for _, event in read_events(VENDORS / "slash-dates.csv", EventSettings())]
    assert days(events) == [f"09-{day:02}" for day in range(1, 31)]


@pytest.mark.parametrize("padding", [" ", "\u00a0"])
def test_spaces_around_a_name_in_a_cell_make_no_other_name(padding):
    named = {"id": "1", "app": "shop", "variant": "v2", "conversation_id": "c", "metadata.tenant": "north"}
    rows = [
        ["query", "answer", *named],
        ["q", "a", *(f"{padding}{each}{padding}" for each in named.values())],
    ]
    for name, content in (("a.csv", table(rows)), ("a.xlsx", workbook(log=rows))):
        [event] = outcomes(name, content)
        read = event.id, event.app, event.variant, event.conversation_id, event.metadata["tenant"]
        assert read == tuple(named.values())


def test_rows_of_only_an_id_and_labels():
    rows = list(read_rows(saved("a.csv", "id,Answer_Relevance_Label\n'-a,yes\n\nb,\n")))
    assert [(row.position, row.fields["id"], read_labels(row.fields)) for row in rows] == [
        ("row 2", "-a", {"answer_relevance": 1}),
        ("row 4", "b", {}),
    ]


def test_bad_lines_keep_their_place():
    rows = list(read_rows(saved("a.jsonl", '{"id": \n\n[1]\n{"id": 1}\n')))
    assert [row.position for row in rows] == ["line 1", "line 3", "line 4"]
    assert "not JSON" in rows[0].error
    assert "a list" in rows[1].error
    assert rows[2] == Row("line 4", {"id": 1})


def test_rows_of_the_wrong_width_are_not_misread():
    long, short, good = outcomes("a.csv", "query,answer\nWell, why?,Because.\nCut off\nq,a\n")
    assert "more cells" in long.reason
    assert "no answer" in short.reason
    assert good.answer == "a"


def test_a_broken_label_rejects_the_row_only_where_labels_count():
    path = saved("a.csv", "query,answer,answer_relevance\nq,a,perhaps\n")
    [(position, strict)] = read_events(path, EventSettings())
    assert (position, type(strict)) == ("row 2", Rejection)
    [(_, lenient)] = read_events(path, EventSettings(), strict_labels=False)
    assert lenient.labels == {}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "x,y\n1,2\n", "no header row"),
        ("a.csv", 'query,answer\nq,a\nq,"open\nq,a\n', "row 3: a quoted cell is not closed"),
        ("a.csv", "query,answer,Answer\nq,a,b\n", "names a column twice"),
        ("a.json", '[\n{"query": "q"},\n{"query": \n', "line 4, column 1"),
        ("a.json", '{"query": ["a", "b"], "answer": ["a"]}', "differ in length"),
        ("a.json", '{"train": [{"query": "q"}], "test": [{"query": "q"}]}', "several lists"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", "save it as xlsx"),
        ("a.xlsx", b"PK\x03\x04 cut off", "not a readable xlsx"),
        ("a.jsonl.gz", gzip.compress(LINES.encode(), mtime=0)[:-20], "ended before"),
    ],
    ids=range(9),
)
def test_unreadable_files(name, content, cause):
    with pytest.raises(InputError, match=f"cannot read {name}: .*{cause}"):
        outcomes(name, content)


def test_missing_and_empty_files():
    with pytest.raises(InputError, match="No such file"):
        list(read_rows("absent.csv"))
    assert outcomes("empty.csv", "\n") == []


def test_json_lines_come_before_the_file_ends():
    os.mkfifo("pipe")
    first_read, waited = threading.Event(), []

    def write():
        with Path("pipe").open("wb") as pipe:
            pipe.write(LINES.encode() * 4)
            pipe.flush()
            waited.append(first_read.wait(20))

    writer = threading.Thread(target=write)
    writer.start()
    events = read_events("pipe", EventSettings())
    assert next(events) == ("line 1", EVENTS[0])
    first_read.set()
    assert len(list(events)) == 11
    writer.join()
    assert waited == [True]
