"""An Airflow 3 DAG that audits each day's decisions, and fails when fairness slips.

It reads two Airflow variables: `ifscale_command`, the path of ifscale in an environment of its
own, and `fairness_folder`, which holds audit.toml, baseline/ and decisions/DAY.parquet.
"""

import datetime as dt
import json
import subprocess
from pathlib import Path

from airflow.sdk import Variable, dag, task
from airflow.sdk.exceptions import AirflowFailException

WRONG_SETTINGS, GATE_FAILED = 2, 3


@dag(
    schedule="@daily",
    start_date=dt.datetime(2025, 1, 1, tzinfo=dt.UTC),
    catchup=False,
    default_args={"retries": 2, "retry_delay": dt.timedelta(minutes=10)},
)
def fairness_audit():
    @task
    def audit(ds=None):
        folder = Path(Variable.get("fairness_folder"))
        command = [Variable.get("ifscale_command"), "audit", folder / "decisions" / f"{ds}.parquet"]
        command += ["--spec", folder / "audit.toml", "--baseline", folder / "baseline"]
        command += ["--out", folder / "results" / ds, "--run-id", ds]
        command += ["--json", "--log-format", "json"]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        # A retry would only give the same answer to these two.
        if done.returncode == WRONG_SETTINGS:
            raise AirflowFailException("The settings are wrong. The log says how.")
        if done.returncode == GATE_FAILED:
            raise AirflowFailException(f"A fairness gate failed. See {folder / 'results' / ds}.")
        done.check_returncode()
        return json.loads(done.stdout)["metrics"]

    audit()


fairness_dag = fairness_audit()
