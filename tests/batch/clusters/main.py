"""Sets up the namespaces that `run` made, and runs the tests in them."""

import fcntl
import os
import socket
import struct
import sys
import tempfile
import unittest
from pathlib import Path


def bring_up_loopback() -> None:
    """Slurm resolves names only on a machine that has an address besides 127.0.0.1, so it gets 127.0.0.2 too."""
    set_flags, set_address, up = 0x8914, 0x8916, 1
    second = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton("127.0.0.2"))
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))
        fcntl.ioctl(handle, set_address, second)
    socket.sethostname("localhost")


def main() -> None:
    if os.getpid() != 1:
        sys.exit("these tests kill the workers that they see, so start them with tests/batch/clusters/run")
    bring_up_loopback()
    tensorctl, *flags = sys.argv[1:]
    # Those of a surrounding cluster would lead the tests there.
    for name in list(os.environ):
        if name == "TENSORCTL" or name.startswith(("SLURM", "SBATCH_", "SPARK_", "PYSPARK_")):
            del os.environ[name]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        programs = Path(folder, "bin")
        programs.mkdir()
        (programs / "tensorctl").symlink_to(Path(tensorctl).resolve())
        os.environ["PATH"] = f"{programs}:{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin"
        os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
        os.environ["TMPDIR"] = tempfile.tempdir = folder
        here = str(Path(__file__).resolve().parent)
        unittest.main(None, argv=["run", "discover", "-v", "-s", here, "-p", "*_test.py", *flags])


if __name__ == "__main__":
    main()
