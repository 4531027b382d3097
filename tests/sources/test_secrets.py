import tomllib

import pytest

import ifscale
from bench.postgres import PASSWORD
from ifscale.errors import IfscaleError, SpecError
from ifscale.redaction import redact
from ifscale.spec.load import expand


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at postgresql://u:pw@h:5432/d.", "at postgresql://u:***@h:5432/d."),
        ("postgresql://u:p@s/s:w#@h/d", "postgresql://u:***@h/d"),
        ("postgresql://u:two words@h/d", "postgresql://u:***@h/d"),
        ("postgresql://u:a?b=c@h/d", "postgresql://u:***@h/d"),
        ("postgresql://u:pw@h/d?user=a@b", "postgresql://u:***@h/d?user=a@b"),
        ("snowflake://a@b.org:pw@acct/d", "snowflake://a@b.org:***@acct/d"),
        ("postgresql://h:1/d?password=a@b&user=u", "postgresql://h:1/d?password=***&user=u"),
        ("snowflake://u@a/d?privateKey=k&token=t", "snowflake://u@a/d?privateKey=***&token=***"),
        ("az://c/p?sv=1&sig=abc", "az://c/p?sv=1&sig=***"),
        ("postgresql://h:5432/d?user=a@b", None),
        ("abfss://c@account.dfs.core.windows.net/a:b", None),
        ("token='x' AND pass=1", None),
    ],
)
def test_what_is_masked(text, shown):
    assert redact({"input": [text]}) == {"input": [shown or text]}


def test_no_output_holds_the_password(database, people, cli_process, tmp_path, monkeypatch):
    uri = database("postgres", t=people)
    proposed = cli_process("init", uri, "--table=t", "--where=age > :age", "--param=age=20")
    assert tomllib.loads(proposed.stdout)["param"] == {"age": "20"}
    (tmp_path / "a.toml").write_text(proposed.stdout.replace("***", "${DB_PASSWORD}"))
    monkeypatch.setenv("DB_PASSWORD", PASSWORD)
    done = cli_process("audit", "--spec=a.toml", "--out=out", "--json", "--debug")
    assert "auditor:***@127.0.0.1" in done.stdout
    files = [file.read_bytes() for file in (tmp_path / "out").rglob("*") if file.is_file()]
    printed = proposed.stdout + proposed.stderr + done.stdout + done.stderr
    assert PASSWORD.encode() not in b"".join([*files, printed.encode()])


@pytest.mark.parametrize("password", ["wr0ng", "wr0ng%zz", "a@wr0ng", "a/wr0ng"])
def test_no_error_holds_the_password(postgres, password):
    with pytest.raises(IfscaleError, match=r"auditor:\*\*\*@") as caught:
        ifscale.audit(postgres.replace(PASSWORD, password), table="t", decision="d")
    error = caught.value
    while error:
        assert "wr0ng" not in repr(error)
        error = error.__cause__ or error.__context__


@pytest.mark.parametrize("table", [None, "t"])
@pytest.mark.parametrize(
    "address",
    [
        "host=127.0.0.1 port=1 password=hunter2",
        "host=127.0.0.1 password = 'a/b* hunter2'",
        "host=127.0.0.1 dbname=loans",
        "password=" + "hunter2" * 50,
        "Server=127.0.0.1;Uid=u;Pwd=hunter2;",
        "postgresql:/u:hunter2@127.0.0.1:1/db",
        "postgresql//u:hunter2@127.0.0.1:1/db",
        " postgresql://u:hunter2@127.0.0.1:1/db",
        "postgresql+psycopg://u:hunter2@127.0.0.1:1/db",
        "/specs/u:hunter2@127.0.0.1/db",
        "jdbc:postgresql://127.0.0.1:1/db?password=hunter2",
        "jdbc:oracle:thin:u/hunter2@127.0.0.1:1:db",
        "sqlite:loans.db",
    ],
    ids=lambda address: address[:50],
)
def test_a_mistyped_address_gets_the_form_of_a_uri(address, table):
    with pytest.raises(IfscaleError, match=r"postgresql://USER:.*@HOST:PORT/DATABASE") as caught:
        ifscale.audit(address, table=table, decision="d")
    assert "hunter2" not in repr(caught.value)
    assert caught.value.__context__ is None


def test_a_path_that_looks_like_an_address_is_read(people, read, tmp_path):
    (folder := tmp_path / "token=a:b@c").mkdir()
    people.write_parquet(folder / "t.parquet")
    assert read(folder).height == read(folder / "*.parquet").height == 400
    with pytest.raises(IfscaleError, match=r"host=a/day=1 does not exist"):
        read(tmp_path / "host=a/day=1")


def test_variables_fill_text_at_any_depth(monkeypatch):
    monkeypatch.setenv("DAY", '"${DAY}')
    monkeypatch.setenv("API_TOKEN", "a-long-token-value")
    monkeypatch.delenv("UNSET", raising=False)
    keys = {"a": ["${DAY}/$${DAY}/$1", 5], "b": {"c": "${UNSET:-x}${API_TOKEN:-y}"}}
    assert expand(keys) == {"a": ['"${DAY}/${DAY}/$1', 5], "b": {"c": "xa-long-token-value"}}
    assert redact("sent a-long-token-value.") == "sent ***."
    with pytest.raises(SpecError, match=r"(?s)b\.c uses .* UNSET.*d has a malformed"):
        expand({"b": {"c": "${UNSET}"}, "d": "${1"})
