import json

import pytest
from tests.contract import aws

from tidewheel.errors import BadInput
from tidewheel.state.vault import AwsVault


@pytest.fixture
def prefix():
    return aws.new_name()


@pytest.fixture
def vault(clients, prefix):
    return AwsVault(clients, {"variable": f"{prefix}/variables", "connection": f"{prefix}/connections"})


def test_values_are_kept_replaced_and_deleted(vault):
    for value in ("first", "día\n", "", "{{ ds }}", "tidewheel:base64:x"):
        vault.set("variable", "a", value)
        assert vault.get("variable", "a") == value
    assert (vault.names("variable"), vault.names("connection"), vault.get("connection", "a")) == (["a"], [], None)
    vault.set("variable", "a", None)
    vault.set("variable", "a", None)
    assert (vault.names("variable"), vault.get("variable", "a")) == ([], None)


def test_a_value_is_encrypted_where_airflow_would_look(vault, clients, prefix):
    vault.set("connection", "db", "postgres://db")
    parameter = clients["ssm"].get_parameter(Name=f"/{prefix}/connections/db", WithDecryption=True)["Parameter"]
    assert (parameter["Type"], parameter["Value"]) == ("SecureString", "postgres://db")


def test_secrets_manager_comes_second(vault, clients, prefix):
    for name in ("both", "a@b"):
        clients["secretsmanager"].create_secret(Name=f"{prefix}/variables/{name}", SecretString="secret")
    vault.set("variable", "both", "parameter")
    assert {name: vault.get("variable", name) for name in vault.names("variable")} == {
        "both": "parameter",
        "a@b": "secret",
    }
    with pytest.raises(BadInput, match="Secrets Manager"):
        vault.set("variable", "both", None)
    assert vault.get("variable", "both") == "parameter"


def test_a_secret_may_name_a_connections_fields_as_rds_does(vault, clients, prefix):
    secret = {"engine": "postgres", "username": "u", "password": "p", "host": "h"}
    clients["secretsmanager"].create_secret(Name=f"{prefix}/connections/db", SecretString=json.dumps(secret))
    assert json.loads(vault.get("connection", "db")) == {
        "conn_type": "postgres",
        "login": "u",
        "password": "p",
        "host": "h",
    }


def test_what_cannot_be_kept_is_refused_and_not_found(vault):
    vault.set("variable", "a", "1")
    for name in ("a:1", "a b", "día", ""):
        assert vault.get("variable", name) is None
        with pytest.raises(BadInput, match="cannot keep"):
            vault.set("variable", name, "1")
    with pytest.raises(BadInput, match="9,000 bytes"):
        vault.set("variable", "a", "x" * 9000)
