"""The passages that synthetic questions are written about."""

import io
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from monitor.errors import InputError
from monitor.events.fields import folded
from monitor.events.files.encoding import decoded, lines_of
from monitor.events.files.reader import read_rows
from monitor.events.values import listed, unpacked
from monitor.judges.text.sentences import sentences, windows

log = logging.getLogger(__name__)

FEWEST_PASSAGES = 10
_PASSAGE = 700  # Characters.
_FEWEST_WORDS = 5
_PROSE = (".txt", ".md", ".markdown", ".rst")
_TABLES = (".jsonl", ".json", ".tsv", ".csv", ".xlsx")
_TEXT_COLUMNS = ("document", "text", "content", "page_content", "passage", "body", "contexts", "context")


def read_corpus(path: Path) -> list[str]:
    """The passages of a file, or of all the prose and table files in a folder."""
    if not path.is_dir():
        return passages(_documents(path))
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file() and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    readable = [file for file in files if file.suffix.lower() in (*_PROSE, *_TABLES)]
    if not readable:
        raise InputError(f"{path} holds no file of these kinds: {', '.join(_PROSE + _TABLES)}")
    if skipped := len(files) - len(readable):
        log.warning("%d files of other kinds than %s are left out", skipped, ", ".join(_PROSE + _TABLES))
    return passages(document for file in readable for document in _documents(file))


def passages(documents: Iterable[str]) -> list[str]:
    pieces = (piece for document in documents for piece in windows(sentences(document), _PASSAGE))
    return list(dict.fromkeys(piece for piece in pieces if len(piece.split()) >= _FEWEST_WORDS))


def require_enough(found: list[str]) -> None:
    if len(found) < FEWEST_PASSAGES:
        raise InputError(f"{FEWEST_PASSAGES} different passages are needed, and there are {len(found)}")


def _text_cells(path: Path) -> Iterator[tuple[str, Any]]:
    """Each row's position, and its first filled column of text, however the file spells that."""
    lacking, found = [], False
    for row in read_rows(path):
        if row.error:
            raise InputError(f"{path}, {row.position}: {row.error}")
        cells = {folded(name): cell for name, cell in row.fields.items()}
        if texts := [cells[name] for name in map(folded, _TEXT_COLUMNS) if name in cells]:
            found = True
            yield row.position, unpacked(next(filter(None, texts), ""))
        else:
            lacking.append(
                f"{row.position}: it has {listed(row.fields)}, but none of {listed(_TEXT_COLUMNS)}"
            )
    if lacking and not found:
        raise InputError(f"{path}, {lacking[0]}")
    if lacking:
        log.warning("%s: %d rows are left out, such as %s", path, len(lacking), lacking[0])


def _documents(path: Path) -> Iterator[str]:
    if path.suffix.lower() in _PROSE:
        # A paragraph's lines are one text, however its author wrapped them.
        text = _prose(path).replace("\r\n", "\n")
        yield "\n".join(" ".join(paragraph.split()) for paragraph in text.split("\n\n"))
        return
    for position, cell in _text_cells(path):
        for text in cell if isinstance(cell, list) else [cell]:
            if isinstance(text, dict | list):
                raise InputError(f"{path}, {position}: a passage must be plain text")
            yield str(text)


def _prose(path: Path) -> str:
    try:
        data = path.read_bytes()
        return decoded(b"".join(lines_of(io.BytesIO(data), data)))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text") from None
