"""Drives the stand-in with Databricks' own SDK. TestPythonSDK runs it."""

import io
import os
import unittest
import urllib.request

from databricks.sdk import WorkspaceClient
from databricks.sdk.errors import AlreadyExists, NotFound
from databricks.sdk.service import catalog, sql

WAREHOUSE = os.environ["DATABRICKS_WAREHOUSE_ID"]
MANY_ROWS = "SELECT n FROM range(25000) AS r (n) ORDER BY n"

client = WorkspaceClient()
statements = client.statement_execution


def run(
    text: str,
    disposition: sql.Disposition | None = None,
    result_format: sql.Format | None = None,
) -> sql.StatementResponse:
    response = statements.execute_statement(
        text,
        WAREHOUSE,
        wait_timeout="50s",
        disposition=disposition,
        format=result_format,
    )
    assert response.status, response
    assert response.status.state == sql.StatementState.SUCCEEDED, response.status
    return response


def setUpModule() -> None:
    run("DROP SCHEMA IF EXISTS main.sdk CASCADE")
    client.schemas.create("sdk", "main")


class Workspace(unittest.TestCase):
    def test_statement_with_a_parameter(self) -> None:
        half = sql.StatementParameterListItem("x", type="DECIMAL(3,2)", value="0.5")
        response = statements.execute_statement(
            "SELECT :x AS x", WAREHOUSE, parameters=[half], wait_timeout="50s"
        )
        assert response.result and response.manifest and response.manifest.schema
        [column] = response.manifest.schema.columns or []
        self.assertEqual(column.type_name, sql.ColumnInfoTypeName.DECIMAL)
        self.assertEqual(response.result.data_array, [["0.50"]])

    def test_failed_statement(self) -> None:
        status = statements.execute_statement("SELECT * FROM none", WAREHOUSE).status
        assert status and status.error
        self.assertEqual(status.error.error_code, sql.ServiceErrorCode.BAD_REQUEST)
        self.assertIn("TABLE_OR_VIEW_NOT_FOUND", status.error.message or "")

    def test_inline_chunks(self) -> None:
        response = run(MANY_ROWS)
        assert response.result and response.statement_id
        chunks = [response.result]
        while index := chunks[-1].next_chunk_index:
            chunks.append(
                statements.get_statement_result_chunk_n(response.statement_id, index)
            )
        self.assertEqual(len(chunks), 3)
        rows = [row for chunk in chunks for row in chunk.data_array or []]
        self.assertEqual(rows, [[str(n)] for n in range(25000)])

    def test_linked_chunks(self) -> None:
        response = run(MANY_ROWS, sql.Disposition.EXTERNAL_LINKS, sql.Format.CSV)
        assert response.manifest and response.statement_id
        text = ""
        for index in range(response.manifest.total_chunk_count or 0):
            part = statements.get_statement_result_chunk_n(response.statement_id, index)
            [link] = part.external_links or []
            request = urllib.request.Request(
                link.external_link or "", headers=link.http_headers or {}
            )
            with urllib.request.urlopen(request) as download:
                text += download.read().decode()
        self.assertEqual(text.split(), ["n", *map(str, range(25000))])

    def test_files(self) -> None:
        client.volumes.create("main", "sdk", "v", catalog.VolumeType.MANAGED)
        folder = "/Volumes/main/sdk/v/folder"
        path = folder + "/a b#.bin"
        client.files.upload(path, io.BytesIO(b"\x00data"))
        with self.assertRaises(AlreadyExists):
            client.files.upload(path, io.BytesIO(b"other"), overwrite=False)
        contents = client.files.download(path).contents
        self.assertEqual(contents and contents.read(), b"\x00data")
        listed = client.files.list_directory_contents(folder)
        self.assertEqual([(f.path, f.file_size) for f in listed], [(path, 5)])
        client.files.delete(path)
        with self.assertRaises(NotFound):
            client.files.get_metadata(path)

    def test_warehouses(self) -> None:
        self.assertEqual([w.id for w in client.warehouses.list()], [WAREHOUSE])
        stopped = client.warehouses.stop_and_wait(WAREHOUSE)
        self.assertEqual(stopped.state, sql.State.STOPPED)
        started = client.warehouses.start_and_wait(WAREHOUSE)
        self.assertEqual(started.state, sql.State.RUNNING)

    def test_tables(self) -> None:
        run("CREATE TABLE main.sdk.t (id BIGINT PRIMARY KEY, tags ARRAY<STRING>)")
        table = client.tables.get("main.sdk.t")
        self.assertEqual(
            [(c.name, c.type_text, c.nullable) for c in table.columns or []],
            [("id", "bigint", False), ("tags", "array<string>", True)],
        )
        [constraint] = table.table_constraints or []
        assert constraint.primary_key_constraint
        self.assertEqual(constraint.primary_key_constraint.child_columns, ["id"])
        self.assertEqual([t.name for t in client.tables.list("main", "sdk")], ["t"])
        with self.assertRaises(NotFound):
            client.tables.get("main.sdk.none")


if __name__ == "__main__":
    unittest.main()
