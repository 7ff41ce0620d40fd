"""Reading users' files and replacing our own."""

import os
from pathlib import Path

from l2d2c_sim.core.errors import BadInput


def read_text(path: Path, max_bytes: int) -> str:
    """A user's text file, refused unread if it is larger than `max_bytes`."""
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


def write_atomically(path: Path, text: str) -> None:
    """Leave either the old file or the whole new one, whenever the process dies."""
    draft = path.with_name(path.name + ".part")
    with draft.open("w", encoding="utf-8", newline="") as stream:
        stream.write(text)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(path)
