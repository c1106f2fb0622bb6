import json

import pytest


@pytest.mark.parametrize("keys", [[], ["streams=4", "host_threads=2", "rounds=3"]])
def test_reports_both_times(apps, keys):
    result = apps.run("bench", "pipeline", "chunk_bytes=65536", "chunks=7", "repeats=1", "summary=s.json", *keys)
    summary = json.loads((apps.folder / "s.json").read_text())
    assert "results verified" in result.stdout
    assert min(summary["serial_seconds"], summary["overlapped_seconds"]) > 0


def test_refuses_more_threads_than_streams(apps):
    assert "host_threads" in apps.run("bench", "pipeline", "streams=2", "host_threads=3", status=2).stderr
