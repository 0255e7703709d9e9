"""Print every figure of time and memory, with the hardware. It takes about an hour, and 14 GB of temporary disk."""

import subprocess
import sys
import tempfile
from pathlib import Path

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as maps:
        for name in ("describing", "scale", "commands", "nodes", "interfaces", "reading", "evaluation", "pose_graph"):
            print(f"\n## {name}.py\n", flush=True)
            arguments = [maps] if name in ("scale", "commands") else []
            subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *arguments], check=True)
