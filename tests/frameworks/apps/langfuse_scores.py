"""Reads a request to Langfuse's scores API from each line, by the SDK's own types, and prints its scores."""

import json
import sys

from langfuse.api.core.pydantic_utilities import parse_obj_as
from langfuse.api.scores import CreateScoresRequest

for line in sys.stdin:
    for score in parse_obj_as(CreateScoresRequest, json.loads(line)):
        assert not score.model_extra, f"fields that Langfuse does not know: {score.model_extra}"
        assert score.id
        assert score.comment
        assert score.timestamp.tzinfo
        print(score.trace_id, score.name, score.value, score.environment)
