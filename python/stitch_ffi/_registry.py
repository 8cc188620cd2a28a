"""The plugins at hand."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from . import _core
from ._handler import Handler
from .errors import MissingFileError, NotFoundError

StrPath = str | os.PathLike[str]

PACKAGE = Path(__file__).parent
ENTRY_POINT_GROUP = "stitch_ffi.plugins"
_FILE_STATES = ("loaded", "duplicate", "shadowed", "refused")


def _contributed_paths() -> Iterator[str]:
    """An entry point names a package, whose directory is meant, or a path, or a function for one."""
    from importlib.metadata import entry_points  # slow to import

    for point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda each: each.name):
        try:
            found = point.load()
            found = found() if callable(found) else found
            paths = list(found.__path__) if hasattr(found, "__path__") else [os.fspath(found)]
        except Exception as error:  # One broken package must not hide the plugins of the others.
            import warnings

            warnings.warn(f"the plugins of {point.value} are left out: {error!r}", stacklevel=2)
        else:
            yield from paths


def search_path() -> list[str]:
    """The default places of plugins that exist, best first."""
    data = os.environ.get("XDG_DATA_HOME", "")
    user = data if os.path.isabs(data) else os.path.expanduser("~/.local/share")
    places = [
        *os.environ.get("STITCH_PLUGIN_PATH", "").split(":"),
        *([f"{user}/stitch/plugins"] if os.path.isabs(user) else []),
        *_contributed_paths(),
        str(PACKAGE / "lib" / "stitch" / "plugins"),
    ]
    return [place for place in dict.fromkeys(places) if os.access(place, os.R_OK)]


@contextlib.contextmanager
def expecting_files(*paths: StrPath) -> Iterator[None]:
    """Makes a missing file a FileNotFoundError too."""
    try:
        yield
    except NotFoundError as error:
        if all(map(os.path.exists, paths)):
            raise
        raise MissingFileError(*error.args) from None


@dataclass(frozen=True)
class PluginFile:
    path: str
    state: str
    """One of loaded, duplicate, shadowed and refused."""
    reason: str | None
    handlers: tuple[str, ...]


class Registry:
    """The plugins in `paths`, which are directories or files, and then in `search_path()`.

    With `search=False`, only `paths` count. `linked` has capsules named `stitch_plugin`, and each
    `stitch_ffi.xla.Library`; they come before all files. With `guarded`, each file is first tried
    in a child process. A registry never changes: to scan again, make another.
    """

    def __init__(
        self,
        paths: StrPath | Iterable[StrPath] = (),
        *,
        search: bool = True,
        linked: Iterable[object] = (),
        guarded: bool = False,
        allow_writable: bool = False,
    ) -> None:
        self.paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        self.linked = tuple(linked)
        places = self.paths + (search_path() if search else [])
        plugins = tuple(each for each in self.linked if not hasattr(each, "xla_address"))
        xla = tuple(each.xla_address for each in self.linked if hasattr(each, "xla_address"))
        with expecting_files(*places):
            self.handle = _core.open_registry(
                tuple(map(os.fsencode, places)), plugins, xla, guarded, allow_writable
            )
        self._handlers: dict[str, Handler] = {}

    @property
    def files(self) -> list[PluginFile]:
        return [
            PluginFile(path, _FILE_STATES[state], reason, tuple(handlers))
            for path, state, reason, handlers in _core.files(self.handle)
        ]

    @property
    def handler_names(self) -> list[str]:
        return sorted(name for file in self.files for name in file.handlers)

    def handler(self, name: str) -> Handler:
        if name not in self._handlers:
            self._handlers[name] = Handler._read(_core.handler(self.handle, name))
        return self._handlers[name]


_default: list[Registry] = []
_default_lock = threading.RLock()


def default_registry() -> Registry:
    """The registry that is used where none is named. The first call scans."""
    with _default_lock:
        if not _default:
            _default.append(Registry())
        return _default[0]


def set_default_registry(registry: Registry) -> None:
    """Functions and programs that exist already keep the registry that they have."""
    with _default_lock:
        _default[:] = [registry]
