#!/usr/bin/env python3
"""Writes the key reference of each app, beside this file, from the app's own declarations."""

import argparse
import re
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
APPS = ("atmos", "nnp", "bnn", "bench")
TEXT_COLUMN = 34


def entries(section: str) -> dict[str, str]:
    """The keys in one verb's part of --help, each with its type, default and meaning."""
    found: dict[str, str] = {}
    for key, text in re.findall(rf"^  ([a-z]\S*(?: \*)?) +(.*(?:\n {{{TEXT_COLUMN}}}.*)*)", section, re.MULTILINE):
        found[key] = re.sub(r"\n +", "\n", text)
    return found


def listing(keys: dict[str, str]) -> str:
    width = max(map(len, keys)) + 2
    return (
        "```\n"
        + "".join(f"{key:{width}}{text}".replace("\n", "\n" + " " * width) + "\n" for key, text in keys.items())
        + "```\n"
    )


def page(program: Path) -> str:
    text = subprocess.run([program, "--help"], capture_output=True, text=True, check=True).stdout
    parts = re.split(rf"^{program.name} (\w+): (.*)$", text, flags=re.MULTILINE)[1:]
    verbs = [(parts[i], parts[i + 1], entries(parts[i + 2])) for i in range(0, len(parts), 3)]
    shared = {key: text for key, text in verbs[0][2].items() if all(keys.get(key) == text for _, _, keys in verbs)}
    result = f"# Keys of {program.name}\n\nGenerated from `--help`. A key marked `*` may change on restart.\n"
    for name, description, keys in verbs:
        own = {key: text for key, text in keys.items() if len(verbs) == 1 or key not in shared}
        result += f"\n## {name}\n\n{description}.\n" + (f"\n{listing(own)}" if own else "")
    return result + (f"\n## Every verb\n\n{listing(shared)}" if len(verbs) > 1 else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("apps", nargs="*", default=APPS)
    parser.add_argument("--bin", type=Path, default=HERE.parents[1] / "build/openmp/bin", help="the folder of the apps")
    parser.add_argument("--output", type=Path, default=HERE, help="the folder to write to")
    arguments = parser.parse_args()
    for app in arguments.apps:
        (arguments.output / f"{app}.md").write_text(page(arguments.bin / f"millrace-{app}"))


if __name__ == "__main__":
    main()
