"""Google's own client against a stand-in for the faults that the emulator never has."""

import json
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from ifscale.connections.bigquery import Connection
from ifscale.errors import DataError
from ifscale.sources.sql.source import SqlSource
from ifscale.spec.model import Origin
from tests.servers import LOOPBACK

SCHEMA = {"fields": [{"name": "age", "type": "INTEGER"}, {"name": "ssn", "type": "STRING"}]}
STATUSES = {"backendError": 500, "accessDenied": 403}


@pytest.fixture
def service(no_cloud_settings):
    """Its first job fails for `reason`. `running` polls find no end, and `stalls` reads hang."""
    state = SimpleNamespace(reason=None, stalls=0, running=0, jobs={})
    ended = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            job = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if job["configuration"].get("dryRun"):
                return self.refuse("accessDenied")
            job["fault"] = None if state.jobs else state.reason
            state.jobs[job["jobReference"]["jobId"]] = job
            return self.reply(job | {"status": {"state": "RUNNING"}})

        def do_GET(self):
            *_, kind, name = urlsplit(self.path).path.split("/")
            if kind == "tables":
                table = {"projectId": "p", "datasetId": "d", "tableId": name}
                return self.reply({"tableReference": table, "schema": SCHEMA})
            job = state.jobs[name]
            if kind == "jobs":
                failure = {"errorResult": {"reason": job["fault"]}} if job["fault"] else {}
                status = {"state": "DONE", **failure} if "ended" in job else {"state": "RUNNING"}
                return self.reply(job | {"status": status})
            found = {"jobReference": job["jobReference"], "schema": SCHEMA, "totalRows": "1"}
            if state.running:
                state.running -= 1
                time.sleep(0.1)
                return self.reply({"jobReference": job["jobReference"], "jobComplete": False})
            job["ended"] = True
            if job["fault"]:  # the service reports a failed job as a failed request
                return self.refuse(job["fault"])
            if "maxResults=0" in self.path:
                return self.reply(found | {"jobComplete": True})
            if state.stalls:
                state.stalls -= 1
                return ended.wait(20)
            return self.reply(found | {"rows": [{"f": [{"v": "30"}, {"v": None}]}]})

        def refuse(self, reason):
            error = {"message": reason, "errors": [{"reason": reason}]}
            self.reply({"error": error}, STATUSES.get(reason, 400))

        def reply(self, content, status=200):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        endpoint = f"http://{LOOPBACK}:{server.server_port}"
        state.uri = f"bigquery://p/d?endpoint={endpoint}&access_token=invented&retry_timeout=2"
        yield state
        ended.set()
        server.shutdown()


def ages(service):
    with closing(Connection(service.uri)) as connection:
        return [row["age"] for row in connection.run("SELECT age FROM t")]


@pytest.mark.parametrize("reason", ["jobBackendError", "jobInternalError", "backendError"])
def test_a_job_that_fails_for_no_fault_of_its_own_is_run_again(service, reason):
    service.reason = reason
    assert ages(service) == [30]
    assert len(service.jobs) == 2


def test_a_wrong_query_is_run_once(service):
    service.reason = "invalidQuery"
    with pytest.raises(Exception, match="invalidQuery"):
        ages(service)
    assert len(service.jobs) == 1


def test_a_stalled_request_is_given_up_and_a_long_job_is_not(service, monkeypatch):
    monkeypatch.setattr("ifscale.connections.bigquery._REQUEST_SECONDS", 0.3)
    monkeypatch.setattr("google.cloud.bigquery.client._MIN_GET_QUERY_RESULTS_TIMEOUT", 0)
    service.stalls, service.running, began = 1, 8, time.monotonic()
    assert ages(service) == [30]
    assert len(service.jobs) == 1
    assert time.monotonic() - began < 15


def test_a_policy_tag_does_not_hide_a_tables_columns(service):
    with closing(SqlSource(service.uri, Origin(table="loans"))) as source:
        assert source.columns == ["age", "ssn"]
    with pytest.raises(DataError, match="accessDenied"):
        SqlSource(service.uri, Origin(query="SELECT ssn FROM loans"))
