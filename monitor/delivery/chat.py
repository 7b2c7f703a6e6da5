"""Incidents, posted in the form that Slack's and Mattermost's incoming webhooks share."""

import html
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import aiohttp
import msgspec
from sqlite_utils import Database
from yarl import URL

from monitor.analysis.diagnosis.findings import FINDING
from monitor.analysis.diagnosis.review import Explained, explained
from monitor.analysis.health import blame, certainty, what_fell
from monitor.analysis.incidents import Incident, incidents_of
from monitor.analysis.results import Alert
from monitor.analysis.snapshot import alert_of
from monitor.config import Settings
from monitor.config.alert_types import ALERT_TYPES, ENDINGS
from monitor.delivery.destination import Destination, Message
from monitor.store import state
from monitor.store.analysis import alerts, findings, outbox
from monitor.times import DAY, MINUTE, WEEK, clock
from monitor.web.rendering import link
from monitor.web.wording import moment, numbers

_PROGRESS = "delivery.chat"
_MOST_POSTS = 4
_DIAGNOSIS_WAIT = MINUTE  # After this, an incident is posted without its cause.
_LONGEST_NAME = 200
_STAGES = ("Warning", "Critical", "Confirmed")


class _Told(msgspec.Struct, frozen=True):
    """What the chat has been told of one incident, or of one alert about the records."""

    app: str
    alert_name: str
    noticed_at: float
    posts: int = 0
    stage: int = 0
    suspect: str = ""
    closed_at: float | None = None  # When its end was posted.


class _Progress(msgspec.Struct):
    position: int  # In the outbox.
    told: dict[int, _Told]  # By the id of an alert, as an incident's own id can change.


class Chat(Destination):
    """The outbox says what to follow. A post tells how things stand as it is sent, so none is out of date."""

    name = "chat"

    def __init__(self, url: URL, settings: Settings, site: str) -> None:
        super().__init__(url, settings)
        self._site = site

    async def post_a_test(self) -> None:
        text = f"This is a test. rag-monitor will post incidents here. {self._link('Open its page', '/')}"
        async with aiohttp.ClientSession() as session:
            await self.post(session, _body(text))

    def next_message(self, db: Database) -> Message | None:
        saved, text = state.get(db, _PROGRESS), None
        progress = _with_new_alerts(db, saved and msgspec.convert(saved, _Progress, str_keys=True))
        if any(each.closed_at is None for each in progress.told.values()):
            text = next(self._news(db, progress.told), None)
        if (value := msgspec.to_builtins(progress, str_keys=True)) == saved:
            return None
        return Message(_body(text) if text else None, partial(state.put, key=_PROGRESS, value=value))

    def _news(self, db: Database, told: dict[int, _Told]) -> Iterator[str]:
        """The posts that are due. It updates `told` for each before it yields it."""
        firing = {row.id: alert_of(row) for row in alerts.firing(db)}
        incidents = {alert.id: i for i in incidents_of(db, self._settings.analysis) for alert in i.falls}
        followed = set()
        for number, was in sorted(told.items(), key=lambda each: (not each[1].posts, each[0])):
            incident, text = incidents.get(number), None
            if not incident:
                now, text = self._of_alert(was, firing.get(number))
            elif incident.id in followed:
                now = None
            else:
                followed.add(incident.id)
                now, text = self._of_incident(db, was, incident)
            if now and not (now.closed_at and now.closed_at < clock.now() - WEEK):
                told[number] = now
            else:
                del told[number]
            if text:
                yield text

    def _of_alert(self, was: _Told, alert: Alert | None) -> tuple[_Told | None, str | None]:
        """One about the records, as no fall can be seen without them, or one of an app that was removed."""
        kind, app = ALERT_TYPES[was.alert_name], _code(was.app)
        if alert and not was.posts:
            more = self._link("See the pipeline", link("/pipeline", app=was.app))
            text = _sentences(f"Warning: in {app}, {kind.headline.lower()}.", numbers(alert), more)
            return msgspec.structs.replace(was, posts=1), text
        if alert:
            return was, None
        if not was.posts or was.closed_at:
            return None, None
        if kind.shows_a_fall:
            return None, f"Ended: {app} is no longer watched."
        return None, f"Ended: in {app}, the warning that {kind.headline.lower()}."

    def _of_incident(self, db: Database, was: _Told, incident: Incident) -> tuple[_Told | None, str | None]:
        now, ended_at = clock.now(), incident.ended_at
        if not was.posts and ended_at is not None and ended_at < max(was.noticed_at, now - DAY):
            return None, None  # It was over before the daemon came to it, or is old news.
        stored = findings.of(db, [incident.id]).get(incident.id)
        finding = FINDING.validate_json(stored) if stored else None
        after = msgspec.structs.replace(
            was,
            posts=was.posts + 1,
            stage=2 if incident.confirmed else int(incident.severity == "critical"),
            suspect=finding.top_suspect if finding else "",
            closed_at=None if ended_at is None else now,
        )
        if not self._is_due(was, after, incident, is_diagnosed=finding is not None):
            return was, None
        if after.posts > _MOST_POSTS:
            return after, None
        if finding:
            (incident,) = explained(db, self._settings, [incident])
            if not self._settings.delivery.quote_text:  # The stored suspects hold no user's text.
                incident = replace(incident, suspects=finding.suspects)
        again = " again" if was.closed_at else ", an update" if was.posts and after.stage <= was.stage else ""
        return after, self._text(incident, _STAGES[after.stage] + again)

    def _is_due(self, was: _Told, after: _Told, incident: Incident, *, is_diagnosed: bool) -> bool:
        if incident.ended_at is not None:
            # A relapse within a round joins the incident, and would need two more posts.
            may_relapse = clock.now() < incident.ended_at + self._settings.analysis.round_seconds
            waits = may_relapse and incident.ending == "recovered" and after.posts + 2 > _MOST_POSTS
            return not (was.closed_at or waits)
        if not was.posts:
            return is_diagnosed or clock.now() > was.noticed_at + _DIAGNOSIS_WAIT
        # A new suspect leaves a post for each worse stage, and any news leaves one for the end.
        has_new_suspect = after.suspect not in ("", was.suspect) and was.posts <= after.stage
        is_news = after.stage > was.stage or has_new_suspect
        return bool(was.closed_at) or (is_news and after.posts < _MOST_POSTS)

    def _text(self, incident: Incident, opening: str) -> str:
        fell = f"in {_code(incident.app)}, {what_fell(incident, _code)} at {moment(incident.began_at)} UTC"
        ended_at, cause = incident.ended_at, ""
        if isinstance(incident, Explained):
            ended_at, cause = ended_at and incident.fall_ended_at, blame(incident, _code)
            if incident.suspects and (question := incident.suspects[0].example):
                cause += f" A typical question is {_code(question)}."
        if ended_at is None:
            lead = _sentences(f"{opening}: {fell}.", numbers(incident.lead))
        else:
            outcome = ENDINGS[incident.ending or "recovered"]
            lead = f"Ended: {fell}, until {moment(ended_at)} UTC ({outcome})."
        more = self._link("See the incident", link("/incident", id=incident.id))
        return _sentences(lead, certainty(incident), cause, more)

    def _link(self, words: str, path: str) -> str:
        return f"<{html.escape(self._site + path, quote=False)}|{words}>"


def _with_new_alerts(db: Database, progress: _Progress | None) -> _Progress:
    """A chat that is new hears of what is open, and of nothing earlier."""
    changes = outbox.after(db, progress.position if progress else 0)
    if progress:
        started = [(each.alert, each.changed_at) for each in changes if each.alert.ended_at is None]
    else:
        progress, started = (
            _Progress(0, {}),
            [(row, clock.now()) for row in alerts.firing(db) if not row.held],
        )
    for row, noticed_at in started:
        if row.id and (ALERT_TYPES[row.name].shows_a_fall or ALERT_TYPES[row.name].kind == "ingest"):
            progress.told.setdefault(row.id, _Told(row.app, row.name, noticed_at))
    return _Progress(changes[-1].position if changes else progress.position, progress.told)


def _code(text: str) -> str:
    """A user's text as a code span, in which neither chat formats anything.

    Both read `<!channel>` even there, so its brackets are escaped. A zero-width space breaks `@channel`."""
    line = " ".join(text.replace("`", "'").split())[:_LONGEST_NAME]
    return "`" + html.escape(line, quote=False).replace("@", "@\N{ZERO WIDTH SPACE}") + "`"


def _sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))


def _body(text: str) -> bytes:
    return msgspec.json.encode({"text": text, "unfurl_links": False, "unfurl_media": False})
