"""Whether counts that were made under some settings can be used under others."""

import json
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from streamnb.settings.model import FieldSpec, ModelSpec
from streamnb.values import fold


class Mismatch(Exception):
    """The state was counted under other settings."""

    def __init__(self, differences: list[str]) -> None:
        super().__init__(differences)
        self.differences = differences


def check_settings(
    old_fields: Mapping[str, FieldSpec], old_spec: ModelSpec, fields: Mapping[str, FieldSpec], spec: ModelSpec
) -> None:
    """Refuse settings under which the same events would have given other counts.

    Fields may come and go, and `labels` and `values` may allow more than they did. `aliases` may merge more.
    """
    old_settings, new_name = counting_settings(old_spec), counting_settings(spec)["aliases"].get
    if all(new_name(old, old) == new_name(new, new) for old, new in old_settings["aliases"].items()):
        del old_settings["aliases"]  # what was merged is still merged
    if old_settings["labels"]:
        old_settings["labels"] = sorted({new_name(label, label) for label in old_settings["labels"]})
    pairs = [("the model", old_settings, counting_settings(spec))]
    pairs += [
        (f'field "{name}"', _field_defining(old_fields[name], old_spec), _field_defining(field, old_spec))
        for name, field in fields.items()
        if name in old_fields
    ]
    differences = [
        f"{subject} was counted with {key} {json.dumps(old[key], ensure_ascii=False)}, "
        f"and now has {json.dumps(new[key], ensure_ascii=False)}."
        for subject, old, new in pairs
        for key in old
        if key in new and old[key] != new[key] and not _allows_more(key, old[key], new[key])
    ]
    if differences:
        raise Mismatch(differences)


def written_half_life(spec: ModelSpec) -> float | str | None:
    if isinstance(spec.half_life, timedelta):
        return f"{spec.half_life.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    return spec.half_life


def check_tenants(meta: Mapping[str, Any], *, has_tenants: bool) -> None:
    if ("tenants" in meta) != has_tenants:
        then, now = ("no", "one") if has_tenants else ("an", "none")
        raise Mismatch([f"the model was counted with {then} [event] tenant, and now has {now}."])


def check_encoders(old_digests: Mapping[str, str], digests: Mapping[str, str]) -> None:
    """The vectors of two embedding models cannot be compared."""
    differences = [
        f'field "{name}" was embedded by a model with the digest {old_digests[name]:.12}, and now has {digest:.12}.'
        for name, digest in digests.items()
        if old_digests.get(name, digest) != digest
    ]
    if differences:
        raise Mismatch(differences)


def _allows_more(key: str, old: Any, new: Any) -> bool:
    if key == "length":
        return new is None or old is None
    return key in ("labels", "values") and old is not None and (new is None or set(old) <= set(new))


def counting_settings(spec: ModelSpec) -> dict[str, Any]:
    labels = spec.labels and sorted(set(map(fold, spec.labels)) - spec.new_names.keys())
    aliases = {old: fold(new) for old, new in spec.new_names.items()}
    how = {"method": spec.method, "multilabel": spec.multilabel, "half_life": written_half_life(spec)}
    return how | {"labels": labels, "aliases": aliases}


def _field_defining(field: FieldSpec, spec: ModelSpec) -> dict[str, Any]:
    defining = field.model_dump(mode="json")
    if spec.method != "textbook":
        defining.pop("likelihood", None)
    if "embed" in defining:  # its name may change, as long as its digest does not
        defining["embed"] = bool(defining["embed"])
    if values := defining.get("values"):
        defining["values"] = sorted(set(values if defining["case_sensitive"] else map(fold, values)))
    return defining
