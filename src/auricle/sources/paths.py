"""Turn a path that a manifest or table gives into the one that this system knows the file by."""

import os
import unicodedata
from typing import Any

_MAX_PATH = 32_767  # characters: Windows allows the most


def spellings(name: str) -> list[str]:
    """The Unicode forms of a name. An accented letter is one character, or two if the name comes from macOS."""
    return [name] if name.isascii() else [name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))]


def rooted(path: Any, root: str) -> Any:
    """The absolute form of a path that starts at `root`. A value that is no string is given back as it is."""
    if not isinstance(path, str):
        return path
    if len(path) > _MAX_PATH:
        raise ValueError(f"no path has {len(path):,} characters: name a file, and do not put its content here")
    joined = as_on_disk(path, root)
    if ".." in joined.split(os.sep):  # after a link, ".." is not the folder that its spelling suggests
        folder, name = os.path.split(joined)
        return os.path.join(os.path.realpath(folder), name)
    return os.path.normpath(joined)


def as_on_disk(path: str, root: str = "") -> str:
    """`path` from `root`. If only the spelling of another system finds a file, then in that spelling.

    macOS does not tell an accented letter from a letter and its accent, and Windows has backslashes.
    """
    if path.isascii() and "\\" not in path:
        return os.path.join(root, os.path.expanduser(path))
    forms = dict.fromkeys([path, *spellings(path.replace("\\", "/"))])
    paths = [os.path.join(root, os.path.expanduser(_in_this_locale(each))) for each in forms]
    return next(filter(os.path.exists, paths), paths[0]) if len(paths) > 1 else paths[0]


def _in_this_locale(path: str) -> str:
    try:
        os.fsencode(path)
    except UnicodeEncodeError:  # so the file's name is UTF-8, like the text that names it
        return os.fsdecode(path.encode(errors="surrogateescape"))
    return path
