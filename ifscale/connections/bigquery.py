"""BigQuery, through Google's own clients."""

import datetime as dt
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import IO, Any
from urllib.parse import parse_qsl, urlsplit

from ifscale.connections.failures import check_password, import_extra
from ifscale.errors import SpecError
from ifscale.phrases import suggestion

_OPTIONS = (
    *("project_id", "dataset_id", "location", "endpoint", "storage_endpoint", "retry_timeout"),
    *("access_token", "auth_type", "auth_credentials"),
    *("auth.client_id", "auth.client_secret", "auth.refresh_token"),
)
_RETRY_SECONDS = 60  # the clients' own defaults keep a job waiting for up to a day
_REQUEST_SECONDS = 300
_PASSING_FAULTS = {
    *("rateLimitExceeded", "backendError", "internalError"),
    *("jobRateLimitExceeded", "jobBackendError", "jobInternalError"),
}
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_TYPES = {
    bool: "BOOL",
    int: "INT64",
    float: "FLOAT64",
    Decimal: "BIGNUMERIC",
    dt.date: "DATE",
    dt.time: "TIME",
}


def options_of(uri: str) -> dict[str, str]:
    """Of bigquery://PROJECT/DATASET?location=EU."""
    check_password(uri)
    parts = urlsplit(uri)
    named = {"project_id": parts.netloc, "dataset_id": parts.path.strip("/")}
    for name, value in parse_qsl(parts.query):
        if name not in _OPTIONS:
            raise SpecError(f"A BigQuery URI has no option {name!r}. {suggestion(name, _OPTIONS)}")
        named[name] = value
    if not named.get("retry_timeout", "1").isdecimal():
        raise SpecError("retry_timeout in a BigQuery URI must be a whole number of seconds.")
    return {name: value for name, value in named.items() if value}


class Connection:
    """Its statements mark their parameters as @p1, @p2 and so on."""

    def __init__(self, uri: str) -> None:
        self._options = options = options_of(uri)
        self._library = library = _imported("google.cloud.bigquery")
        self._credentials, project = _credentials(options)
        self._patience = int(options.get("retry_timeout", _RETRY_SECONDS))
        self._retry = library.DEFAULT_RETRY.with_timeout(self._patience)
        self._calling = {"retry": self._retry, "timeout": _REQUEST_SECONDS}
        self._client = library.Client(
            options.get("project_id", project),
            self._credentials,
            location=options.get("location"),
            client_options={"api_endpoint": options.get("endpoint")},
        )
        self._dataset = options.get("dataset_id")
        if self._dataset and "." not in self._dataset:
            self._dataset = f"{self._client.project}.{self._dataset}"

    def path_of(self, table: str) -> str:
        return table if "." in table else f"{self._dataset}.{table}"

    def describe(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        """The fields of a statement's result. It is checked, and neither run nor billed."""
        return list(self._start(sql, values, dry_run=True).schema or ())

    def describe_table(self, table: str, sql: str, values: Sequence[Any]) -> list[Any]:
        """Likewise for `SELECT *` of a table, which a policy tag on any column forbids."""
        try:
            return self.describe(sql, values)
        except _imported("google.api_core.exceptions").Forbidden:
            if fields := self.fields_of(table):
                return fields
            raise

    def run(self, sql: str, values: Sequence[Any] = ()) -> Any:
        """An iterator of the rows."""
        return self._finish(self._start(sql, values))

    def stream(self, sql: str, values: Sequence[Any]) -> tuple[Any, Iterator[Any], int]:
        """A query's Arrow schema, its batches, and the number of rows that they must hold."""
        import pyarrow as pa

        job = self._start(sql, values)
        rows, table = self._finish(job), job.destination.to_bqstorage()
        retries, errors = (
            _imported(f"google.api_core.{module}") for module in ("retry", "exceptions")
        )
        retry = retries.Retry(retries.if_transient_error, timeout=self._patience)
        try:
            session = self._storage.create_read_session(
                parent=f"projects/{self._client.project}",
                read_session={"table": table, "data_format": "ARROW"},
                max_stream_count=1,
                retry=retry,
                timeout=_REQUEST_SECONDS,
            )
        except (errors.PermissionDenied, errors.NotFound):  # streams take a right of their own
            pages = rows.to_arrow_iterable()
            first = next(pages, None)
            first = rows.to_arrow(create_bqstorage_client=False) if first is None else first
            return first.schema, chain([first], pages), rows.total_rows

        def batches(stream: str) -> Iterator[Any]:
            """The client resumes a stream that breaks off, but waits a day on one that stalls."""
            read = 0
            while True:
                start = read
                try:
                    for reply in self._storage.read_rows(stream, start, retry, _REQUEST_SECONDS):
                        content = pa.py_buffer(reply.arrow_record_batch.serialized_record_batch)
                        batch = pa.ipc.read_record_batch(content, schema)
                        read += batch.num_rows
                        yield batch
                    return
                except errors.DeadlineExceeded:
                    if read == start:
                        raise

        schema = pa.ipc.read_schema(pa.py_buffer(session.arrow_schema.serialized_schema))
        streams = (batches(stream.name) for stream in session.streams)
        return schema, chain.from_iterable(streams), rows.total_rows

    def check_dataset(self) -> None:
        self._client.get_dataset(self._dataset, **self._calling)

    def fields_of(self, table: str) -> list[Any]:
        """Empty if there is no such table."""
        try:
            return list(self._client.get_table(self.path_of(table), **self._calling).schema)
        except _imported("google.api_core.exceptions").NotFound:
            return []

    def create_for_a_day(self, table: str, columns: Mapping[str, str]) -> None:
        fields = [self._library.SchemaField(name, kind) for name, kind in columns.items()]
        made = self._library.Table(self.path_of(table), fields)
        made.expires = dt.datetime.now(dt.UTC) + dt.timedelta(days=1)
        self._client.create_table(made, exists_ok=True, **self._calling)

    def load(self, table: str, parquet: IO[bytes]) -> int:
        """Gives the rows loaded."""
        config = self._library.LoadJobConfig(
            source_format="PARQUET", create_disposition="CREATE_NEVER"
        )
        job = self._client.load_table_from_file(
            parquet, self.path_of(table), job_config=config, num_retries=3, timeout=_REQUEST_SECONDS
        )
        return int(job.result(retry=self._retry).output_rows)

    def drop(self, table: str) -> None:
        self._client.delete_table(self.path_of(table), not_found_ok=True, retry=None, timeout=10)

    def close(self) -> None:
        self._client.close()
        if "_storage" in vars(self):
            self._storage.transport.close()

    def _start(self, sql: str, values: Sequence[Any], *, dry_run: bool = False) -> Any:
        parameters = [
            self._library.ScalarQueryParameter(f"p{number}", _type_of(value), value)
            for number, value in enumerate(values, 1)
        ]
        config = self._library.QueryJobConfig(query_parameters=parameters, dry_run=dry_run)
        config.default_dataset = self._dataset
        # Given a job_retry, the client would try for ten minutes, whatever the retry says.
        return self._client.query(sql, config, job_retry=None, **self._calling)

    def _finish(self, job: Any) -> Any:
        # A request for a failed job's rows may use up all its patience before the job is seen.
        again = self._retry.with_predicate(_may_run_again).with_timeout(4 * self._patience)
        while True:
            # The timeout is for each request, but also ends the wait for a job that is running.
            with suppress(TimeoutError):
                return job.result(job_retry=again, **self._calling)

    @cached_property
    def _storage(self) -> Any:
        client = _imported("google.cloud.bigquery_storage").BigQueryReadClient
        endpoint = urlsplit(self._options.get("storage_endpoint", ""))
        if endpoint.scheme != "http":
            place = {"api_endpoint": endpoint.netloc or endpoint.geturl() or None}
            return client(credentials=self._credentials, client_options=place)
        any_size = [("grpc.max_receive_message_length", -1)]
        channel = _imported("grpc").insecure_channel(endpoint.netloc, any_size)
        return client(transport=client.get_transport_class("grpc")(channel=channel))


def _may_run_again(error: Exception) -> bool:
    """Whether the fault may pass. The client starts a job again only once it has failed."""
    if isinstance(error, _imported("google.api_core.exceptions").RetryError):
        error = error.cause
    reasons = {
        detail.get("reason") for detail in getattr(error, "errors", ()) if isinstance(detail, dict)
    }
    return bool(reasons & _PASSING_FAULTS) or "due to concurrent update" in str(error)


def _type_of(value: object) -> str:
    if isinstance(value, dt.datetime):
        return "TIMESTAMP" if value.tzinfo else "DATETIME"
    return _TYPES.get(type(value), "STRING")


def _credentials(options: Mapping[str, str]) -> tuple[Any, str | None]:
    """And the project that goes with them."""
    users = _imported("google.oauth2.credentials").Credentials
    if token := options.get("access_token"):
        return users(token), None
    if "auth.refresh_token" in options:
        named = {name.removeprefix("auth."): value for name, value in options.items()}
        return users.from_authorized_user_info(named), None
    if key := options.get("auth_credentials"):
        accounts = _imported("google.oauth2.service_account").Credentials
        if options.get("auth_type", "").endswith("json_credential_string"):
            account = accounts.from_service_account_info(json.loads(key), scopes=_SCOPES)
        else:
            if not Path(key).is_file():
                raise SpecError("auth_credentials in the BigQuery URI names no file.")
            account = accounts.from_service_account_file(key, scopes=_SCOPES)
        return account, account.project_id
    credentials, project = _imported("google.auth").default(scopes=_SCOPES)
    return credentials, project


def _imported(module: str) -> Any:
    return import_extra(module, "bigquery", "Connecting to BigQuery")
