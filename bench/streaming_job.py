"""The usual way from Debezium into Delta: Structured Streaming, with a MERGE in foreachBatch.

Drains a topic into a table and prints the seconds that it took.
Arguments: brokers, topic, table, maxOffsetsPerTrigger, checkpoint folder.

Python only plans: no row passes through it. Only the fields that are used are parsed.
"""

# mypy: disable-error-code="import-not-found"

import sys
import time

from pyspark.sql import DataFrame
from shared_jvm import join

ROW = """STRUCT<
    id BIGINT, customer_id INT, status STRING, total BINARY, quantity INT, weight DOUBLE,
    paid BOOLEAN, placed_at STRING, booked_at BIGINT, due INT, reference STRING, name STRING,
    city STRING, notes STRING, coupon STRING, details STRING>"""
EVENT = f"payload STRUCT<before STRUCT<id BIGINT>, after {ROW}, op STRING>"

# A key stays in one partition, so its last change has its highest offset. Delta keeps the
# source of a MERGE between its two passes, so the batch is read and parsed once.
# No total is negative, which makes its bytes a plain number.
MERGE = """
MERGE INTO {table} AS t
USING (
    SELECT key AS id, op, after.customer_id, after.status,
        CAST(CAST(conv(hex(after.total), 16, 10) AS BIGINT) * 0.01 AS DECIMAL(12, 2)) AS total,
        after.quantity, after.weight, after.paid,
        CAST(after.placed_at AS TIMESTAMP) AS placed_at,
        CAST(timestamp_micros(after.booked_at) AS TIMESTAMP_NTZ) AS booked_at,
        date_from_unix_date(after.due) AS due,
        after.reference, after.name, after.city, after.notes, after.coupon, after.details
    FROM (
        SELECT *, row_number() OVER (PARTITION BY key ORDER BY offset DESC) AS age FROM changes
    )
    WHERE age = 1
) AS s
ON t.id = s.id
WHEN MATCHED AND s.op = 'd' THEN DELETE
WHEN MATCHED THEN UPDATE SET *
WHEN NOT MATCHED AND s.op <> 'd' THEN INSERT *
"""


def drain(brokers: str, topic: str, table: str, limit: str, checkpoint: str) -> float:
    def merge(batch: DataFrame, _batch_id: int) -> None:
        batch.createOrReplaceTempView("changes")
        batch.sparkSession.sql(MERGE.format(table=table))

    changes = (
        join()
        .readStream.format("kafka")
        .option("kafka.bootstrap.servers", brokers)
        .option("subscribe", topic)
        .option("startingOffsets", "earliest")
        .option("maxOffsetsPerTrigger", limit)
        .load()
        .where("value IS NOT NULL")
        .selectExpr("offset", f"from_json(CAST(value AS STRING), '{EVENT}') AS event")
        .selectExpr(
            "offset",
            "coalesce(event.payload.after.id, event.payload.before.id) AS key",
            "event.payload.op",
            "event.payload.after",
        )
    )
    writer = (
        changes.writeStream.foreachBatch(merge)
        .option("checkpointLocation", checkpoint)
        .trigger(availableNow=True)
    )
    began = time.monotonic()
    writer.start().awaitTermination()
    return time.monotonic() - began


if __name__ == "__main__":
    print(drain(*sys.argv[1:]))
