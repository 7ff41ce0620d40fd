"""Reading users' files and replacing our own."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from l2d2c_sim.core.errors import BadInput, RunFailed

# Libraries wrap these in errors of their own, but keep the words.
_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


class NoRoom(RunFailed):
    """A disk is full, or a quota is used up."""


def read_text(path: Path, max_bytes: int) -> str:
    """Read a user's text file, or refuse it unread if it is larger than `max_bytes`."""
    try:
        if not path.is_file():
            raise BadInput(f"{path}: {'not a file' if path.exists() else 'no such file'}.")
        size = path.stat().st_size
        if size > max_bytes:
            raise BadInput(f"{path}: the file has {size:,} bytes, and the limit is {max_bytes:,}.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None


def write_atomically(path: Path, content: str | bytes) -> None:
    """Leave either the old file or the whole new one, whenever the process dies.

    A link under either name is replaced and never followed, for the folder may be a stranger's.
    """
    draft = path.with_name(path.name + ".part")
    try:
        with needing_room(path):
            draft.unlink(missing_ok=True)
            with draft.open("xb") as stream:
                stream.write(content.encode() if isinstance(content, str) else content)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def not_a_link(path: Path) -> Path:
    """Give the path of something that is to be changed in place, unless that would change another folder."""
    if path.is_symlink():
        raise BadInput(
            f"{path}: this is a link, and nothing is written through one. Put a copy in its place."
        )
    return path


def lack_of_room(problem: object) -> str | None:
    """Give the system's words for a full disk, if this error or message has them."""
    return next((words for words in _NO_ROOM if words in str(problem)), None)


@contextmanager
def needing_room(place: object) -> Iterator[None]:
    """Turn a full disk into a failure that names the place."""
    try:
        yield
    except OSError as error:
        if cause := lack_of_room(error):
            raise NoRoom(f"{error.filename or place}: there is no room to write ({cause}).") from None
        raise
