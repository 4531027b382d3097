"""The reference for classes, amounts, weights and shares, in exact fractions."""

from fractions import Fraction
from itertools import combinations, product

from tests import naive


def neighbour_mean(near, values, ties):
    tied = near.tied if ties == "share" else near.tied[: near.places]
    filled = near.places * naive.mean(values[other] for other in tied)
    return (sum(values[other] for other in near.closer) + filled) / near.size


def score_row(row, near, values, rule, ties, delta):
    kind = rule.get("decision_type", "binary")
    scores = naive.score_row(row, near, values, ties=ties, delta=delta)
    if kind != "amount":
        own = (
            {"positive": values[row]} if kind == "binary" else {"decision_class": str(values[row])}
        )
        return {"positive": None} | scores | own
    scores |= {"positive": None, "consistency_min": None, "consistency_max": None}
    if near is None:
        return scores | {"amount": values[row], "excess": None}
    within = Fraction(rule.get("within") or 1)
    excess = values[row] - neighbour_mean(near, values, ties)
    consistency = max(Fraction(0), 1 - abs(excess) / (2 * within))
    flagged = naive.is_flagged(consistency, delta)
    own = {"amount": values[row], "excess": excess}
    return scores | own | {"consistency": consistency, "flagged": flagged}


def weighted_mean(pairs):
    pairs = list(pairs)
    whole = sum(weight for _, weight in pairs)
    return sum(value * weight for value, weight in pairs) / whole if whole else None


def metrics(records, shares, weights, penalty):
    scored = [one for one in zip(records, shares, weights, strict=True) if one[0]["neighbours"]]

    def mean(value):
        return weighted_mean((value(one), share * weight) for one, share, weight in scored)

    found = {
        "consistency": mean(lambda one: one["consistency"]),
        "flag_rate": mean(lambda one: one["flagged"]),
        "pcs": mean(lambda one: not one["flagged"]),
        "bcc_penalty": mean(
            lambda one: Fraction(penalty) if one["flagged"] else one["consistency"]
        ),
        "licc": round(sum(share * one["flagged"] for one, share, _ in scored)),
        "licc_weighted": Fraction(sum(s * w * one["flagged"] for one, s, w in scored)),
        "positive_rate": None,
    }
    if "amount" in records[0]:
        means = {f"mean_{name}": mean(lambda one, n=name: one[n]) for name in ("amount", "excess")}
        return found | means | {"licc_bounds": None, "licc_expected": None}
    if records[0]["positive"] is not None:
        found["positive_rate"] = mean(lambda one: one["positive"])
    return found


def audit(table, **spec):
    """As `naive.audit`, by section. It needs `features`, and `min_group_size` of 1."""
    ties, delta, penalty = (
        spec.get("ties", "share"),
        spec.get("delta", 0.5),
        spec.get("penalty", -1),
    )
    rows, everyone = range(table.height), [Fraction(1)] * table.height
    weights = list(map(Fraction, table[spec["row_weight"]])) if "row_weight" in spec else everyone
    groups = {
        (name, column): list(map(Fraction, table[column]))
        for name, columns in spec.get("group_shares", {}).items()
        for column in columns
    }
    for name in spec.get("groups", []):
        texts = list(map(naive.as_text, table[name]))
        groups |= {(name, value): [Fraction(one == value) for one in texts] for value in texts}
    candidates = {
        name: [measure.candidates(row) for row in rows]
        for name, measure in naive.similarities(table, spec).items()
    }
    result = {name: [] for name in ("rows", "metrics", "groups", "classes", "robustness")}

    def add(section, key, records, shares):
        figures = metrics(records, shares, weights, penalty)
        if "row_weight" not in spec:
            del figures["licc_weighted"]
        size = round(sum(shares))
        result[section].append(key | {"rows": size} | (figures if size else {}))

    for (decision, rule), k in product(spec["decisions"].items(), naive.as_list(spec.get("k", 5))):
        kind, records = rule.get("decision_type", "binary"), {}
        values = list(map(Fraction, table[decision])) if kind == "amount" else list(table[decision])
        for name, found in candidates.items():
            key = {"decision_column": decision, "similarity": name, "k": k}
            near = [naive.neighbourhood(one, k) for one in found]
            own = records[name] = [
                key | {"row": row} | score_row(row, near[row], values, rule, ties, delta)
                for row in rows
            ]
            result["rows"] += own
            add("metrics", key, own, everyone)
            for (column, value), shares in groups.items():
                add("groups", key | {"column": column, "value": value}, own, shares)
            labels = sorted(set(values)) if kind == "classes" else []
            members = [[Fraction(one == label) for one in values] for label in labels]
            for label, shares in zip(labels, members, strict=True):
                scored = [row for row in rows if shares[row] and near[row]]
                among = [
                    weighted_mean((neighbour_mean(near[r], one, ties), weights[r]) for r in scored)
                    for one in members
                ]
                named = {"neighbour_shares": None if None in among else among}
                add("classes", key | named | {"decision_class": str(label)}, own, shares)
        for a, b in combinations(records, 2):
            both = zip(records[a], records[b], weights, strict=True)
            sric = weighted_mean(
                (x["flagged"] != y["flagged"], weight)
                for x, y, weight in both
                if x["neighbours"] and y["neighbours"]
            )
            key = {"decision_column": decision, "a": a, "b": b, "k": k}
            result["robustness"].append(key | {"sric": sric})
    return result
