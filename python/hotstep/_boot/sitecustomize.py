"""`hotstep run` puts this folder first on PYTHONPATH, so every Python that the job starts runs this file.

It removes its folder from sys.path, starts the stack sampler, runs any sitecustomize that it shadowed, and
starts the recorder once torch is imported. Until then it imports almost nothing, except in a trial of
`hotstep prove`. The job's Python may be older than hotstep supports, so the file keeps to syntax that any
Python 3 can parse.
"""

import os
import sys
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec, SourceFileLoader
from types import ModuleType

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.dirname(_HERE)


def _import_from_hotstep(name: str) -> ModuleType:
    """Import a module of the hotstep that launched the job, whichever one this interpreter has installed."""
    from importlib.util import module_from_spec, spec_from_file_location

    if "hotstep" not in sys.modules:
        spec = spec_from_file_location("hotstep", os.path.join(_PACKAGE, "__init__.py"))
        assert spec is not None and spec.loader is not None
        package = module_from_spec(spec)
        sys.modules["hotstep"] = package
        try:
            spec.loader.exec_module(package)
        except BaseException:
            del sys.modules["hotstep"]
            raise
    return import_module(name)


def _set_up_trial(stage: str) -> None:
    """In a trial, call the function `stage` of _trial.setup.

    A failure ends the process, since a trial without its file overlay could overwrite the user's files.
    """
    if not os.environ.get("HOTSTEP_TRIAL"):
        return
    try:
        getattr(_import_from_hotstep("hotstep._trial.setup"), stage)()
    except Exception as error:
        print("hotstep: cannot guard a trial under", sys.executable, "(" + str(error) + ")", file=sys.stderr)
        os._exit(1)


def _has_gil() -> bool:
    """Importing an extension would turn the GIL on for the whole job, or else run unguarded."""
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def _start_sampler() -> "ModuleType | None":
    """Neither module enters sys.modules. If this fails, the recorder says why once torch is imported."""
    path = os.path.join(_PACKAGE, "_sampler" + EXTENSION_SUFFIXES[0])
    if not _has_gil() or not os.path.exists(path):
        return None
    try:
        loader = ExtensionFileLoader("hotstep._sampler", path)
        sampler = loader.create_module(ModuleSpec(loader.name, loader, origin=path))
        loader.exec_module(sampler)
        owners = ModuleType("hotstep._code_owners")
        owners.__file__ = _PACKAGE + "/_code_owners.py"
        SourceFileLoader(owners.__name__, owners.__file__).exec_module(owners)
        owners.describe_project(sampler)
        if not os.environ.get("HOTSTEP_NO_STACKS"):
            name = os.uname().nodename + "-" + str(os.getpid())
            sampler.start(os.fsencode(os.path.join(os.environ["HOTSTEP_RUN"], name)))
    except (ImportError, OSError):
        return None
    return sampler


def _attach() -> None:
    _set_up_trial("after_torch")
    if not _has_gil():
        _warn_once("its GIL is off", "set PYTHON_GIL=1")
        return
    try:
        session = _import_from_hotstep("hotstep._recorder.session")
        session.as_own_code(session.attach_to_run)()
    except Exception as error:
        _warn_once(str(error), "install hotstep for that Python")


def _warn_once(reason: str, fix: str) -> None:
    """Warn once for the whole job: only the process that creates the marker file prints."""
    marker = os.path.join(os.environ["HOTSTEP_RUN"], "not-attached")
    try:
        os.close(os.open(marker, os.O_CREAT | os.O_EXCL, 0o666))
    except OSError:
        return
    print(
        "hotstep: cannot record under",
        sys.executable,
        "(" + reason + "); " + fix + ". The job runs on.",
        file=sys.stderr,
    )


class _AfterTorch:
    """An import finder that lets the other finders find torch, and attaches once torch's __init__ has run."""

    def __init__(self, sampler: "ModuleType | None") -> None:
        self._sampler = sampler

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name != "torch":
            return None
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)
        loader = spec and spec.loader
        if not loader or isinstance(loader, type):
            return spec
        execute = loader.exec_module
        if self._sampler and spec and spec.origin:
            self._sampler.add_folder(os.fsencode(os.path.dirname(spec.origin)), self._sampler.TORCH)

        def execute_and_attach(module: ModuleType) -> None:
            del loader.exec_module
            execute(module)
            if self in sys.meta_path:
                sys.meta_path.remove(self)
                _attach()

        loader.exec_module = execute_and_attach  # type: ignore[method-assign]
        return spec


def _main() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    sampler = _start_sampler() if os.environ.get("HOTSTEP_RUN") else None
    _set_up_trial("begin")
    is_waiting = bool(os.environ.get("HOTSTEP_RUN")) and "torch" not in sys.modules
    if is_waiting:
        sys.meta_path.insert(0, _AfterTorch(sampler))
    this_module = sys.modules.pop("sitecustomize")
    try:
        import_module("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this_module)
    if os.environ.get("HOTSTEP_RUN") and not is_waiting:
        _attach()


_main()
