"""The plugins at hand."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from . import _core
from ._handler import Handler
from ._locks import ModuleLock
from .errors import InvalidArgumentError, MissingFileError, NotFoundError, TypeMismatchError

StrPath = str | os.PathLike[str]

PACKAGE = Path(__file__).parent
ENTRY_POINT_GROUP = "stitch_ffi.plugins"
_FILE_STATES = ("loaded", "duplicate", "shadowed", "refused")


def _contributed_paths() -> Iterator[str]:
    """An entry point names a package, whose directory is meant, a path, or a function for one."""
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


def encode_path(path: StrPath) -> bytes:
    if b"\0" in (encoded := os.fsencode(path)):
        raise InvalidArgumentError(f"the path {path!r} has a NUL in it")
    return encoded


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
    """What a scan made of one file."""

    path: str
    state: str
    """One of loaded, duplicate, shadowed and refused."""
    reason: str | None
    handlers: tuple[str, ...]


class Registry:
    """The plugins in `paths`, which are directories or files, and then in `search_path()`.

    With `search=False`, only `paths` count. `linked` has capsules named `stitch_plugin`, and each
    `stitch_ffi.xla.Library`; they come before all files. Each file is first tried in a child
    process, unless `guarded` is False; if it is True, a file that prints or is slow is refused
    too. A registry never changes: to scan again, make another.
    """

    def __init__(
        self,
        paths: StrPath | Iterable[StrPath] = (),
        *,
        search: bool = True,
        linked: Iterable[object] = (),
        guarded: bool | None = None,
        allow_writable: bool = False,
    ) -> None:
        named = [paths] if isinstance(paths, str | bytes | os.PathLike) else list(paths)
        places = named + (search_path() if search else [])
        self._linked = linked = tuple(linked)
        plugins = tuple(each for each in linked if not hasattr(each, "xla_address"))
        xla = tuple(each.xla_address for each in linked if hasattr(each, "xla_address"))
        for each in plugins:
            if not repr(each).startswith('<capsule object "stitch_plugin"'):
                raise TypeMismatchError(
                    f"linked has {each!r}, expected a capsule named stitch_plugin or an xla.Library"
                )
        lenient = guarded is None
        with expecting_files(*places):
            encoded = tuple(map(encode_path, places))
            self.handle = _core.open_registry(
                encoded, plugins, xla, bool(guarded or lenient), lenient, allow_writable
            )
        self._handlers: dict[str, Handler] = {}
        options: dict[str, Any] = {"guarded": guarded, "allow_writable": allow_writable}
        absolute = [os.path.abspath(path) for path in named]
        self._scan_again = functools.partial(Registry, absolute, search=search, **options)

    @property
    def files(self) -> list[PluginFile]:
        """All that the scan met, with the reason for each that it did not load."""
        return [
            PluginFile(path, _FILE_STATES[state], reason, tuple(handlers))
            for path, state, reason, handlers in _core.files(self.handle)
        ]

    @property
    def handler_names(self) -> list[str]:
        """Each as `plugin.handler`, sorted."""
        return sorted(name for file in self.files for name in file.handlers)

    def handler(self, name: str) -> Handler:
        """The descriptor of `plugin.handler`."""
        if not isinstance(name, str):
            raise TypeMismatchError(f"got {name!r}, expected the name of a handler")
        if name not in self._handlers:
            self._handlers[name] = Handler._read(_core.handler(self.handle, name))
        return self._handlers[name]

    def __reduce__(self) -> tuple[Any, ...]:
        """The default stands for that of the reader, who scans the paths of any other again."""
        if self in _default:
            return default_registry, ()
        if self._linked:
            raise TypeError("a Registry with linked plugins pickles only while it is the default")
        return self._scan_again, ()

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        plugins = dict.fromkeys(name.partition(".")[0] for name in self.handler_names)
        return f"<stitch_ffi.Registry of {', '.join(plugins) or 'no plugins'}>"


_default: list[Registry] = []
_default_lock = ModuleLock()


def default_registry() -> Registry:
    """The registry that is used where none is named. The first call scans."""
    with _default_lock():
        if not _default:
            _default.append(Registry())
        return _default[0]


def _checked(registry: object) -> Registry:
    if not isinstance(registry, Registry):
        raise TypeMismatchError(f"registry is {registry!r}, expected a stitch_ffi.Registry")
    return registry


def registry_or_default(registry: Registry | None) -> Registry:
    return default_registry() if registry is None else _checked(registry)


def set_default_registry(registry: Registry) -> None:
    """Functions and programs that exist already keep the registry that they have."""
    with _default_lock():
        _default[:] = [_checked(registry)]
