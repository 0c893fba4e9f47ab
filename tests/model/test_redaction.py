import gzip

import pytest

from guardian.model.redaction import (
    Redactor,
    is_secret_file,
    may_contain_credentials,
    redact,
    redact_bytes,
    redact_home_directory,
)

TOKEN = "ghp_" + "a1B2" * 9


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"auth failed for {TOKEN}.", "auth failed for [redacted]."),
        (f'"line\\n{TOKEN}"', '"line\\n[redacted]"'),
        (f"\x1b[31m{TOKEN}\x1b[0m", "\x1b[31m[redacted]\x1b[0m"),
        ("Authorization: Bearer abcdef0123456789abc", "Authorization: Bearer [redacted]"),
        ("postgres://user:dummy@db/name", "postgres://[redacted]@db/name"),
        ("DEPLOY_TOKEN=dummy-value-1 make", "DEPLOY_TOKEN=[redacted] make"),
        ('export DB_PASSWORD="12345678"', 'export DB_PASSWORD="[redacted]"'),
        ("SIGNING_KEY=0a1b2c3d4e5f6a7b8c", "SIGNING_KEY=[redacted]"),
        ("curl --api-key=dummy-value-1", "curl --api-key=[redacted]"),
        ("GET /feed?page=2&access_token=dummy-value-1", "GET /feed?page=2&access_token=[redacted]"),
        ("API_TOKEN=hunter2", "API_TOKEN=[redacted]"),
        ("OPTIONS=MY_SECRET=dummy-value-1", "OPTIONS=MY_SECRET=[redacted]"),
    ],
)
def test_secret_is_masked_once(text, expected):
    assert redact(text) == expected
    assert redact(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "GET /home/feed",
        "KEYS=10",
        "USE_TOKEN=false",
        "MAX_TOKENS=100000000",
        "SORT_KEY=timestamp",
        "METRIC TIME_PER_TOKEN=0.00123456",
        "Parser(token=self.next_token)",
        "API_TOKEN=$DEPLOY_TOKEN",
        'API_TOKEN=os.environ["API_TOKEN"]',
        "TOKEN_FILE=/run/secrets/token",
        "sk-learn-random-forest-classifier",
        "http://localhost:8080/users/@me",
    ],
)
def test_ordinary_text_is_unchanged(text):
    assert redact(text) == text


def test_variable_value_is_masked_and_other_bytes_are_preserved(monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", 'dummy "value"')
    content = b'\xff dummy "value" and dummy \\"value\\"'
    assert redact_bytes(content) == b"\xff [redacted] and [redacted]"


def test_plain_word_password_is_masked_in_text_but_not_in_identifiers(monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    value = {"name": "test_query[postgres]", "output": "login with postgres failed"}
    assert Redactor().redact_value(value) == value | {"output": "login with [redacted] failed"}


def test_secret_file_names():
    secret = ".env api/.env.local prod.env .envrc certs/tls.key id_ed25519 .aws/config secrets.toml"
    public = ".env.example environment.yml .venv/pyvenv.cfg id_rsa.pub secrets.py src/keys.go env"
    assert [name for name in f"{secret} {public}".split() if is_secret_file(name)] == secret.split()


def test_settings_file_with_credentials_is_detected():
    assert may_contain_credentials(b"//registry.example/:_authToken=x")
    assert not may_contain_credentials(b"registry=https://registry.example/")


def test_only_the_users_home_directory_is_abbreviated(monkeypatch):
    monkeypatch.setenv("HOME", "/home/user")
    text = "/home/user/app.py /home/users GET /home/feed"
    assert redact_home_directory(text) == "~/app.py /home/users GET /home/feed"


@pytest.mark.parametrize("secret", [TOKEN, "DB_PASSWORD=dummy-value", "a://u:p@h"])
def test_secret_in_long_text_is_masked(secret):
    assert redact("0.5, " * 10_000 + secret).endswith(redact(secret))
    assert redact(secret) != secret


def test_gzip_and_utf_16_content_is_redacted_in_its_encoding():
    assert gzip.decompress(redact_bytes(gzip.compress(TOKEN.encode()))) == b"[redacted]"
    assert redact_bytes(TOKEN.encode("utf-16")).decode("utf-16") == "[redacted]"
    assert redact_bytes(clean := gzip.compress(b"METRIC a=1")) == clean
