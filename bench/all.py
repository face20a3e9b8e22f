"""Repeats the docs' figures, one script after another, and keeps what each printed in a folder.

python bench/all.py FOLDER

architectures.py, applications.py and generation.py are left out, as PyTorch exports their models.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import chart

BRIEFLY = "--rounds 1 --turns 7"
COMMANDS = [
    f"speed {BRIEFLY}",
    f"speed published {BRIEFLY}",
    f"quantized {BRIEFLY}",
    "workloads",
    "pipelines",
    f"speed --threads 1 {BRIEFLY}",
    "profiles",
    "toolkit",
    "scaling",
    "optimize",
    "scoring",
    "hub --time",
    "quantize_accuracy",
    "c_library",
    "zoo_conversion",
    "growth",
]


def run(command: str, folder: Path) -> bool:
    name, *flags = command.split()
    print(f"{command} ...", end=" ", flush=True)
    with (folder / f"{command.removesuffix(BRIEFLY).strip().replace(' ', '_')}.txt").open(
        "w"
    ) as log:
        script = Path(__file__).with_name(f"{name}.py")
        done = subprocess.run([sys.executable, script, *flags], stdout=log, stderr=log)
    print("done" if done.returncode == 0 else f"failed, or missed its target: see {log.name}")
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    passed = [run(command, folder) for command in COMMANDS]
    if passed[0]:
        results = chart.parse((folder / "speed.txt").read_text())
        (folder / "speed.svg").write_text(chart.chart(results))
    for name in ("speed.txt", "speed_published.txt"):
        print(chart.table(chart.parse((folder / name).read_text())), end="\n\n")
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
