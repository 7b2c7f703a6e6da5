"""Finds the sources that were stuffed into a prompt, and the question among its other words."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

_LIST_TAGS = {"context", "contexts", "sources", "documents", "docs", "passages", "chunks", "references"}
_LIST_TAGS |= {"search_results", "retrieved_context", "retrieved_documents", "knowledge", "knowledge_base"}
_LIST_TAGS |= {"information"}
_ITEM_TAGS = {"source", "document", "doc", "passage", "chunk", "search_result", "reference"}
_TEXT_TAGS = {"document_content", "document_contents", "source_context", "content"}
_QUESTION_TAGS = {"question", "query", "user_query", "user_question"}
_TAG = re.compile(r"<(/?)([a-z_-]{3,30}|[A-Z_-]{3,30})(?:\s[^<>]{0,500})?>")

_NOUN = (
    r"(?:contexts?|sources|documents|passages|excerpts|snippets|search results|references|knowledge base"
    r"|kontext|quellen|contexte|contexto|fuentes|上下文|参考资料|已知信息)"
)
_NUMBERED = r"(?:context|source|document|passage|chunk|excerpt) ?#?[0-9]{1,3}"
_LABEL = re.compile(
    r"(?:^[ \t#*]{0,8}|(?P<inline>(?<=[.?!] )(?=(?-i:[A-Z]))))"
    rf"(?:(?P<sources>(?:(?:retrieved|relevant|provided) )?{_NOUN}(?: information)?|(?P<item>{_NUMBERED}))"
    r"|(?P<question>(?:(?:the )?user(?:'s)? |(?:please |now )?answer (?:the|this) )?(?:question|query)"
    r"|q|frage|pregunta|pergunta|问题)"
    r"|(?P<answer>(?:helpful |your )?(?:answer|response)"
    r"|a|antwort|réponse|respuesta|resposta|回答)"
    r"|(?P<other>instructions?|rules|guidelines|task|(?:output|response) format"
    r"|(?:chat|conversation) history))"
    r"(?:[ *]{0,3}[:：]\*{0,2}|(?(inline)(?!))[ *#]{0,4}\r?$)",
    re.IGNORECASE | re.MULTILINE,
)
# A line that says that sources follow it, as in the templates of LangChain, LlamaIndex and RAGFlow.
_ANNOUNCEMENT = re.compile(
    rf"\b(?:(?:the following|here (?:is|are)) (?:\w{{1,12}} ){{0,3}}{_NOUN}"
    rf"|(?:from|using|use|on|given) (?:only )?(?:the|these|this) (?:\w{{1,12}} )?"
    rf"(?:{_NOUN}|information)(?=:\r?\n)"
    rf"|{_NOUN} (?:\w{{1,12}} ){{0,2}}below)\b",
    re.IGNORECASE,
)
_FENCE = re.compile(r"^[ \t]{0,8}(?:[-=]{3,}+|\"\"\"|```)[ \t]{0,8}\r?$", re.MULTILINE)
_ITEM = re.compile(rf"^[ \t]{{0,8}}(?:\[(?:{_NUMBERED}|[0-9]{{1,3}})\]:?|{_NUMBERED}:)", re.I | re.M)
_BULLET = re.compile(r"\s*+(?:[-*•]|[0-9]{1,3}[.)]) ")
_COLON = re.compile(r"(?<=[:：])[ \r]{0,3}\n")
_PARAGRAPH = re.compile(r"\n[ \t\r]*+\n")
_ABOUT_SOURCES = re.compile(rf"\b{_NOUN}", re.IGNORECASE)
_COMMAND = re.compile(
    r"\b(?:answer|reply|respond|use|using|based|given|cite|following|below)\b", re.IGNORECASE
)
# People and prompts also write "Context:" before words about themselves, and "Sources:" before a rule.
_NO_SOURCE = re.compile(
    r"\s*+(?:I\b|my\b|we(?: are|'re)\b|you(?: are|'re| will| work)\b|the user\b"
    r"|(?:always|never|cite|list|be|if you (?:do not|don't) know) )",
    re.I,
)
_ORDER = re.compile(
    r"(?:^|(?<=\. ))(?:please )?(?:answer|reply|respond|use|using|based on|given) "
    rf"[^\n?]{{0,100}}\b(?:{_NOUN}|information)",
    re.IGNORECASE | re.MULTILINE,
)
_FOR_A_QUESTION = re.compile("question|answer", re.IGNORECASE)
_FIRST_PERSON = re.compile(r"\b(?:I(?:'| [a-z])|[Mm]y )")
_WE = re.compile(r"\b(?:[Ww]e|[Oo]ur)\b")
_SENTENCE_END = re.compile(r"[.!?](?!\w)|[。！？।]")
_LONGEST_TITLE = 100
_ASKS = re.compile("[?？]")
_WORDS = re.compile(r"\w\W{1,9}\w{1,30}\W{1,9}\w|[^\x00-\u024f]{4}")
_COMPARED = 20


@dataclass(frozen=True, slots=True)
class Stuffed:
    sources: list[str]  # Empty where the template was filled with nothing.
    before: str
    after: str
    question: str = ""
    is_certain: bool = False  # In a user's message, it takes words that only a model would be told.

    def is_template(self, known: Sequence[str] = (), *, has_others: bool = False) -> bool:
        """People also write headings and paste markup, so a doubtful one counts only for want of others."""
        if self.is_certain or self.overlaps(known):
            return True
        first, *rest = self.sources
        # A company's documents say "we" too, but then the question says "you" or "I".
        is_own = _FIRST_PERSON.search(first) or (_WE.search(first) and _WE.search(self.question))
        is_personal = not rest and is_own and not _ASKS.search(first)
        return not (has_others or is_personal) and any(map(is_passage, self.sources))

    def besides(self, contexts: Sequence[str]) -> list[str]:
        """What the contexts lack. Where they are the same, the template's last words may be among them."""
        if not self.overlaps(contexts):
            return self.sources
        whole, starts = "\n".join(contexts), [opening(each) for each in contexts[-_COMPARED:]]
        last = (each for each in self.sources[-_COMPARED:] if opening(each) not in whole)
        return [each for each in last if not any(start and start in each for start in starts)]

    def overlaps(self, contexts: Sequence[str]) -> bool:
        """Whether these are the same sources, going by the first few."""
        return any(
            (start := opening(each)) and start in whole
            for texts, whole in ((self.sources, "\n".join(contexts)), (contexts, "\n".join(self.sources)))
            for each in texts[:_COMPARED]
        )


class _Element(NamedTuple):
    name: str
    start: int
    end: int
    text: str


def opening(context: str) -> str:
    """Enough to know a context by, in a template that may escape its line breaks or cut it short."""
    return max(context[:200].splitlines() or [""], key=len).strip()[:60]


def is_passage(text: str) -> bool:
    """False for a title, a file's name or an item of a list."""
    return len(text) > _LONGEST_TITLE or bool(_SENTENCE_END.search(text))


@lru_cache(maxsize=16)  # Most events repeat one system prompt, which takes long to search.
def in_instructions(prompt: str) -> Stuffed | None:
    return _tagged(prompt) or _labelled(prompt, from_user=False)


def in_message(prompt: str) -> Stuffed | None:
    """None unless a question is left. `before` and `after` are then the template's words."""
    if not any(mark in prompt for mark in "\n<:："):  # Far quicker than the search.
        return None
    if (found := _tagged(prompt) or _labelled(prompt, from_user=True)) is None:
        return None
    words = f"{found.before}\n{found.after}"
    cue = _LABEL.fullmatch(words.rstrip().rpartition("\n")[2])
    is_ordered = bool(_ORDER.search(words))
    is_certain = bool(not found.sources or (cue and cue["answer"]) or _elements(words, _QUESTION_TAGS))
    if named := _named_question(found.after):
        return replace(found, question=named[0], after=named[1], is_certain=is_certain or is_ordered)
    if named := _named_question(found.before):
        return replace(found, question=named[0], before=named[1], is_certain=is_certain or is_ordered)
    found = replace(found, is_certain=is_certain or (is_ordered and bool(_ASKS.search(words))))
    before, after = _lines(found.before, template=False), _lines(found.after, template=False)
    if after and (_ASKS.search(after) or not _ASKS.search(before)):
        return replace(found, question=after, after=_lines(found.after, template=True))
    return replace(found, question=before, before=_lines(found.before, template=True)) if before else None


def _named_question(text: str) -> tuple[str, str] | None:
    """The question that a tag or a label names, and the text without it."""
    for element in reversed(_elements(text, _QUESTION_TAGS)):
        if element.text.strip():
            return element.text.strip(), text[: element.start] + text[element.end :]
    end = len(text)
    for label in reversed(list(_LABEL.finditer(text))):
        if label["question"] and (question := text[label.end() : end].strip()):
            return question, text[: label.start()] + text[end:]
        end = label.start()
    return None


def _lines(text: str, *, template: bool) -> str:
    return "\n".join(line for line in text.splitlines() if _is_template(line) == template).strip()


def _is_template(line: str) -> bool:
    if _ASKS.search(line):
        return False
    is_label = _LABEL.fullmatch(line.strip()) or _FENCE.match(line) or line.startswith("You are ")
    return bool(is_label or _ORDER.match(line) or (_ABOUT_SOURCES.search(line) and _COMMAND.search(line)))


def _elements(text: str, names: Collection[str]) -> list[_Element]:
    """The outermost ones. A tag that is only mentioned has no partner, and is passed over."""
    opened: dict[str, list[re.Match[str]]] = {}
    pairs: list[tuple[str, re.Match[str], re.Match[str]]] = []
    for tag in _TAG.finditer(text):
        if (name := tag[2].lower().replace("-", "_")) not in names:
            continue
        if not tag[1]:
            opened.setdefault(name, []).append(tag)
        elif opened.get(name):
            start = opened[name].pop()
            while pairs and pairs[-1][2].start() > start.start():
                pairs.pop()
            pairs.append((name, start, tag))
    return [_Element(name, one.start(), two.end(), text[one.end() : two.start()]) for name, one, two in pairs]


def _tagged(prompt: str) -> Stuffed | None:
    sources: list[str] = []
    outside: list[str] = []
    position = counted = fences = 0
    for element in _elements(prompt, _LIST_TAGS | _ITEM_TAGS):
        lead = prompt[counted : element.start]
        counted, fences = element.start, fences + lead.count("```")
        # Markup in a code block or in the middle of a sentence is what the question is about.
        stands_alone = fences % 2 == 0 and lead.rstrip(" \t")[-1:] in "\n:.?>"
        if stands_alone and (element.text.isspace() or _WORDS.search(_TAG.sub(" ", element.text))):
            outside.append(prompt[position : element.start])
            sources += _texts(element)
            position = element.end
    if not outside:
        return None
    before = "\n".join(filter(None, map(str.strip, outside)))
    return Stuffed(sources, before, prompt[position:].strip(), is_certain=True)


def _texts(element: _Element) -> list[str]:
    if inner := _elements(element.text, _TEXT_TAGS):
        return [each.text.strip() for each in inner]
    if element.name in _ITEM_TAGS:
        return [_TAG.sub(" ", element.text).strip()]
    texts, position = [], 0
    for item in _elements(element.text, _ITEM_TAGS):
        texts += [*_passages(element.text[position : item.start]), *_texts(item)]
        position = item.end
    return texts + _passages(element.text[position:])


def _labelled(prompt: str, *, from_user: bool) -> Stuffed | None:
    labels = list(_LABEL.finditer(prompt))
    asked = _last_question(prompt, labels) if from_user else None
    # Within a line of a person's message, such a word is a heading only beside a named question.
    headings = (label for label in labels if label["sources"])
    heading = next((each for each in headings if each["inline"] is None or asked or not from_user), None)
    if heading:
        cut, start = heading.start(), heading.start() if heading["item"] else heading.end()
    elif start := _after_announcement(prompt):
        cut = start
    else:
        return None
    end = _end_of_sources(prompt, start, labels, asked)
    before, text, after = prompt[:cut].strip(), prompt[start:end], prompt[end:].strip()
    if _NO_SOURCE.match(text):
        return None
    if asked:
        # With neither a heading nor anything under the announcement, no template was filled.
        return Stuffed(_passages(text), before, after) if heading or text.strip() else None
    if from_user and not after and not _lines(before, template=False):
        if not heading and text.rstrip().endswith(".") and not _FOR_A_QUESTION.search(before):
            return None  # As in "Summarise the following documents", whose last paragraph asks nothing.
        paragraphs = _PARAGRAPH.split(text.strip())
        *rest_of_text, after = paragraphs if len(paragraphs) > 1 else text.strip().split("\n")
        text = "\n\n".join(rest_of_text)
    elif from_user and not after and not _ASKS.search(before) and _ASKS.fullmatch(text.rstrip()[-1:]):
        text, _, after = text.rstrip().rpartition("\n")
    return Stuffed(_passages(text), before, after) if _WORDS.search(text) else None


def _after_announcement(prompt: str) -> int:
    """Where the sources start: after the colon, or else after the announcement's paragraph. 0 for nowhere."""
    if not (announced := _ANNOUNCEMENT.search(prompt)) or prompt.startswith(("I ", "I'", "My ")):
        return 0
    breaks = (each.search(prompt, announced.end()) for each in (_COLON, _PARAGRAPH, _FENCE))
    return min((found.start() for found in breaks if found), default=0)


def _last_question(prompt: str, labels: Sequence[re.Match[str]]) -> re.Match[str] | None:
    """A question with an answer after it belongs to a source, such as a list of frequent questions."""
    end, is_answered = len(prompt), False
    for label in reversed(labels):
        if label["question"] and not is_answered:
            return label
        is_answered = bool(label["answer"] and prompt[label.end() : end].strip())
        end = label.start()
    return None


def _end_of_sources(
    prompt: str, start: int, labels: Sequence[re.Match[str]], asked: re.Match[str] | None
) -> int:
    end = asked.start() if asked and asked.start() >= start else len(prompt)
    fences = list(_FENCE.finditer(prompt, start, end))
    if len(fences) > 1 and not prompt[start : fences[0].start()].strip():
        return fences[-1].end()
    inside = [label for label in labels if start <= label.start() < end]
    if inside and inside[-1]["answer"] and not prompt[inside[-1].end() : end].strip():
        end = inside[-1].start()
    return next((label.start() for label in inside if label["other"]), end)


def _passages(text: str) -> list[str]:
    text = _FENCE.sub("", text).strip()
    lines = [line for line in text.splitlines() if line.strip()]
    if _ITEM.match(text):
        pieces = _ITEM.split(text)
    elif all(map(_BULLET.match, lines)):
        pieces = [line.split(maxsplit=1)[-1] for line in lines]
    else:
        pieces = _PARAGRAPH.split(text)
    return [piece.strip() for piece in pieces if piece.strip()]
