"""The private surroundings of a work dir: a home, a temp folder and a throwaway Python environment."""

from __future__ import annotations

import functools
import importlib.util
import os
import shutil
import sys
import sysconfig
from pathlib import Path

import platformdirs

from agent_magics.sandbox.readable import installed
from agent_magics.sandbox.workdir import WorkDir, temporary_folder

KIT = Path(__file__).resolve().parent / "worker" / "kit"
_PASSED_ON = ["TZ", "LD_LIBRARY_PATH", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "SYSTEMROOT", "COMSPEC"]
_PASSED_ON_WITH_NETWORK = [
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "PIP_INDEX_URL"),
    *("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"),
]


def font_cache() -> Path:
    """The folder of Matplotlib's font list, kept between kernels since it takes seconds to build."""
    return platformdirs.user_cache_path("agent_magics") / "matplotlib"


def base_environment(network: bool = False) -> dict[str, str]:
    names = _PASSED_ON + (_PASSED_ON_WITH_NETWORK if network else [])
    threads = str(min(os.cpu_count() or 1, 4))
    return {
        # An address with "@" carries a password.
        **{name: os.environ[name] for name in names if "@" not in os.environ.get(name, "@")},
        **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), threads),
        "LANG": "C.UTF-8",
        "PYTHONUTF8": "1",
        "PYTHONUNBUFFERED": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "MPLBACKEND": "module://agent_magics_figures",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_NO_CACHE_DIR": "1",
        "PIP_PROGRESS_BAR": "off",
        "PIP_ROOT_USER_ACTION": "ignore",
        **({} if network else {"PIP_RETRIES": "0"}),
    }


@functools.cache
def _bundled_pip() -> list[str]:
    """The pip wheel that comes with Python, for environments with no pip of their own, such as uv's."""
    if importlib.util.find_spec("pip"):
        return []
    return [str(wheel) for wheel in Path(sysconfig.get_path("stdlib")).glob("ensurepip/_bundled/pip*.whl")]


class Scratch:
    def __init__(self) -> None:
        self.path = temporary_folder("scratch")
        self.given = self.path / "given"
        """What the kernel hands to the code, which can only read it."""
        self.own = WorkDir(self.path / "own")
        self.new_root = self.path / "root"
        env = self.own.path / "env"
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": env, "platbase": env}))
        for folder in (self.given / "links", self.new_root, self.site, self.own.path / "matplotlib"):
            folder.mkdir(parents=True)
        for font_list in font_cache().glob("fontlist-*.json"):
            shutil.copyfile(font_list, self.own.path / "matplotlib" / font_list.name)
        self.search_path = [str(KIT), *installed().site_dirs, str(self.given / "links"), *_bundled_pip()]
        self.python = self._write_environment(env)

    def _write_environment(self, env: Path) -> str:
        """Writes a venv directly, which takes a millisecond. It sees the user's packages, and pip installs into it."""
        if os.name == "nt":
            return sys.executable
        for name, target in installed().linked.items():
            (self.given / "links" / name).symlink_to(target)
        real = Path(sys.executable).resolve()
        (env / "pyvenv.cfg").write_text(f"home = {real.parent}\ninclude-system-site-packages = false\n")
        lines = [*self.search_path, "import agent_magics_startup"]
        (self.site / "kernel.pth").write_text("\n".join(lines) + "\n")
        (env / "bin").mkdir()
        for suffix in ("", "3"):
            (env / "bin" / f"python{suffix}").symlink_to(real)
            pip = env / "bin" / f"pip{suffix}"
            pip.write_text('#!/bin/sh\nexec "$VIRTUAL_ENV/bin/python" -m pip "$@"\n')
            pip.chmod(0o755)
        return str(env / "bin" / "python")

    def has_installed_packages(self) -> bool:
        return any(self.site.glob("*.dist-info"))

    def environment(self, work_dir: Path, network: bool, layer: str) -> dict[str, str]:
        own = str(self.own.path)
        programs = [os.path.dirname(self.python), os.path.dirname(sys.executable), "/usr/local/bin", os.defpath]
        return {
            **base_environment(network),
            **dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP", "JOBLIB_TEMP_FOLDER"), own),
            **({"AGENT_MAGICS_SEMAPHORES": own} if layer == "B" else {}),
            **({"PYTHONPATH": str(KIT), "PIP_TARGET": str(self.site)} if os.name == "nt" else {}),
            "PATH": os.pathsep.join([*programs, os.environ["PATH"]] if os.name == "nt" else programs),
            "VIRTUAL_ENV": os.path.join(own, "env"),
            "MPLCONFIGDIR": os.path.join(own, "matplotlib"),
            "AGENT_MAGICS_FIGURES": str(work_dir),
        }
