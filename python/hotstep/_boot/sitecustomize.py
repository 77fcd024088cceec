"""`hotstep run` puts this folder first on PYTHONPATH, so every Python that the job starts runs this file.

It steps out of sys.path, runs the sitecustomize that it hid, and waits for torch to be imported. Outside a
trial of `hotstep prove` it imports next to nothing. It keeps to syntax that any Python 3 can read.
"""

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_HERE = os.path.dirname(os.path.abspath(__file__))


def _import_own(name: str) -> ModuleType:
    """By path, so that it is the hotstep that was run, whatever this interpreter has installed."""
    from importlib.util import module_from_spec, spec_from_file_location

    if "hotstep" not in sys.modules:
        spec = spec_from_file_location("hotstep", os.path.join(os.path.dirname(_HERE), "__init__.py"))
        assert spec is not None and spec.loader is not None
        sys.modules["hotstep"] = package = module_from_spec(spec)
        try:
            spec.loader.exec_module(package)
        except BaseException:
            del sys.modules["hotstep"]
            raise
    return import_module(name)


def _guard(step: str) -> None:
    """A job may run on unrecorded, but a trial must not run on unguarded."""
    if not os.environ.get("HOTSTEP_TRIAL"):
        return
    try:
        getattr(_import_own("hotstep._trial.setup"), step)()
    except Exception as error:
        print("hotstep: cannot guard a trial under", sys.executable, "(" + str(error) + ")", file=sys.stderr)
        os._exit(1)


def _attach() -> None:
    _guard("after_torch")
    try:
        _import_own("hotstep._recorder.session").attach_to_run()
    except Exception as error:
        _warn_once(error)


def _warn_once(error: Exception) -> None:
    """Once for the whole job: the first process to make the mark speaks for all."""
    try:
        os.close(
            os.open(os.path.join(os.environ["HOTSTEP_RUN"], "not-attached"), os.O_CREAT | os.O_EXCL, 0o666)
        )
    except OSError:
        return
    print(
        "hotstep: cannot record under",
        sys.executable,
        "(" + str(error) + "); install hotstep for that Python. The job runs on.",
        file=sys.stderr,
    )


class _AfterTorch:
    """A finder that finds nothing itself, but has torch's own loader call back when it is done."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name != "torch":
            return None
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)
        loader = spec and spec.loader
        if not loader or isinstance(loader, type):
            return spec
        execute = loader.exec_module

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
    _guard("begin")
    if os.environ.get("HOTSTEP_RUN"):
        sys.meta_path.insert(0, _AfterTorch())
    this = sys.modules.pop("sitecustomize")
    try:
        import_module("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)
    if "torch" in sys.modules and os.environ.get("HOTSTEP_RUN"):
        _attach()


_main()
