"""Spark with two executors, each a process of its own, on loopback."""

import os
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from model_files import dense
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier

import sard
from sard import scoring

pytestmark = pytest.mark.spark

ROWS = 4000
X = np.random.default_rng(0).normal(size=(ROWS, 16)).astype(np.float32)
TASK_CORES = 2


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.find_spark_home import _find_spark_home
    from pyspark.sql import SparkSession

    # The executors' folders go under Spark's home, so it gets one that may be written.
    installed, home = Path(_find_spark_home()), tmp_path_factory.mktemp("spark")
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(installed / name)
    (library,) = installed.glob("jars/spark-core_*.jar")
    settings = {
        "spark.master": f"local-cluster[2,{TASK_CORES},1024]",
        "spark.task.cpus": TASK_CORES,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": False,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.cores.max": 2 * TASK_CORES,
        "spark.sql.warehouse.dir": str(home / "warehouse"),
        "spark.sql.execution.arrow.maxRecordsPerBatch": 200,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_HOME", str(home))
        patch.setenv("SPARK_SCALA_VERSION", library.name.split("_")[1].split("-")[0])
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        with SparkSession.builder.config(map=settings).getOrCreate() as session:
            yield session


@pytest.fixture(scope="module")
def forest():
    labels = np.where(X[:, 0] > X[:, 1], "up", "down")
    fitted = RandomForestClassifier(5, max_depth=4, random_state=0).fit(X, labels)
    return to_onnx(fitted, X).SerializeToString()


def table(**more):
    columns = {f"f{at}": X[:, at] for at in range(16)}
    return pa.table({"id": [f"{row:05}" for row in range(ROWS)], **columns, **more})


def score(spark, model, data, **options):
    from sard.spark import score

    return score(model, spark.createDataFrame(data).repartition(4), **options)


def on_one_machine(model, data, folder, **options):
    pq.write_table(data, folder / "in.parquet")
    scoring.score(model, folder / "in.parquet", folder / "out.parquet", **options)
    return pq.read_table(folder / "out.parquet").to_pylist()


def rows_of(table):
    return table.sort_by("id").to_pylist()


def test_the_rows_are_those_of_one_machine(spark, forest, tmp_path):
    data = table(**{"a.b`c": np.arange(ROWS)})
    frame = score(spark, forest, data, inputs="f*")
    assert frame.dtypes[2:] == [
        ("output_label", "string"),
        ("output_probability", "struct<down:float,up:float>"),
    ]
    assert rows_of(frame.toArrow()) == on_one_machine(forest, data, tmp_path, inputs="f*")


def test_external_data_travels_and_each_worker_loads_once(spark, tmp_path):
    path = tmp_path / "model" / "dense.onnx"
    path.parent.mkdir()
    sard.load(dense().SerializeToString()).save(path, weights="external")
    data = pa.table({"id": range(ROWS), "x": list(X)})
    want = on_one_machine(path, data, tmp_path)
    before = set(spark.sparkContext.listFiles)
    frames = [score(spark, path, data) for _ in range(2)]
    assert sorted(Path(name).suffix for name in set(spark.sparkContext.listFiles) - before) == [
        ".data",
        ".onnx",
    ]
    shutil.rmtree(path.parent)
    assert [rows_of(frame.toArrow()) for frame in frames] == [want, want]

    def describe_worker(batches):
        import gc

        from sard.spark import _session

        list(batches)
        threads = [x.threads for x in gc.get_objects() if isinstance(x, sard.Session)]
        loads = _session.cache_info()
        yield pa.RecordBatch.from_pylist(
            [
                {
                    "daemon": os.getppid(),
                    "threads": threads,
                    "loads": loads.misses,
                    "hits": loads.hits,
                }
            ]
        )

    schema = "daemon long, threads array<long>, loads long, hits long"
    workers = spark.range(0, 8, 1, 8).mapInArrow(describe_worker, schema).collect()
    assert len({worker.daemon for worker in workers}) == 2
    assert all(worker.threads == [TASK_CORES] * worker.loads for worker in workers)
    assert max(worker.loads for worker in workers) in (1, 2)  # This model, and the forest.
    assert any(worker.hits for worker in workers)


def test_a_bad_row_is_named_or_set_aside(spark, forest, tmp_path):
    data = table(f3=pa.array(X[:, 3], mask=np.arange(ROWS) == 7))
    rows = rows_of(score(spark, forest, data, keep="id", error_column="why").toArrow())
    bad = rows.pop(7)
    assert bad["output_label"] is bad["output_probability"] is None
    assert bad["why"].startswith("column 'f3': the value is missing")
    assert {row.pop("why") for row in rows} == {None}
    assert rows == on_one_machine(forest, data, tmp_path, keep="id", rejects=tmp_path / "bad.csv")
    with pytest.raises(Exception, match=r"row \d+ \{'id': '00007'\}: column 'f3'"):
        score(spark, forest, data, keep="id").collect()


def ancestors(pid):
    while pid > 1:
        yield pid
        pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def test_no_row_is_lost_or_doubled_when_an_executor_dies(spark, forest, tmp_path):
    stalled = tmp_path / "stalled"

    def stall_once(batches):
        """One task stops halfway, until its executor is gone."""
        from pyspark import TaskContext

        for at, batch in enumerate(batches):
            if at == 3 and TaskContext.get().partitionId() == 2 and not stalled.is_symlink():
                stalled.symlink_to(str(os.getpid()))
                time.sleep(120)
            yield batch

    frame = score(spark, forest, table(), keep="id")
    with ThreadPoolExecutor() as pool:
        job = pool.submit(
            frame.mapInArrow(stall_once, frame.schema).write.parquet, str(tmp_path / "result")
        )
        while not stalled.is_symlink():
            assert not job.done(), job.result()
            time.sleep(0.1)
        family = list(ancestors(int(os.readlink(stalled))))
        ours = family[: family.index(os.getpid())]
        (executor,) = (
            pid for pid in ours if b"ExecutorBackend" in Path(f"/proc/{pid}/cmdline").read_bytes()
        )
        os.kill(executor, signal.SIGKILL)
        job.result()
    assert not Path(f"/proc/{executor}").exists()
    want = on_one_machine(forest, table(), tmp_path, keep="id")
    assert rows_of(pq.read_table(tmp_path / "result")) == want
