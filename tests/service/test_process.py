import subprocess
import sys

from structlog.testing import capture_logs

from streamnb.runtime.lifecycle import Lifecycle
from streamnb.service.process import report_readiness

PRINT_KERNELS_USED_WITHOUT_A_MODEL = """
import sys
from numba.core.dispatcher import Dispatcher
from streamnb.service.warm_up import warm_up
from streamnb.settings.load import Settings

warm_up(Settings.model_validate({"fields": {"text": "text"}}), with_model=False)
for module in [module for name, module in sys.modules.items() if name.startswith("streamnb.")]:
    print(*(each.__module__ for each in vars(module).values() if isinstance(each, Dispatcher) and each.signatures))
"""


def test_the_warm_up_of_the_join_compiles_none_of_the_models_kernels():
    command = [sys.executable, "-c", PRINT_KERNELS_USED_WITHOUT_A_MODEL]
    modules = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())

    assert modules >= {"streamnb.kafka.batches.decode", "streamnb.kafka.batches.encode"}
    assert [module for module in modules if module.startswith("streamnb.model")] == []


def test_an_outage_outranks_other_waits_and_each_return_to_service_is_logged_once():
    lifecycle, shown = Lifecycle(), []
    states = [(None, "the group"), (None, None), (None, None), ("no reply", "the group"), (None, None)]
    with capture_logs() as logs:
        for outage, waiting_for in states:
            report_readiness(lifecycle, outage, waiting_for)
            shown.append(lifecycle.stats.waiting_for)

    assert shown == ["the group", None, None, "the brokers", None]
    assert [log["event"] for log in logs] == ["Serving", "waiting for the brokers", "Serving"]
