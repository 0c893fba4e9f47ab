"""Check that Spark, reading a compacted lake in place, gets the same totals as DuckDB.

It needs Java 17 or later and PySpark, which Guardian does not depend on:

    uv run --with pyspark python benchmarks/lake_spark.py
"""

import math
import sys
import tempfile
from pathlib import Path

from big_lake import build
from pyspark.sql import SparkSession

TABLES = {
    "run_events": "runs",
    **{name: name for name in ("attempts", "measurements", "summaries")},
}
TOTALS = (
    "SELECT count(*) FROM measurements",
    "SELECT sum(value) FROM measurements",
    "SELECT count(DISTINCT name) FROM measurements WHERE pair > 0",
    "SELECT sum(n) FROM summaries JOIN attempts USING (attempt_id) WHERE role = 'result'",
    "SELECT sum(hour(started_at)) FROM attempts",
    "SELECT sum(score) FROM run_events",
    "SELECT count(DISTINCT run_id) FROM run_events",
)


def main() -> int:
    spark = (
        SparkSession.builder.master("local[1]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.sql.session.timeZone", "UTC")
        .getOrCreate()
    )
    with tempfile.TemporaryDirectory() as name:
        lake = build(Path(name, "my lake"), commits=40)
        lake.merge(build(Path(name, "another"), commits=3))  # the same runs, stored twice
        lake.compact()
        for view, table in TABLES.items():
            spark.read.option("mergeSchema", True).parquet(
                *lake.files(table)
            ).createOrReplaceTempView(view)
        totals = [(lake.sql(query).item(), spark.sql(query).first()[0]) for query in TOTALS]
    spark.stop()
    print(f"{'DuckDB':>14}{'Spark':>14}")
    for query, (duckdb_total, spark_total) in zip(TOTALS, totals, strict=True):
        print(f"{duckdb_total:>14.10g}{spark_total:>14.10g}  {query}")
    return int(not all(math.isclose(*pair, rel_tol=1e-12) for pair in totals))


if __name__ == "__main__":
    sys.exit(main())
