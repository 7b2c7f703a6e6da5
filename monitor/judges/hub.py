"""Finding a model's files: in a folder, in the local cache, or else on the hub."""

import hashlib
import logging
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import HfApi, hf_hub_download, snapshot_download, try_to_load_from_cache

from monitor.errors import InputError, MonitorError

log = logging.getLogger(__name__)

_CONFIG = "config.json"
_SMALL_FILES = ("*.json", "vocab.txt", "merges.txt", "*.model", "*.py")
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")  # In order of preference.


@dataclass(frozen=True, slots=True)
class ModelFiles:
    folder: Path
    source: str  # Finds the same files again: name@commit, or an absolute path.
    identity: str  # The hub's commit, or a hash of the folder.


def locate(source: str) -> ModelFiles:
    """Finds a model by its folder, name or name@revision. A cached model needs no network."""
    name, _, revision = source.partition("@")
    return find_here(source) or _from_hub(name, _download(name, revision or None))


def find_here(source: str) -> ModelFiles | None:
    """None for a name that is not cached. Raises InputError for what can be no model."""
    if "://" in source:
        raise InputError(f"{source} is a URL: give a model's folder, or its name on the hub as OWNER/NAME")
    folder = Path(source).expanduser()
    if folder.is_dir():
        if not (folder / _CONFIG).is_file():
            raise InputError(f"{folder} is no model: it holds neither {_CONFIG} nor judge.json")
        return ModelFiles(folder, str(folder.resolve()), _hash_folder(folder))
    if source.startswith((".", "/", "~")) or source.count("/") > 1:
        raise InputError(f"there is no model folder at {source}")
    name, _, revision = source.partition("@")
    cached = _cached(name, revision or None)
    return _from_hub(name, cached) if cached else None


def _from_hub(name: str, folder: Path) -> ModelFiles:
    return ModelFiles(folder, f"{name}@{folder.name}", folder.name)


def _cached(name: str, revision: str | None) -> Path | None:
    try:
        config = try_to_load_from_cache(name, _CONFIG, revision=revision)
    except ValueError:
        raise InputError(f"{name!r} is neither a folder nor a model's name") from None
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    has_weights = any(any(folder.glob(pattern)) for pattern in _WEIGHTS)
    has_tokenizer = any(any(folder.glob(pattern)) for pattern in ("tokenizer.json", "vocab.*", "*.model"))
    return folder if has_weights and has_tokenizer else None


def _download(name: str, revision: str | None) -> Path:
    log.info("downloading %s", name)
    try:
        files = [file for file in HfApi().list_repo_files(name, revision=revision) if "/" not in file]
        weights = next((found for p in _WEIGHTS if (found := [f for f in files if fnmatch(f, p)])), [])
        if _CONFIG not in files or not weights:
            raise InputError(f"{name} is no transformers model: it lacks {_CONFIG} or weights")
        small = [f for f in files if f != _CONFIG and any(fnmatch(f, pattern) for pattern in _SMALL_FILES)]
        snapshot_download(name, revision=revision, allow_patterns=[*small, *weights])
        # Last, so that an interrupted download is never taken for a whole one.
        return Path(hf_hub_download(name, _CONFIG, revision=revision)).parent
    except InputError:
        raise
    except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
        cause = " ".join(str(error).split())[:200]
        if getattr(getattr(error, "response", None), "status_code", None) in (401, 403, 404):
            raise InputError(f"{name} is no folder, and the hub does not offer it: {cause}") from None
        raise MonitorError(
            f"cannot download {name} ({cause}). Without a network, run `rag-monitor judge fetch` "
            "elsewhere, copy the cache that it names, and point HF_HUB_CACHE at the copy"
        ) from None


def _hash_folder(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted({path for pattern in (*_SMALL_FILES, *_WEIGHTS) for path in folder.glob(pattern)}):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
