"""How the time of each job grows with models that are large in one way.

    python growth.py [--count 500] [MODEL_OR_JOB...]

Prints the processor time at 8 times the count, over that at the count. About 8 is linear, and 64
is quadratic. It fails if a job that takes noticeable time grows more than 20 times, but for
nests, whose depth has a limit.
"""

import argparse
import contextlib
import sys
import time
from collections.abc import Callable

import numpy as np

import sard

FACTOR, MOST_GROWTH, NOTICEABLE_SECONDS = 8, 20, 0.05


def header(*domains: str) -> str:
    imports = "".join(f', "{domain}": 1' for domain in domains)
    return f'<ir_version: 10, opset_import: ["": 17{imports}]>\n'


def each(count: int, pattern: str, separator: str = " ") -> str:
    return separator.join(pattern.format(i=i, next=i + 1) for i in range(count))


def chain(count: int, step: str, weights: str = "") -> str:
    nodes = each(count, "v{next} = " + step)
    return f"g (float[n, 2] v0) => (float[n, 2] v{count}) <{weights}> {{ {nodes} }}\n"


def calls(count: int, callee: str, signature: str, name: str) -> str:
    body = f'<{signature}, opset_import: ["": 17]> {name} (a) => (b) {{{{ b = Tanh(a) }}}}'
    return header("l") + chain(count, callee + "(v{i})") + each(count, body, "\n")


def wide(count: int, size: str, node: str) -> str:
    inputs = each(count, f"float[{size}, 1] x{{i}}", ", ")
    return (
        header() + f"g ({inputs}) => (float[?, ?] y) {{ y = {node}({each(count, 'x{i}', ', ')}) }}"
    )


def ports(count: int) -> str:
    inputs, outputs = (each(count, f"float[n{{i}}] {side}{{i}}", ", ") for side in "xy")
    return header() + f"g ({inputs}) => ({outputs}) {{ {each(count, 'y{i} = Tanh(x{i})')} }}"


def fan(count: int) -> str:
    nodes = each(count, "y{i} = LeakyRelu<alpha = {next}.0>(x)")
    return header() + f"g (float[n] x) => ({each(count, 'float[n] y{i}', ', ')}) {{ {nodes} }}"


def nest(count: int, control: str) -> str:
    """The count of 500 nests 7 deep, so that 8 times as many stay within max_depth."""
    nodes = ""
    for level in reversed(range(count // 64)):
        inner = nodes or f"y{level + 1} = Neg(x{level + 1})"
        work = f"a{level} = Tanh(x{level}) x{level + 1} = Add(a{level}, x{level}) "
        nodes = work + control.format(i=level, next=level + 1, inner=inner)
    return header() + f"g (float[n] x0, bool c, int64 trips) => (float[n] y0) {{ {nodes} }}"


IF = """y{i} = If(c) <then_branch = t () => (float[n] y{next}) {{ {inner} }},
    else_branch = e () => (float[n] z{i}) {{ z{i} = Abs(x{next}) }}>"""
LOOP = """y{i} = Loop(trips, , x{next}) <body = b (int64 i{i}, bool go{i}, float[n] u{i})
    => (bool go{i}, float[n] y{next}) {{ {inner} }}>"""
BRANCH = """If(c) <then_branch = t () => (float[n, 2] p) {{ p = Neg(v{i}) }},
    else_branch = e () => (float[n, 2] q) {{ q = Abs(v{i}) }}>"""

MODELS: dict[str, Callable[[int], str]] = {
    "nodes": lambda n: header() + chain(n, "Tanh(v{i})"),
    "no_ops": lambda n: header() + chain(n, "Identity(v{i})"),
    "weights": lambda n: (
        header() + chain(n, "Max(v{i}, w{i})", each(n, "float[1] w{i} = {{{i}}}", ", "))
    ),
    "branches": lambda n: header() + chain(n, BRANCH).replace("v0)", "v0, bool c)", 1),
    "functions": lambda n: calls(n, "l.f{i}", 'domain: "l"', "f{i}"),
    "overloads": lambda n: calls(n, "l.f:o{i}", 'domain: "l", overload: "o{i}"', "f"),
    "joined_inputs": lambda n: wide(n, "?", "Concat<axis = 1>"),
    "stacked_inputs": lambda n: wide(n, "?", "Concat<axis = 0>"),
    "summed_inputs": lambda n: wide(n, "?", "Sum"),
    "ports": ports,
    "readers": fan,
    "nested_ifs": lambda n: nest(n, IF),
    "nested_loops": lambda n: nest(n, LOOP),
}


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def change_sizes(model: sard.Model) -> float:
    session = sard.Session(model, threads=1)
    feeds = [model.random_inputs(default_size=size) for size in (2, 3, 9)]
    for feed in feeds:
        if "trips" in feed:
            feed["trips"] = np.array(1)
    return seconds(lambda: [session.run(None, feed) for feed in feeds])


def quantize(model: sard.Model) -> None:
    with contextlib.suppress(sard.UnsupportedError):  # Most of the models have no weights.
        model.quantize("float16")


def edit(model: sard.Model) -> float:
    """Edits that name every value, input, output or size."""
    values = [output for node in model.graph.nodes for output in node.outputs]
    shapes = {port.name: port.type.shape or () for port in model.graph.inputs}
    sizes = {size: 2 for shape in shapes.values() for size in shape if isinstance(size, str)}

    def edits() -> None:
        model.set_input_shapes(shapes)
        model.fix_dims(sizes)
        model.add_outputs(values)
        model.drop_outputs(values[:-1])
        model.rename({values[-1]: "last"} | {name: name + "_in" for name in shapes})

    return seconds(edits)


def timed(job: Callable[[sard.Model], object]) -> Callable[[sard.Model], float]:
    return lambda model: seconds(lambda: job(model))


JOBS: dict[str, Callable[[sard.Model], float]] = {
    "text": timed(lambda model: sard.Model.from_text(model.to_text())),
    "bytes": timed(lambda model: sard.load(model.to_bytes())),
    "check": timed(sard.Model.findings),
    "infer": timed(sard.Model.infer_shapes),
    "cost": timed(sard.Model.cost),
    "inline": timed(sard.Model.inline),
    "convert": timed(lambda model: model.convert(19)),
    "optimize": timed(sard.Model.optimize),
    "float16": timed(quantize),
    "edit": edit,
    "diff": timed(lambda model: sard.diff(model, model)),
    "report": timed(sard.Model._repr_html_),
    "inputs": timed(sard.Model.random_inputs),
    "compile": timed(lambda model: sard.Session(model, threads=1)),
    "run": change_sizes,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    models, jobs = (
        [name for name in table if name in options.names] or list(table) for table in (MODELS, JOBS)
    )
    status = 0
    for name in models:
        counts = (options.count, FACTOR * options.count)
        pair = [sard.Model.from_text(MODELS[name](count)) for count in counts]
        for job in jobs:
            small, large = (JOBS[job](model.copy()) for model in pair)
            steep = large > max(MOST_GROWTH * small, NOTICEABLE_SECONDS)
            status |= steep and not name.startswith("nested")
            mark = " too steep" if steep else ""
            print(f"{name:15} {job:9} {large:7.3f} s {large / small:5.1f} times{mark}", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
