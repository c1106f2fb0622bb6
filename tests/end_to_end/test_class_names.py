"""Two classes of one name link without a word, and then share destructors and the code of their containers."""

import re
from collections import defaultdict

import pytest


def classes_in(path):
    """The full names of those that other files could define too. Templates are left out, for their specialisations."""
    namespaces, previous = [], ""
    for line in path.read_text().splitlines():
        if opened := re.fullmatch(r"namespace ([\w:]*) ?\{.*", line):
            namespaces.append(opened[1])
        elif line.startswith("}  // namespace") and namespaces:
            namespaces.pop()
        found = re.match(r"(?:struct|class) (?:alignas\(\w+\) )?(\w+)(?: final)?(?: : [^;]*)? \{", line)
        if found and all(namespaces) and not previous.startswith("template"):
            yield "::".join([*namespaces, found[1]])
        previous = line


def test_no_class_is_defined_in_two_headers(source):
    if not (source / "core").exists():
        pytest.skip("needs the source tree")
    homes = defaultdict(set)
    for folder in ("core", "physics", "apps"):
        for path in (source / folder).rglob("*.hpp"):
            for name in classes_in(path):
                homes[name].add(str(path.relative_to(source)))
    assert "millrace::Stream" in homes
    assert not {name: paths for name, paths in homes.items() if len(paths) > 1}
