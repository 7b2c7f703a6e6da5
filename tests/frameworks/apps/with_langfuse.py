"""The usual ways to trace RAG with Langfuse's SDK, around a scripted model."""

import asyncio

from langfuse import get_client, observe, propagate_attributes
from langfuse.langchain import CallbackHandler
from script import DOCUMENTS, ask_each_way, chunks, reply_to

langfuse = get_client()


def messages(question, documents):
    return [
        {"role": "system", "content": "Answer from these:\n\n" + "\n\n".join(documents)},
        {"role": "user", "content": question},
    ]


@observe(as_type="retriever")
def look_up(question):
    return DOCUMENTS


@observe
def search_documents(question):
    return [{"id": f"doc-{number}", "text": text} for number, text in enumerate(DOCUMENTS)]


@observe(as_type="generation")
def generate(messages):
    return reply_to(str(messages))


@observe(as_type="generation")
def stream(messages):
    yield from chunks(reply_to(str(messages)))


@observe
def decorated(question):
    return generate(messages(question, look_up(question)))


@observe
def untyped_search(question):
    with propagate_attributes(session_id="chat-1", metadata={"variant": "v2"}):
        found = [each["text"] for each in search_documents(question)]
        return {"answer": generate(messages(question, found))}


def streamed(question):
    @observe
    def answer(question):
        yield from stream(messages(question, look_up(question)))

    list(answer(question))


def awaited(question):
    @observe
    async def answer(*, question):
        return generate(messages(question, look_up(question)))

    asyncio.run(answer(question=question))


def by_hand(question):
    with langfuse.start_as_current_observation(name="chat", input={"question": question}) as root:
        with root.start_as_current_observation(name="store", as_type="retriever", input=question) as search:
            search.update(output={"documents": DOCUMENTS})
        sent = messages(question, DOCUMENTS)
        with root.start_as_current_observation(name="llm", as_type="generation", input=sent) as call:
            call.update(output={"role": "assistant", "content": reply_to(str(sent))}, model="scripted")


def through_langchain(question):
    from langchain_core.documents import Document
    from langchain_core.language_models import FakeListChatModel
    from langchain_core.output_parsers import StrOutputParser
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables import RunnablePassthrough

    class Retriever(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document(text) for text in DOCUMENTS]

    def prompt(given):
        return messages(given["question"], [each.page_content for each in given["context"]])

    model = FakeListChatModel(responses=[reply_to(DOCUMENTS[0])])
    chain = RunnablePassthrough() | {"context": Retriever(), "question": RunnablePassthrough()} | prompt
    (chain | model | StrOutputParser()).invoke(question, {"callbacks": [CallbackHandler()]})


if __name__ == "__main__":
    ask_each_way([decorated, untyped_search, streamed, awaited, by_hand, through_langchain])
