import pytest


@pytest.fixture(scope="session")
def loan_audit():
    """Has every section. Tests that change its summary must copy it."""
    import ifscale
    from ifscale.sources.demo import loan_applications

    return ifscale.audit(
        loan_applications(600),
        decision="approved",
        id="application_id",
        groups=["sex", "ethnicity"],
        reference="sex=male",
        similarity=["gower", "hamming"],
        min_group_size=30,
        report=True,
    )


@pytest.fixture(scope="session")
def loan_page(loan_audit):
    return loan_audit.report()


@pytest.fixture
def blank_charts(monkeypatch):
    """Drawing is most of the time that a page takes."""
    monkeypatch.setattr("vl_convert.vegalite_to_svg", lambda *_, **__: "<svg></svg>")
