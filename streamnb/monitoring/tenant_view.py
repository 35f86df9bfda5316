"""One tenant of a worker, with what the status page reads of a model."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from streamnb.model.quality.monitor import Qualities
    from streamnb.model.reports.summary import Summary
    from streamnb.model.tenants.tenants import Tenants


class TenantView(NamedTuple):
    tenants: "Tenants"
    name: str

    @property
    def learned(self) -> int:
        return self.tenants.figure_of(self.name, "learned")

    @property
    def features(self) -> int:
        return self.tenants.figure_of(self.name, "features")

    def summary(self, top: int) -> "Summary":
        return self.tenants.summary_of(self.name, top)

    def quality(self) -> "Qualities":
        return self.tenants.quality_of(self.name)
