"""Lists what is new or changed in the installed onnx package, for sard to take in.

Sard keeps no copy of ONNX's texts or cases, only a digest of each one that has been taken in.
"""

import argparse
import hashlib
import sys
import textwrap
from pathlib import Path

import onnx

import sard
from support.conformance import assert_passes, is_left
from support.onnx_cases import FOLDERS
from support.onnx_schemas import OPERATORS, report_on

SEEN = Path(__file__).with_name("onnx_digests.txt")


def digest(text: str) -> str:
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:8]


def text_digests() -> dict[str, str]:
    """Of all that each version of an operator says in words, and of its body."""
    digests = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        name = f"{schema.domain}.{schema.name} {schema.since_version}".lstrip(".")
        attributes = [attribute for _, attribute in sorted(schema.attributes.items())]
        words = [part.description for part in [*schema.inputs, *schema.outputs, *attributes]]
        body = schema.function_body.SerializeToString().hex() if schema.has_function else ""
        digests[name] = digest(" ".join([name, schema.doc or "", *words, body]))
    return digests


def case_digests() -> dict[str, str]:
    """Of each case's graph. A change to its outputs shows when it is run."""
    graphs = {folder.name: onnx.load(folder / "model.onnx").graph for folder in FOLDERS}
    return {name: digest(name + graph.SerializeToString().hex()) for name, graph in graphs.items()}


def unseen(digests: dict[str, str]) -> list[str]:
    seen = set(SEEN.read_text().split())
    return sorted(name for name, value in digests.items() if value not in seen)


def failures() -> list[str]:
    found = []
    for folder in FOLDERS:
        try:
            for backend in () if is_left(folder) else ("reference", "cpu"):
                assert_passes(folder, folder / "model.onnx", backend)
        except (AssertionError, sard.Error) as error:
            found.append(f"{folder.name}: {textwrap.shorten(str(error), 160)}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/compare-onnx", description=__doc__)
    parser.add_argument("--accept", action="store_true", help="records the texts and cases as read")
    texts, cases = text_digests(), case_digests()
    if parser.parse_args().accept:
        SEEN.write_text(
            textwrap.fill(" ".join(sorted([*texts.values(), *cases.values()])), 99) + "\n"
        )
    sections = {
        "Schemas that differ": [
            f"{key[0]}: {line}" for key in OPERATORS for line in report_on(key)
        ],
        "Texts that are new or changed": unseen(texts),
        "Cases that are new or changed": unseen(cases),
        "Cases that fail": failures(),
    }
    opset = onnx.defs.onnx_opset_version()
    print(f"onnx {onnx.__version__} has opset {opset} and IR version {onnx.IR_VERSION}.")
    for title, lines in sections.items():
        print(f"\n{title}: {len(lines)}", *lines, sep="\n  ")
    return int(any(sections.values()))


if __name__ == "__main__":
    sys.exit(main())
