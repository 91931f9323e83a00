"""Ratios across problems, and the table of speed targets that they fill."""

import statistics

from bench.methods import BASELINE, PEERS

FIRST = "first_result_seconds"


def ratios(rows, groups, others, own=BASELINE, figure="seconds") -> dict[str, float]:
    """Return the least figure among `others` over that of `own`, on each problem that has both."""
    found = {}
    for row in rows:
        results = row["methods"]
        rivals = [results[name][figure] for name in others if name in results]
        if row["group"] in groups and rivals and own in results:
            found[row["problem"]] = min(rivals) / results[own][figure]
    return found


def growth(rows: list[dict], smaller: str, larger: str) -> dict:
    """Compare the baseline on each problem of one group with its namesake in another."""
    found = {(row["group"], row["problem"]): row["methods"].get(BASELINE) for row in rows}
    return {
        name: {
            "time": large["seconds"] / small["seconds"],
            "first_result": large[FIRST] / small[FIRST],
            "temporary_bytes": [small.get("temporary_bytes"), large.get("temporary_bytes")],
        }
        for (group, name), large in found.items()
        if group == larger and large and (small := found.get((smaller, name)))
    }


def _measures(results: dict, threads: dict, tenfold: dict) -> list[tuple]:
    """List each measure's name, its figure by problem, which end is the worst, and its target."""
    rows, compiling = results["problems"], results["compile"]

    def against(group, others, **options):
        return ratios(rows, [group], others, **options)

    # Without the baseline before it, the second process would have found an empty cache.
    primed = [row for row in rows if BASELINE in row["methods"]]
    warm = ratios(primed, ["large"], ["jax"], "two_threads", FIRST)
    parallel = {name: threads[name] for name in ("mixture", "pair_potential") if name in threads}
    slower = {name: found["time"] for name, found in tenfold.items()}
    # One byte is added, so that no temporaries at either size is a ratio of 1.
    bulkier = {
        name: (found["temporary_bytes"][1] + 1) / (found["temporary_bytes"][0] + 1)
        for name, found in tenfold.items()
    }
    shares = {found["problem"]: found["share"] for found in results["roofline"]}
    each = {found["operations"]: found["seconds"] / found["operations"] for found in compiling}
    steeper = {f"{n:,} operations": each[n] / each[n // 10] for n in each if n // 10 in each}
    return [
        ("large: best peer / fastad", against("large", PEERS), min, "mean >= 3, worst >= 0.9"),
        ("likelihoods: JAX / fastad", against("likelihoods", ["jax"]), min, ""),
        ("small: best peer / fastad", against("small", PEERS), min, "mean >= 2, worst >= 1"),
        (
            "loops: njit value / fastad",
            against("loops", ["njit"]),
            min,
            "mean >= 0.33, worst >= 0.125",
        ),
        ("float32: best peer / fastad", against("float32", PEERS), min, ""),
        ("jacobian: best peer / fastad", against("jacobian", PEERS), min, ""),
        ("hessian: best peer / fastad", against("hessian", PEERS), min, ""),
        (
            "first result: JAX / fastad",
            against("large", ["jax"], figure=FIRST),
            min,
            "mean >= 0.67",
        ),
        ("first result: JAX / warm fastad", warm, min, ""),
        ("1 thread / 2: mixture, pair_potential", parallel, min, "worst >= 1.7"),
        ("1 thread / 2: large, likelihoods", threads, min, ""),
        ("10 times the data: time", slower, max, "worst <= 12"),
        ("10 times the data: temporaries", bulkier, max, "worst <= 1"),
        ("10 times the operations: compile each", steeper, max, "about 1 or less"),
        ("share of bandwidth or peak", shares, min, ""),
    ]


def summarise(results: dict) -> dict:
    """Return the derived figures. A measure whose problems were not run is left out."""
    rows = results["problems"]
    threads = ratios(rows, ["large", "likelihoods"], ["one_thread"], "two_threads")
    tenfold = growth(rows, "uncached", "tenfold")
    targets = [
        {
            "measure": measure,
            "mean": statistics.geometric_mean(found.values()),
            "worst": worst(found.values()),
            "worst_on": worst(found, key=found.get),
            "target": target,
            "problems": found,
        }
        for measure, found, worst, target in _measures(results, threads, tenfold)
        if found
    ]
    longer = growth(rows, "loops", "longer")
    return {"threads": threads, "longer": longer, "tenfold": tenfold, "targets": targets}
