"""Batch scoring: speed on Spark beside ONNX Runtime in a pandas UDF, and memory on one machine.

    python scoring.py [--only spark|memory] [--rows 1000000] [--cores 2] [--turns 3]

It fails if sard is slower on Spark, or if ten times the rows take a fifth more memory.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier

FEATURES = [f"f{at}" for at in range(20)]
GROUP_ROWS = 50_000
ALLOWED_GROWTH = 1.2


def write_models(folder: Path) -> list[Path]:
    x = np.random.default_rng(0).normal(size=(5000, len(FEATURES))).astype(np.float32)
    y = (x[:, 0] * x[:, 1] > 0).astype(np.int64) + (x[:, 2] > 0)
    classifiers = {
        "forest": RandomForestClassifier(100, max_depth=10, random_state=0),
        "perceptron": MLPClassifier((256, 256), tol=1, n_iter_no_change=3, random_state=0),
    }
    for name, classifier in classifiers.items():
        # Without ZipMap, which would slow ONNX Runtime alone.
        model = to_onnx(classifier.fit(x, y), x, options={"zipmap": False})
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
    return [folder / f"{name}.onnx" for name in classifiers]


def write_rows(path: Path, rows: int) -> Path:
    schema = pa.schema([("id", pa.int64()), *((name, pa.float32()) for name in FEATURES)])
    writers = {".parquet": pq.ParquetWriter, ".arrow": pa.ipc.new_file, ".csv": pa.csv.CSVWriter}
    random = np.random.default_rng(1)
    with writers[path.suffix](path, schema) as writer:
        for first in range(0, rows, GROUP_ROWS):
            ids = np.arange(first, min(first + GROUP_ROWS, rows))
            values = random.standard_normal((len(FEATURES), len(ids)), np.float32)
            writer.write_batch(pa.record_batch([ids, *values], schema))
    return path


def peak_bytes(model: Path, data: Path, cores: int) -> int:
    """A child's own high-water mark, as getrusage would count this process's too."""
    program = (
        "import sys, sard.scoring\n"
        f"sard.scoring.score(*sys.argv[1:], keep='id', threads={cores})\n"
        "print(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0])"
    )
    command = [sys.executable, "-c", program, model, data, data.with_stem("scores")]
    return 1024 * int(subprocess.check_output(list(map(str, command))))


def memory_is_flat(model: Path, rows: int, cores: int) -> bool:
    print(f"{'peak memory, MB':<18}{f'{rows:,} rows':>18}{f'{10 * rows:,} rows':>18}")
    is_flat = True
    for suffix in (".parquet", ".arrow", ".csv"):
        data = model.with_name(f"data{suffix}")
        few, many = (peak_bytes(model, write_rows(data, n), cores) for n in (rows, 10 * rows))
        data.unlink()
        print(f"{suffix:<18}{few / 1e6:>18.0f}{many / 1e6:>18.0f}", flush=True)
        is_flat &= many <= ALLOWED_GROWTH * few
    return is_flat


def with_onnxruntime(model: Path, frame: Any) -> Any:
    """An iterator UDF, whose session is made once in each worker, as sard's is."""
    import pandas as pd
    from pyspark.sql import functions
    from pyspark.sql.pandas.functions import pandas_udf

    content = frame.sparkSession.sparkContext.broadcast(model.read_bytes())

    def predict(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        import onnxruntime

        sessions = vars(onnxruntime).setdefault("scoring_sessions", {})
        if model not in sessions:
            onnxruntime.disable_telemetry_events()
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            sessions[model] = onnxruntime.InferenceSession(content.value, options)
        for batch in batches:
            labels, scores = sessions[model].run(None, {"X": batch.to_numpy(np.float32)})
            yield pd.DataFrame({"label": labels, "probabilities": list(scores)})

    as_udf: Any = pandas_udf
    udf = as_udf(predict, "label long, probabilities array<float>")
    return frame.select("id", udf(functions.struct(*FEATURES)).alias("y")).select("id", "y.*")


def spark_is_faster(models: list[Path], rows: int, cores: int, turns: int) -> bool:
    from pyspark.sql import SparkSession

    import sard.spark

    folder = models[0].parent
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    builder = SparkSession.builder.master(f"local[{cores}]").config("spark.ui.enabled", False)
    ratios = []
    with builder.config("spark.ui.showConsoleProgress", False).getOrCreate() as spark:
        frame = spark.read.parquet(str(write_rows(folder / "data.parquet", rows)))
        print(f"{f'{rows:,} rows':<18}{'sard, s':>10}{'onnxruntime, s':>18}{'ratio':>8}")
        for model in models:
            jobs = {
                folder / "ours": sard.spark.score(model, frame, keep="id"),
                folder / "theirs": with_onnxruntime(model, frame),
            }
            times: dict[Path, list[float]] = {path: [] for path in jobs}
            for _ in range(1 + turns):  # The first turn warms the JVM and the workers.
                for path, job in jobs.items():
                    start = time.perf_counter()
                    job.write.parquet(str(path), mode="overwrite")
                    times[path].append(time.perf_counter() - start)
            scores = (pq.read_table(path).sort_by("id")["probabilities"] for path in jobs)
            first, second = (column.combine_chunks().flatten().to_numpy() for column in scores)
            np.testing.assert_allclose(first, second, atol=1e-5)
            ours, theirs = (statistics.median(seconds[1:]) for seconds in times.values())
            ratios.append(theirs / ours)
            print(f"{model.stem:<18}{ours:>10.2f}{theirs:>18.2f}{ratios[-1]:>8.2f}", flush=True)
    return min(ratios) >= 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["spark", "memory"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--turns", type=int, default=3)
    args = parser.parse_args()

    passed = True
    with tempfile.TemporaryDirectory() as folder:
        models = write_models(Path(folder))
        if args.only != "memory":
            passed &= spark_is_faster(models, args.rows, args.cores, args.turns)
        if args.only != "spark":
            passed &= memory_is_flat(models[-1], args.rows // 5, args.cores)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
