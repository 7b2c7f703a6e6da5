"""Settings of the models."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from monitor.config.base import Section

SHIPPED = "shipped"


class JudgeSettings(Section):
    """The models that score events and embed queries."""

    profile: Literal["accurate", "fast"] = "accurate"
    """Which judges are the "shipped" ones. "accurate" reads meaning, in many languages. "fast" has small
    English judges, for heavy traffic on a CPU."""

    context_relevance: str = Field(default=SHIPPED, min_length=1)
    """"shipped", a folder from `judge train`, or any Hugging Face sequence-classification or NLI model:
    its folder, its name, or name@revision."""

    answer_faithfulness: str = Field(default=SHIPPED, min_length=1)
    """As above, for example "cross-encoder/nli-deberta-v3-xsmall"."""

    answer_relevance: str = Field(default=SHIPPED, min_length=1)
    """As above."""

    embedding: str = Field(default=SHIPPED, min_length=1)
    """"shipped" (the profile's), or the name or folder of another mean-pooled sentence encoder."""

    good_labels: tuple[str, ...] = (
        "entailment",
        "supported",
        "consistent",
        "faithful",
        "relevant",
        "label_1",
    )
    """Which output of a replacement model means "good": the first of these that it has, in any case."""

    trust_remote_code: bool = False
    """Lets a replacement model run the Python code in its repository."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    """"auto" takes a GPU where there is one, and warns if it cannot be used. "cuda" fails without one."""

    precision: Literal["auto", "float32", "bfloat16", "int8"] = "auto"
    """The precision of matrix products. "auto" halves it on a GPU. On an x86 CPU it is int8 for the
    shipped judges. "int8" puts your own small judges in int8 too. The other two hold for every model."""

    processes: int = Field(default=1, ge=1)
    """How many processes share each batch. Raise it to keep a GPU or many cores busy. Each loads the models,
    so the memory grows as many times."""

    token_budget: int | None = Field(default=None, ge=512, examples=[4096])
    """Tokens, padding included, in one forward pass: by default 1024 on a CPU and 32768 on a GPU.
    It shrinks when memory runs out, and grows back."""

    cache_entries: int = Field(default=50_000, ge=0)
    """Results that each judge remembers, at about 200 bytes each, so that repeats cost nothing."""

    rescore_events: int = Field(default=1000, ge=100)
    """About how many events of the baseline, and of each window, a new judge rescores."""

    folder: Path = Path("judges")
    """Where `judge train` puts the judges that it makes."""

    base_model: str | None = Field(default=None, examples=["microsoft/deberta-v3-large"])
    """The encoder that `judge train` starts from. By default it goes on from the shipped judge."""
