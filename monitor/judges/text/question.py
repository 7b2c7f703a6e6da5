"""The question as a reader sees it: with the turn before it, and of bounded length."""

from monitor.events.event import Event
from monitor.judges.text.languages import width
from monitor.judges.text.sentences import sentences

LONGEST_QUERY = 700  # Characters. The query is read again with every passage, so its cost multiplies.
SHORTENED = "the query is long: only its questions or its ends were read"
QUESTION_MARKS = ("?", "？", "؟")
_LONGEST_TURN = 200
_RECENT_QUESTIONS = 2


def question(event: Event) -> str:
    """Earlier turns are marked as such, so that a reader can use them or pass over them."""
    asked = f"Question: {shortened(event.retrieval_query or event.query)}"
    if event.retrieval_query:
        return asked
    earlier = [turn.content for turn in event.history if turn.role == "user"][-_RECENT_QUESTIONS:]
    if earlier and event.history[-1].role == "assistant":
        earlier.append(event.history[-1].content)
    turns = " ".join(shortened(turn, _LONGEST_TURN) for turn in earlier)
    return f"(Earlier: {turns}) {asked}" if turns else asked


def searches(event: Event) -> list[str]:
    """What to rank passages by. A follow-up needs the turns before it, and a new topic is better without."""
    return list(dict.fromkeys(map(shortened, (event.retrieval_query or event.query, event.standalone_query))))


def is_shortened(event: Event) -> bool:
    return width(event.retrieval_query or event.query) > LONGEST_QUERY


def shortened(text: str, room: int = LONGEST_QUERY) -> str:
    """Keeps the sentences nearest to either end, and first of all those that ask something."""
    if width(text) <= room:
        return text.strip()
    parts = list(dict.fromkeys(sentences(text)))

    def priority(index: int) -> tuple[int, int]:
        from_end = min(index + 1, len(parts) - 1 - index)
        return not (parts[index].endswith(QUESTION_MARKS) or index in (0, len(parts) - 1)), from_end

    kept: list[int] = []
    left = room
    for index in sorted(range(len(parts)), key=priority):
        if (left := left - width(parts[index]) - 1) < 0 and kept:
            break
        kept.append(index)
    return " ".join(parts[index] for index in sorted(kept))[:room]
