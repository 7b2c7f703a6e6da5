"""Which sentences of an answer state something, and whether it is a refusal."""

import re
from dataclasses import dataclass

from monitor.judges.text.sentences import sentence_spans
from monitor.judges.text.words import content_keys

_SOURCE = (
    r"(?:passages?|documents?|documentation|contexts?|sources?|texts?|articles?|excerpts?|knowledge base"
    r"|search results|information (?:provided|given|available)|(?:provided|given|available) information)"
)
_NUMBERED = r"(?:passages?|documents?|sources?|docs?|contexts?) ?#?\d+(?:(?:,|,? and|,? &) (?:passage )?\d+)*"
_LIST_MARK = re.compile(r"(?:[-*•+>#]+\s|•|\(?\d{1,2}[.)](?!\d)|step \d+[.:)]|answer:)\s*", re.IGNORECASE)
_MARKUP = re.compile(
    r"""\s?\[\^?\d+(?:[,–-]\ ?\d+)*\](?!\() | \s?【[^】]*】 | \s?\[(?:source|doc)[^\]]*\] | \*\*|__|`""",
    re.IGNORECASE | re.VERBOSE,
)
_LINK = re.compile(r"\[([^\]]+)\]\([^)\s]+\)")
_ATTRIBUTION = re.compile(
    rf"\s?[(\[][a-z ,:]{{0,20}}{_NUMBERED}[)\]]"
    rf"|,? ?\b(?:based (?:solely )?on|according to|as (?:\w+ )?(?:in|by)) (?:the )?(?:\w+ ){{0,2}}"
    rf"(?:(?:provided |given )?in (?:the )?(?:\w+ )?)?(?:{_NUMBERED}|{_SOURCE})"
    rf"(?: provided| given| above)?(?:,|(?=[.:]|$))"
    rf"|^{_NUMBERED}(?::| (?:also )?(?:states|mentions|says|notes|explains|suggests) that)",
    re.IGNORECASE,
)
_CANNOT = r"(?:can ?not|can't|could ?not|couldn't|unable to|not able to|won't be able to|wasn't able to)"
_DECLINES = re.compile(
    rf"\b(?:i|we)(?:'m|'re| am| are| was| were)? (?:\w+ )?{_CANNOT} (?:\w+ )?"
    r"(?:find|answer|help|assist|say|tell|determine|locate|confirm|give"
    r"|provide (?:you|an?|the|that|this|any)\b)"
    rf"|^(?:\w+,? )?(?:it is )?(?:{_CANNOT}|not possible to) (?:answer|determine|find an answer)"
    r"|\b(?:i|we) (?:do not|don't|did not|didn't) (?:know|find|see any"
    r"|have (?:\w+ ){0,3}(?:information|answer|details|data|context))"
    r"|\bi (?:do not|don't) have access|\bi(?:'m| am) (?:not (?:sure|certain)|unsure)"
    r"|\bi (?:have|found) (?:no|nothing)\b"
    rf"|\b{_SOURCE}(?: \w+){{0,3}} (?:(?:do|does|did|may|might)(?: not|n't)) (?:\w+ly )?"
    r"(?:contain|provide|mention|say|cover|include|specify|address|answer|state|give|offer|discuss|have)"
    rf"|\b(?:none of the|nothing in the|neither) (?:\w+ )?{_SOURCE}"
    r"|\b(?:no|not enough|insufficient|isn't (?:enough|any)) (?:\w+ )?(?:information|mention)\b"
    rf"|\bno (?:relevant|matching) (?:{_SOURCE}|results)|\bno answer (?:was )?found"
    rf"|(?:\bnot|n't) (?:\w+ )?(?:mentioned|provided|specified|covered|stated|found|available|in)\b"
    rf"(?: in| by)? (?:the|my|our|any of the) (?:\w+ )?{_SOURCE}"
    r"|\b(?:outside|beyond) (?:of )?(?:my|the) (?:scope|knowledge)|\bquestion cannot be answered",
    re.IGNORECASE,
)
_TURN = re.compile(r"[,;] (?:but|however|though|although),? |; ", re.IGNORECASE)
_COURTESY = re.compile(
    r"(?:(?:sure|certainly|of course|okay|ok|hello|hi|hi there|great question|good question|thanks|thank you"
    r"|(?:i'm |i am )?sorry(?: about that)?|i apologi[sz]e|unfortunately|you're welcome|you are welcome"
    r"|no problem|good luck|enjoy|have a \w+ day)\W*)+$"
    r"|(?:\w+[,!] )?(?:i )?hope (?:this|that|these)\b\D*$"
    r"|(?:please )?(?:let (?:me|us) know|feel free to ask)\D*$"
    r"|(?:\w+[,!] )?(?:i'd be |i'm |i would be )?(?:happy|glad) to (?:help|assist)\D{0,30}$"
    r"|(?:thanks|thank you) for\D{0,50}$|i apologi[sz]e for\D{0,40}$"
    r"|if you (?:have|need) (?:any )?(?:other|more|further|additional) (?:questions|help|assistance)\D*$"
    r"|(?:is there anything|can i help|would you like|do you want me|could you|can you)\b.*\?$",
    re.IGNORECASE,
)
_REFERRAL = re.compile(
    r"(?:please|try|you (?:may|might|could|can) (?:want to |wish to )?|i (?:would )?(?:recommend|suggest))"
    r" ?(?:try )?(?:contact|consult|rephras|reach|ask|check|provide|refer)\D*$|if you (?:can|could) provide",
    re.IGNORECASE,
)
_LEAD_IN = re.compile(
    r"\b(?:here(?:'s| is| are)|following|as follows|these steps|steps)\b.*:$", re.IGNORECASE
)
_YES_OR_NO = re.compile(
    r"(?:yes|no)(?:(?:,? (?:it|you|they|we) \w+(?:n't| not)?)?\W*$|[,:] | [–—-] )", re.IGNORECASE
)

# Quick searches that spare most sentences a slow one, which cannot match unless these do.
_STARTS_MARKUP = re.compile(r"[\[【*_`]")
_NAMES_A_SOURCE = re.compile("passage|doc|source|text|article|excerpt|knowledge|result|information")
_NEGATES = re.compile(r"no(?:t|ne|\b)|n't|neither|unable|unsure|insufficient|outside|beyond")


@dataclass(frozen=True, slots=True)
class Statement:
    text: str  # As `plain` leaves it.
    start: int  # The whole sentence's character range in the answer.
    end: int


@dataclass(frozen=True, slots=True)
class Answer:
    statements: tuple[Statement, ...]
    refusal: bool
    yes_or_no: bool


def read_answer(answer: str) -> Answer:
    """A refusal declines and states nothing. A hedge that goes on to answer is judged on that answer."""
    statements, lead_ins = [], []
    declined = yes_or_no = False
    for start, end in sentence_spans(answer):
        text = plain(answer[start:end])
        if _NEGATES.search(text.casefold()) and _DECLINES.search(text):
            declined = True
            clauses = _TURN.split(text)
            text = ", ".join(c for c in clauses if not _DECLINES.search(c) and not _COURTESY.match(c))
        if verdict := _YES_OR_NO.match(text):
            yes_or_no, text = True, text[verdict.end() :]
        if text.endswith(":") and _LEAD_IN.search(text) and not re.search(r"\d", text):
            lead_ins.append(Statement(text, start, end))
        elif content_keys(text) and not _COURTESY.match(text) and not (declined and _REFERRAL.match(text)):
            statements.append(Statement(text, start, end))
    refusal = declined and not statements and not yes_or_no
    return Answer(tuple(statements or ([] if refusal else lead_ins)), refusal, yes_or_no)


def plain(sentence: str) -> str:
    """Without list marks, citations and "according to the documents"."""
    text = sentence.replace("’", "'")
    if has_markup := _STARTS_MARKUP.search(text):
        text = _LINK.sub(r"\1", text)
    if mark := _LIST_MARK.match(text):
        text = text[mark.end() :]
    if has_markup:
        text = _MARKUP.sub("", text)
    if _NAMES_A_SOURCE.search(text.casefold()):
        text = _ATTRIBUTION.sub("", text)
    return " ".join(text.split())
