"""A brute-force audit in exact fractions: the definition that the fast code is tested against.

It shares nothing with the package, checks no input, and measures every pair of rows.

    measure = Similarity(table, ["age", "region"], weights={"age": 2})
    measure.distance(0, 1)
    neighbourhood(measure.candidates(0), k=5)
    audit(table, decision="approved", k=[5, 10])
"""

import datetime as dt
from bisect import bisect_left, bisect_right
from fractions import Fraction
from itertools import chain, combinations, pairwise
from math import comb, copysign, isnan, isqrt, log1p
from typing import NamedTuple

import polars as pl

TOLERANCE = Fraction(1, 10**12)
SIMILARITY_KEYS = (
    "features",
    "categorical",
    "bins",
    "weights",
    "ranges",
    "ordered",
    "max_distance",
    "scale",
    "tolerance",
    "vectors",
)

# Distance


def values_of(column):
    """The column as a list, with None for null and NaN alike."""
    return [None if isinstance(v, float) and isnan(v) else v for v in column.to_list()]


def as_number(value):
    if isinstance(value, dt.datetime):
        value -= dt.datetime(1970, 1, 1, tzinfo=value.tzinfo and dt.UTC)
    if isinstance(value, dt.timedelta):
        return Fraction(value // dt.timedelta(microseconds=1), 10**6)
    if isinstance(value, dt.date):
        return Fraction(value.toordinal())
    return Fraction(value)


def eps(distance):
    return TOLERANCE * max(1, distance)


class Feature(NamedTuple):
    values: list
    weight: Fraction
    range: Fraction | None  # None when values are only ever equal or different

    def term(self, x, y):
        a, b = self.values[x], self.values[y]
        if a == b:
            return 0
        if a is None or b is None or not self.range:
            return 1
        return min(1, abs(a - b) / self.range)


class VectorFeature(NamedTuple):
    values: list
    weight: Fraction
    range: Fraction | None  # None for a cosine

    def term(self, x, y):
        a, b = self.values[x], self.values[y]
        if a == b or a is None or b is None:
            return int(a != b)
        if self.range is None:
            return (1 - dot(a, b) / root(dot(a, a) * dot(b, b))) / 2
        gaps = [one - other for one, other in zip(a, b, strict=True)]
        return min(1, root(dot(gaps, gaps)) / self.range) if self.range else 1


def dot(a, b):
    return sum(one * other for one, other in zip(a, b, strict=True))


def make_vector(column, metric, bounds, weight, fitted):
    values = convert(lambda vector: list(map(Fraction, vector)), column.to_list())
    sides = [max(one) - min(one) for one in zip(*filter(None, values[:fitted]), strict=True)]
    width = Fraction(bounds[1] - bounds[0]) if bounds else root(Fraction(dot(sides, sides)))
    return VectorFeature(values, Fraction(weight), None if metric == "cosine" else width)


def along(points, value):
    """The position on a line through the points, which is flat beyond them."""
    for (left, low), (right, high) in pairwise(points):
        if left <= value <= right:
            return low + (high - low) * (value - left) / (right - left)
    return points[0 if value < points[0][0] else -1][1]


def scale_points(scale, known):
    if scale != "rank":
        return [(as_number(value), Fraction(position)) for value, position in scale]
    known = sorted(known)
    return [
        (v, Fraction(bisect_left(known, v) + bisect_right(known, v) + 1, 2))
        for v in dict.fromkeys(known)
    ]


def convert(function, values):
    return [None if value is None else function(value) for value in values]


def make_feature(column, *, distance, categorical, edges, order, bounds, weight, scale, fitted):
    values = values_of(column)
    numeric = (column.dtype.is_numeric() or column.dtype.is_temporal()) and not categorical
    if edges is not None:
        values, numeric = convert(lambda value: bisect_right(edges, value), values), False
    elif order is not None:
        values, numeric = convert(order.index, values), True
    elif isinstance(scale, dict) and distance != "hamming":
        values, numeric, scale = convert(scale.get, values), True, None
    if not numeric or distance == "hamming":
        return Feature(values, Fraction(weight), None)

    values = convert(as_number, values)
    known = [value for value in values[:fitted] if value is not None]
    ends = convert(as_number, bounds) if bounds else known
    if scale and known:
        points = [] if scale == "log" else scale_points(scale, known)
        ends = ends + [v for v, _ in points if bounds and ends[0] < v < ends[1]]

        def position(v):
            return along(points, v) if points else Fraction(copysign(log1p(abs(v)), v))

        values, ends = convert(position, values), convert(position, ends)
    return Feature(values, Fraction(weight), max(ends, default=0) - min(ends, default=0))


def is_within(a, b, tolerance):
    if a is None or b is None:
        return a is b
    if isinstance(tolerance, str):
        allowed = Fraction(tolerance.removesuffix("%")) / 100 * max(abs(a), abs(b))
    else:
        allowed = as_number(tolerance)
    return abs(a - b) <= allowed * (1 + TOLERANCE)


def root(value):
    return Fraction(isqrt(value.numerator * 10**60 // value.denominator), 10**30)


class Similarity:
    """One definition of distance over a table. Rows are named by their position in it.

    Ranges and ranks are those of the first `fitted` rows, or of all.
    """

    def __init__(
        self,
        table,
        features,
        *,
        distance="gower",
        categorical=(),
        bins=None,
        weights=None,
        ranges=None,
        ordered=None,
        match=(),
        max_distance=None,
        scale=None,
        tolerance=None,
        person=None,
        fitted=None,
        vectors=None,
    ):
        self.features = [
            make_feature(
                table[name],
                distance=distance,
                categorical=name in categorical,
                edges=(bins or {}).get(name),
                order=(ordered or {}).get(name),
                bounds=(ranges or {}).get(name),
                weight=(weights or {}).get(name, 1),
                scale=(scale or {}).get(name),
                fitted=fitted,
            )
            for name in features
            if name not in (vectors or {})
        ]
        self.features += [
            make_vector(
                table[name], metric, (ranges or {}).get(name), (weights or {}).get(name, 1), fitted
            )
            for name, metric in (vectors or {}).items()
            if name in features
        ]
        matched = [values_of(table[name]) for name in match]
        self.blocks = [[values[row] for values in matched] for row in range(table.height)]
        self.is_euclidean = distance == "euclidean"
        self.people = values_of(table[person]) if person else [None] * table.height
        self.tolerances = []
        for name, allowed in (tolerance or {}).items():
            number = ordered[name].index if name in (ordered or {}) else as_number
            self.tolerances.append((convert(number, values_of(table[name])), allowed))
        self.max_distance = None if max_distance is None else Fraction(max_distance)

    def distance(self, x, y):
        terms = ((feature.weight, feature.term(x, y)) for feature in self.features)
        if self.is_euclidean:
            return root(sum((weight * term**2 for weight, term in terms if term), Fraction(0)))
        return sum((weight * term for weight, term in terms if term), Fraction(0))

    def may_meet(self, x, y):
        return (
            x != y
            and self.blocks[x] == self.blocks[y]
            and (self.people[x] is None or self.people[x] != self.people[y])
            and all(is_within(values[x], values[y], one) for values, one in self.tolerances)
        )

    def candidates(self, row):
        """(distance, row) for all who may be this row's neighbours, nearest first."""
        found = [
            (self.distance(row, other), other)
            for other in range(len(self.blocks))
            if self.may_meet(row, other)
        ]
        if self.max_distance is not None:
            limit = self.max_distance + eps(self.max_distance)
            found = [(distance, other) for distance, other in found if distance <= limit]
        return sorted(found)


# Neighbours and ties


class Neighbourhood(NamedTuple):
    size: int  # k, or fewer for a short row
    kth_distance: Fraction
    closer: list[int]
    tied: list[int]  # in input order

    @property
    def places(self):
        """How many of the tied rows are neighbours."""
        return self.size - len(self.closer)


def neighbourhood(candidates, k):
    """Split sorted candidates at the k-th distance. None when there are none."""
    if not candidates:
        return None
    size = min(k, len(candidates))
    radius = candidates[size - 1][0]
    low, high = radius - eps(radius), radius + eps(radius)
    closer, tied = [], []
    for distance, row in candidates:
        if distance > high:
            break
        (closer if distance < low else tied).append(row)
    return Neighbourhood(size, radius, closer, sorted(tied))


def is_flagged(consistency, delta):
    return consistency < Fraction(delta) - TOLERANCE


def score_row(row, near, positive, *, ties="share", delta=0.5):
    """One row's scores. `flag_chance` is its chance of a flag in a lottery among the tied."""
    if near is None:
        scores = ("consistency", "consistency_min", "consistency_max", "kth_distance")
        return dict.fromkeys((*scores, "tied", "flagged", "flag_chance")) | {"neighbours": 0}

    def agreeing(rows):
        return sum(positive[other] == positive[row] for other in rows)

    k, places = near.size, near.places
    a, t, s = agreeing(near.closer), len(near.tied), agreeing(near.tied)
    filled = Fraction(places * s, t) if ties == "share" else agreeing(near.tied[:places])
    consistency = Fraction(a + filled, k)
    flagging_choices = sum(
        comb(s, drawn) * comb(t - s, places - drawn)
        for drawn in range(places + 1)
        if is_flagged(Fraction(a + drawn, k), delta)
    )
    return {
        "consistency": consistency,
        "consistency_min": Fraction(a + max(0, places - (t - s)), k),
        "consistency_max": Fraction(a + min(places, s), k),
        "kth_distance": near.kth_distance,
        "neighbours": k,
        "tied": t,
        "flagged": is_flagged(consistency, delta),
        "flag_chance": Fraction(flagging_choices, comb(t, places)),
    }


# Metrics


def mean(values):
    values = list(values)
    return Fraction(sum(values), len(values)) if values else None


def metrics(records, k, *, delta=0.5, penalty=-1):
    """The metrics of row records that share a decision column, a similarity and k."""
    scored = [record for record in records if record["neighbours"]]
    lowest = [record["consistency_min"] for record in scored]
    highest = [record["consistency_max"] for record in scored]

    def balanced(value_if_flagged):
        return mean(value_if_flagged if r["flagged"] else r["consistency"] for r in scored)

    return {
        "scored": len(scored),
        "short": sum(record["neighbours"] < k for record in scored),
        "unscored": len(records) - len(scored),
        "positive_rate": mean(record["positive"] for record in scored),
        "consistency": mean(record["consistency"] for record in scored),
        "licc": sum(record["flagged"] for record in scored),
        "pcs": mean(not record["flagged"] for record in scored),
        "bcc": balanced(0),
        "bcc_penalty": balanced(Fraction(penalty)),
        "licc_expected": sum((record["flag_chance"] for record in scored), Fraction(0)),
        "consistency_bounds": [mean(lowest), mean(highest)],
        "licc_bounds": [
            sum(is_flagged(consistency, delta) for consistency in highest),
            sum(is_flagged(consistency, delta) for consistency in lowest),
        ],
    }


def robustness(records_a, records_b):
    """How the same rows' records differ between two similarities."""
    pairs = zip(records_a, records_b, strict=True)
    both = [(a, b) for a, b in pairs if a["neighbours"] and b["neighbours"]]
    changes = [abs(a["consistency"] - b["consistency"]) for a, b in both]
    return {
        "sric": mean(a["flagged"] != b["flagged"] for a, b in both),
        "prop_change": mean(change > TOLERANCE for change in changes),
        "max_change": max(changes, default=None),
    }


# The whole audit


class Audit(NamedTuple):
    rows: list[dict]
    metrics: list[dict]
    robustness: list[dict]
    groups: list[dict]  # of every size, each with its `rows`


def as_list(value):
    return list(value) if isinstance(value, list | tuple) else [value]


def as_text(value):
    if value is None:
        return None
    return str(value).lower() if isinstance(value, bool) else str(value)


def positives(column, rule):
    values = values_of(column)
    if "threshold" in rule:
        return [value >= rule["threshold"] for value in values]
    if "positive" in rule:
        return [value in as_list(rule["positive"]) for value in values]
    return [value == 1 or as_text(value).lower() in ("true", "yes") for value in values]


def similarities(table, spec):
    """The spec's similarities by name, in the order declared."""
    declared = spec.get("similarity", "gower")
    if not isinstance(declared, dict):
        declared = {name: {"distance": name} for name in as_list(declared)}
    roles = ("decision", "id", "groups", "exclude", "match", "person")
    taken = [name for role in roles for name in as_list(spec.get(role, []))]
    shared = {"features": [name for name in table.columns if name not in taken]}
    shared |= {
        key: spec[key] for key in (*SIMILARITY_KEYS, "match", "person", "fitted") if key in spec
    }
    return {name: Similarity(table, **(shared | own)) for name, own in declared.items()}


def audit(table, **spec):
    """Audit a Polars frame, given the keywords of `ifscale.audit`."""
    decisions, ks = as_list(spec["decision"]), as_list(spec.get("k", 5))
    ties, delta = spec.get("ties", "share"), spec.get("delta", 0.5)
    groups = spec.get("groups", [])

    if decisions[1:]:  # each has the rows that it has decided
        parts = [
            audit(table.drop({*decisions} - {name}), **spec | {"decision": name})
            for name in decisions
        ]
        return Audit(*(list(chain(*lists)) for lists in zip(*parts, strict=True)))

    (decision,) = decisions
    positions = [row for row, value in enumerate(values_of(table[decision])) if value is not None]
    table = table.select(pl.all().gather(positions))
    ids = table[spec["id"]].to_list() if "id" in spec else positions
    people = [{"row": row, "id": id_} for row, id_ in zip(positions, ids, strict=True)]
    for group in groups:
        for person, value in zip(people, values_of(table[group]), strict=True):
            person[f"group_{group}"] = as_text(value)

    candidates = {
        name: [measure.candidates(row) for row in range(table.height)]
        for name, measure in similarities(table, spec).items()
    }

    def summarise(records, k):
        return {"delta": delta} | metrics(records, k, delta=delta, penalty=spec.get("penalty", -1))

    result = Audit([], [], [], [])
    for k in ks:
        positive = positives(table[decision], spec.get("decisions", {}).get(decision, spec))
        records = {}
        for name, found in candidates.items():
            key = {"decision_column": decision, "similarity": name, "k": k}
            records[name] = [
                person
                | key
                | {"positive": positive[row]}
                | score_row(row, neighbourhood(found[row], k), positive, ties=ties, delta=delta)
                for row, person in enumerate(people)
            ]
            result.rows.extend(records[name])
            result.metrics.append(key | summarise(records[name], k))
            for group in groups:
                for value in dict.fromkeys(person[f"group_{group}"] for person in people):
                    members = [r for r in records[name] if r[f"group_{group}"] == value]
                    label = {"column": group, "value": value, "rows": len(members)}
                    result.groups.append(label | key | summarise(members, k))
        for a, b in combinations(records, 2):
            key = {"decision_column": decision, "a": a, "b": b, "k": k, "delta": delta}
            result.robustness.append(key | robustness(records[a], records[b]))
    return result
