"""Changes the hosts and the owners' rules in a pool file's text, and leaves the rest as it is."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from xml.sax.saxutils import quoteattr

from maxrm.formats.pool_file_xml import Element, parse_xml
from maxrm.model.errors import InvalidInput, NotFound
from maxrm.model.options.host_ranges import format_hosts, parse_hosts

Values = Mapping[str, str]  # attributes as they are typed; an empty one is removed

_MARKUP = re.compile(
    r"""<!--.*?-->|<\?.*?\?>|<![^>]*>|<\ *(/)?(?:"[^"]*"|'[^']*'|[^'">])*>""", re.DOTALL
)
_ATTRIBUTE = re.compile(r"""(\s+)([^\s=]+)\s*=\s*(?:"[^"]*"|'[^']*')""")


class PoolFileText:
    """Comments, spacing, order and line ends survive each change. The text must be valid XML."""

    def __init__(self, text: str) -> None:
        self.text = text

    def hosts(self) -> dict[str, Values]:
        """Each host's attributes, as they are written."""
        return {
            name: {key: value for key, value in element.values.items() if key != "hostname"}
            for element, _, _ in self._elements()
            for name in _names(element)
        }

    def owner_rules(self) -> Values:
        found = self._owner_element()
        return found[0].values if found else {}

    def add_hosts(self, names: Sequence[str], values: Values) -> None:
        known = {name.lower() for name in self.hosts()}
        if taken := [name for name in names if name.lower() in known]:
            raise InvalidInput(f"the pool has a host {taken[0]} already", "hostname")
        self._append(_with_values("<host/>", {"hostname": format_hosts(names), **values}))

    def change_hosts(self, names: Sequence[str], values: Values | None) -> None:
        """Set attributes, or with None remove the hosts. A list of hosts is split if need be."""
        if unknown := sorted(set(names) - self.hosts().keys()):
            raise NotFound(f"the pool file has no host {unknown[0]}")
        for element, start, end in reversed(list(self._elements())):
            listed, written = _names(element), self.text[start:end]
            if set(listed).isdisjoint(names):
                continue
            if values is None:
                runs = [(False, [name for name in listed if name not in names])]
            else:  # the order is kept, since the first host is the default scheduler
                runs = [
                    (is_changed, [*run]) for is_changed, run in groupby(listed, names.__contains__)
                ]
            parts = []
            for is_changed, run in (each for each in runs if each[1]):
                renamed = {} if run == listed else {"hostname": format_hosts(run)}
                parts.append(_with_values(written, {**((is_changed and values) or {}), **renamed}))
            self._replace(start, end, parts)

    def set_owner_rules(self, values: Values) -> None:
        if found := self._owner_element():
            _, start, end = found
            self._replace(start, end, [_with_values(self.text[start:end], values)])
        elif any(values.values()):
            self._append(_with_values("<owner/>", values))

    def _owner_element(self) -> tuple[Element, int, int] | None:
        rules = (each for each in self._elements() if each[0].name == "owner")
        return next((each for each in rules if not _names(each[0])), None)

    def _elements(self) -> Iterator[tuple[Element, int, int]]:
        """Each element in the order of the file, with where it starts and ends."""
        spans: list[list[int]] = []
        unclosed: list[list[int]] = []
        for markup in _MARKUP.finditer(self.text):
            if markup[1]:
                unclosed.pop()[1] = markup.end()
            elif markup[0][1] not in "!?":
                spans.append(list(markup.span()))
                unclosed += [] if markup[0].endswith("/>") else [spans[-1]]
        in_order = _with_descendants(parse_xml(self.text.encode()))
        return ((each, start, end) for each, (start, end) in zip(in_order, spans, strict=True))

    def _append(self, written: str) -> None:
        """Put an element on a line of its own, before the end tag of the pool."""
        (_, _, end), *others = self._elements()
        indent = self._indent_at(others[0][1]) if others else ""
        before = self.text[: self.text.rindex("<", 0, end)].rstrip()
        line = f"{self._newline}{indent or '  '}{written}"
        self.text = before + line + self.text[len(before) :]

    def _replace(self, start: int, end: int, parts: Sequence[str]) -> None:
        indent, after = self._indent_at(start), self.text[end:]
        rest_of_line = re.match(r"[ \t]*\r?\n", after)
        if not parts and rest_of_line and self.text[: start - len(indent)].endswith("\n"):
            start, after = start - len(indent), after[rest_of_line.end() :]
        self.text = self.text[:start] + (self._newline + indent).join(parts) + after

    def _indent_at(self, start: int) -> str:
        before = self.text[self.text.rfind("\n", 0, start) + 1 : start]
        return before if before.isspace() else ""

    @property
    def _newline(self) -> str:
        return "\r\n" if "\r\n" in self.text else "\n"


def _with_descendants(element: Element) -> Iterator[Element]:
    yield element
    for child in element.children:
        yield from _with_descendants(child)


def _names(element: Element) -> list[str]:
    return list(parse_hosts(element.values["hostname"])) if "hostname" in element.values else []


def _with_values(written: str, values: Values) -> str:
    """The element with these attributes changed where they stand, and new ones at the end."""
    tag = _MARKUP.match(written)
    assert tag
    left = dict(values)

    def changed(attribute: re.Match[str]) -> str:
        key = attribute[2].lower().replace("_", "-")
        if key not in left:
            return attribute[0]
        value = left.pop(key)
        return f"{attribute[1]}{attribute[2]}={quoteattr(value)}" if value else ""

    kept = _ATTRIBUTE.sub(changed, tag[0])
    head = kept.removesuffix(">").removesuffix("/").rstrip()
    added = "".join(f" {key}={quoteattr(value)}" for key, value in left.items() if value)
    return head + added + kept[len(head) :] + written[tag.end() :]
