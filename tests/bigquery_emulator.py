"""Starts bqemulator, in its own environment, with a few changes."""

import re

from bqemulator.catalog.ddl_sync import sync_created_table
from bqemulator.cli import main
from bqemulator.grpc_api.read_servicer import BigQueryReadHandler
from bqemulator.jobs import executor
from bqemulator.storage.engine import DuckDBEngine

fetch_arrow, read_rows = DuckDBEngine.fetch_arrow, BigQueryReadHandler._handle_read_rows
run_query = executor._run_query_body


def fetch_results_too(engine, sql, *others):
    """The service streams a query's result, and the emulator only tables. One project stays so."""
    for job, rows in executor.JOB_RESULTS.items():
        if f"anon{job.replace('-', '')}" in sql and "no-streams" not in sql:
            return rows
    return fetch_arrow(engine, sql, *others)


async def read_rows_without_a_thread(handler, request, context):
    """gRPC never frees the thread of a plain generator whose reader left, and soon has none."""
    for reply in read_rows(handler, request, context):
        yield reply


async def alter_as_the_service(*, bq_sql, project_id, ctx, **others):
    """The service adds several columns in one statement, and then lists them with the table."""
    altered = re.fullmatch(r"ALTER TABLE (\S+) ((?:ADD|DROP) COLUMN .*)", bq_sql)
    if not altered:
        return await run_query(bq_sql=bq_sql, project_id=project_id, ctx=ctx, **others)
    for change in altered[2].split(", "):
        sql = f"ALTER TABLE {altered[1]} {change}"
        result = await run_query(bq_sql=sql, project_id=project_id, ctx=ctx, **others)
    sync_created_table(f"CREATE TABLE {altered[1]} (unread INT64)", project_id, ctx)
    return result


executor._run_query_body = alter_as_the_service
BigQueryReadHandler._handle_read_rows = read_rows_without_a_thread
DuckDBEngine.fetch_arrow = fetch_results_too
DuckDBEngine._load_spatial = lambda engine: None  # it would download an extension for maps
main()
