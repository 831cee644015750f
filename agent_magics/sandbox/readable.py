"""Which of this machine's files generated code may read: programs and packages, never the user's own."""

from __future__ import annotations

import functools
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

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
    for name, module in list(sys.modules.items()):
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
