"""Run the tests on the oldest and on the newest Python and packages that pyproject.toml declares.

    python tools/check_versions.py [--sample] [--only oldest|newest] [--folder DIR] [-- PYTEST_ARGUMENTS]

The oldest environment has each dependency at its lower bound. An interpreter is looked for on the path, then among
pyenv's, and is otherwise installed from conda-forge if micromamba is there.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# What leans most on Python's, numpy's and onnx's own behaviour, and compiles little.
SAMPLE = [
    "tests/compiler/test_extents.py",
    "tests/models/test_model_files.py",
    "tests/ndarray/test_exchange.py",
    "tests/ndarray/test_params_files.py",
    "tests/onnx/test_import_files.py",
    "tests/project/test_lazy_import.py",
    "tests/robustness/test_forking.py",
    "tests/training/test_metrics.py",
]
SAMPLE_NEEDS = ["onnxruntime", "pillow", "pytest", "pytest-xdist", "safetensors", "scipy"]


def interpreter(version, folder):
    name, conda = f"python{version}", folder / f"python{version}"
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    for candidate in shutil.which(name), *pyenv.glob(f"versions/*/bin/{name}"), shutil.which(name, path=conda / "bin"):
        # One of pyenv's shims is on the path even if it would refuse to run.
        if candidate and subprocess.run([candidate, "-V"], capture_output=True, check=False).returncode == 0:
            return candidate
    if not shutil.which("micromamba"):
        sys.exit(f"There is no {name}. Put it on the path, or install micromamba.")
    subprocess.run(["micromamba", "create", "-qy", "-p", conda, "-c", "conda-forge", f"python={version}"], check=True)
    return conda / "bin" / name


def environment(which, folder, is_sample):
    """Its Python, with this tree installed."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    versions = re.findall(r"Python :: (3\.\d+)", "\n".join(project["classifiers"]))
    version = versions[0 if which == "oldest" else -1]
    if not (python := folder / f"{which}-{version}/bin/python").exists():
        subprocess.run([interpreter(version, folder), "-m", "venv", python.parents[1]], check=True)
    bounds = (re.match(r"([\w-]+)>=([\d.]+)", requirement) for requirement in project["dependencies"])
    wanted = [f"{bound[1]}=={bound[2]}" if which == "oldest" else bound[1] for bound in bounds]
    wanted += ["--editable", ROOT, *SAMPLE_NEEDS] if is_sample else ["--editable", f"{ROOT}[tests]"]
    options = "--quiet", "--disable-pip-version-check", "--no-compile", "--prefer-binary", "--upgrade"
    subprocess.run([python, "-m", "pip", "install", *options, *wanted], check=True)
    return python


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sample", action="store_true", help="run a few files of tests, and install only their needs")
    parser.add_argument("--only", choices=["oldest", "newest"])
    parser.add_argument("--folder", type=Path, default=ROOT / ".venv-versions", help="where environments are kept")
    parser.add_argument("pytest_arguments", nargs="*")
    options = parser.parse_args()
    failed = False
    for which in [options.only] if options.only else ["oldest", "newest"]:
        python = environment(which, options.folder.resolve(), options.sample)
        print(f"Testing in {python.parents[1]}", flush=True)
        command = [python, "-m", "pytest", *options.pytest_arguments, *SAMPLE * options.sample]
        failed |= subprocess.run(command, cwd=ROOT, check=False).returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
