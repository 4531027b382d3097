"""Race audits of vectors against faiss, on all cores.

    python -m bench.vectors exact --rows 100000
    python -m bench.vectors approx --rows 500000
    python -m bench.vectors approx --file embedded.parquet     # as bench.embed writes it

ifscale is a whole process with warm caches. faiss is timed on its build and search alone.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bench.measure import measure

K, CHECKED, RECALL = 5, 2_000, 0.95
_IN_A_CLUSTER, _DIRECTIONS = 500, 24
# Links and effort of the build, and then of the search. The quickest that suffices is the peer.
_HNSW_BUILDS, _HNSW_SEARCHES = [(8, 24), (16, 40), (32, 80)], [8, 12, 16, 24, 32, 48, 64, 128, 256]


def clustered(rows: int, length: int = 384, seed: int = 0) -> pl.DataFrame:
    """Clusters of unequal size. Each spreads in a few directions, and a little in all."""
    rng, clusters = np.random.default_rng(seed), max(2, rows // _IN_A_CLUSTER)
    sizes = rng.lognormal(0, 0.8, clusters)
    cluster = rng.choice(clusters, rows, p=sizes / sizes.sum())
    vectors = 0.3 * rng.standard_normal((rows, length), np.float32)
    for members in (np.flatnonzero(cluster == one) for one in range(clusters)):
        spread = rng.normal(size=(len(members), _DIRECTIONS)) @ rng.normal(
            size=(_DIRECTIONS, length)
        )
        vectors[members] += rng.normal(size=length) + spread / _DIRECTIONS**0.5
    merit = vectors[:, :8].sum(axis=1) + rng.normal(size=rows)
    return pl.DataFrame({"id": np.arange(rows), "embedding": vectors, "decision": merit > 0})


def audited(file: Path, *options: str) -> tuple[float, dict[str, Any]]:
    roles = ["--decision=decision", "--id=id", "--features=embedding", "--vectors=embedding=cosine"]
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "ifscale", "audit", str(file), *roles, *options]
        cost = measure([*command, f"--out={out}"])
        summary = json.loads(Path(out, "summary.json").read_text())
    stages = {name: round(one, 1) for name, one in summary["timings"].items() if one > 0.3}
    print(f"ifscale {' '.join(options)}: {cost}; {stages}", flush=True)
    return cost.seconds, summary


def unit_vectors(file: Path) -> Any:
    vectors = pl.read_parquet(file)["embedding"].to_numpy()
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def flat_search(vectors: Any, queries: Any) -> Any:
    import faiss

    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return index.search(queries, K + 1)[0]


def exact(file: Path) -> None:
    seconds, _ = audited(file, "--mode=exact")
    vectors, started = unit_vectors(file), time.perf_counter()
    flat_search(vectors, vectors)
    peer = time.perf_counter() - started
    print(f"faiss flat: {peer:.1f} s. ifscale takes {seconds / peer:.2f} times that")


def approx(file: Path) -> None:
    import faiss

    seconds, summary = audited(file, "--mode=approx")
    forecast = audited(file, "--mode=auto", "--time-budget=0.001")[1]["forecast"]
    recall, exact = summary["metrics"][0]["recall"], forecast["exact_seconds"]
    print(f"recall {recall:.3f}, {exact / seconds:.1f} times as fast as exact's {exact:.0f} s")
    ratio = forecast["approx_seconds"] / summary["timings"]["total"]
    print(f"approx was forecast at {ratio:.2f} times its own time")
    print(summary["approximation"])
    vectors = unit_vectors(file)
    queries = vectors[np.random.default_rng(0).choice(len(vectors), CHECKED)]
    least, best = flat_search(vectors, queries)[:, -1:] - 1e-6, float("inf")
    for links, effort in _HNSW_BUILDS:
        index, started = (
            faiss.IndexHNSWFlat(vectors.shape[1], links, faiss.METRIC_INNER_PRODUCT),
            time.perf_counter(),
        )
        index.hnsw.efConstruction = effort
        index.add(vectors)
        built = time.perf_counter() - started
        for index.hnsw.efSearch in _HNSW_SEARCHES:
            started = time.perf_counter()
            found = index.search(queries, K + 1)[0]
            total = built + (time.perf_counter() - started) * len(vectors) / CHECKED
            reached = ((found >= least) & (found < 1 - 1e-6)).sum() / (least.size * K)
            print(
                f"HNSW {links}/{effort}/{index.hnsw.efSearch}: ~{total:.0f} s, {reached:.3f}",
                flush=True,
            )
            if reached >= RECALL:
                best = min(best, total)
                break
        if 1.5 * built > best:
            break
    print(f"faiss HNSW at a recall of {RECALL}: ~{best:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("subject", choices=["exact", "approx"])
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--file", type=Path, help="with id, embedding and decision")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        clustered(3_000).write_parquet(file := Path(folder, "vectors.parquet"))
        audited(file, f"--mode={args.subject}")  # compiles the kernels
        if not args.file:
            clustered(args.rows).write_parquet(file)
        {"exact": exact, "approx": approx}[args.subject](args.file or file)


if __name__ == "__main__":
    main()
