import os
import signal
import subprocess
import sys
import time
from pathlib import Path

PROGRAM = """
from ifscale.runtime.abort import scratch_folder

with scratch_folder() as folder:
    (folder / "rows").write_text("personal")
    print(folder, flush=True)
    input()
"""


def test_a_kill_leaves_no_scratch_folder(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    options = {"env": os.environ | {"TMPDIR": str(tmp_path)}, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], **pipes, **options) as process:
        folder = Path(process.stdout.readline().strip())
        assert (folder / "rows").exists()
        os.killpg(process.pid, signal.SIGKILL)
    deadline = time.monotonic() + 30
    while folder.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not list(tmp_path.iterdir())
