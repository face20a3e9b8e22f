"""MkDocs hooks that bring in what lies outside docs/: the API references, and the files that pages
link to. So the same links work in a checkout and on the site."""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
LINK = re.compile(r"(```.*?```|`[^`\n]*`)|\]\((?!\w+:|#)([^)#]+)", re.DOTALL)
MODULES = ("sard", "sard.generation", "sard.scoring", "sard.spark", "sard.backend")


def place_of(path: Path) -> str:
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    return f"source/{path.relative_to(ROOT).as_posix()}{'' if path.suffix == '.md' else '.md'}"


def text_of(path: Path) -> str:
    title = f"# {path.relative_to(ROOT).as_posix()}\n\n"
    if path.is_dir():
        return title + "".join(f"- `{item.name}`\n" for item in sorted(path.iterdir()))
    return path.read_text() if path.suffix == ".md" else f"{title}````\n{path.read_text()}````\n"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    added: set[Path] = set()

    def relink(text: str, folder: Path, place: str) -> str:
        def replace(match: re.Match[str]) -> str:
            if match[1]:  # Code has no links.
                return match[0]
            target = (folder / match[2]).resolve()
            add(target)
            return "](" + os.path.relpath(place_of(target), os.path.dirname(place) or ".")

        return LINK.sub(replace, text)

    def generate(place: str, text: str, folder: Path) -> None:
        files.append(File.generated(config, place, content=relink(text, folder, place)))

    def add(path: Path) -> None:
        if not path.is_relative_to(DOCS) and path not in added:
            added.add(path)
            generate(place_of(path), text_of(path), path.parent)

    for page in list(files.documentation_pages()):
        page.content_string = relink(page.content_string, DOCS, page.src_uri)
    add(ROOT / "CHANGELOG.md")
    add(ROOT / "CONTRIBUTING.md")
    modules = "".join(f"\n## {name}\n\n::: {name}\n" for name in MODULES)
    generate("reference/python.md", f"# Python API\n{modules}", DOCS)
    headers = sorted([*ROOT.glob("include/sard/*.h"), *ROOT.glob("compat/menoh/include/*/*")])
    links = "".join(f"- [{h.parent.name}/{h.name}]({h.relative_to(ROOT)})\n" for h in headers)
    generate("reference/headers.md", f"# C and C++ headers\n\n{links}", ROOT)
    return files
