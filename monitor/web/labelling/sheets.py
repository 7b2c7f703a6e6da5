"""The queue as a spreadsheet: down, and up again."""

import asyncio
import io
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from aiohttp import web
from pydantic import Field
from sqlite_utils import Database

from monitor.config import Settings
from monitor.errors import InputError
from monitor.events.files.reader import Row, is_packed, read_rows
from monitor.events.labels import definitions
from monitor.events.values import has_too_many_values
from monitor.labels import uploads
from monitor.labels.exporting import WRITERS, Sheet
from monitor.labels.importing import BadRowsError, QueueReader
from monitor.labels.messages import UNNAMED
from monitor.labels.record import events_in_order
from monitor.store.labelling.uploads import made_by
from monitor.web.auth.access import CALLER, RefusalError, annotator_name
from monitor.web.labelling.naming import Page, Visit, named_view, usual_spellings, with_name
from monitor.web.rendering import link, page
from monitor.web.routes import BACKEND, Routes
from monitor.web.views.labelling import progress
from monitor.web.views.parameters import Number, Parameters
from monitor.web.views.scope import Scope, run_view, scope_of

routes = Routes()

LARGEST_UPLOAD_MB = 10
MOST_ROWS = 500
_MOST_UPLOADED_ROWS = 20_000
_LARGEST_UNPACKED, _BYTES_A_CELL = 100_000_000, 64
_TOO_LARGE = f"the file is larger than {LARGEST_UPLOAD_MB} MB: split it, or delete its column `contexts`"


class DownloadParameters(Parameters):
    rows: Annotated[int, Field(ge=1, le=MOST_ROWS)] = 25
    format: Literal["xlsx", "csv"] = "xlsx"


class UploadParameters(Parameters):
    upload: Number


@routes.get("/label/sheet", "label")
@named_view
def sheet_page(db: Database, scope: Scope, visit: Visit) -> Page:
    own = scope.own_queue(db)
    return Page(
        "labelling/sheet.html",
        free=sum(not each.held for each in own.waiting()),
        leased=len(own.leased(in_sheet=True)),
        uploads=[each for each in made_by(db, scope.annotator) if each.status != "previewed"],
        progress=progress(db, scope, visit.asked(Parameters)),
        LARGEST_UPLOAD_MB=LARGEST_UPLOAD_MB,
        MOST_ROWS=MOST_ROWS,
    )


def _sheet(db: Database, scope: Scope, asked: DownloadParameters) -> Sheet:
    if not (seqs := scope.own_queue(db).fill_sheet(asked.rows)):
        raise InputError("no event waits for your label: draw more on the queue's page")
    return Sheet(events_in_order(db, seqs), scope.annotator, definitions(scope.settings))


@routes.post("/label/sheet/download", "label")
@with_name
async def download(visit: Visit) -> web.Response:
    asked = visit.asked(DownloadParameters)
    _, sheet = await run_view(visit.request, _sheet, asked, visit.annotator)
    return web.Response(
        body=await asyncio.to_thread(WRITERS[f".{asked.format}"], sheet),
        content_type="application/octet-stream",
        headers={"Content-Disposition": f'attachment; filename="labels.{asked.format}"'},
    )


@routes.post("/label/sheet/return", "label")
@named_view
def give_back(db: Database, scope: Scope, _: Visit) -> str:
    scope.own_queue(db).return_sheet()
    return link("/label/sheet", app=scope.app)


@routes.post("/label/sheet/upload", "label")
@with_name
async def upload(visit: Visit) -> web.Response:
    """Shows what the file would change, or what is wrong with it. It stores no label."""
    request, asked = visit.request, visit.asked(Parameters)
    try:
        name, content = await _uploaded_file(request)
        rows = await asyncio.to_thread(_rows, name, content, request.app[BACKEND].settings)
        scope, found = await run_view(
            request, lambda db, scope, _: _preview(db, scope, visit, name, rows), asked
        )
    except (InputError, RefusalError) as error:
        return await page(
            request,
            "labelling/preview.html",
            status=error.status if isinstance(error, RefusalError) else 400,
            scope=await scope_of(request, asked),
            problem=str(error),
            bad_rows=error.rows if isinstance(error, BadRowsError) else [],
        )
    return await page(
        request, "labelling/preview.html", scope=scope, problem=None, file_name=name, found=found
    )


@routes.post("/label/sheet/store", "label")
@named_view
def store(db: Database, scope: Scope, visit: Visit) -> str:
    uploads.store(db, scope.annotator, visit.asked(UploadParameters).upload)
    return link("/label/sheet", app=scope.app)


@routes.post("/label/sheet/undo", "label")
@named_view
def undo(db: Database, scope: Scope, visit: Visit) -> str:
    uploads.undo(db, scope.annotator, visit.asked(UploadParameters).upload)
    return link("/label/sheet", app=scope.app)


async def _uploaded_file(request: web.Request) -> tuple[str, bytes]:
    try:
        file = (await request.clone(client_max_size=LARGEST_UPLOAD_MB * 1_001_000).post()).get("file")
    except web.HTTPRequestEntityTooLarge:
        raise RefusalError(413, _TOO_LARGE) from None
    except ValueError:
        raise InputError("the upload was cut short: try again") from None
    if not isinstance(file, web.FileField):
        raise InputError("choose a file to upload")
    with file.file:
        return file.filename[:200], await asyncio.to_thread(file.file.read)


def _rows(name: str, content: bytes, settings: Settings) -> list[Row]:
    # A small packed file can unpack to more than the daemon's memory.
    if is_packed(content):
        raise InputError(f"{name} is packed with gzip or xz: unpack it first")
    if content.startswith(b"PAR1") or has_too_many_values(content):
        raise InputError(f"{name} is no sheet of this page: upload the xlsx or CSV file that you filled in")
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(content)) as workbook:
        if sum(part.file_size for part in workbook.infolist()) > _LARGEST_UNPACKED:
            raise RefusalError(413, f"{name} unpacks to over {_LARGEST_UNPACKED // 10**6} MB: split it")
    rows, size = [], 0
    for row in read_rows(Path(name), settings.events, content=content):
        rows.append(row)
        size += sum(_BYTES_A_CELL + len(str(cell)) for cell in row.fields.values())
        if len(rows) > _MOST_UPLOADED_ROWS or size > _LARGEST_UNPACKED:
            raise RefusalError(
                413,
                f"{name} holds over {_MOST_UPLOADED_ROWS:,} rows, or too much text: split it",
            )
    return rows


def _preview(db: Database, scope: Scope, visit: Visit, name: str, rows: list[Row]) -> dict[str, Any]:
    file = QueueReader(db, scope.settings, app=scope.app).read(rows, name)
    named = {label.annotator: _annotator(visit, label.annotator) for label in file.labels}
    usual = usual_spellings(db, [visit.annotator, *named.values()])
    given = [replace(label, annotator=usual[named[label.annotator]]) for label in file.labels]
    return uploads.preview(db, visit.annotator, name, given) | {"blank_rows": file.blank_rows}


def _annotator(visit: Visit, named: str) -> str:
    """As in the API, a row may name someone else, but only under the uploader's own token."""
    caller = visit.request[CALLER]
    if named.lower() in (UNNAMED, visit.annotator.lower()):
        return visit.annotator
    return annotator_name(caller, named.removeprefix(f"{caller.name}/"))
