"""Small files and requests that would unpack to more than memory holds."""

import asyncio
import gzip
import io
import json
import lzma
import tracemalloc
import zipfile
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import openpyxl
import pytest
from openpyxl.styles import Font

from dev.harness import daemon_settings
from monitor.errors import InputError
from monitor.events.event import Event
from monitor.events.files.reader import read_rows
from monitor.events.otel import otlp
from monitor.events.values import MOST_VALUES, TooLargeError, load_json
from monitor.sources import open_source
from tests.events.test_files import outcomes, saved, workbook
from tests.events.traces import SAVED
from tests.web.support import pages_alone

RECORD = b'{"query": "q", "answer": "a"}\n'
LIMIT = 100_000
LONG = 100 * LIMIT


@pytest.fixture
def peak(monkeypatch):
    """Scales the limit down, and returns the most memory taken since."""
    for module in ("reader", "tables", "parquet"):
        monkeypatch.setattr(f"monitor.events.files.{module}.LARGEST_HELD", LIMIT)
    outcomes("imports.csv", "query,answer\ncafé,a\n")
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: lzma.compress(data, preset=0)])
def test_a_line_past_the_limit_is_rejected_alone_and_never_held(pack, peak):
    saved("log", pack(RECORD + b'{"query": "' + b"a" * LONG + b'"}\n' + RECORD))
    tracemalloc.reset_peak()
    first, long, last = read_rows("log")
    assert (first.fields, last.fields, last.position) == (json.loads(RECORD), json.loads(RECORD), "line 3")
    assert "larger than" in long.error
    assert peak() < LONG / 2


@pytest.mark.parametrize(
    ("name", "start", "unit", "cause"),
    [
        ("a.jsonl.gz", b'{"query": "', b"a", "line 1 is longer than"),
        ("a.json.gz", b"[", b"{},", "line 1 is longer than"),
        ("a.json.gz", b"[\n", b"{},\n", "unpack it first"),
        ("a.csv.gz", b'query,answer\n"', b"a" * 999 + b"\n", "row 2 is too large"),
        ("a.xlsx.gz", b"PK\x03\x04", b"\0", "unpack it first"),
    ],
    ids=range(5),
)
def test_what_must_be_held_whole_is_refused_past_the_limit(peak, name, start, unit, cause):
    with pytest.raises(InputError, match=cause):
        outcomes(name, gzip.compress(start + unit * (5 * LIMIT // len(unit))))


def test_a_plain_json_document_may_be_a_line_of_any_length(peak):
    records = [{"query": "q", "answer": "a" * LIMIT}] * 3
    for name, document in (("a.json", {"data": records}), ("export", records)):
        assert [type(each) for each in outcomes(name, json.dumps(document))] == [Event] * 3


def test_a_formatted_cell_in_the_last_column_widens_no_other_row(peak):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in (["query", None, "answer"], *[["q", "unnamed", "a"]] * 300):
        book.active.append(row)
    book.active["XFD1"].font = book.active["XFD99"].font = Font(bold=True)
    book.save(data)
    tracemalloc.reset_peak()
    rows = list(read_rows(saved("a.xlsx", data.getvalue())))
    assert [row.fields for row in rows] == [{"query": "q", "answer": "a"}] * 300
    assert peak() < 10_000_000  # 300 rows of that width take 39 MB.


@pytest.mark.parametrize(
    ("before", "filling", "cause"),
    [
        (b"</sheetData>", b'<row r="2000000000"></row>', "more than 1,000 rows"),
        (b"</sheetData>", b"<row>" + b"<c/>" * 400_000 + b"</row>", "too many"),
        (b"</cellXfs>", b"<xf/>" * 400_000, "too many"),
        (b"</sheetData>", b" " * 3_000_000, "unpacks to over"),
    ],
    ids=range(4),
)
def test_a_workbook_that_would_fill_memory_is_refused(monkeypatch, before, filling, cause):
    monkeypatch.setattr("monitor.events.files.workbooks._UNPACKED_BYTES", 2_500_000)
    monkeypatch.setattr("monitor.events.files.workbooks._MOST_ROWS", 1000)
    data = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(workbook(log=[["query", "answer"], ["q", "a"]]))) as plain,
        zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as swollen,
    ):
        for part in plain.namelist():
            is_blank_sheet = part.endswith("sheet1.xml")
            swollen.writestr(part, plain.read(part).replace(before, filling * (not is_blank_sheet) + before))
    with pytest.raises(InputError, match=cause):
        outcomes("a.xlsx", data.getvalue())


def test_a_parquet_column_that_would_fill_memory_is_refused(monkeypatch):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    monkeypatch.setattr("monitor.events.files.parquet.LARGEST_HELD", LIMIT)
    parquet.write_table(pyarrow.table({"query": ["a" * LONG]}), "a.parquet", compression="zstd")
    with pytest.raises(InputError, match="a column unpacks to 10 MB"):
        list(read_rows("a.parquet"))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
async def test_large_records_are_read_a_few_at_a_time(monkeypatch, db_path, pack):
    for module in ("tail", "whole_file"):
        monkeypatch.setattr(f"monitor.sources.{module}.CHUNK_BYTES", 2 * LIMIT)
    saved("log", pack(RECORD.replace(b'"a"', b'"%b"' % (b"a" * LIMIT)) * 20))
    source, sizes = await asyncio.to_thread(open_source, daemon_settings(db_path, "log"), {}, once=True), []
    while not source.exhausted:
        sizes.append(len((await source.read(1000)).records))
    await source.close()
    assert (sum(sizes), max(sizes) <= 3) == (20, True)


def test_only_the_values_of_json_count_and_not_the_commas_of_its_texts():
    assert load_json(b'["\\"%b"]' % (b"," * (MOST_VALUES + 1))) == ['"' + "," * (MOST_VALUES + 1)]
    with pytest.raises(TooLargeError):
        load_json(b"[%b0]" % (b"0," * MOST_VALUES))


def field(number, content=b""):
    """A field of protobuf that has a length."""
    digits = [len(content) >> shift & 127 for shift in range(0, max(1, len(content).bit_length()), 7)]
    return bytes([number << 3 | 2, *(digit | 128 for digit in digits[:-1]), digits[-1]]) + content


def in_json(spans):
    return b'{"resourceSpans": [{"scopeSpans": [{"spans": [%b{}]}]}]}' % (b"{}," * spans)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: field(1, field(2, field(2) * 7_999_990)), "more than 50,000 spans"),
        (lambda: field(1, field(2, field(2, field(11) * 70_000))), "too many attributes and events"),
        (
            lambda: field(1, field(1, field(1, field(1, b"k" * 20_000))) + field(2, field(2) * 9_000)),
            "resources",
        ),
        (lambda: in_json(50_000), "more than 50,000 spans"),
        (lambda: in_json(1_000_000), "2,000,000 values"),
    ],
    ids=range(5),
)
def test_a_request_of_too_many_spans_is_refused(db, db_path, monkeypatch, body, cause):
    monkeypatch.setattr(otlp, "_MOST_MESSAGES", 60_000)
    kind = "application/json" if (body := body()).startswith(b"{") else "application/x-protobuf"
    with pages_alone(db_path) as client:
        request = Request(f"{client.url}/v1/traces", body, {"Content-Type": kind})
        with pytest.raises(HTTPError) as refusal:
            urlopen(request)
        with refusal.value as reply:
            assert (reply.status, cause.encode() in reply.read()) == (413, True)


def test_real_requests_pass_the_count_whatever_their_size():
    for path in SAVED.glob("*.pb"):
        raw = path.read_bytes()
        times = 2 * otlp.MOST_SPANS // len(raw) + 1
        assert otlp.protobuf_spans(raw * times) == otlp.protobuf_spans(raw) * times != []
