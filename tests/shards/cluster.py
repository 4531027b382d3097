"""Many small sharded audits would take Spark an hour, so here their tasks run in this process.

tests/spark runs the same stages on Spark itself.
"""

import pickle
import random
from collections import defaultdict
from typing import ClassVar

import polars as pl
from pyspark import cloudpickle

from ifscale.spark.shared_files import SharedFiles


def shipped(value):
    return pickle.loads(cloudpickle.dumps(value))


class ClusterInProcess:
    """It delivers messages in any order, and runs some tasks twice."""

    settings: ClassVar = {}

    def __init__(self, folder):
        self.files, self._random, self.stages = SharedFiles(str(folder)), random.Random(0), []

    def setting(self, name):
        return self.settings.get(name)

    def exchange(self, stages, advance):
        inboxes = defaultdict(list)
        for stage in stages:
            self.stages.append(stage)
            work, sent = shipped(stage.work), defaultdict(list)
            assert set(inboxes) <= set(range(stage.tasks))
            for number in range(stage.tasks):
                self._random.shuffle(inboxes[number])
                for _ in range(1 + (self._random.random() < 0.1)):
                    messages = list(
                        work(self.files, number, list(map(pickle.loads, inboxes[number])))
                    )
                for to, message in messages:
                    sent[to].append(pickle.dumps(message))
            inboxes = sent
        return [pickle.loads(one) for number in sorted(inboxes) for one in inboxes[number]]

    def tally(self, tasks, work, most, advance):
        states, tallies = zip(*map(shipped(work), range(tasks)), strict=True)
        schema = {"key": pl.String, "count": pl.Int64}
        frames = [
            pl.DataFrame(dict(zip(schema, pair, strict=True)), schema).with_columns(tally=at)
            for some in [[([], [])], *tallies]
            for at, pair in enumerate(some)
        ]
        return shipped(list(states)), pl.concat(frames).group_by("tally", "key").sum().head(most)

    def repeats(self, tasks, work, advance):
        repeated = self.tally(tasks, work, 10**9, advance)[1].filter(pl.col("count") > 1)
        return repeated["count"].sum(), repeated["key"].sort()
