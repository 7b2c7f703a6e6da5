"""The text of a file, in whichever encoding chardet finds."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

END_OF_FILE = b"\x1a"  # Windows' copy ends a file with Ctrl-Z.

_LARGEST_IN_MEMORY, _SAMPLE = 32 << 20, 1 << 20
_START_OF_A_CUT_LINE = 100
_LONG_ASCII_RUN = re.compile(rb"([\0-\x7f]{32})[\0-\x7f]+([\0-\x7f]{32})")
_CONTROL_CHARACTERS = bytes([*range(9), *range(14, 32)])


class CutLine(bytes):
    """The start of a line that is too long to be read."""


def lines_of(stream: IO[bytes], start: bytes, longest: int | None = None) -> Iterator[bytes]:
    """The lines of a stream that begins with `start`. UTF-16 and UTF-32 come as UTF-8, the rest as it is."""
    encoding = _encoding(start[:64])
    is_wide = encoding.startswith(("utf-16", "utf-32"))
    # Latin-1 maps every byte to itself, so that a broken line cannot spoil the others.
    text = io.TextIOWrapper(stream, encoding if is_wide else "latin-1", errors="replace", newline="")
    try:
        while line := text.readline(longest + 1 if longest else -1):
            if longest and len(line) > longest:
                yield CutLine(line[:_START_OF_A_CUT_LINE].encode())
                while line and not line.endswith(("\n", "\r")):
                    line = text.readline(_SAMPLE)
            else:
                yield line.encode("utf-8" if is_wide else "latin-1").removeprefix("\ufeff".encode())
    finally:
        if not stream.closed:
            text.detach()  # The stream is the caller's to close.


def decoded(data: bytes) -> str:
    """Decodes lines from `lines_of`. Raises UnicodeDecodeError if they are not text."""
    return data.decode(_encoding_of_lines(data))


@contextmanager
def decoded_file(lines: Iterable[bytes]) -> Iterator[IO[str]]:
    """The same for any number of lines, as a file that can be read more than once."""
    sample = bytearray()
    with SpooledTemporaryFile(_LARGEST_IN_MEMORY) as copy:
        for line in lines:
            copy.write(line.rstrip(END_OF_FILE))
            if len(sample) < _SAMPLE or (len(sample) < 2 * _SAMPLE and not line.isascii()):
                sample += line
        yield io.TextIOWrapper(copy, _encoding_of_lines(bytes(sample)), newline="")


def _encoding_of_lines(data: bytes) -> str:
    # chardet weighs only the start of its input, and takes a few control characters for a binary file.
    return _encoding(_LONG_ASCII_RUN.sub(rb"\1 \2", data).translate(None, _CONTROL_CHARACTERS))


def _encoding(sample: bytes) -> str:
    import chardet

    found = chardet.detect(
        sample,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(sample) + 1,
        prefer_superset=True,
        compat_names=False,
    )
    return found["encoding"] or "utf-8"  # chardet names none for what it takes for binary.
