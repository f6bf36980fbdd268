import pytest
from pydantic import ValidationError

from streamproc.cli.main import main
from streamproc.settings.connection import ConnectionSettings

USER = {"sasl_username": "me", "sasl_password": "secret"}


@pytest.mark.parametrize(
    ("options", "protocol", "mechanism"),
    [
        ({"broker": "kafka_1:9092, [::1]:9093,kafka.example."}, "PLAINTEXT", None),
        ({"tls_cert_file": "cert"}, "SSL", None),
        (USER, "SASL_SSL", "PLAIN"),
        ({"oauth_token_file": "token"}, "SASL_SSL", "OAUTHBEARER"),
        (USER | {"security_protocol": "sasl_plaintext"}, "SASL_PLAINTEXT", "PLAIN"),
    ],
)
def test_a_login_is_encrypted_unless_the_opposite_is_asked_for(options, protocol, mechanism):
    settings = ConnectionSettings(**options)
    assert (settings.protocol, settings.mechanism) == (protocol, mechanism)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"broker": "kafka://me:secret@kafka:9092"}, "takes host:port"),
        ({"broker": "kafka:99999"}, "takes host:port"),
        (USER | {"security_protocol": "SSL"}, "would not use it"),
        ({"tls_ca_file": "ca", "security_protocol": "PLAINTEXT"}, "would not use it"),
        ({"tls_key_file": "key"}, "needs --tls-cert-file"),
        ({"sasl_password": "secret"}, "SASL needs --sasl-username"),
        ({"security_protocol": "SASL_SSL"}, "SASL needs --sasl-username"),
        ({"sasl_mechanism": "OAUTHBEARER"}, "takes --oauth-token-file or"),
        (USER | {"oauth_extension": ("a=b",)}, "are for --sasl-mechanism OAUTHBEARER"),
        ({"oauth_token_file": "token", "oauth_extension": ("a",)}, "takes NAME=VALUE"),
    ],
)
def test_half_a_set_up_is_refused_without_showing_a_secret(options, words):
    with pytest.raises(ValidationError, match=words) as refusal:
        ConnectionSettings(**options)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("option", ["--broker", "--schema-registry"])
def test_a_password_in_a_url_stays_off_the_terminal(capsys, option):
    with pytest.raises(SystemExit, match="2"):
        main(["doctor", option, "https://me:secret@127.0.0.1:1"])
    message = capsys.readouterr().err
    assert option in message
    assert "secret" not in message
