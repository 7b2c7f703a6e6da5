"""Gathers what the model was given from wherever a record holds it, and leaves the question alone."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from monitor.config.events import EventField
from monitor.events.content.contexts import documents_key, documents_within
from monitor.events.content.prompts import Stuffed, in_instructions, in_message
from monitor.events.event import Turn
from monitor.events.fields import follow
from monitor.events.values import unpacked
from monitor.events.vendors import source_keys

Found = Mapping[EventField, Any]


@dataclass(frozen=True, slots=True)
class Prompt:
    query: str
    history: tuple[Turn, ...]
    instructions: str | None
    contexts: tuple[str, ...] | None


def with_nested_contexts(found: Found) -> Found:
    """Finds a list of contexts beside the answer, among a call's arguments or in the metadata."""
    if found.get("contexts") is not None:
        return found
    for holder in (found.get("answer"), found.get("query"), follow(found.get("query"), ["kwargs"])):
        if (documents := documents_within(holder)) is not None:
            return {**found, "contexts": documents}
    metadata = unpacked(found.get("metadata"))
    if (key := documents_key(metadata)) is None:
        return found
    # They leave the metadata, which is kept for longer than texts are.
    rest = {name: value for name, value in metadata.items() if name != key}
    return {**found, "contexts": metadata[key], "metadata": rest}


def without_sources(metadata: Any) -> Any:
    keys = source_keys(metadata)
    return {name: value for name, value in metadata.items() if name not in keys} if keys else metadata


def holders(record: Mapping[str, Any], found: Found) -> list[Any]:
    """The objects in which a vendor may list its sources."""
    reply, chat = unpacked(found.get("answer")), unpacked(found.get("query"))
    # A stream has them in its first or last chunk, and a stored chat in its last message.
    ends = [*reply[:1], *reply[-1:]] if isinstance(reply, list) else [reply]
    last = chat[-1:] if isinstance(chat, list) else []
    return [*ends, record, *last, unpacked(found.get("metadata")), follow(ends, ["-1", "metadata"])]


def unstuffed(prompt: Prompt, *, has_own_contexts: bool) -> Prompt:
    """Takes the sources out of the messages. They become contexts, unless the record states its own.

    Whatever else a template says becomes instructions, so that none of it is lost as evidence."""
    known = prompt.contexts or ()
    query, texts, taken = prompt.query, [prompt.instructions or ""], list[Stuffed]()
    system = in_instructions(texts[0]) if texts[0] else None
    has_others = has_own_contexts or bool(known) or bool(system and system.is_certain)

    def template(message: str, *, has_others: bool) -> Stuffed | None:
        found = in_message(message)
        return found if found and found.is_template(known, has_others=has_others) else None

    if asked := template(query, has_others=has_others):
        query = asked.question
        taken.append(asked)
        texts += [asked.before, *(asked.besides(known) if has_own_contexts else ()), asked.after]
    if system and (
        system.overlaps(known) or (not has_own_contexts and (system.is_certain or not (known or taken)))
    ):
        taken.insert(0, system)
        texts[:1] = system.before, *(system.besides(known) if has_own_contexts else ()), system.after
    earlier = [
        template(turn.content, has_others=has_others and not asked) if turn.role == "user" else None
        for turn in prompt.history
    ]
    history = tuple(
        replace(turn, content=each.question) if each else turn
        for turn, each in zip(prompt.history, earlier, strict=True)
    )
    # A follow-up may be answered from the sources of an earlier turn.
    taken = taken or [each for each in earlier if each]
    contexts = prompt.contexts
    if taken and not has_own_contexts:
        contexts = tuple(dict.fromkeys([*known, *(text for each in taken for text in each.sources)]))
    instructions = "\n\n".join(text for text in texts if text.strip())
    return Prompt(query, history, instructions or None, contexts)
