"""Audits a Spark DataFrame, whole and in shards, with the PySpark of the Python that runs this.

Given the address of a Spark Connect server, it stands in for Databricks' serverless compute.
"""

import os
import sys
from contextlib import nullcontext
from pathlib import Path

import ifscale
from bench.local_spark import local_cluster
from ifscale.connections import stores


def serverless(address):
    from pyspark.errors import AnalysisException
    from pyspark.sql import SparkSession
    from pyspark.sql.connect.conf import RuntimeConf

    def get(self, key, *default):
        if ".sql." not in key:
            raise AnalysisException(f"[CONFIG_NOT_AVAILABLE] Configuration {key} is not available.")
        return real_get(self, key, *default)

    session = SparkSession.builder.remote(address).getOrCreate()
    real_get, RuntimeConf.get = RuntimeConf.get, get
    os.environ["DATABRICKS_RUNTIME_VERSION"], stores.VOLUMES = "client.4", f"{Path.cwd()}/Volumes/"
    return nullcontext(session)


roles = {"decision": "approved", "id": "application_id", "groups": ["sex"]}
settings = {"spark.master": "local[2]", "spark.sql.shuffle.partitions": "2"}
file, work, *address = sys.argv[1:]
with serverless(*address) if address else local_cluster(2, Path.cwd(), more=settings) as spark:
    ifscale.audit(spark.read.parquet(file), **roles, work_dir=work, out="whole")
    # This one must find the session.
    ifscale.audit(file, **roles, work_dir=work, out="sharded", shard_rows=300)
