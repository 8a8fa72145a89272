"""Parses the XML of a pool file, whatever its encoding, into elements with line numbers."""

import codecs
import re
from dataclasses import dataclass, field
from xml.parsers import expat

from maxrm.model.errors import InvalidInput

MAX_BYTES = 4 * 1024 * 1024
MAX_ELEMENTS = 50_000
MAX_DEPTH = 8
_MAX_MESSAGE_CHARACTERS = 800

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_ODD_SPACES = {0xA0: " ", 0x202F: " ", 0x3000: " ", 0xFEFF: None, 0x200B: None}
_ATTRIBUTE = re.compile(rb"""(?<![^\s=<>"'])([^\s=<>"']+)\s*=\s*(?:"[^"]*"|'[^']*')|>""")
_HINTS = (
    (r"[\u201c\u201d\u2018\u2019\u201e]", 'use straight quotes (") around values'),
    (r"&(?!#?\w+;)", "write & as &amp;"),
    (r"""=\s*[^\s"']""", 'put every value in quotes, as in cpus="8"'),
    (r"""^[^"]*("[^"]*"[^"]*)*"[^"]*$""", "a quote seems to be missing"),
)


class PoolFileError(InvalidInput):
    """An error on one line. A message that quotes a long text is shortened in the middle."""

    def __init__(self, line: int, message: str) -> None:
        if len(message) > _MAX_MESSAGE_CHARACTERS:
            half = _MAX_MESSAGE_CHARACTERS // 2
            message = f"{message[:half]} ... {message[-half:]}"
        super().__init__(message)
        self.line = line


@dataclass
class Element:
    """Names are in lower case, those of attributes with - for _, and values are trimmed."""

    name: str
    line: int
    values: dict[str, str] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)  # of each attribute
    children: list["Element"] = field(default_factory=list)


def parse_xml(data: bytes) -> Element:
    """Return the root element. Raises PoolFileError."""
    if len(data) > MAX_BYTES:
        raise PoolFileError(1, 'the file is over the limit of 4 MiB; use ranges like "ws[001-500]"')
    text = _tidied(decode_xml(data))
    if not text.strip():
        raise PoolFileError(1, 'the file is empty; start with <pool><host hostname="ws01"/></pool>')
    return _Builder(text).build()


def decode_xml(data: bytes) -> str:
    """Trust the byte order mark and the bytes first, since editors leave the declaration stale."""
    encodings = [encoding for mark, encoding in _BOMS if data.startswith(mark)][:1]
    if not encodings and b"\0" in data[:2]:
        encodings = ["utf-16-be" if data[0] == 0 else "utf-16-le"]
    if not encodings:
        declared = re.match(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""", data, re.I)
        named = [declared[1].decode()] if declared and b"16" not in declared[1] else []
        encodings = ["utf-8", *named, "cp1252"]
    for encoding in encodings:
        try:
            return data.decode(encoding)
        except (UnicodeError, LookupError):
            continue
    raise PoolFileError(1, "this is not text in any known encoding; save it as UTF-8")


def _line_ends(found: re.Match[str]) -> str:
    return "\n" if found[0].endswith("\n") else "\n" * len(found[0])


def _tidied(text: str) -> str:
    """The same lines, with tags in lower case and no declaration."""
    text = re.sub(r"\r+\n?", _line_ends, text).translate(_ODD_SPACES).rstrip("\x1a\0 \t\n")
    text = re.sub(r"(?i)\A\s*<\?xml[^>]*>", lambda found: "\n" * found[0].count("\n"), text)
    return re.sub(
        r"< *+(/? *+[A-Za-z][\w.:-]*)", lambda m: "<" + m[1].lower().replace(" ", ""), text
    )


class _Builder:
    def __init__(self, text: str) -> None:
        self._text = text
        self._data = text.encode(errors="replace")
        self._open = [Element("", 0)]
        self._count = 0
        self._parser = expat.ParserCreate("utf-8")
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.CharacterDataHandler = self._words
        self._parser.StartDoctypeDeclHandler = self._doctype

    def build(self) -> Element:
        try:
            self._parser.Parse(self._data, True)
        except expat.ExpatError as error:
            raise self._explained(error) from None
        return self._open[0].children[0]

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        element = Element(name.lower(), self._parser.CurrentLineNumber)
        self._count += 1
        if self._count > MAX_ELEMENTS or len(self._open) > MAX_DEPTH:
            limits = f"{MAX_ELEMENTS} elements, {MAX_DEPTH} deep"
            raise PoolFileError(element.line, f"the file is over the limit of {limits}")
        lines = self._attribute_lines(element.line)
        for written, value in attributes.items():
            key, line = written.lower().replace("_", "-"), lines.get(written, element.line)
            if key in element.values:
                raise PoolFileError(line, f"<{element.name}> has {key} twice; remove one")
            if not key.startswith(("xmlns", "xsi:")):
                element.values[key], element.lines[key] = value.strip(), line
        self._open[-1].children.append(element)
        self._open.append(element)

    def _attribute_lines(self, line: int) -> dict[str, int]:
        lines, seen = {}, self._parser.CurrentByteIndex
        for found in _ATTRIBUTE.finditer(self._data, seen, seen + 8192):
            if found[1] is None:
                break
            line += self._data.count(b"\n", seen, found.start())
            lines[found[1].decode(errors="replace")], seen = line, found.start()
        return lines

    def _end(self, name: str) -> None:
        self._open.pop()

    def _words(self, words: str) -> None:
        if words.strip():
            raise PoolFileError(
                self._parser.CurrentLineNumber,
                f"the text {words.strip()[:40]!r} means nothing here; values are attributes, as in "
                '<host hostname="ws01"/>, and comments go between <!-- and -->',
            )

    def _doctype(self, name: str, system: str | None, public: str | None, subset: bool) -> None:
        if subset or system or public:
            line = self._parser.CurrentLineNumber
            raise PoolFileError(line, "entities and DTDs are refused; remove the <!DOCTYPE>")

    def _explained(self, error: expat.ExpatError) -> PoolFileError:
        problem, lines = expat.ErrorString(error.code), self._text.split("\n")
        innermost = self._open[-1]
        if problem in ("mismatched tag", "no element found") and innermost.name:
            unclosed = self._open[min(2, len(self._open) - 1)]
            return PoolFileError(
                unclosed.line,
                f"<{unclosed.name}> is not closed; end it with /> or </{unclosed.name}>",
            )
        if problem.startswith("junk after"):
            return PoolFileError(
                error.lineno, "all elements must lie between one <pool> and </pool>"
            )
        before = "\n".join([*lines[: error.lineno - 1], lines[error.lineno - 1][: error.offset]])
        if before.rfind("<!--") > before.rfind("-->"):
            return PoolFileError(error.lineno, "XML allows no -- inside a comment; remove it")
        for number in range(error.lineno, max(error.lineno - 2, 0), -1):
            for pattern, hint in _HINTS:
                if re.search(pattern, lines[number - 1][:1000]):
                    return PoolFileError(number, f"this is not valid XML; {hint}")
        example = '<host hostname="ws01"/>'
        return PoolFileError(
            error.lineno, f"this is not valid XML ({problem}); a line is like {example}"
        )
