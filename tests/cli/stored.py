"""A project folder whose worker has left snapshots, and the command run in it."""

import pytest

from streamnb.cli import main
from streamnb.settings.load import load_settings
from tests.snapshots.replica import store_at

SETTINGS = """
[kafka]
brokers = ["127.0.0.1:1"]
group = "filter"
labelled = ["labels"]
predictions = "predictions"

[fields]
text = "text"
total = { kind = "number", edges = [10, 100] }
"""


class Project:
    def __init__(self, folder, capsys, *stored_at):
        self.file, self._capsys = folder / "streamnb.toml", capsys
        self.file.write_text(SETTINGS)
        self.settings = load_settings(self.file)
        store_at(self.settings, *stored_at)

    def run(self, *arguments, status=0):
        self._capsys.readouterr()
        with pytest.raises(SystemExit) as end:
            main([*map(str, arguments), "-c", str(self.file)])
        printed = self._capsys.readouterr()
        assert (end.value.code or 0) == status, printed.err
        return printed
