import pytest

from ifscale.errors import ResourceError
from ifscale.shards.sizing import Worker, room_for_rows

GIB, LIBRARIES, LEAST = 2**30, 400e6, 20e6
HOST = Worker(memory=256 * GIB, cores=32, addresses=None)


def room(master, worker=HOST, cpus=None, **executor):
    settings = {f"spark.executor.{name}": value for name, value in executor.items()}
    return room_for_rows(
        worker, (settings | {"spark.master": master, "spark.task.cpus": cpus}).get, LEAST
    )


@pytest.mark.parametrize(
    ("master", "settings", "gibibytes"),
    [
        ("yarn", {"memoryOverhead": "8192"}, 2),
        ("yarn", {"memoryOverhead": "8g", "cpus": "0.5"}, 1),
        ("yarn", {"memoryOverhead": "8g", "cpus": "3"}, 8),
        ("yarn", {"memoryOverhead": "4g", "pyspark.memory": "8g"}, 3),
        ("yarn", {}, 0.5),
        ("k8s://https://cluster", {"memoryOverheadFactor": "0.4"}, 2),
        ("spark://master:7077", {}, 3),  # one of the machine's eight executors
        ("local[2]", {}, 118),
    ],
)
def test_a_task_gets_its_share_of_what_the_heap_leaves(master, settings, gibibytes):
    found = room(master, memory="20g", cores="4", **settings)
    assert found == pytest.approx(gibibytes * GIB - LIBRARIES)


def test_a_limit_on_addresses_counts_those_that_libraries_reserve():
    assert room("local[*]", HOST._replace(addresses=4_000_000_000)) == 1e9


def test_a_busy_machine_is_not_refused():
    assert room("spark://master:7077", HOST._replace(memory=GIB), memory="200g") == 200e6


def test_hidden_settings_are_taken_for_a_sandbox():
    assert room(None) == 1e9 - LIBRARIES


def test_a_limit_that_no_shard_fits_is_refused():
    with pytest.raises(ResourceError, match=r"Raise spark.executor.memoryOverhead by 1.3 GB"):
        room("yarn", memory="2g", cores="4")
    with pytest.raises(ResourceError, match=r"Raise spark.executor.pyspark.memory"):
        room("local", HOST._replace(addresses=GIB))
