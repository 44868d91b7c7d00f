"""How auricle tells its own output from the user's files, so that it never writes over those.

A folder is marked by a hidden file in it, a text file by a hidden file beside it, and an audio file by its comment.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from auricle.audio.encoders import ENCODERS
from auricle.errors import AuricleError, UsageError
from auricle.files import PathLike, replacing, sha256_of, write_text

OUTPUT_MARK = ".auricle-output"  # says what the folder holds, such as decoded audio
CORPUS_MARK = ".auricle"
CLEANED, SPOKEN, DECODED = "Made by auricle", "Spoken by auricle", "Decoded by auricle"  # comments of audio files


def check_vacant(folder: Path, marks: tuple[str, ...], kind: str) -> None:
    """Refuse to write into a folder that holds someone else's files. One of `marks` in it shows that it is ours."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file, not a folder")
    names = sorted(os.listdir(folder)) if folder.exists() else []
    others = [name for name in names if not name.startswith(".") and name != "lost+found"]
    if others and not any(os.path.lexists(folder / mark) for mark in marks):
        raise UsageError(f"{folder} is not {kind} that auricle wrote, and holds {others[0]!r}: choose an empty folder")


def claim_folder(path: PathLike, purpose: str) -> Path:
    """Make the folder, or take back one that was made for the same `purpose`, such as "decoded audio".

    One that holds anything else is refused, so that no file of the user's is ever overwritten.
    """
    folder = Path(path).expanduser()
    check_vacant(folder, marks=(OUTPUT_MARK,), kind=f"a folder of {purpose}")
    mark = folder / OUTPUT_MARK
    if not mark.exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_text(mark, purpose + "\n")
    elif (held := mark.read_text(encoding="utf-8", errors="replace").strip()) != purpose:
        raise UsageError(f"{folder} holds {held}, not {purpose}: choose another folder")
    return folder


def is_claimed(folder: Path, purpose: str) -> bool:
    mark = folder / OUTPUT_MARK
    return mark.is_file() and mark.read_text(encoding="utf-8", errors="replace").strip() == purpose


def remove_files(folder: Path, is_stale: Callable[[Path], bool]) -> int:
    """Remove some files of a claimed folder, and count them. Folders that are left empty go too, as they have names."""
    removed = 0
    for parent, _, names in os.walk(folder, topdown=False):
        for path in filter(is_stale, (Path(parent, name) for name in names)):
            path.unlink()
            removed += 1
        with suppress(OSError):
            os.rmdir(parent)
    return removed


@contextmanager
def require_folder(folder: Path, mark: str = OUTPUT_MARK) -> Iterator[None]:
    """Write into a folder that was claimed. If it has vanished, or does so meanwhile, that is the one error.

    Made again by a later write, it would lack its mark and all the earlier files.
    """

    def check() -> None:
        try:
            os.stat(folder / mark)
        except OSError:
            raise AuricleError(
                f"{folder} was removed, moved or unmounted during the run. "
                "Run the command again: it goes on if the folder is back, and otherwise starts afresh."
            ) from None

    check()
    try:
        yield
    except Exception:
        check()
        raise
    check()


@contextmanager
def claim_file(path: Path) -> Iterator[Path]:
    """`replacing`, unless the file is there and is not exactly what auricle last wrote to it.

    A hidden file beside it keeps the hashes of the new version and the last, so a kill between the two writes is safe.
    """
    before = check_file(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary:
        yield temporary
        write_text(_mark_of(path), f"{sha256_of(temporary)} {before}\n")


def is_own_file(path: Path) -> bool:
    """Whether the file is there, and is exactly what `claim_file` wrote."""
    return bool(_own_hash(path))


def check_file(path: Path) -> str:
    """Refuse a file that is not as auricle wrote it. Gives its hash, or "" if there is none."""
    if not (digest := _own_hash(path)) and os.path.lexists(path):
        raise UsageError(f"{path} exists, and is not as auricle wrote it: remove it, or choose another name")
    return digest


def remove_file(path: Path) -> None:
    """Remove what `claim_file` wrote, if it is there."""
    check_file(path)
    path.unlink(missing_ok=True)
    _mark_of(path).unlink(missing_ok=True)


def _own_hash(path: Path) -> str:
    mark = _mark_of(path)
    digest = sha256_of(path) if path.is_file() and mark.is_file() else ""
    return digest if digest and digest.encode() in mark.read_bytes() else ""


def _mark_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.auricle")


def check_audio_file(path: Path, comment: str) -> None:
    """Refuse to replace an audio file, unless it is empty or has this `comment`, as the same command wrote it."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    if (held := comment_of(path) or "") != comment:
        is_ours = held.startswith((CLEANED, SPOKEN, DECODED))
        cause = "another auricle command wrote it" if is_ours else "auricle did not write it"
        raise UsageError(f"{path} exists, and {cause}: remove it, or choose another name")


def comment_of(path: Path) -> str | None:
    """An audio file's comment, if it is in a format that auricle writes."""
    if not (path.is_file() and (encoder := ENCODERS.get(path.suffix.lower()))):
        return None
    with path.open("rb") as file:
        return encoder.comment(file)
