"""What generated code finds around its work dir.

It may read this machine's programs and packages, never the user's own files. It gets a private home, a temp folder and
a throwaway Python environment.
"""

from __future__ import annotations

import functools
import importlib.util
import os
import shutil
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import platformdirs

from agent_magics.sandbox.workdir import WorkDir, temporary_folder

# Not all of /usr: containers keep projects in /usr/src.
_USR_PARTS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "share", "include")
SYSTEM = [f"{usr}/{part}" for usr in ("/usr", "/usr/local") for part in _USR_PARTS]
SYSTEM += [
    "/usr/local/Cellar",
    "/usr/local/opt",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/sys/devices/system/cpu",
]
SYSTEM += ["/System/Library", "/Library/Fonts", "/opt/homebrew/Cellar", "/opt/homebrew/opt"]
ETC = [
    *("ld.so.cache", "alternatives", "localtime", "timezone", "fonts", "mime.types", "matplotlibrc", "passwd"),
    *("group", "os-release", "debian_version", "nsswitch.conf", "hosts", "resolv.conf", "services"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust", "crypto-policies"),
]
# Not the prefix itself: it may be the project's folder, and `etc` holds Jupyter's tokens.
PREFIX_PARTS = ["bin", "lib", "lib64", "include", "share/fonts", "share/zoneinfo", "ssl", "pyvenv.cfg", "Python"]
KIT = Path(__file__).resolve().parent / "worker" / "kit"
_PASSED_ON = ["TZ", "LD_LIBRARY_PATH", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "SYSTEMROOT", "COMSPEC"]
_PASSED_ON_WITH_NETWORK = [
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "PIP_INDEX_URL"),
    *("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"),
]


InCopy = Callable[[str], str | None]
"""Where the work dir is a copy of a user's project, gives the place in it of one of the project's paths."""


class Installed(NamedTuple):
    site_dirs: list[str]
    """Folders of installed packages, in import order."""
    linked: dict[str, str]
    """Packages of editable installs, by name. Their project folders, with any `.env`, stay closed."""
    readable: list[str]


def installed() -> Installed:
    return _installed(tuple(sys.path), Path.cwd(), Path.home().resolve())


@functools.lru_cache(maxsize=4)
def _installed(search_path: tuple[str, ...], notebook_folder: Path, home: Path) -> Installed:
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    known_sites = {*site.getsitepackages(), site.getusersitepackages()}
    site_dirs, linked = [], dict(_editable_finders())
    for entry in dict.fromkeys(search_path):
        folder = Path(entry).resolve()
        if not folder.is_dir() or folder in (notebook_folder, home):
            continue
        if entry in known_sites or any(folder.glob("*.dist-info")):
            site_dirs.append(str(folder))
        elif not folder.is_relative_to(standard):
            for marker in folder.glob("*/__init__.py"):
                linked.setdefault(marker.parent.name, str(marker.parent))

    prefixes = {sys.prefix, sys.base_prefix, os.path.dirname(os.path.dirname(os.path.realpath(sys.executable)))}
    wanted = [*SYSTEM, *(f"/etc/{name}" for name in ETC), *site_dirs, *linked.values(), str(standard)]
    wanted += [os.path.join(prefix, part) for prefix in prefixes for part in PREFIX_PARTS]
    private = [notebook_folder, home]
    granted = {part for path in wanted if os.path.exists(path) for part in _without(Path(path), private)}
    granted |= {path.resolve() for path in granted if path.parent != Path("/etc") and not _holds(path, private)}
    outermost = sorted(str(path) for path in granted if granted.isdisjoint(path.parents))
    return Installed(site_dirs, linked, outermost)


def _editable_finders() -> Iterator[tuple[str, str]]:
    for name, module in sys.modules.copy().items():
        if name.startswith("__editable__"):
            for package, path in getattr(module, "MAPPING", {}).items():
                yield (package, path) if os.path.isdir(path) else (f"{package}.py", f"{path}.py")


def _holds(path: Path, private: list[Path]) -> bool:
    return any(folder.is_relative_to(path.resolve()) for folder in private)


def _without(path: Path, private: list[Path]) -> Iterator[Path]:
    """The path, or all its parts that don't hold a private folder."""
    if not _holds(path, private):
        yield path
    elif path.resolve() not in private:
        for child in path.iterdir():
            if child.exists() and not (child.is_symlink() and _holds(child, private)):
                yield from _without(child, private)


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
    """The private folders that go with one work dir."""

    def __init__(self, in_copy: InCopy) -> None:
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
        self._project = self._find_project(in_copy)
        self.search_path = [
            str(KIT),
            *self._project,
            *installed().site_dirs,
            str(self.given / "links"),
            *_bundled_pip(),
        ]
        self.python = self._write_environment(env)

    def _find_project(self, in_copy: InCopy) -> list[str]:
        """Where to import the copy of a project that is installed for editing. Its tests would import the original."""
        linked = installed().linked
        folders = [*filter(None, map(in_copy, [*filter(None, sys.path), *map(os.path.dirname, linked.values())]))]
        renamed = {name: in_copy(path) for name, path in linked.items() if name != os.path.basename(path)}
        for name, path in renamed.items():
            if path and os.name != "nt":
                (links := self.given / "renamed").mkdir(exist_ok=True)
                (links / name).symlink_to(path)
                folders.append(str(links))
        return list(dict.fromkeys(folders))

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
        # A program such as pytest starts the user's own Python, and so does any on Windows.
        imported_first = [*[str(KIT)] * (os.name == "nt"), *self._project]
        return {
            **base_environment(network),
            **dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP", "JOBLIB_TEMP_FOLDER"), own),
            **({"AGENT_MAGICS_SEMAPHORES": own} if layer == "B" else {}),
            **({"PIP_TARGET": str(self.site)} if os.name == "nt" else {}),
            **({"PYTHONPATH": os.pathsep.join(imported_first)} if imported_first else {}),
            "PATH": os.pathsep.join([*programs, os.environ["PATH"]] if os.name == "nt" else programs),
            "VIRTUAL_ENV": os.path.join(own, "env"),
            "MPLCONFIGDIR": os.path.join(own, "matplotlib"),
            "AGENT_MAGICS_FIGURES": str(work_dir),
        }
