"""The [snapshots] settings: where the model is stored, how often, and for how long."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from streamnb.settings.model import Duration, Section


class SnapshotSettings(Section):
    location: Annotated[str, Field(min_length=1)] = "snapshots"
    every: Duration = timedelta(seconds=60)
    keep: Annotated[int, Field(ge=2)] = 5  # two at least, so that a damaged file has one to fall back on
    keep_days: Annotated[int, Field(ge=0)] = 14

    # For S3. What is left out comes from the AWS_* variables, or the machine's role.
    endpoint: str | None = None
    region: str | None = None
    access_key_id: SecretStr | None = None
    secret_access_key: SecretStr | None = None

    @property
    def in_s3(self) -> bool:
        return self.location.startswith("s3://")

    def beside(self, settings_file: Path) -> Self:
        """These settings with a relative folder placed by the settings file, wherever the command was started."""
        if self.in_s3:
            return self
        return self.model_copy(update={"location": str(settings_file.parent / Path(self.location).expanduser())})

    @field_validator("location")
    @classmethod
    def _is_a_folder_or_a_bucket(cls, location: str) -> str:
        if location.startswith("s3:") or "://" in location:
            url = urlsplit(location)
            if not location.startswith("s3://") or not url.netloc or "@" in url.netloc or ":" in url.netloc:
                raise ValueError("should be a folder, or s3://bucket/prefix")
        return location

    @field_validator("endpoint")
    @classmethod
    def _is_a_web_address(cls, endpoint: str | None) -> str | None:
        if endpoint is not None:
            url = urlsplit(endpoint)
            if url.scheme not in ("http", "https") or not url.hostname or "@" in url.netloc:
                raise ValueError('should be an address such as "https://s3.example.com", with no password in it')
        return endpoint

    @model_validator(mode="after")
    def _keys_come_in_pairs(self) -> Self:
        if (self.access_key_id is None) != (self.secret_access_key is None):
            raise ValueError("access_key_id and secret_access_key should be set together")
        return self
