"""usage: engines.py duckdb|spark STATEMENTS RESULTS

Runs the statements in one JSON file, and writes the rows of each as text to the other.
"""

import json
import os
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import duckdb
from pyspark.sql import SparkSession

LOOPBACK = "127.0.0.1"
WORKERS = 2


def shown(rows: Iterable[Sequence[object]]) -> list[str]:
    return ["|".join(map(str, row)) for row in rows]


def in_duckdb(statements: list[str]) -> list[list[str]]:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        return [shown(database.execute(text).fetchall()) for text in statements]


def in_spark(statements: list[str]) -> list[list[str]]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        os.environ.update(
            SPARK_LOCAL_IP=LOOPBACK,
            SPARK_LOCAL_HOSTNAME=LOOPBACK,
            SPARK_LOCAL_DIRS=scratch,
            # A worker asks for it, and only Spark's own start scripts set it.
            SPARK_SCALA_VERSION="2.13",
            PYSPARK_PYTHON=sys.executable,
        )
        settings: dict[str, str | int | float | bool] = {
            # A master and its workers, each of which starts an executor as a process of its own.
            "spark.master": f"local-cluster[{WORKERS},1,1024]",
            "spark.cores.max": WORKERS,
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
            "spark.ui.enabled": False,
            "spark.ui.showConsoleProgress": False,
            "spark.sql.shuffle.partitions": WORKERS,
            # Otherwise each folder is listed by a task of its own.
            "spark.sql.sources.parallelPartitionDiscovery.parallelism": WORKERS,
        }
        with SparkSession.builder.config(map=dict(settings)).getOrCreate() as spark:
            executors = spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() - 1
            if executors != WORKERS:
                sys.exit(f"Spark has {executors} executors, and not {WORKERS}")
            return [shown(spark.sql(text).collect()) for text in statements]


if __name__ == "__main__":
    engine, source, target = sys.argv[1:]
    run = {"duckdb": in_duckdb, "spark": in_spark}[engine]
    Path(target).write_text(json.dumps(run(json.loads(Path(source).read_bytes()))))
