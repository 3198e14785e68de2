"""Joins the Spark that runs the other contenders, so that all have one JVM and its settings."""

# PySpark is fetched when the benchmark runs, and may be missing when this is checked.
# mypy: disable-error-code="import-not-found"

from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession


def join() -> SparkSession:
    """Returns the JVM's own session. Stopping it would stop Spark for everyone."""
    gateway = launch_gateway()  # type: ignore[no-untyped-call, unused-ignore]
    jvm = gateway.jvm
    context = jvm.JavaSparkContext(jvm.org.apache.spark.SparkContext.getOrCreate())
    conf = SparkConf(_jvm=jvm, _jconf=context.getConf())
    return SparkSession(SparkContext(conf=conf, gateway=gateway, jsc=context))
