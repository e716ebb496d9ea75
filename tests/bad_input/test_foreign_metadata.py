from types import SimpleNamespace

from turnkeep.codecs.activations import ignore_foreign_metadata


def test_a_temporalio_without_the_wrapped_method_still_runs_and_is_warned_of(caplog):
    for worker in (SimpleNamespace(), SimpleNamespace(_workflow_worker=SimpleNamespace())):
        ignore_foreign_metadata(worker)
    assert caplog.text.count("Upgrade turnkeep") == 2
