"""The public call that runs an audit."""

from typing import Unpack

from ifscale.api.arguments import is_frame, split_input
from ifscale.api.result import Result
from ifscale.driver.audit import Given, run_audit
from ifscale.runtime.progress import Progress
from ifscale.spec.keys import AuditSettings
from ifscale.spec.load import SpecSource, load_settings
from ifscale.spec.naming import in_keywords
from ifscale.spec.resolve import as_keys
from ifscale.spec.stored import earlier_result


@in_keywords
def audit(
    data: object = None,
    *,
    spec: SpecSource | None = None,
    spark: object = None,
    **settings: Unpack[AuditSettings],
) -> Result:
    """Audit whether each row got the same decision as the rows most like it.

    `data` is a path, a list of paths, a Polars, pandas or Spark frame, or an Arrow stream.
    `spec` is a TOML file, a mapping, or a result folder to repeat, and `spark` a SparkSession to
    run on. The other keywords are the spec's keys, and replace its values.

        result = ifscale.audit("loans.parquet", decision="approved", id="loan_id", k=[5, 10])
    """
    frame, overrides = split_input(data, settings)
    against, brought = settings.get("against"), None
    if against is not None:
        from ifscale.api.population import Population  # it loads SciPy

        if isinstance(against, Population):
            against = against._populations
            brought = as_keys(against.spec)
    if not (brought or is_frame(against)):
        against = None
    else:
        overrides = {**overrides, "against": ()}
    earlier = earlier_result(spec, overrides)
    checked = load_settings(earlier.spec() if earlier else spec, overrides, brought)
    given = Given(frame, against, spark, earlier)
    return Result(*run_audit(given, *checked, Progress(), in_memory=True), None, checked[1].out)
