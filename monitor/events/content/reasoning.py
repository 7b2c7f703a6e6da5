"""Removes a model's reasoning, which the user never saw, from its answer."""

import re

_NAMES = "think|thinking|thought|thoughts|reasoning|reflection|scratchpad|inner_monologue|seed:think"
# A tag after a backtick is code that the answer talks about.
_MARK = re.compile(
    rf"(?<!`)(?:(?P<open><(?:{_NAMES})(?: [^<>\n]{{0,80}})?>|\[THINK\]|◁think▷|<\|begin_of_thought\|>"
    r"|<\|START_THINKING\|>|<\|channel\|>analysis)"
    rf"|</(?:{_NAMES})>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|END_THINKING\|>"
    r"|<\|channel\|>final<\|message\|>)",
    re.IGNORECASE,
)
# What some models put around the answer that follows.
_FRAME = re.compile(
    r"</?(?:answer|output|response|final_answer)>"
    r"|<\|(?:return|end|(?:begin|end)_of_solution|(?:START|END)_RESPONSE)\|>"
)
# Open WebUI folds reasoning and calls to tools into the text that it stores.
_DETAILS = re.compile(
    r'<details type="(?:reasoning|tool_calls|code_interpreter)".*?(?:</details>|\Z)', re.DOTALL
)
_WORD_BEFORE = re.compile(r"\w ?\Z")


def without_reasoning(answer: str) -> str:
    """A block may lack its end, if the reply was cut off, or its start, if the chat template wrote that."""
    if not any(start in answer for start in "<[◁"):  # Far quicker than the search.
        return answer
    if (unfolded := _DETAILS.sub("", answer)) != answer:
        answer = unfolded.strip()
    shown: list[str] = []
    position, depth = 0, 0
    for mark in _MARK.finditer(answer):
        if mark["open"] and not depth:
            shown.append(answer[position : mark.start()])
            position = mark.start()
        if mark["open"]:
            depth += 1
        else:
            depth, position = max(0, depth - 1), mark.end()
    if not (position or depth):
        return answer
    # An unclosed tag in the middle of a sentence is a word of that sentence.
    if not depth or _WORD_BEFORE.search(shown[-1][-2:]):
        shown.append(answer[position:])
    return _FRAME.sub("", "".join(shown)).strip()
