"""The sard-score command. The native `sard score` hands over to it, since it needs pyarrow."""

from __future__ import annotations

import argparse
import dataclasses
import json
import signal
import sys

from ._commands import lacks_extra, with_flags
from ._errors import Error

_EXAMPLES = """\
COLUMNS is a list with commas, of names, ranges as in a:d, and patterns as in 'pixel*'.

Example:
  sard score model.onnx data.parquet -o scores.parquet --keep id
  sard score model.onnx data.csv -o scores.csv -i x=age,income --rejects bad.csv
  sard score model.onnx export.csv -o scores.csv --separator ';' --decimal , --encoding cp1252"""

_FLAGS = {"inputs": "-i", "outputs": "--value", "header": "--header or --no-header"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sard score",
        usage="%(prog)s MODEL DATA -o FILE [OPTIONS]",
        description="Runs a model on each row of a Parquet, Arrow or CSV file.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="an ONNX file")
    add("data", metavar="DATA", help="the table")
    add("-o", "--output", metavar="FILE", required=True, help=".parquet, .arrow, .csv or .tsv")
    add(
        "-i",
        "--input",
        metavar="[NAME=]COLUMNS",
        action="append",
        help="an input's columns (the one of its name, or all that --keep leaves)",
    )
    add(
        "--value",
        metavar="NAME[=COLUMN]",
        action="append",
        help="writes this value of the model, perhaps under another name (all outputs)",
    )
    add(
        "--keep",
        metavar="COLUMNS",
        action="append",
        help="copies these to the result (those that no input reads)",
    )
    add("--rejects", metavar="FILE", help="sets bad rows aside here, instead of stopping")
    add("--allow-missing", action="store_true", help="reads a missing value as NaN or empty text")
    add("--batch-size", metavar="N", type=int, help="the rows in one run (by the size of a row)")
    add("--threads", metavar="N", type=int, default=0, help="(one for each core)")
    add("--precision", choices=["fp32", "bf16"], default="fp32", help="(fp32)")
    add("--json", action="store_true", help="prints the summary as JSON")
    add = parser.add_argument_group("CSV, both read and written").add_argument
    add("--separator", metavar="MARK", help="such as ';' or tab (a comma; a tab for .tsv)")
    add("--decimal", metavar="MARK", default=".", help="the decimal mark (a point)")
    add("--encoding", metavar="NAME", default="utf-8", help="such as cp1252 or utf-16 (utf-8)")
    add("--header", action=argparse.BooleanOptionalAction, help="whether DATA names its columns")
    add("--skip-rows", metavar="N", type=int, help="the lines above the header of DATA")
    add(
        "--escape-formulas",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="writes ' before text that a spreadsheet would compute (on)",
    )
    return parser


def _columns(texts: list[str]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def _inputs(texts: list[str]) -> list[str] | dict[str, list[str]] | None:
    if not all("=" in text for text in texts):
        return _columns(texts)
    inputs: dict[str, list[str]] = {}
    for name, _, columns in (text.partition("=") for text in texts):
        inputs.setdefault(name.strip(), []).extend(_columns([columns]))
    return inputs


def _score(arguments: argparse.Namespace) -> None:
    from .scoring import CsvOptions, score

    if arguments.separator in ("tab", r"\t"):
        arguments.separator = "\t"
    csv = {field.name: getattr(arguments, field.name) for field in dataclasses.fields(CsvOptions)}
    values = [text.partition("=") for text in arguments.value or ()]
    report = score(
        arguments.model,
        arguments.data,
        arguments.output,
        inputs=_inputs(arguments.input or []),
        outputs={name: column or name for name, _, column in values} or None,
        keep=arguments.keep and _columns(arguments.keep),
        rejects=arguments.rejects,
        allow_missing=arguments.allow_missing,
        csv=CsvOptions(**csv),
        batch_size=arguments.batch_size,
        threads=arguments.threads,
        precision=arguments.precision,
    )
    if arguments.json:
        print(json.dumps(dataclasses.asdict(report), indent=2))
        return
    print(f"Scored {report.scored:,} row(s).")
    if report.first_fault:
        first = with_flags(report.first_fault, _FLAGS)
        print(f"Set {report.rejected:,} aside. The first is in {first}", file=sys.stderr)


def main() -> int:
    arguments = _parser().parse_args()
    if lacks_extra("scoring", ["pyarrow"]):
        return 1
    # Unwinding removes the unfinished files.
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    try:
        _score(arguments)
    except Error as error:
        print(f"{type(error).__name__}: {with_flags(str(error), _FLAGS)}", file=sys.stderr)
        return 1
    return 0
