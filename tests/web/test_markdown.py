"""Users' Markdown on a page, and the marks on it."""

import json
import re

import pytest
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st
from markupsafe import Markup

from monitor.web.answer_view import answer_view
from monitor.web.markdown import Mark, render
from monitor.web.views.answers import Texts
from tests.fakes import make_event


def parsed(html):
    return BeautifulSoup(html, "html.parser")


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("30 or **«30» days**", "30 or «30» days"),
        ("«a **b» c** d", "«a »«b» c d"),
        ("«1. One *two*»\n2. One", "«One »«two» One"),
        ("| a | b |\n|--:|---|\n| 5 | 5 |\n«| 5 | 6 |»", "a b 5 5 «5» «6»"),
        ("| a |\n|---|\n| x \\| «y» |", "a x | «y»"),
        ("| a |\n|---|\n| 1 | «no heading» |", "a 1 «no heading»"),
        ("[fee](https://fee.example/ 'fee') «fee»", "fee «fee»"),
        ("[terms](https://shop.example/«wrong»)", "terms (https://shop.example/«wrong»)"),
        ("```sh\r\nrun\r\n«sh» --all\r\n```", "run «sh» --all"),
        ("Use `a\n«b»`", "Use a «b»"),
        ("amp &amp; «\\*amp»", "amp & «*»«amp»"),
        ("> # 😀 返品は«30日»以内", "😀 返品は«30日»以内"),
    ],
)
def test_a_mark_stays_on_its_words(source, shown):
    mark = Mark(source.index("«"), source.index("»") - 1, Markup("«"), Markup("»"), must_show=True)
    assert " ".join(parsed(render(re.sub("[«»]", "", source), [mark])).text.split()) == shown


PIECES = [
    "*",
    "**",
    "`",
    "```",
    "\n",
    "\r",
    "\n\n",
    "|",
    "|-|",
    "- ",
    "> ",
    "# ",
    "\\",
    "&lt;",
    " ",
    "\t",
    "a",
    "\0",
]
PIECES += ["[", "![", "]", "](https://a.example)", "](javascript:x)", "](/sign-out)", "<img src=x>", '"', "<"]
ALLOWED = {
    "p",
    "br",
    "hr",
    "em",
    "strong",
    "code",
    "pre",
    "ul",
    "li",
    "blockquote",
    "a",
    "span",
    "mark",
    "div",
}
ALLOWED |= {"table", "thead", "tbody", "tr", "th", "td"}


@settings(deadline=None, derandomize=True, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.integers(0, 40), st.integers(0, 40))
def test_no_text_runs_or_fetches_anything_and_no_mark_changes_it(source, start, length):
    marks = [Mark(at, at + length, Markup("<mark>"), Markup("</mark>")) for at in (start, start // 2)]
    html = str(render(source, marks))
    assert re.sub("</?mark>", "", html) == render(source)
    for element in parsed(html)():
        assert element.name in ALLOWED
        assert element.attrs.keys() <= {"class", "title", "href", "target", "rel"}
        assert element.get("href", "https://").startswith("https://")


def view_of(whole=True, **fields):
    return answer_view(Texts.of(make_event(**fields)), (), whole=whole)


def test_json_is_indented_with_its_numbers_and_letters_as_they_were_meant():
    result = json.dumps({"city": "Köln", "note": "```<b>"})[:-1] + ', "total": 1850.00}'
    contexts = (result, f"Got: {result.replace('`', '')}", result[:-9])
    alone, after_words, cut_off = (html for _, html in view_of(contexts=contexts).passages)
    assert parsed(alone).pre.text == '{\n  "city": "Köln",\n  "note": "```<b>",\n  "total": 1850.00\n}\n'
    assert (parsed(after_words).p.text, parsed(after_words).pre.text[:2]) == ("Got:", "{\n")
    assert parsed(cut_off).text.strip() == result[:-9]


def test_a_sentence_finds_its_match_in_a_script_without_spaces_and_in_the_instructions():
    view = view_of(
        answer="返品は30日以内に可能です。 Ring the helpdesk.",
        contexts=("送料は無料です。", "店は九時に開きます。商品の返品は到着後14日以内です。"),
        instructions="Be brief. Refer people to the helpdesk.",
    )
    sources = parsed("".join([*(html for _, html in view.passages), view.instructions]))
    matches = [sources.find(attrs={"data-part": each["data-match"]}) for each in parsed(view.answer)("span")]
    assert [each.text for each in matches] == [
        "商品の返品は到着後14日以内です。",
        "Refer people to the helpdesk.",
    ]


def test_a_list_cuts_only_the_longest_passages_and_unpaired_ids_name_no_passage():
    view = view_of(whole=False, contexts=("Short.", "word " * 20_000), context_ids=("manual",))
    (_, short), (_, long) = view.passages
    assert (parsed(short).text, 29_000 < len(long) < 31_000, view.is_cut) == ("Short.\n", True, True)
    assert ([name for name, _ in view.passages], view.sources) == (["", ""], ("manual",))


@pytest.mark.parametrize(
    ("passage", "kept"),
    [
        ("|a" * 300 + "\n" + "|-" * 300 + "\n" + "b\n" * 300, "b"),
        ('{"a":' + "[" * 200 + "7," * 500 + "7" + "]" * 200 + "}", "7,7"),
        ('{"a price that no Decimal can hold": 1e99999999999999999999999}', "1e9999"),
        ('{"price": "twenty euros", "price": "thirty euros"}', "twenty"),
    ],
    ids=["padded table", "deep JSON", "huge exponent", "repeated key"],
)
def test_an_odd_passage_is_shown_whole_and_at_about_its_own_size(passage, kept):
    ((_, html),) = answer_view(Texts.of(make_event(contexts=(passage,))), (), whole=True).passages
    assert kept in html
    assert len(html) < 5 * len(passage)


def test_a_link_with_nested_brackets_takes_no_marks_from_what_follows():
    source = "[a](http://x/((1))) wrong [b](http://y)"
    mark = Mark(source.index("wrong"), source.index(" [b]"), Markup("<mark>"), Markup("</mark>"))
    assert "<mark>wrong</mark>" in render(source, [mark])
