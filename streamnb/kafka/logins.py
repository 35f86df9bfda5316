"""Finds out early whether a SASL mechanism has what it needs. The client would only try again, for ever."""

from functools import cache
from importlib.util import find_spec
from typing import Any

from streamnb.errors import SettingsError
from streamnb.kafka import oauth

PACKAGES = {"AWS_MSK_IAM": ("botocore", "'.[msk]'"), "GSSAPI": ("gssapi", "gssapi")}  # to import, and to install


def check(options: dict[str, Any]) -> None:
    """What can be told from the settings and the installed packages alone."""
    mechanism = options.get("sasl_mechanism", "")
    if mechanism in PACKAGES and not find_spec(PACKAGES[mechanism][0]):
        module, requirement = PACKAGES[mechanism]
        problem = f"{mechanism} needs the package {module}, which is not installed."
        raise SettingsError(problem, f"In streamnb's folder, run: pip install {requirement}")
    if mechanism == "AWS_MSK_IAM" and options["security_protocol"] != "SASL_SSL":
        raise SettingsError("AWS_MSK_IAM works only over TLS.", "Set kafka.client.security_protocol to SASL_SSL.")
    if mechanism == "OAUTHBEARER":
        oauth.Credentials.of(options)
    elif unused := [name for name in oauth.SETTINGS if name in options]:
        problem = f"kafka.client.{unused[0]} has no effect while sasl_mechanism is {mechanism}."
        raise SettingsError(problem, "Set kafka.client.sasl_mechanism to OAUTHBEARER.")


def prepare(options: dict[str, Any]) -> dict[str, Any]:
    """Get hold of the credentials, and return any further options that the client needs to use them."""
    if options.get("sasl_mechanism") == "AWS_MSK_IAM":
        require_aws_identity()
    if options.get("sasl_mechanism") != "OAUTHBEARER":
        return {}
    provider = oauth.token_provider(oauth.Credentials.of(options))
    provider.token()
    return {"sasl_oauth_token_provider": provider}


@cache
def require_aws_identity() -> None:
    """Once it has passed, it is not asked again: a later failure is an outage, and worth waiting out."""
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    remedy = "Give the worker an IAM role, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
    try:
        session = Session()
        if not session.get_config_variable("region"):
            raise SettingsError("AWS_MSK_IAM needs the cluster's region.", "Set AWS_DEFAULT_REGION.")
        if session.get_credentials() is None:
            raise SettingsError("AWS_MSK_IAM found no AWS credentials.", remedy)
    except BotoCoreError as error:
        raise SettingsError(f"AWS_MSK_IAM cannot load its AWS credentials: {error}.", remedy) from None
