"""Finding a checkpoint's files, in a folder or on the Hugging Face hub."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_LONGEST_WAIT = 86_400  # seconds; the hub's client overflows on a setting that is meant as "for ever"


class CheckpointError(ValueError):
    """A model cannot be found, is damaged, or needs something that Lissom does not implement."""


def require_known(what: str, value: object, known: Collection[object]) -> None:
    if value not in list(known):
        raise CheckpointError(f"{what} {value!r} is not supported (supported: {', '.join(map(repr, known))})")


def refuse_custom_code(settings: dict[str, Any], role: str) -> None:
    if role in settings.get("auto_map", ()):
        raise CheckpointError(f"its custom code {settings['auto_map'][role]!r} is not supported")


class Checkpoint:
    """The files under a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find(self, *parts: str) -> Path | None:
        """The path of a file, or None if the checkpoint has no such file."""
        path = self.folder.joinpath(*parts)
        return path if path.is_file() else None

    def require(self, *parts: str) -> Path:
        path = self.find(*parts)
        if path is None:
            raise CheckpointError(f"it has no {Path(*parts)}")
        return path

    def settings(self, *parts: str, optional: bool = False) -> Any:
        """The contents of a JSON file; `{}` for an optional one that is absent."""
        path = self.find(*parts) if optional else self.require(*parts)
        if path is None:
            return {}
        try:
            return json.loads(path.read_bytes())
        except ValueError as error:
            raise CheckpointError(f"{Path(*parts)} is not valid JSON: {error}") from error


class HubCheckpoint(Checkpoint):
    """A hub repository, each file of which is downloaded the first time that it is asked for.

    The cache is read directly, because importing the hub's client takes longer than loading a small model.
    """

    def __init__(self, name: str) -> None:
        from huggingface_hub.constants import HF_HUB_CACHE

        self.name = name
        self.cache = Path(HF_HUB_CACHE, "--".join(["models", *name.split("/")]))
        main = self.cache / "refs" / "main"
        if not (
            main.is_file() or any(self._download(file, "main") for file in ("config.json", "modules.json"))
        ):
            raise CheckpointError("no such folder, and the hub has no config.json under that name")
        # Every file comes from this one commit, however far apart the downloads are.
        self.commit = main.read_text().strip()
        super().__init__(self.cache / "snapshots" / self.commit)

    def find(self, *parts: str) -> Path | None:
        if cached := super().find(*parts):
            return cached
        file = Path(*parts).as_posix()
        if file.startswith("/") or ".." in file.split("/"):
            raise CheckpointError(f"it names {file}, which is outside the repository")
        if self._known_absent(file):
            return None
        path = self._download(file, self.commit)
        if path is None:
            # The client leaves this mark too, but not after a mirror's plain 404. It only saves a request.
            with contextlib.suppress(OSError):
                self._absence_mark(file).parent.mkdir(parents=True, exist_ok=True)
                self._absence_mark(file).touch()
        return path

    def _absence_mark(self, file: str) -> Path:
        return self.cache / ".no_exist" / self.commit / file

    def _known_absent(self, file: str) -> bool:
        """Whether the cache records a failed request for the file, or lists the commit without it."""
        listing = self.cache / "trees" / f"{self.commit}.json"
        return self._absence_mark(file).is_file() or (
            listing.is_file() and json.dumps(file).encode() not in listing.read_bytes()
        )

    def _download(self, file: str, revision: str) -> Path | None:
        from huggingface_hub import constants, errors, hf_hub_download

        constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
        try:
            return Path(hf_hub_download(self.name, file, revision=revision))
        except errors.RemoteEntryNotFoundError:
            return None
        except errors.GatedRepoError as error:
            raise CheckpointError("it is gated: ask for access on the hub, then set HF_TOKEN") from error
        except errors.RepositoryNotFoundError as error:
            raise CheckpointError("no such folder, and no such model on the hub") from error
        except errors.LocalEntryNotFoundError as error:
            cause = error.__cause__ or error
            if getattr(getattr(cause, "response", None), "status_code", None) == 404:
                return None  # from a mirror, which does not say what it is that it lacks
            raise CheckpointError(f"its {file} is not cached: {_first_line(cause)}") from error
        except Exception as error:  # the client lets its transport's own errors through
            raise CheckpointError(f"downloading {file} failed: {_first_line(error)}") from error


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def open_checkpoint(name_or_folder: str | os.PathLike[str]) -> Checkpoint:
    """A folder if there is one of that name, else a model on the hub."""
    if os.path.isdir(name_or_folder):
        return Checkpoint(Path(name_or_folder))
    if isinstance(name_or_folder, str) and _HUB_NAME.fullmatch(name_or_folder):
        return HubCheckpoint(name_or_folder)
    raise CheckpointError("no such folder")
