"""Sources that were stuffed into a prompt become the contexts, and the question alone the query."""

import pytest

from tests.events.support import ANSWER, CONTEXTS, QUERY, RECORD, parse, reason, texts

A, B = CONTEXTS
BOTH = f"{A}\n\n{B}"
TAGGED = f'<context>\n<source id="1">{A}</source>\n<source id="2">{B}</source>\n</context>'
MESSAGES = {
    "question-last": f"Use the sources to reply.\n{TAGGED}\n\n{QUERY}",
    "question-first": f"{QUERY}\n{TAGGED}\nAnswer from the context.",
    "tags-mentioned": f'Cite a <source id="1"> tag.\nRead the <context></context> tags.\n\n{TAGGED}\n{QUERY}',
    "labelled-after-tags": f"{TAGGED}\nBe brief.\nQuery: {QUERY}\nAnswer:",
    "one-line": f"Answer from this: <context>{A}</context> <context>{B}</context> Question: {QUERY}",
    "documents": "<documents>"
    + "".join(
        f"<document><source>a.pdf</source><document_content>{c}</document_content></document>"
        for c in CONTEXTS
    )
    + f"</documents>\n<question>{QUERY}</question>",
    "heading": f"Context:\n{BOTH}\n\nQuestion: {QUERY}\nAnswer:",
    "windows": f"Context:\n{BOTH}\n\nQuestion: {QUERY}\nAnswer:".replace("\n", "\r\n"),
    "question-then-heading": f"You are a librarian.\nQuestion: {QUERY} \nContext: {BOTH} \nAnswer:",
    "markdown": f"## Retrieved documents\n- {A}\n- {B}\n\n## Question\n{QUERY}",
    "numbered": f"{QUERY}\n\n**Sources:**\n[1] {A}\n[2] {B}",
    "numbered-headings": f"Document 1: {A}\nDocument 2: {B}\n\nUser question: {QUERY}",
    "no-label": f"Answer using these sources.\nSources:\n{BOTH}\n\n{QUERY}",
    "announced": f"Use the following pieces of context.\n\n{BOTH}\n\nQuestion: {QUERY}\nAnswer:",
    "fenced": f"Context information is below.\n-----\n{BOTH}\n-----\nBe brief.\nQuery: {QUERY}\nAnswer: ",
    "rule": f"Use the following context.\nIf unsure, say so.\n------\n{BOTH}\n\nQuestion: {QUERY}",
    "colon": f"Answer only from these sources:\n{BOTH}\n\nPlease answer this question: {QUERY}",
    "initials": f"Context:\n{BOTH}\n\n# Output format\nOne line.\n\nQ: {QUERY}\nA:",
    "information": f"{QUERY}\n\nAnswer using the following information:\n{BOTH}",
    "german": f"Kontext:\n{BOTH}\n\nFrage: {QUERY}\nAntwort:",
}


@pytest.mark.parametrize("name", MESSAGES)
@pytest.mark.parametrize("own", [{}, {"contexts": CONTEXTS}])
def test_a_users_message(name, own):
    event = parse({"query": MESSAGES[name], "answer": ANSWER} | own)
    assert texts(event) == (QUERY, CONTEXTS, ANSWER)
    assert A not in (event.instructions or "")


@pytest.mark.parametrize(
    "sources", [TAGGED, f"Context: {BOTH}\n\nRules:", f"Here is the knowledge base:\n---\n{BOTH}\n---"]
)
@pytest.mark.parametrize("own", [{}, {"contexts": CONTEXTS}])
def test_a_system_message_keeps_its_other_words(sources, own):
    system = f"Today is Saturday.\n{sources}\nBe brief."
    event = parse({"system": system, "query": QUERY, "answer": ANSWER} | own)
    assert texts(event) == (QUERY, CONTEXTS, ANSWER)
    assert A not in event.instructions
    assert event.instructions.startswith("Today is Saturday.")
    assert event.instructions.endswith("Be brief.")


@pytest.mark.parametrize(
    "query",
    [
        "Context: I am a student and new in town.\nCan I borrow books?",
        "Which sources do you use? Sources: are they listed?",
        "Why is <document><title>My very first page</title></document> not valid?",
        "What is wrong here?\n```xml\n<context>\nsome of my own settings\n</context>\n```",
        "Question: can I borrow books?",
        "I need the following documents:\n- a passport\n- a bill with my address\nIs that right?",
        "Please summarise the following documents\nthat I sent you last week",
        "Summarise the following documents:\n\nThe roof leaks in winter.\n\nThe door does not close.",
        "Context: Last week I borrowed a book and lost it.\nQuestion: What does that cost?",
        "Context: Our club moved here last year.\nQuestion: Can we rent a room?",
        "<context>Last week I borrowed a book and lost it.</context>\nWhat does that cost?",
        "This fails to import:\n<document>\n<title>Annual report of the club</title>\n</document>\nWhy?",
        "Which of the following documents are needed?\n\n- a valid passport\n- a recent gas bill",
        "Can I get a card?\nDocuments: passport, bank statement, letter from the employer",
    ],
)
def test_a_persons_own_words_are_left_alone(query):
    assert texts(parse({"query": query, "answer": ANSWER})) == (query, None, ANSWER)


def test_a_source_may_say_we():
    event = parse({"query": "Context: We open at noon.\nQuestion: When do you open?", "answer": ANSWER})
    assert (event.query, event.contexts) == ("When do you open?", ("We open at noon.",))


@pytest.mark.parametrize(
    "system",
    [
        "Context: You are the assistant of a small library.",
        "End like this.\nSources: list every file that you used.",
        "Use only the sources below. Be brief.\nIf you do not know, say so.\nNever guess.",
    ],
)
def test_instructions_about_sources_are_no_sources(system):
    event = parse({"system": system, "query": QUERY, "answer": ANSWER})
    assert (event.contexts, event.instructions) == (None, system)


@pytest.mark.parametrize(
    "query",
    [
        "Context: Our club moved here last year.\nQuestion: Can we rent a room?",
        "Is this letter enough?\n<document>\nAnn lives at this address. Signed, the landlord.\n</document>",
        "Your answer named these sources:\nThe rules were changed in May.\n\nQuestion: Where are they?",
    ],
)
@pytest.mark.parametrize(
    "others",
    [{"contexts": CONTEXTS}, {"system": TAGGED}, {"messages": [{"role": "tool", "content": CONTEXTS}]}],
)
def test_beside_other_sources_a_persons_headings_and_pasted_texts_stay(query, others):
    event = parse({"query": query, "answer": ANSWER, "history": [[query, "Yes."]]} | others)
    assert (texts(event), event.history[0].content) == ((query, CONTEXTS, ANSWER), query)


def test_words_after_the_records_own_sources_stay_as_evidence():
    system = f"Context:\na.pdf: {A}\n\n{B}\n\nToday is Saturday."
    assert parse(RECORD | {"system": system}).instructions == "Today is Saturday."


def test_the_limit_on_contexts_holds_for_a_prompt():
    assert "max_contexts" in reason({"query": MESSAGES["heading"], "answer": ANSWER}, max_contexts=1)


def test_what_the_contexts_field_lacks_stays_as_evidence():
    event = parse(RECORD | {"query": MESSAGES["question-last"], "contexts": ["Dogs wait outside."]})
    assert texts(event) == (QUERY, ["Dogs wait outside."], ANSWER)
    assert A in event.instructions
    fixed = "Knowledge base:\nThe library has three floors."
    assert parse(RECORD | {"system": fixed}).instructions == fixed


@pytest.mark.parametrize("query", [f"<context>\n\n</context>\n{QUERY}", f"Context:\n\nQuestion: {QUERY}"])
def test_an_empty_template_is_an_empty_search(query):
    assert texts(parse({"query": query, "answer": ANSWER})) == (QUERY, [], ANSWER)


def test_questions_inside_the_sources():
    listed = "Question: Are dogs let in?\nAnswer: Only guide dogs."
    for query in (f"Context:\n{listed}\n\nQuestion: {QUERY}\nAnswer:", f"{QUERY}\nSources:\n{listed}"):
        assert texts(parse({"query": query, "answer": ANSWER})) == (QUERY, [listed], ANSWER)


def test_earlier_turns_lose_their_sources_which_a_follow_up_keeps():
    chat = [["user", MESSAGES["heading"]], ["assistant", ANSWER], ["user", "And how many books?"]]
    event = parse({"messages": chat, "answer": "Ten."})
    assert (event.standalone_query, list(event.contexts)) == (f"{QUERY} And how many books?", CONTEXTS)


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "piece",
    [
        "<context>",
        "<doc>a b c</doc>\n",
        "</doc><doc ",
        "Context:\n",
        "Question:\n",
        " ",
        "\n",
        "a",
        "-",
        ". Use a",
    ],
)
def test_a_long_prompt_of_one_piece_is_read(piece):
    assert parse({"query": f"Context:\n{piece * 20_000}?", "answer": ANSWER}, max_contexts=10**6).answer
