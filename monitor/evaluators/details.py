"""A file of every assessment of an audit, which is also its cache."""

import json
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter

from monitor.errors import InputError, MonitorError, as_input_error
from monitor.evaluators.contract import Assessment
from monitor.events.event import Event
from monitor.private_files import create_private

_OPENING = b'{"cache_key": '
_ASSESSMENT = TypeAdapter(Assessment)


class DetailsFile:
    """JSON lines, only ever appended to, so that an interrupted audit loses nothing that it paid for."""

    def __init__(self, path: Path) -> None:
        self.steps: dict[str, list[str]] = {}
        self.known: dict[str, Assessment] = {}  # By cache key.
        self._path = path
        self._written: set[tuple[str, str, str]] = set()
        with as_input_error(f"cannot write {path}"):
            create_private(path)
            with path.open("a+b") as file:
                file.seek(0)
                line = b"\n"
                for line in file:
                    self._read(line)
                if not line.endswith(b"\n"):
                    file.write(b"\n")

    def add(self, event: Event, key: str, assessment: Assessment) -> None:
        if (key, event.app, event.id) in self._written:
            return
        line = {"cache_key": key, "app": event.app, "id": event.id, **asdict(assessment)}
        try:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(line) + "\n")
        except OSError as error:
            raise MonitorError(f"cannot write {self._path}: {error.strerror}") from None

    def _read(self, line: bytes) -> None:
        if not (line.startswith(_OPENING) or _OPENING.startswith(line.strip())):
            raise InputError(f"{self._path} holds something other than assessments, and was left as it is")
        try:
            fields = json.loads(line)
            assessment = _ASSESSMENT.validate_python(fields)
        except ValueError:
            return  # Cut short by a crash.
        if not assessment.failures:
            self.known[fields["cache_key"]] = assessment
            self._written.add((fields["cache_key"], fields["app"], fields["id"]))
        if "steps_id" in assessment.metadata:
            self.steps[assessment.metadata["steps_id"]] = assessment.metadata["steps"]
