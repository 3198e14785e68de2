"""Streams a table's change feed in the JVM that holds it, and prints each change.

It says "started" once it has read what the table has, and reads on after a line of input.
"""

# PySpark is fetched when the test runs, and may be missing when this is checked.
# mypy: disable-error-code="import-not-found"

import sys

from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession


def main(table: str, checkpoint: str) -> None:
    gateway = launch_gateway()  # type: ignore[no-untyped-call, unused-ignore]
    jvm = gateway.jvm
    context = jvm.JavaSparkContext(jvm.org.apache.spark.SparkContext.getOrCreate())
    conf = SparkConf(_jvm=jvm, _jconf=context.getConf())
    spark = SparkSession(SparkContext(conf=conf, gateway=gateway, jsc=context))

    changes = spark.readStream.option("readChangeFeed", "true").table(table)
    writer = changes.writeStream.format("memory").queryName("streamed")
    query = writer.option("checkpointLocation", checkpoint).start()
    try:
        query.processAllAvailable()
        print("started", flush=True)
        sys.stdin.readline()
        query.processAllAvailable()
        for row in spark.table("streamed").orderBy("_commit_version", "id").collect():
            print(row["_change_type"], row["id"])
    finally:
        query.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
