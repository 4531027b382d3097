"""Audits under other installations of PySpark, each in an environment of its own."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

import ifscale
from tests.emulators import HOME, free_port
from tests.needs import require
from tests.shards.same import assert_same_result
from tests.spark.cluster import ON_SPARK, connect_server

pytestmark = ON_SPARK


@pytest.fixture
def check(loans_file, tmp_path):
    require(shutil.which("java"), "Spark needs Java")

    def run(environment, *arguments):
        python, program = HOME / environment / "bin/python", Path(__file__).parent
        require(python.exists(), f"{environment} is not installed: run .ci/emulators")
        done = subprocess.run(
            [python, "-P", program / "audit_on_spark.py", loans_file, *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(program.parents[1])},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr[-5_000:]
        local = ifscale.audit(loans_file, decision="approved", id="application_id", groups=["sex"])
        assert_same_result(ifscale.load(tmp_path / "sharded"), local)
        assert_frame_equal(ifscale.load(tmp_path / "whole").rows, local.rows, check_exact=True)

    return run


def test_the_oldest_spark(check, tmp_path):
    check("spark", tmp_path / "work")


def test_a_client_for_connect_alone_with_hidden_settings_and_a_volume(check, tmp_path):
    volume = tmp_path / "Volumes/main/risk/work"
    for name in ("ifscale-work", "run-of-another-audit"):
        (volume / name).mkdir(parents=True)
        (volume / name).chmod(0o777)  # as all of a volume seems to be
    with connect_server(port := free_port(), tmp_path):
        check("spark-client", volume, f"sc://127.0.0.1:{port}")
    assert {path.name for path in volume.rglob("*")} == {"ifscale-work", "run-of-another-audit"}
