"""The usual ways to build RAG with Pydantic AI, around a scripted model."""

import json

from pydantic import BaseModel
from pydantic_ai import Agent, ModelRequest, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from script import ANSWER, DOCUMENTS, SEARCH, ask_each_way, chunks


class Reply(BaseModel):
    answer: str
    confident: bool


def respond(messages, info):
    if DOCUMENTS[0] not in f"{messages} {info.instructions}":
        return ModelResponse([ToolCallPart("search", {"query": SEARCH})])
    if info.output_tools:
        return ModelResponse([ToolCallPart(info.output_tools[0].name, {"answer": ANSWER, "confident": True})])
    return ModelResponse([TextPart(ANSWER)])


async def respond_in_chunks(messages, info):
    (part,) = respond(messages, info).parts
    if isinstance(part, ToolCallPart):
        yield {0: DeltaToolCall(part.tool_name, json.dumps(part.args))}
    else:
        for chunk in chunks(part.content):
            yield chunk


def search(query: str) -> list[str]:
    return DOCUMENTS


def agent(**options):
    model = FunctionModel(respond, stream_function=respond_in_chunks)
    return Agent(model, **{"instructions": "Answer from what you find.", "tools": [search]} | options)


def with_a_tool(question):
    agent().run_sync(question)


def structured(question):
    agent(output_type=Reply).run_sync(question)


def streamed(question):
    list(agent().run_stream_sync(question).stream_text())


def follow_up(question):
    earlier = [
        ModelRequest.user_text_prompt("Are you open on Mondays?"),
        ModelResponse([TextPart("From nine.")]),
    ]
    agent().run_sync(question, message_history=earlier)


def sources_in_the_instructions(question):
    sources = "\n\n".join(DOCUMENTS)
    agent(instructions=f"Answer from the context.\n\n<context>\n{sources}\n</context>", tools=[]).run_sync(
        question
    )


if __name__ == "__main__":
    ask_each_way([with_a_tool, structured, streamed, follow_up, sources_in_the_instructions])
