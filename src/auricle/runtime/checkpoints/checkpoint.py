"""A published model's files, in a folder or on the Hugging Face hub."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from auricle.digests import file_digest, text_digest
from auricle.errors import AuricleError, UsageError
from auricle.files import PathLike
from auricle.runtime.checkpoints import hub

USUAL_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")
WEIGHTS_SUFFIXES = (".safetensors", ".bin", ".ckpt", ".pt", ".onnx", ".index.json")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@\w[\w.-]*(/\w[\w.-]*)*)?")


def path_exists(given: PathLike) -> bool:
    """Whether a user's path, which may start with `~`, is there. No text makes this fail."""
    return os.path.exists(os.path.expanduser(given))


@dataclass(frozen=True)
class Weights:
    """The files that hold a model's tensors."""

    files: tuple[Path, ...]

    @property
    def digest(self) -> str:
        """A lone file's SHA-256, as the hub shows it; for several, a digest of theirs."""
        digests = [file_digest(file) for file in self.files]
        return digests[0] if len(digests) == 1 else text_digest(*digests)


@dataclass(frozen=True)
class Checkpoint:
    """A hub repository, a folder, or a file of weights with any others that the model needs beside it.

    Each file of a repository is downloaded when first asked for, and never checked again.
    """

    source: str  # a hub id, OWNER/NAME or OWNER/NAME@REVISION, or an absolute path

    @classmethod
    def at(cls, source: PathLike) -> "Checkpoint":
        """What a user means by `source`. A path that exists wins over a hub id."""
        if path_exists(source):
            return cls(os.path.abspath(os.path.expanduser(source)))
        if isinstance(source, str) and _HUB_ID.fullmatch(source):
            is_mistyped_file = source.endswith(WEIGHTS_SUFFIXES) and os.path.isdir(source.partition("/")[0])
            if not is_mistyped_file:
                return cls(source)
        raise UsageError(
            f"the checkpoint {os.fspath(source)!r} is neither a folder nor a hub id (OWNER/NAME[@REVISION]), "
            "and there is no such file"
        )

    @property
    def is_local(self) -> bool:
        return os.path.isabs(self.source)

    @property
    def named_file(self) -> Path | None:
        """The file of weights, if one was named. Naming a config is naming its folder."""
        is_config = self.source.endswith(".json") and not self.source.endswith(WEIGHTS_SUFFIXES)
        return Path(self.source) if self.is_local and not is_config and os.path.isfile(self.source) else None

    @property
    def repository(self) -> str:
        """The hub id without its revision, or the folder."""
        if self.is_local:
            return os.path.dirname(self.source) if os.path.isfile(self.source) else self.source
        return self.source.partition("@")[0]

    @property
    def revision(self) -> str | None:
        """The branch, tag or commit that a hub id is pinned to."""
        return None if self.is_local else self.source.partition("@")[2] or None

    def find(self, *names: str) -> tuple[str, Path] | None:
        """The first of `names` that the checkpoint has, and its path."""
        for name in names:
            path = Path(self.repository, name) if self.is_local else hub.cached(self.repository, name, self.revision)
            if path and path.is_file():
                return name, path
        for name in () if self.is_local else names:
            if path := hub.download(self.repository, name, revision=self.revision):
                return name, path
        return None

    def locate(self, *names: str) -> tuple[str, Path]:
        """`find`, for a file that must be there."""
        if found := self.find(*names):
            return found
        wanted = " or ".join(names) + (" beside it" if self.named_file else "")
        raise AuricleError(f"the checkpoint {self.source} has no {wanted}. Is it the right model?")

    def file(self, *names: str) -> Path:
        return self.locate(*names)[1]

    def config(self, *names: str) -> dict[str, Any]:
        return _read_config(self.file(*names))

    def model_type(self) -> str | None:
        """What transformers' config.json calls the model, if there is one."""
        found = self.find("config.json")
        return _read_config(found[1]).get("model_type") if found else None

    def check_config(self, config: dict[str, Any], assumed: dict[str, Any], model: str) -> None:
        """Refuse a `config` that contradicts the network's assumptions in ways that tensor shapes would not show."""
        for key, value in assumed.items():
            if config.get(key, value) != value:
                raise AuricleError(f"{self.source} is not {model}: its {key} is {config[key]!r}, not {value!r}")

    def weights(self, *names: str) -> Weights:
        """The named file or else the first of `names` (by default, transformers'), or the shards that it lists."""
        named = self.named_file
        name, path = (named.name, named) if named else self.locate(*(names or USUAL_WEIGHTS))
        if not name.endswith(".index.json"):
            return Weights((path,))
        shards = sorted(set(self.config(name).get("weight_map", {}).values()))
        return Weights(tuple(self.file(str(PurePosixPath(name).with_name(shard))) for shard in shards))


def _read_config(path: Path) -> dict[str, Any]:
    try:
        config = json.loads(path.read_bytes())
    except ValueError as error:
        raise AuricleError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(config, dict):
        raise AuricleError(f"{path} does not hold a JSON object")
    return config
