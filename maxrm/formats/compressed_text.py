"""Reads the text of a trace or a log, whatever its encoding, and gzipped or not."""

import codecs
import gzip
import zlib
from pathlib import Path

from maxrm.model.errors import InvalidInput


def read_compressed_text(path: Path) -> str:
    """Raises InvalidInput, whose message does not name the path."""
    try:
        data = path.read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidInput(f"the gzip data is damaged ({error}); copy the file again") from None
    except OSError as error:
        raise InvalidInput(f"cannot be read: {error.strerror}") from None
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
    if "\0" in text:
        raise InvalidInput("this is not text; save it as plain text in UTF-8")
    return text.rstrip("\x1a")
