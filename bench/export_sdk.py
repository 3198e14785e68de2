"""Writes a table to one Parquet file with Databricks' SDK and pyarrow.

Like lakesink it fetches four chunks ahead, uses Snappy without dictionaries, and syncs.
"""

import os
import sys
import urllib.request
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from databricks.sdk import WorkspaceClient
from databricks.sdk.service import sql
from pyarrow import ipc, parquet  # type: ignore[import-not-found]

AHEAD = 4


def export(table: str, folder: str) -> None:
    api = WorkspaceClient().statement_execution
    reply = api.execute_statement(
        f"SELECT * FROM {table}",
        os.environ["DATABRICKS_WAREHOUSE_ID"],
        disposition=sql.Disposition.EXTERNAL_LINKS,
        format=sql.Format.ARROW_STREAM,
        wait_timeout="50s",
    )
    statement = reply.statement_id or ""
    busy = (sql.StatementState.PENDING, sql.StatementState.RUNNING)
    while reply.status and reply.status.state in busy:
        reply = api.get_statement(statement)  # the stand-in makes a poll wait
    assert reply.manifest and reply.manifest.total_chunk_count, reply.status
    chunks = reply.manifest.total_chunk_count

    def fetch(index: int) -> Any:
        links = api.get_statement_result_chunk_n(statement, index).external_links
        assert links and links[0].external_link
        headers = links[0].http_headers or {}
        request = urllib.request.Request(links[0].external_link, headers=headers)
        with urllib.request.urlopen(request) as body:
            return ipc.open_stream(body.read()).read_all()

    os.makedirs(folder)
    path = os.path.join(folder, "rows.parquet")
    with ThreadPoolExecutor(AHEAD) as pool:
        coming = deque(pool.submit(fetch, i) for i in range(min(AHEAD, chunks)))
        schema = coming[0].result().schema
        with parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
            for later in range(AHEAD, chunks + AHEAD):
                if later < chunks:
                    coming.append(pool.submit(fetch, later))
                writer.write_table(coming.popleft().result())
    with open(path, "rb") as file:
        os.fsync(file.fileno())


if __name__ == "__main__":
    export(*sys.argv[1:])
