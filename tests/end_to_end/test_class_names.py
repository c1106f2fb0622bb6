"""Two classes of one name link without a word, and then share destructors and the code of their containers."""

import re
from collections import defaultdict

import pytest


def classes_in(text):
    """The full names of those that other files could define too. A template counts, and its specialisations do not."""
    namespaces = []
    for line in text.splitlines():
        if opened := re.fullmatch(r"namespace ([\w:]*) ?\{.*", line):
            namespaces.append(opened[1])
        elif line.startswith("}  // namespace") and namespaces:
            namespaces.pop()
        kind = r"(?:template <.*> )?(?:struct|class|union|enum class|enum)"
        found = re.match(kind + r" (?:alignas\(\w+\) )?(\w+)(?: final)?(?: : [^;]*)? \{", line)
        if found and all(namespaces):
            yield "::".join([*namespaces, found[1]])


def test_templates_are_seen_and_their_specialisations_are_not():
    text = "namespace a {\ntemplate <class T>\nstruct One {\n"
    text += "template <>\nstruct One<int> {\nclass Two : public One<int> {"
    assert list(classes_in(text)) == ["a::One", "a::Two"]


def test_no_class_is_defined_in_two_headers(source):
    if not (source / "core").exists():
        pytest.skip("needs the source tree")
    homes = defaultdict(set)
    for folder in ("core", "physics", "apps"):
        for path in (source / folder).rglob("*.hpp"):
            for name in classes_in(path.read_text()):
                homes[name].add(str(path.relative_to(source)))
    assert "millrace::Stream" in homes
    assert not {name: paths for name, paths in homes.items() if len(paths) > 1}
